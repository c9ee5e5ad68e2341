"""The rows are the same, ids and order included, however many workers track them."""

import os

import pytest

import pathlens
from benchmarks import big_capture
from pathlens.store import Store, schema

#: Several batches.
PACKETS = 200_000


def rows_in_order(path):
    with Store.open(path) as store:
        return {
            table: store.columns(f"SELECT hash(t) AS digest FROM {table} t")["digest"].tolist()
            for table in schema.ROW_TABLES
        }


@pytest.mark.parametrize("shape", ["bulk", "short"])
def test_any_number_of_workers_stores_the_same_rows(run, tmp_path, shape):
    big_capture.write(capture := tmp_path / "busy.pcap", shape, PACKETS)
    stored = []
    for workers, name in [(1, "one.duckdb"), (7, "seven.duckdb"), (3, "three.parquet")]:
        environment = os.environ | {"RAYON_NUM_THREADS": str(workers)}
        run("ingest", capture, "--db", tmp_path / name, env=environment)
        stored.append(rows_in_order(tmp_path / name))
    assert len(stored[0]["flow_rows"]) > 100
    assert stored[0] == stored[1] == stored[2]


def test_flows_are_numbered_as_they_begin(tmp_path):
    big_capture.write(capture := tmp_path / "busy.pcap", "short", PACKETS)
    query = """SELECT count(*) AS flows, max(flows.id) AS last,
        count(*) FILTER (src = if(from_client, client, server)) AS with_their_connection,
        corr(flows.id, flows.start_ns) > 0.999 AS in_order
    FROM flows JOIN connections ON connections.id = connection_id"""
    with pathlens.load(capture) as trace:
        assert trace.sql(query).fetchall() == [(10_000, 10_000, 10_000, True)]


def test_a_large_compressed_file_that_is_cut_keeps_what_came_before(ask, run, samples, tmp_path):
    whole = samples / "parallel-transfer.pcap.zst"
    (cut := tmp_path / "cut.pcap.zst").write_bytes(whole.read_bytes()[:-100_000])
    frames = [ask("flows", it)["capture"]["frames"] for it in (cut, whole)]
    assert 0.8 * frames[1] < frames[0] < frames[1]
    assert "cut off after frame" in run("flows", cut).stderr
