"""No output harms an input, whichever command writes it and however it is named."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import pytest
from click.testing import CliRunner

import pathlens
from benchmarks.joining import write
from pathlens.cli.app import COMMANDS, cli
from pathlens.scratch import scratch_folder

COMMAND = Path(sys.executable).with_name("pathlens")
FORMAT_1 = Path(__file__).parents[1] / "compatibility/format-1"
TCPTRACE = "Ostermann's tcptrace -- version 6.6.7 -- Thu Nov  4, 2004\n"
#: Each command that writes, up to its output, with an ending that it accepts.
WRITERS = {
    "analyze": (["analyze", "in.pcap", "-o"], ""),
    "explain": (["explain", "in.pcap", "-o"], ".csv"),
    "flows": (["flows", "in.pcap", "-o"], ".csv"),
    "fit": (["fit", "in.pcap", "-o"], ".json"),
    "export": (["export", "model.json", "--to", "netem", "-o"], ".sh"),
    "report": (["report", "in.pcap", "-o"], ".html"),
    "plot": (["plot", "throughput", "in.pcap", "-o"], ".svg"),
    "compare": (["compare", "in.pcap", "in.pcap", "-o"], ".html"),
    "sql": (["sql", "store.duckdb", "FROM flows", "-o"], ".parquet"),
    "ingest": (["ingest", "in.pcap", "--anonymize", "--db"], ".duckdb"),
}
BRIEF = {"capacity_mbps": 1, "rtt_ms": 20, "duration_s": 1}
VICTIMS = {
    "capture": "other.pcap",
    "capture that only Wireshark reads": "other.cap",
    "table of the user's": "notes.csv",
    "model without a seal": "other.json",
    "tcptrace output": "tcptrace.txt",
    "store": "other.duckdb",
    "manifest": "dataset.parquet/pathlens.json",
    "segments": "dataset.parquet/segment_rows/23766108025e9a42.parquet",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = shutil.copytree(FORMAT_1, tmp_path / "work")
    monkeypatch.chdir(folder)
    for name in "in.pcap", "other.pcap":
        write(Path(name), "sender", 3, first=len(name))
    shutil.copy("store.duckdb", "other.duckdb")
    Path("tcptrace.txt").write_text(TCPTRACE)
    Path("other.cap").write_bytes(b"GMBU\0\2\1\0" + bytes(range(256)))
    Path("notes.csv").write_text("id,note\n1,mine\n")
    shutil.copy("model.json", "other.json")
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def refusal(*arguments):
    result = CliRunner().invoke(cli, list(map(str, arguments)))
    assert isinstance(result.exception, pathlens.PathlensError), (arguments, result.output)
    return str(result.exception)


def test_every_command_that_writes_is_tried():
    options = {name: cli.get_command(None, name).params for name in COMMANDS}
    writing = {name for name in COMMANDS for it in options[name] if it.name in ("output", "db")}
    assert writing == WRITERS.keys()


@pytest.mark.parametrize("victim", VICTIMS.values(), ids=VICTIMS)
def test_no_command_replaces_any_kind_of_input(folder, victim):
    names = {ending: [victim, f"link{ending}"] for _, ending in WRITERS.values()}
    for _, link in names.values():
        Path(link).symlink_to(victim)
    for name in "report.html", "summary.json", "loss-model.json", "store.duckdb":
        Path(f"holds {name}").mkdir()
        Path(f"holds {name}", name).symlink_to(folder / victim)
        names[""].append(f"holds {name}")
    spare = shutil.copy("store.duckdb", folder.parent)
    before = contents(folder)
    for arguments, ending in WRITERS.values():
        for name in names[ending]:
            refusal(*arguments, name)
    for name in f"'{victim}'", f'"{victim}"', f"$${victim}$$":
        refusal("sql", spare, "--write", f"COPY (SELECT '{victim[0]}') TO {name}")
    if victim != "other.duckdb":
        refusal("ingest", "in.pcap", "--db", victim)
    assert contents(folder) == before


@pytest.mark.parametrize("victim", VICTIMS.values(), ids=VICTIMS)
def test_no_function_replaces_any_kind_of_input(folder, victim):
    Path("link.csv").symlink_to(victim)
    before = contents(folder)
    with pathlens.load("in.pcap") as trace:
        writers = [trace.report, trace.save, trace.flows().save]
        writers.append(pathlens.load_model("model.json").save)
        writers.append(lambda file: pathlens.compare("in.pcap", "in.pcap", output=file))
        writers.append(lambda file: trace.sql(f"EXPLAIN ANALYZE COPY (SELECT 1) TO '{file}'"))
        writers.append(lambda file: trace.sql(f"WITH x AS (COPY flows TO '{file}') SELECT 1"))
        writers.append(pathlens.Scenario(**BRIEF).save)
        writers.append(pathlens.Scenario(**BRIEF).record)
        for save in writers:
            with pytest.raises(pathlens.UsageError):
                save("link.csv")
    assert contents(folder) == before


@pytest.mark.filterwarnings("ignore:Bursts are counted")
@pytest.mark.parametrize("command", sorted(WRITERS.keys() - {"analyze", "ingest", "fit"}))
def test_a_command_replaces_its_own_output(folder, command):
    arguments, ending = WRITERS[command]
    for _ in range(2):
        assert CliRunner().invoke(cli, [*arguments, f"out{ending}"]).exit_code == 0


@pytest.mark.parametrize("name", ["a.png", "a.pdf", "a.svg", "a.html", "a.json"])
def test_an_output_that_was_changed_stays(folder, name):
    with pathlens.load("in.pcap") as trace:
        writers = {".html": trace.report, ".json": pathlens.load_model("model.json").save}
        write = writers.get(Path(name).suffix, lambda file: trace.plot("throughput", file=file))
        write(name)
        write(name)
        content = Path(name).read_bytes()
        for changed in content + b"\n", content[:100] + b"?" + content[101:]:
            Path(name).write_bytes(changed)
            with pytest.raises(pathlens.UsageError, match="just as pathlens wrote it"):
                write(name)


def test_a_scenario_replaces_a_model_and_a_recording_a_recording(folder):
    model, scenario = pathlens.load_model("model.json"), pathlens.Scenario(**BRIEF)
    model.save("saved.json")
    scenario.save("saved.json")
    with pytest.raises(pathlens.UsageError, match="is no model"):
        model.save("saved.json")
    for seed in 1, 2:
        scenario.record("recorded.pcap", seed=seed)


CHANGES = {
    "capture": lambda: pathlens.ingest_into("in.pathlens/store.duckdb", "other.pcap"),
    "label": lambda: pathlens.ingest_into("in.pathlens/store.duckdb", "in.pcap", labels="mine"),
    "table": "CREATE TABLE notes (note VARCHAR)",
    "macro": "CREATE MACRO mbps(bps) AS bps / 1e6",
    "value": "UPDATE flow_rows SET dst = 'server'",
    "report": lambda: Path("in.pathlens/report.html").write_text("Mine."),
    "model": lambda: shutil.copy("model.json", "in.pathlens/loss-model.json"),
    "other packets": lambda: shutil.copy("other.pcap", "in.pcap"),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_analyze_keeps_an_analysis_that_was_changed_or_is_of_another_input(folder, change):
    pathlens.analyze("in.pcap")
    if callable(change):
        change()
    else:
        assert CliRunner().invoke(cli, ["sql", "in.pathlens", "--write", change]).exit_code == 0
    before = contents(folder / "in.pathlens")
    assert "would be overwritten" in refusal("analyze", "in.pcap", "-o", "in.pathlens")
    with pytest.warns(pathlens.PathlensWarning, match="goes to in-2.pathlens"):
        assert pathlens.analyze("in.pcap").files.report == Path("in-2.pathlens/report.html")
    assert contents(folder / "in.pathlens") == before


def test_analyze_replaces_its_analysis_of_a_capture_that_has_grown(folder):
    whole = Path("in.pcap").read_bytes()
    Path("in.pcap").write_bytes(whole[:-5])
    with pytest.warns(pathlens.PathlensWarning, match="cut off"):
        pathlens.analyze("in.pcap")
    Path("in.pcap").write_bytes(whole)
    for given in "in.pcap", "in.pathlens", "in.pcap":
        assert pathlens.analyze(given).files.report == Path("in.pathlens/report.html")
    with pytest.warns(pathlens.PathlensWarning, match="goes to in-2.pathlens"):
        pathlens.analyze(shutil.copy("store.duckdb", "in.duckdb"))


def test_stores_are_made_and_added_to_in_a_folder_with_a_question_mark(folder, monkeypatch):
    Path("why slow?").mkdir()
    monkeypatch.chdir("why slow?")
    for anonymize in False, True:
        pathlens.analyze("../in.pcap", anonymize=anonymize)
    pathlens.ingest_into("in.pathlens/store.duckdb", "../other.pcap")
    with pathlens.load("in.pathlens") as trace:
        assert len(trace.flows()) == 6


def test_a_replaced_output_keeps_its_mode(folder):
    for _ in range(2):
        pathlens.analyze("in.pcap", output="out")
        pathlens.load_model("model.json").save("out/copy.json")
        modes = {file.stat().st_mode & 0o777 for file in Path("out").iterdir()}
        for file in Path("out").iterdir():
            file.chmod(0o600)
    assert modes == {0o600}


def test_a_page_is_not_named_like_a_picture(folder):
    assert "print to PDF" in refusal("report", "in.pcap", "-o", "figure.pdf")


@pytest.mark.parametrize("store", ["store.duckdb", "dataset.parquet"])
def test_duckdb_itself_keeps_a_query_from_files_and_settings(folder, run, store):
    before = contents(folder)
    assert "only the store" in run("sql", store, "FROM read_text('model.json')", status=2).stderr
    run("sql", store, "FROM enable_profiling(save_location = 'in.pcap'); SELECT 1", status=1)
    for query in "COPY (SELECT 1) TO 'model.json'", "DELETE FROM flow_rows":
        assert "only" in refusal("sql", store, f"/**/ EXPLAIN (ANALYZE) {query}")
    assert "SEQ_SCAN" in run("sql", store, "EXPLAIN (FORMAT json) FROM flows", "--csv").stdout
    assert contents(folder) == before


@pytest.mark.parametrize("given", ["in.pcap", "store.duckdb", "dataset.parquet"])
def test_a_trace_is_confined_like_the_command_and_goes_on_working(folder, given):
    own = folder / VICTIMS["segments"]
    before = contents(folder)
    with pathlens.load(given) as trace, pathlens.load(given) as other:
        for query in (
            f"WITH x AS (COPY flows TO '{own}' (USE_TMP_FILE false)) SELECT 1",
            "FROM enable_profiling(save_location = 'in.pcap'); SELECT 1",
            "WITH x AS (DELETE FROM flow_rows RETURNING id) FROM x",
            "EXPLAIN ANALYZE DELETE FROM flow_rows",
            "COMMIT; DELETE FROM flow_rows",
            "FROM read_text('model.json')",
        ):
            with pytest.raises(pathlens.PathlensError):
                trace.sql(query)
        (counted,) = trace.sql("PIVOT (SELECT protocol FROM flows) ON protocol").fetchall()
        assert counted == (len(trace.flows()),) == (len(other.flows()),)
        assert contents(folder) == before
        assert trace.between(0, 1).analyze().totals.data_bytes > 0
        trace.save("saved.duckdb")
        pathlens.load(given).close()


def test_with_write_a_query_reads_and_creates_the_files_that_it_quotes(folder, run):
    query = """CREATE TABLE notes AS FROM read_csv('note*.csv');
        COPY notes TO 'new.csv'; COPY notes TO 'parts' (PARTITION_BY id)"""
    run("sql", "store.duckdb", "--write", query)
    assert Path("new.csv").read_text() == Path("notes.csv").read_text()
    assert Path("parts/id=1").is_dir()


def test_a_full_disk_is_blamed_on_the_output(folder, run):
    def cap():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    done = run("sql", "store.duckdb", "FROM segments", "-o", "x.parquet", preexec_fn=cap, status=1)
    assert "cannot write x.parquet: No space left" in done.stderr


def test_csv_spells_out_what_would_steer_a_terminal(folder, run):
    printed = run("sql", "store.duckdb", "SELECT chr(27) || '[2J' || chr(10) AS x", "--csv").stdout
    assert printed == 'x\n"\\x1b[2J\n"\n'


def test_only_abandoned_scratch_folders_are_swept(tmp_path):
    for name in ".pathlens-killed.tmp/draft", ".pathlens-mine/a":
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    with scratch_folder(tmp_path) as first, scratch_folder(tmp_path) as second:
        assert set(tmp_path.iterdir()) == {first, second, tmp_path / ".pathlens-mine"}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_an_anonymous_analysis_can_be_killed_at_any_moment(samples, tmp_path, number):
    """No file of it ever holds an address, and the next run removes what is left."""
    out, temporary = tmp_path / "out", tmp_path / "tmp"
    temporary.mkdir()
    command = [COMMAND, "analyze", samples / "false-sharing.pcap.zst", "--anonymize", "-o", out]
    environment = {**os.environ, "TMPDIR": str(temporary)}
    heed_hangups = partial(signal.signal, signal.SIGHUP, signal.SIG_DFL)  # Also under nohup.
    with subprocess.Popen(command, env=environment, preexec_fn=heed_hangups) as process:
        while process.poll() is None and not list(out.glob(".*/store.duckdb")):
            time.sleep(0.005)
        process.send_signal(number)
    assert process.returncode == -number
    assert not any(b"192.0.2.2" in content for content in contents(tmp_path).values())
    if number == signal.SIGKILL:
        subprocess.run(command, env=environment, check=True, capture_output=True)
    assert list(tmp_path.rglob(".pathlens-*")) == []


def test_no_warning_or_error_of_an_anonymous_run_holds_a_name(run, samples, tmp_path):
    folder = tmp_path / "secret folder"
    folder.mkdir()
    capture = Path(shutil.copy(samples / "both-ends-sender.pcap.zst", folder / "secret.pcap"))
    (folder / "cut off secret").write_bytes(capture.read_bytes()[:200_000])
    (folder / "notes of a secret").write_text("Not a capture.")
    (folder / "secret twin").symlink_to(capture)
    said = run("flows", folder.name, "--anonymize", cwd=tmp_path).stderr
    assert said.count("warning: ") == 3
    assert "[a file in input 1]" in said
    for status, *arguments in (
        (1, "flows", capture, "secret"),
        (2, "flows", capture, "--flow", "secret", "--flow", "192.0.2.2:9"),
        (2, "flows", capture, "--filter", "host 192.0.2.2 and and"),
        (2, "report", capture, "-o", "secret/page.html"),
        (1, "sql", capture, "FROM flows"),
    ):
        said += run(*arguments, "--anonymize", status=status, cwd=tmp_path).stderr
    with pytest.warns(pathlens.PathlensWarning) as caught:
        pathlens.load(folder, anonymize=True).close()
    said += "".join(str(it.message) for it in caught)
    assert "secret" not in said
    assert "192.0.2.2" not in said
