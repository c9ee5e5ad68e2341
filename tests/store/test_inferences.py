"""The views say what the commands say, and saved answers last as long as their flows."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import pathlens
from pathlens.store import Store, remove_set

POLICED = Path(__file__).parents[1] / "features/policed-streams.pcap.zst"


@pytest.fixture(scope="module")
def archive(samples, tmp_path_factory):
    path = tmp_path_factory.mktemp("inferences") / "archive.duckdb"
    names = "parallel-transfer", "both-ends-sender", "both-ends-receiver"
    pathlens.ingest_into(path, POLICED, *(samples / f"{name}.pcap.zst" for name in names))
    return path


@pytest.fixture(scope="module")
def trace(archive):
    with pathlens.load(shutil.copy(archive, archive.with_name("read.duckdb"))) as trace:
        yield trace


def test_each_loss_has_the_probabilities_that_the_api_gives(trace):
    for flow in trace.flows():
        own = trace.losses(flow)
        stored = trace.sql(
            f"""SELECT congestion_probability, systemic_probability, policer_probability
            FROM losses WHERE flow_id = {flow.id} ORDER BY time_ns, stream_offset"""
        ).fetchall()
        expected = np.transpose([own.congestion, own.systemic, own.policer])
        assert np.reshape(stored, (-1, 3)) == pytest.approx(expected, abs=1e-6)
    causes = trace.sql("SELECT DISTINCT cause FROM losses ORDER BY 1").fetchall()
    assert causes == [("congestion",), ("policer",), ("systemic",)]


def test_episodes_and_limit_spans_add_up_to_their_flows(trace):
    for flow in trace.flows():
        where = f"WHERE flow_id = {flow.id}"
        episodes = trace.sql(f"SELECT count(*), sum(lost_segments) FROM episodes {where}")
        assert episodes.fetchall() == [(flow.loss_episodes, flow.lost_segments or None)]
        spans = (
            f"SELECT limited_by, sum(end_ns - start_ns) / 1e9 FROM limit_spans {where} GROUP BY 1"
        )
        seconds = {limit: share * flow.duration_s for limit, share in flow.limit_shares.items()}
        assert dict(trace.sql(spans).fetchall()) == pytest.approx(seconds, abs=0.01)


def test_parallel_streams_are_one_transfer_and_a_joined_flow_counts_once(trace, samples):
    rows = trace.sql(
        "SELECT name, flows, goodput_bps FROM transfers JOIN captures USING (set_id) ORDER BY name"
    ).fetchall()
    assert [row[:2] for row in rows] == [
        ("both-ends-sender.pcap.zst", 1),
        ("parallel-transfer.pcap.zst", 4),
        ("policed-streams.pcap.zst", 4),
    ]
    with pathlens.load(samples / "parallel-transfer.pcap.zst") as alone:
        (transfer,) = alone.flows().transfers
    assert rows[1][2] == pytest.approx(transfer.goodput_mbps * 1e6)


def test_round_trips_part_paths_and_a_queue_does_not():
    captures = {
        # A second flow starts behind the first one's queue, and a third takes another path.
        1: [(20, 0, 30), (70, 5, 1), (200, 6, 0)],
        2: [(20.5, 0, 0), (None, 0, 0)],
        # Each is close to the last, but the ends are far apart.
        **{3 + step: [(100 * 1.08**step, 0, 0)] for step in range(6)},
    }
    with Store.temporary() as store:
        flows = ((set_id, *flow) for set_id, own in captures.items() for flow in own)
        for id, (set_id, rtt_ms, start_s, queue_ms) in enumerate(flows, 1):
            store.connection.execute(
                """INSERT INTO flow_rows (
                    id, set_id, base_rtt_ns, start_ns, end_ns, queue_delay_ns,
                    protocol, src, src_port, dst, dst_port
                ) VALUES (?, ?, ? * 1e6, ? * 1e9, 10e9, ? * 1e6, 'tcp', 'a', 1, 'b', 2)""",
                [id, set_id, rtt_ms, start_s, queue_ms],
            )
        query = "SELECT list(flow_id ORDER BY flow_id) FROM path_flows GROUP BY path_id ORDER BY 1"
        paths = [ids for (ids,) in store.connection.execute(query).fetchall()]
        assert paths == [[1, 2, 4, 5], [3], [6, 7, 8], [9, 10], [11]]
        assert store.value("SELECT (captures, flows) FROM paths WHERE id = 1") == (2, 4)


@pytest.fixture(scope="module")
def answers(archive):
    with pathlens.load(archive, flows=[":5001", ":5004"]) as trace:
        return trace.detect(tests=()), trace.fit(path=1)


@pytest.mark.parametrize("name", ["copy.duckdb", "copy.parquet"])
def test_answers_are_saved_once_however_often_they_are(archive, answers, tmp_path, name):
    path, (sharing, fitted) = tmp_path / name, answers
    pathlens.ingest_into(path, archive)
    for _ in range(2):
        pathlens.save_into(path, sharing, fitted)
    with pathlens.load(path) as trace:
        verdicts = trace.sql("SELECT (flow_id, other_flow_id), verdict FROM sharing").fetchall()
        assert verdicts == [(pair.flows, pair.verdict) for pair in sharing.pairs]
        ((kind, text),) = trace.sql("SELECT kind, model_file FROM models").fetchall()
        assert kind == json.loads(text)["model"]["kind"] == fitted.paths[0].kind
        # A burst and a stretch lie at the times of their flows' losses and segments.
        within = """SELECT count(*) FROM bursts JOIN model_flows USING (model_id)
            JOIN losses USING (flow_id) WHERE time_ns BETWEEN start_ns - 1e5 AND end_ns + 1e5"""
        assert trace.sql(within).fetchall()[0][0] > 0.8 * fitted.paths[0].lost_packets
        outside = """FROM sharing_stretches stretch JOIN flows ON id = flow_id
            WHERE stretch.start_ns < flows.start_ns - 1e3 OR stretch.end_ns > flows.end_ns"""
        assert trace.sql(outside).fetchall() == []
        assert len(trace.sql("FROM sharing_stretches")) >= len(sharing.pairs)


def test_saved_answers_go_with_their_flows(archive, answers, tmp_path):
    path = Path(shutil.copy(archive, tmp_path))
    pathlens.save_into(path, *answers)
    with Store.open_for_writing(path) as store:
        remove_set(store, store.value("SELECT set_id FROM flows JOIN models USING (id)"))
        left = "SELECT count(*) FROM {}".format
        assert [store.value(left(it)) for it in ("models", "model_flows", "bursts")] == [0, 0, 0]
        remaining = set(store.columns("SELECT id FROM flows")["id"].tolist())
        standing = sum(set(pair.flows) <= remaining for pair in answers[0].pairs)
        assert 0 < store.value(left("sharing")) == standing < len(answers[0].pairs)


def test_another_stores_answer_is_refused(answers, samples, tmp_path, run):
    pathlens.ingest_into(tmp_path / "other.duckdb", samples / "false-sharing.pcap.zst")
    with pytest.raises(pathlens.UsageError, match="does not hold these flows"):
        pathlens.save_into(tmp_path / "other.duckdb", answers[0])
    assert "needs one store" in run("detect", POLICED, "--save", status=2).stderr
