"""Many flows in several captures: each counts once, and none is taken for another."""

import pytest

from benchmarks.causes import CASES
from benchmarks.joining import ENDS, NUMBERINGS, write
from pathlens.ingest import ingest, join
from pathlens.store import Store


def ends(folder, flows, numbering="random"):
    for end in ENDS:
        write(folder / f"{end}.pcap", end, flows, numbering)
    return [folder / f"{end}.pcap" for end in ENDS]


def vantages(path):
    with Store.open(path) as store:
        query = "SELECT vantage, count(*) FROM flows GROUP BY 1"
        return dict(store.connection.execute(query).fetchall())


@pytest.mark.parametrize("numbering", NUMBERINGS)
def test_every_flow_finds_its_other_end(tmp_path, monkeypatch, numbering):
    monkeypatch.setattr(join, "BATCH_FLOWS", 700)
    ingest(ends(tmp_path, 2000, numbering), tmp_path / "store")
    assert vantages(tmp_path / "store") == {"both": 2000}
    with Store.open(tmp_path / "store") as store:
        found = store.connection.execute(
            """SELECT DISTINCT count(*), min(time_ns) = min(start_ns), min(clock_offset_ns) // 10000
            FROM segments JOIN flows ON id = flow_id WHERE rule = 'both-ends' GROUP BY id"""
        ).fetchall()
    assert found == [(3, True, 0)]


def test_a_dataset_keeps_two_sets_joined_flows_in_one_file(tmp_path):
    ingest(ends(tmp_path, 50), tmp_path / "d.parquet")
    assert vantages(tmp_path / "d.parquet") == {"both": 50}
    assert len(list(tmp_path.glob("d.parquet/segment_rows/*"))) == 3


def test_a_common_first_sequence_number_makes_no_two_flows_one(tmp_path):
    for number in range(6):
        write(tmp_path / f"{number}.pcap", ENDS[number % 2], 5, "all alike", first=5 * number)
    for capture in sorted(tmp_path.glob("*.pcap")):
        ingest([capture], tmp_path / "store")
    assert vantages(tmp_path / "store") == {"sender": 15, "receiver": 15}


def test_of_two_captures_at_the_sender_one_is_joined_and_neither_remains(tmp_path):
    captures = ends(tmp_path, 20, "all alike")
    write(tmp_path / "shorter.pcap", "sender", 10, "all alike")
    ingest([*captures, tmp_path / "shorter.pcap"], tmp_path / "store")
    assert vantages(tmp_path / "store") == {"both": 20}


def test_two_busy_captures_are_ingested(tmp_path):
    for name, first in ("a", 0), ("b", 10**8):
        write(tmp_path / f"{name}.pcap", "sender", 100_000, first=first)
    ingest([tmp_path / "a.pcap", tmp_path / "b.pcap"], tmp_path / "store")
    assert vantages(tmp_path / "store") == {"sender": 200_000}


def test_two_runs_of_a_simulator_are_two_flows_although_they_number_alike(tmp_path):
    for seed in 1, 2:
        CASES["0.5% loss"].capture(tmp_path / f"{seed}.pcap", seed=seed)
    ingest([tmp_path / "1.pcap"], tmp_path / "store")
    ingest([tmp_path / "2.pcap"], tmp_path / "store")
    assert vantages(tmp_path / "store") == {"sender": 2}
