"""Files that a release wrote open, whole, in every later one. Never rewrite `format-1/`.

The store and the dataset hold the first 1.5 s of the two `both-ends` samples, joined. The model was
fitted to `bursty-loss`.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import pathlens

FORMAT_1 = Path(__file__).with_name("format-1")


@pytest.fixture(params=["store.duckdb", "dataset.parquet"])
def store(request, tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "1") / request.param


def test_a_store_keeps_its_flows_and_segments(store):
    with pathlens.load(store) as trace:
        listing = trace.flows(events=True)
        (flow,) = listing
        sums = trace.sql("SELECT count(*), sum(rtt_ns), sum(frame) FROM segments").fetchall()
        series = trace.series(flow)
    assert (flow.vantage, flow.data_bytes, flow.limit) == ("both", 988_880, "congestion")
    assert (flow.lost_segments, flow.spurious_retransmissions, flow.reordered_segments) == (4, 3, 8)
    assert (listing.capture.frames, len(listing.events)) == (2300, 4 + 3 + 8)
    assert sums == [(689, 40_339_043_000, 263_119)]
    assert series.lost.sum() == 4


def test_a_store_can_be_analysed_and_added_to(store, samples):
    with pathlens.load(store, until_s=1) as trace:
        assert trace.analyze().totals.data_bytes > 0
    pathlens.ingest_into(store, samples / "packet-spraying.pcap.zst")
    with pathlens.load(store) as trace:
        assert [flow.reordered_segments for flow in trace.flows()] == [8, 6538]


def test_a_model_file_keeps_its_models():
    file = pathlens.load_model(FORMAT_1 / "model.json")
    kinds = " ".join(model.kind for model in (file.model, *file.alternatives))
    assert kinds == "mmpp bernoulli four-state gilbert gilbert-elliott hacker pareto poisson"
    # Bursts take 1.061 / (1.061 + 7.285) of the time, and lose 24.7% of the packets.
    assert file.sample(np.arange(0, 5000, 0.01)).mean() == pytest.approx(0.0314, rel=0.1)
    assert "gemodel" in pathlens.export(file, "netem").text
