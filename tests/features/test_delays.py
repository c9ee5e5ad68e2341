"""Delay that is no queue. The true figures are the testbed's, which logged every packet's wait."""

from pathlib import Path

import numpy as np
import pytest

import pathlens

REROUTED, JITTERY = (Path(__file__).with_name(f"{it}.pcap.zst") for it in ("rerouted", "jittery"))


def largest(trace):
    return max(trace.flows().flows, key=lambda flow: flow.data_bytes)


def test_a_route_change_starts_a_new_floor_everywhere():
    with pathlens.load(REROUTED) as trace:
        flow = largest(trace)
        longer, shorter = flow.routes
        assert (longer.extra_ms, shorter.extra_ms) == (pytest.approx(9.4, abs=0.3), 0)
        assert shorter.start_s == pytest.approx(7.5, abs=0.2)
        assert flow.queue_delay_ms == pytest.approx(1.4, abs=0.5)
        assert largest(trace.between(1, 7)).queue_delay_ms < 2
        query = f"SELECT avg(queue_delay_ns) / 1e6 FROM segments WHERE flow_id = {flow.id}"
        ((by_sql_ms,),) = trace.sql(query).fetchall()
        assert by_sql_ms == pytest.approx(np.nanmean(trace.series(flow).queue_delay_ms))
        assert by_sql_ms < 2.5


def test_a_route_change_is_reported_from_a_dataset_too(run, tmp_path):
    run("ingest", REROUTED, "--db", tmp_path / "d.parquet")
    assert "The route changed at 7.5 s, by -9.4 ms" in run("flows", tmp_path / "d.parquet").stdout


def test_under_bbrs_standing_queue_a_route_shows_when_the_queue_is_drained():
    with pathlens.load(REROUTED.with_name("rerouted-bbr.pcap.zst")) as trace:
        flow = largest(trace)
    assert [it.extra_ms for it in flow.routes] == [0, pytest.approx(31, abs=1)]
    assert flow.queue_delay_ms == pytest.approx(13.7, abs=1)


def test_jitter_is_told_from_queueing():
    with pathlens.load(JITTERY) as trace:
        flow = largest(trace)
    assert flow.queue_delay_ms == pytest.approx(5.7, abs=1)
    assert (flow.link_jitter_ms, flow.routes) == (pytest.approx(4.5, abs=1), ())


def test_a_queue_that_drains_after_each_drop_is_no_jitter():
    with pathlens.load(Path(__file__).with_name("pie.pcap.zst")) as trace:
        flow = largest(trace)
    assert (flow.queue_delay_ms, flow.link_jitter_ms) == (pytest.approx(14.0, abs=1), None)


@pytest.mark.parametrize("name", ["bloated-queue", "false-sharing", "parallel-transfer"])
def test_real_queues_are_neither(samples, name):
    with pathlens.load(samples / f"{name}.pcap.zst") as trace:
        assert {(it.routes, it.link_jitter_ms) for it in trace.flows().flows} == {((), None)}
