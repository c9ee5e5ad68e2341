"""A busy capture's spooled segments give the answers that stored ones do."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pathlens.analysis.survey import survey
from pathlens.analysis.timeline import read_timeline, span_of
from pathlens.detect import QUICK, detect
from pathlens.features import losses, open_traffic
from pathlens.fit import FitOptions, fit
from pathlens.reports.json import document
from pathlens.store import spool


@pytest.fixture
def both(samples, monkeypatch):
    """The same capture, spooled in several chunks and stored."""
    monkeypatch.setattr("pathlens.ingest.sets.SMALL_SET_BYTES", 0)
    for name, value in {"LEAST_FLOWS": 2, "LEAST_SEGMENTS": 1, "CHUNK_SEGMENTS": 7000}.items():
        monkeypatch.setattr(spool, name, value)
    inputs = [samples / "parallel-transfer.pcap.zst"]
    with open_traffic(inputs, keep="some segments") as spooled, open_traffic(inputs) as stored:
        assert spooled.store.value("SELECT count(*) FROM segment_rows") == 0
        yield spooled, stored


@pytest.mark.parametrize(
    "ask",
    [
        lambda traffic: traffic.totals,
        lambda traffic: traffic.between(2, 5).totals,
        lambda traffic: detect(traffic, QUICK),
        lambda traffic: fit(traffic, FitOptions(quick=True)),
    ],
    ids=["totals", "window", "detect", "fit"],
)
def test_each_question_fetches_the_segments_that_it_needs(both, ask):
    spooled, stored = map(ask, both)
    assert document(spooled) == document(stored)


def test_the_report_charts_the_same_traffic_and_events(both):
    spooled, stored = map(survey, both)
    assert document(spooled) == document(stored)
    np.testing.assert_equal(spooled.event_log.events, stored.event_log.events)
    for own, other in zip(spooled.timeline.lanes, stored.timeline.lanes, strict=True):
        assert own.data_bytes.sum() > 0
        np.testing.assert_equal(own.data_bytes, other.data_bytes)
        np.testing.assert_equal(vars(own.rtt_ms), vars(other.rtt_ms))


def test_the_other_flows_share_a_lane_that_completes_the_totals(both):
    for traffic in both:
        main = traffic.largest(1)
        own, others = read_timeline(traffic, main, span_of(traffic.flows)).lanes
        assert own.lost.sum() == main[0].lost_segments
        assert others.lost.sum() == traffic.totals.lost_segments - main[0].lost_segments > 0
        assert np.nanmin(own.rtt_ms.low) == pytest.approx(main[0].rtt_min_ms)


def test_threads_that_ask_at_once_get_the_answers_that_each_would_alone(both):
    def read(traffic, flow):
        return losses(traffic, flow).time_s, traffic.series(flow).time_s

    spooled, stored = both
    flows = stored.flows * 5
    with ThreadPoolExecutor(4) as threads:
        together = list(threads.map(lambda flow: read(spooled, flow), flows))
    np.testing.assert_equal(together, [read(stored, flow) for flow in flows])


def test_only_the_flows_that_are_asked_for_are_stored(both):
    spooled, _ = both
    flow = spooled.flows[1]
    assert len(spooled.series(flow).time_s) == flow.data_segments
    assert spooled.store.value("SELECT count(*) FROM segment_rows") == 0
    for _ in range(2):
        assert len(losses(spooled, flow).time_s) == flow.lost_segments
    assert spooled.store.value("SELECT count(*) FROM segment_rows") == flow.data_segments


def test_a_column_may_have_its_first_null_in_any_batch(tmp_path):
    rows = spool.Spool(tmp_path)
    for rtt_ns in np.array([1, 2]), np.ma.array([3, 4], mask=[True, False]), np.array([5, 6]):
        rows.add({"flow_id": np.array([1, 2], np.uint32), "rtt_ns": rtt_ns})
    assert [chunk["rtt_ns"].tolist() for chunk in rows.take([1])] == [[1, None, 5]]
