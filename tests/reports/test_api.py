import json

import duckdb
import pytest

import pathlens


@pytest.fixture(scope="module")
def capture(samples):
    return samples / "false-sharing.pcap.zst"


@pytest.fixture(scope="module")
def trace(capture):
    with pathlens.load(capture, until_s=10) as trace:
        yield trace


def test_every_public_name_can_be_imported():
    assert all(getattr(pathlens, name) for name in pathlens.__all__)
    assert not hasattr(pathlens, "open_traffic")


@pytest.mark.parametrize("question", ["flows", "detect", "fit"])
def test_a_method_answers_as_its_command_does(trace, capture, ask, run, question):
    result = getattr(trace, question)()
    assert json.loads(result.to_json()) == ask(question, capture, "--until", 10)
    assert repr(result).split()[:8] == run(question, capture, "--until", 10).stdout.split()[:8]


def test_whatif_takes_a_change(trace, capture, ask):
    result = trace.whatif(pathlens.Change(buffer_packets=10))
    answer = ask("whatif", capture, "--until", 10, "--buffer-packets", 10)
    assert json.loads(result.to_json()) == answer
    assert "--buffer-packets 10" in str(result)


def test_series_and_sql_agree_with_the_flow(trace):
    flow = trace.flows()[0]
    assert trace.series(flow).lost.sum() == len(trace.losses(flow.id).time_s) == flow.lost_segments
    assert trace.limits(flow).spans[0].start_s == pytest.approx(flow.start_s)
    assert trace.sql("FROM flows").count("*").fetchall() == [(2,)]
    assert trace.between(2, 4).series(flow).time_s.min() >= 2


def test_what_is_saved_reads_back(trace, capture, tmp_path):
    trace.flows().save(tmp_path / "flows.parquet")
    ids = duckdb.read_parquet(str(tmp_path / "flows.parquet")).select("id").fetchall()
    assert ids == [(flow.id,) for flow in trace.flows()]
    trace.save(tmp_path / "it's.duckdb")
    with pathlens.load(tmp_path / "it's.duckdb", until_s=10) as saved:
        assert saved.flows().flows == trace.flows().flows
    assert pathlens.ingest_into(tmp_path / "it's.duckdb", capture)[0].outcome == "already stored"


def test_mistakes_raise_the_packages_own_errors(trace, capture, tmp_path):
    (tmp_path / "taken.duckdb").write_text("mine")
    for mistake in (
        pathlens.load,
        lambda: pathlens.load(tmp_path / "missing.pcap"),
        lambda: trace.series(99),
        lambda: trace.sql("FROM nowhere"),
        lambda: trace.save(tmp_path / "taken.duckdb"),
        lambda: trace.report(capture),
    ):
        with pytest.raises(pathlens.PathlensError):
            mistake()


def test_a_list_of_paths_stands_for_its_paths(samples):
    for paths in samples.glob("both-ends-*.zst"), [*map(str, samples.glob("both-ends-*.zst"))]:
        with pathlens.load(paths) as trace:
            assert [flow.vantage for flow in trace.flows()] == ["both"]


def test_a_closed_trace_says_so(samples):
    with pathlens.load(samples / "false-sharing.pcap.zst") as trace:
        part = trace.between(1, 2)
    for ask in trace.flows, part.detect, trace.plot, lambda: trace.sql("FROM flows"):
        with pytest.raises(pathlens.UsageError, match="is closed"):
            ask()
    assert repr(trace) == "<Trace: closed>"


def test_a_dataset_that_an_ingest_changes_under_its_reader_says_so(samples, tmp_path):
    whole, capture = (samples / "false-sharing.pcap.zst").read_bytes(), tmp_path / "growing"
    capture.write_bytes(whole[: len(whole) // 2])
    with pytest.warns(pathlens.PathlensWarning, match="cut off"):
        pathlens.ingest_into(tmp_path / "d.parquet", capture)
    with pathlens.load(tmp_path / "d.parquet") as trace:
        capture.write_bytes(whole)
        pathlens.ingest_into(tmp_path / "d.parquet", capture)
        with pytest.raises(pathlens.PathlensError, match="open it again"):
            trace.series(1)
