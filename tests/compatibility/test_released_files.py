"""Files that a release wrote open, whole, in every later one. Never rewrite `format-*/`.

Each store and dataset holds the start of the two `both-ends` samples, joined. Each model was fitted
to `bursty-loss`. From format 3, `request.duckdb` holds a fetch whose first lookup was lost.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import pathlens
from pathlens.features import losses, open_traffic

FORMAT_1, FORMAT_2, FORMAT_3 = (Path(__file__).with_name(f"format-{it}") for it in (1, 2, 3))
STORES = "store.duckdb", "dataset.parquet"
#: As each release judged it.
LIMITS = {"format-1": "congestion", "format-2": "systemic-loss", "format-3": "congestion"}


@pytest.fixture(params=[f"format-{it}/{name}" for it in (1, 2, 3) for name in STORES])
def store(request, tmp_path):
    return shutil.copytree(Path(__file__).parent, tmp_path / "copy") / request.param


def test_a_store_keeps_its_flows_and_segments(store):
    with pathlens.load(store) as trace:
        listing = trace.flows(events=True)
        (flow,) = listing
        sums = trace.sql("SELECT count(*), sum(rtt_ns), sum(frame) FROM segments").fetchall()
        series = trace.series(flow)
    assert (flow.vantage, flow.data_bytes) == ("both", 988_880)
    assert flow.limit == LIMITS[store.parent.name]
    assert (flow.lost_segments, flow.spurious_retransmissions, flow.reordered_segments) == (4, 3, 8)
    assert (listing.capture.frames, len(listing.events)) == (2300, 4 + 3 + 8)
    assert sums == [(689, 40_339_043_000, 263_119)]
    assert series.lost.sum() == 4


def test_asking_format_1_again_leaves_no_more_tables_behind():
    with open_traffic([FORMAT_1 / "store.duckdb"]) as traffic:
        counts = []
        for _ in range(2):
            assert len(losses(traffic, traffic.flows[0]).time_s) == 4
            counts.append(traffic.store.value("SELECT count(*) FROM duckdb_tables()"))
    assert counts[0] == counts[1]


def test_a_store_can_be_analysed_and_added_to(store, samples):
    with pathlens.load(store, until_s=1) as trace:
        assert trace.analyze().totals.data_bytes > 0
    pathlens.ingest_into(store, samples / "packet-spraying.pcap.zst")
    with pathlens.load(store) as trace:
        assert [flow.reordered_segments for flow in trace.flows()] == [8, 6538]


@pytest.mark.parametrize("name", STORES)
def test_format_2_keeps_its_connections_inferences_and_labels(tmp_path, name):
    store = shutil.copytree(FORMAT_2, tmp_path / "2") / name
    with pathlens.load(store, labels={"link": "lossy"}) as trace:
        (conversation,) = trace.explain().conversations
        causes = trace.sql("SELECT list(cause ORDER BY time_ns) FROM losses").fetchall()
        models = trace.sql("SELECT packets FROM models").fetchall()
    assert (conversation.cause, conversation.duration_s) == ("systemic-loss", 1.168924)
    assert causes == [(["congestion", "congestion", "systemic", "systemic"],)]
    assert models == ([(687,)] if name == "store.duckdb" else [])


@pytest.mark.parametrize("name", STORES)
def test_format_3_keeps_its_ledger_and_labels(tmp_path, name):
    store = shutil.copytree(FORMAT_3, tmp_path / "3") / name
    with pathlens.load(store, labels={"link": "lossy"}) as trace:
        (conversation,) = trace.explain().conversations
        models = trace.sql("SELECT packets FROM models").fetchall()
    assert (conversation.cause, conversation.duration_s) == ("congestion", 1.168924)
    assert models == ([(687,)] if name == "store.duckdb" else [])


def test_format_3_keeps_its_lookups_and_names(tmp_path):
    with pathlens.load(shutil.copy(FORMAT_3 / "request.duckdb", tmp_path)) as trace:
        conversation = trace.explain().conversations[0]
        queries = trace.sql("SELECT max(queries) FROM lookups").fetchall()
    assert (conversation.cause, conversation.server_name) == ("dns", "lost.example.test")
    assert queries == [(2,)]


def test_format_3_keeps_a_scenarios_settings():
    scenario = pathlens.load_scenario(FORMAT_3 / "scenario.json")
    settings = {"cc": "dctcp", "mtu_bytes": 9000, "competing_flows": 1, "policer_mbps": 80}
    assert str(scenario) == str(pathlens.Scenario(capacity_mbps=100, rtt_ms=5, **settings))
    assert scenario.run().policer_losses > 0


def test_a_model_of_format_3_keeps_its_bursts():
    file = pathlens.load_model(FORMAT_3 / "model.json")
    assert file.model.kind == "mmpp"
    assert file.sample(np.arange(0, 5000, 0.01)).mean() == pytest.approx(0.0314, rel=0.15)


def test_a_scenario_keeps_its_path_and_its_loss():
    scenario = pathlens.load_scenario(FORMAT_2 / "model.json")
    assert "50.0 Mb/s, 80.2 ms round trip, droptail queue of 469 packets" in str(scenario)
    assert scenario.run().systemic_losses > 100
    assert pathlens.load_model(FORMAT_2 / "model.json").model.kind == "mmpp"


def test_a_model_file_keeps_its_models():
    file = pathlens.load_model(FORMAT_1 / "model.json")
    kinds = " ".join(model.kind for model in (file.model, *file.alternatives))
    assert kinds == "mmpp bernoulli four-state gilbert gilbert-elliott hacker pareto poisson"
    # Bursts take 1.061 / (1.061 + 7.285) of the time, and lose 24.7% of the packets.
    assert file.sample(np.arange(0, 5000, 0.01)).mean() == pytest.approx(0.0314, rel=0.1)
    assert "gemodel" in pathlens.export(file, "netem").text
