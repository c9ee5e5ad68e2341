"""An archive gets a model for each path, and only like captures are pooled."""

import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import pathlens
from pathlens.features import open_traffic
from pathlens.fit import FitOptions, fit
from pathlens.path.simulator import record
from pathlens.path.wiring import Capture, Connection, Link, LossChain, Wiring
from pathlens.store import queries

DAY_S = 86_400
EVEN, BURSTY = LossChain.independent(0.02), LossChain.bursts(0.9, 0.05, 0.4)
#: By name: the day, the round trip and the loss. All run between the same two hosts.
CAPTURES = {
    "near-1": (0, 20, EVEN),
    "near-2": (1, 21, EVEN),
    "near-clean": (2, 20, None),
    "near-bursty": (3, 20, BURSTY),
    # Each is within 1.5 times the round trip of the last.
    "middle": (4, 29, EVEN),
    "far": (5, 42, EVEN),
    "far-same-clock": (5, 42, EVEN),
    "farthest": (6, 60, LossChain.independent(0.003)),
}


@pytest.fixture(scope="module")
def archive(tmp_path_factory, program):
    folder = tmp_path_factory.mktemp("archive")
    for seed, (name, (day, rtt_ms, loss)) in enumerate(CAPTURES.items()):
        links = [Link(50, rtt_ms / 2, 500, loss=loss), Link(delay_ms=rtt_ms / 2)]
        flow = Connection([0], [1], app_mbps=2, stop_s=24)
        unseen = [replace(flow, size_bytes=1, captured=False)] * seed  # for ports of its own
        record(Wiring(25, links, [*unseen, flow], seed=seed), {folder / "run": Capture()})
        shift = [program("editcap"), "-t", str(day * DAY_S), "run", f"{name}.pcap"]
        subprocess.run(shift, cwd=folder, check=True)
        pathlens.ingest_into(folder / "archive.duckdb", folder / f"{name}.pcap")
    return folder / "archive.duckdb"


def test_only_captures_with_one_round_trip_and_one_kind_of_loss_are_pooled(archive, ask):
    answer = ask("fit", archive)

    names = {tuple(Path(it).stem for it in path["captures"]): path for path in answer["paths"]}
    assert set(names) == {("near-1", "near-2"), *((name,) for name in list(CAPTURES)[2:])}
    assert names["near-1", "near-2"]["kind"] == "bernoulli"
    assert names["near-bursty",]["process"] == "bursty"
    assert names["near-bursty",] is answer["paths"][2]
    assert names["far",]["base_rtt_ms"] == pytest.approx(42, abs=1)
    assert answer["paths_left_out"] == 0


def test_one_of_many_paths_can_be_saved(archive, run, tmp_path):
    text = run("fit", archive, "--path", 3, "-o", tmp_path / "model.json").stdout

    assert "bursts met" in text
    assert pathlens.load_model(tmp_path / "model.json").model.kind == "mmpp"
    assert "no path 8 among 7" in run("fit", archive, "--path", 8, status=2).stderr


def test_a_time_in_an_archive_names_its_capture(archive):
    with pathlens.load(archive, flows=[":5002", ":5008"]) as trace:
        (path,) = trace.fit(pool=True).paths
    assert "s into near-2.pcap" in path.warnings[0]


def test_a_flow_that_loses_far_more_than_its_neighbours_gets_its_own_model(samples):
    with pathlens.load(samples / "rtp-calls.pcap.zst") as trace:
        clean, lossy = trace.fit().paths
        (pooled,) = trace.fit(pool=True).paths
    assert (clean.flows, clean.model, lossy.flows) == ((1, 2), None, (3,))
    assert lossy.loss_rate == pytest.approx(0.02, rel=0.05)
    assert "Flow 3 loses far more" in pooled.warnings[0]


def test_a_fit_that_is_read_in_many_chunks_is_that_of_the_whole(samples, monkeypatch):
    def fitted():
        with pathlens.load(samples / "parallel-transfer.pcap.zst") as trace:
            return trace.fit().paths[0]

    whole = fitted()
    monkeypatch.setattr(queries, "CHUNK_SEGMENTS", 7_000)
    chunked = fitted()
    assert (chunked.packets, chunked.lost_packets) == (whole.packets, whole.lost_packets)
    assert chunked.clusters == whole.clusters
    assert chunked.burst_length_s.value == pytest.approx(whole.burst_length_s.value, rel=0.02)


def write_short_transfers(folder, loss_rates, count=40):
    """A minute apart, with two or three losses each at a rate of 0.4%."""
    folder.mkdir()
    for number in range(count):
        loss = LossChain.independent(loss_rates[number % len(loss_rates)])
        links = [Link(100, 20, 2000, loss=loss), Link(delay_ms=20)]
        flow = Connection([0], [1], size_bytes=1_000_000, start_s=60 * number)
        unseen = [replace(flow, size_bytes=1, captured=False)] * number
        wiring = Wiring(60 * (number + 1), links, [*unseen, flow], seed=number)
        record(wiring, {folder / f"{number:02}.pcap": Capture()})
    return folder


def test_short_transfers_that_are_each_too_thin_give_one_model(tmp_path):
    with pathlens.load(write_short_transfers(tmp_path / "runs", [0.004])) as trace:
        assert trace.only(1).fit().paths[0].withheld
        result = trace.fit()
    (path,) = result.paths
    assert (len(path.captures), path.kind) == (40, "bernoulli")
    assert path.duration_s < 60
    (row,) = result.to_pandas("paths.parameters").to_dict("records")
    assert (row["paths.index"], row["name"]) == (0, "loss_probability")
    assert row["low"] < 0.004 < row["high"]


def test_thin_captures_of_two_kinds_are_told_apart(tmp_path):
    with pathlens.load(write_short_transfers(tmp_path / "runs", [0.002, 0.02])) as trace:
        paths = trace.fit().paths
    kinds = sorted([int(Path(it).stem) % 2 for it in path.captures] for path in paths)
    assert kinds == [[0] * 20, [1] * 20]


def test_labels_keep_captures_apart_unless_the_user_pools_them(tmp_path, ask, run):
    files = sorted(write_short_transfers(tmp_path / "runs", [0.02], count=4).iterdir())
    for number, file in enumerate(files):
        labels = {"cc": "ab"[number % 2], "day": number // 2}
        pathlens.ingest_into(tmp_path / "study.duckdb", file, labels=labels)

    def labels_of(*options):
        return sorted(
            it["labels"] for it in ask("fit", tmp_path / "study.duckdb", *options)["paths"]
        )

    assert len(labels_of()) == 4
    assert labels_of("--by", "cc") == labels_of("--pool", "--by", "cc") == [["cc=a"], ["cc=b"]]
    assert labels_of("--pool") == [[]]
    assert "no capture has" in run("fit", files[0], "--by", "cc", status=2).stderr.lower()


def test_a_queues_misjudged_drops_do_not_prove_loss_between_bursts(tmp_path):
    links = [Link(4, 20, 25, loss=LossChain.bursts(1.5, 0.1, 0.25)), Link(delay_ms=20)]
    flows = [Connection([0], [1], start_s=0.01 * it, stop_s=60) for it in range(3)]
    record(Wiring(61, links, flows, seed=1), {tmp_path / "run": Capture()})
    with open_traffic([tmp_path / "run"]) as traffic:
        (path,) = fit(traffic, FitOptions(quick=True)).paths
    assert path.parameters["loss_probabilities[0]"].low == 0
    assert "over 2 states was tried" in path.warnings[0]
