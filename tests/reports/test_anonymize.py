import ast
import re
from pathlib import Path

import pytest

import pathlens

SECRETS = (b"192.0.2.2", b"198.51.100.2", b"secret")


@pytest.fixture
def capture(samples, tmp_path):
    link = tmp_path / "secret-folder" / "secret-name.pcap.zst"
    link.parent.mkdir()
    link.symlink_to(samples / "both-ends-sender.pcap.zst")
    return link


def leaks(content):
    return [secret for secret in SECRETS if secret in content]


def test_no_output_of_analyze_holds_a_name(run, capture, tmp_path):
    options = "--filter", "host 192.0.2.2", "--flow", "198.51.100.2:5001"
    screen = run("analyze", capture, "--anonymize", *options, cwd=tmp_path).stdout
    assert screen.startswith("host-1 -> host-2")
    assert not leaks(screen.encode())
    files = list((tmp_path / "anonymized.pathlens").iterdir())
    assert {"store.duckdb", "summary.json", "report.html"} <= {file.name for file in files}
    assert [file.name for file in files if leaks(file.read_bytes())] == []
    with pathlens.load(tmp_path / "anonymized.pathlens") as trace:
        assert trace.flows().capture.files == ["capture-1"]
        assert trace.series(trace.flows()[0]).lost.sum() == trace.flows()[0].lost_segments > 0


@pytest.mark.parametrize("command", ["flows", "detect", "fit", "whatif"])
def test_every_question_takes_it(run, capture, command):
    answer = run(command, capture, "--until", 3, "--anonymize", "--json").stdout
    assert "host-1" in answer
    assert not leaks(answer.encode())


def test_a_store_is_read_under_pseudonyms_and_left_as_it_was(run, ask, capture, tmp_path):
    store = tmp_path / "secret.duckdb"
    run("ingest", capture, "--db", store)
    before = store.read_bytes()
    assert leaks(before)
    query = "SELECT src, dst, path FROM flows, capture_files"
    assert ask("sql", store, query, "--anonymize")["rows"] == [["host-1", "host-2", "capture-1"]]
    run("report", store, "--anonymize", "-o", tmp_path / "page.html")
    assert not leaks((tmp_path / "page.html").read_bytes())
    assert store.read_bytes() == before


def test_ingest_makes_an_anonymous_store_but_adds_to_none(run, capture, tmp_path):
    said = run("ingest", capture, "--db", "new.duckdb", "--anonymize", cwd=tmp_path).stdout
    assert not leaks(said.encode() + (tmp_path / "new.duckdb").read_bytes())
    run("ingest", capture, "--db", "new.duckdb", "--anonymize", cwd=tmp_path, status=2)


def test_a_host_keeps_its_pseudonym_whatever_is_selected(write_requests, tmp_path):
    capture = write_requests(tmp_path / "three.pcap", 3)
    with pathlens.load(capture, anonymize=True) as trace:
        assert [flow.dst for flow in trace.flows()] == ["host-2", "host-3", "host-4"]
    for selector in ("10.1.0.2", "host-4"):
        with pathlens.load(capture, anonymize=True, flows=selector) as trace:
            assert [(flow.src, flow.dst) for flow in trace.flows()] == [("host-1", "host-4")]


def test_both_sides_of_a_comparison_share_their_pseudonyms(run, capture, write_requests, tmp_path):
    other, page = write_requests(tmp_path / "secret.pcap"), tmp_path / "page.html"
    screen = run("compare", capture, other, "--anonymize", "-o", page).stdout
    assert re.search("host-1 -> host-2 +host-3 -> host-4", screen)
    assert not leaks(screen.encode() + page.read_bytes())


def test_no_payload_is_ever_written(write_requests, tmp_path):
    capture = write_requests(tmp_path / "login.pcap", payload=b"password=hunter2")
    pathlens.analyze(capture, output=tmp_path / "out")
    assert not any(b"hunter2" in file.read_bytes() for file in (tmp_path / "out").iterdir())


@pytest.mark.parametrize("name", ["secret.duckdb", "secret.parquet"])
def test_no_query_reaches_behind_the_pseudonyms(run, capture, tmp_path, name):
    pathlens.ingest_into(tmp_path / name, capture)
    everything = """SELECT (SELECT list(it)::VARCHAR FROM duckdb_databases() it),
        (SELECT list(sql) FROM duckdb_views()), current_setting('allowed_paths'),
        (SELECT list(stats) FROM pragma_storage_info('flow_rows')), src FROM main.flow_rows"""
    answer = run("sql", tmp_path / name, everything, "--anonymize", "--csv").stdout
    assert "host-1" in answer
    assert not leaks(answer.encode())
    with pathlens.load(tmp_path / name, anonymize=True) as trace:
        assert not leaks(repr(trace.sql(everything).fetchall()).encode())
        with pytest.raises(pathlens.PathlensError):
            trace.sql("FROM secret.flow_rows")


def test_the_names_of_links_go(samples, tmp_path):
    link = '[[link]]\nname = "{}"\ncapacity_mbps = 10\ndelay_ms = 10\n'
    (tmp_path / "links.toml").write_text(link.format("secret-a") + link.format("secret-b"))
    with pathlens.load(samples / "false-sharing.pcap.zst", until_s=3, anonymize=True) as trace:
        answer = trace.whatif(pathlens.Change(split="nh"), links=tmp_path / "links.toml")
    assert "link-2" in answer.to_json()
    assert "secret" not in answer.to_json() + str(answer)


def test_no_message_has_a_name_outside_its_fields():
    """Only fields are withheld."""
    named = re.compile(r"(.*\.)?(paths?|files?|folder|output|store|address|hosts?|labels)(\[.*)?")
    found = [
        f"{source.name}:{call.lineno}"
        for source in Path(pathlens.__file__).parent.rglob("*.py")
        for call in ast.walk(ast.parse(source.read_text()))
        if isinstance(call, ast.Call) and call.args
        if re.fullmatch(
            r"(Pathlens|Usage|Format)(Error|Warning)|(warnings.)?warn", ast.unparse(call.func)
        )
        for part in ast.walk(call.args[0])
        if isinstance(part, ast.FormattedValue) and named.fullmatch(ast.unparse(part.value))
    ]
    assert found == []
