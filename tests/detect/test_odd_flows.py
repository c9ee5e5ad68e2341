"""Flows that the simulator cannot make."""

import numpy as np
import pytest

from pathlens.detect import PUBLISHED_TESTS, Settings
from pathlens.detect.analysis import examine
from pathlens.store import Route
from tests.detect.synthetic import series

TIMES_S = np.arange(4000) * 0.002


def ripples_ms(seed):
    return np.convolve(np.random.default_rng(seed).normal(size=len(TIMES_S)), np.ones(3), "same")


def only_pair(delays_ms, second, **both):
    """Two flows that take turns, and see these delays."""
    both = {"src": "192.0.2.9", "dst": "192.0.2.1", "data_bytes": 10**6} | both
    flows = [
        series(TIMES_S[0::2], delays_ms[0][0::2], **both, id=1),
        series(TIMES_S[1::2], delays_ms[1][1::2], **both | second, id=2),
    ]
    (pair,) = examine(flows, Settings(), list(PUBLISHED_TESTS)).pairs
    return pair


def test_a_deep_steady_queue_needs_no_loss_to_count():
    assert only_pair([40 + ripples_ms(1)] * 2, {}).verdict == "shared"


def test_opposite_directions_are_disjoint_however_alike_their_round_trips():
    pair = only_pair([40 + ripples_ms(1)] * 2, {"src": "192.0.2.1", "dst": "192.0.2.9"})
    assert (pair.verdict, pair.kind) == ("false-shared", "disjoint")


@pytest.mark.parametrize(
    ("dst", "kind"), [("192.0.2.1", "separate-queues"), ("192.0.2.2", "disjoint")]
)
def test_dscps_explain_separate_queues_only_between_the_same_hosts(dst, kind):
    delays_ms = [40 + ripples_ms(seed) for seed in (1, 2)]
    assert only_pair(delays_ms, {"dscp": 46, "dst": dst}, dscp=0).kind == kind


def test_flows_without_delay_samples_are_inconclusive():
    pair = only_pair([np.full(len(TIMES_S), np.nan)] * 2, {})
    assert (pair.verdict, pair.confidence) == ("inconclusive", None)
    assert "too few delay samples" in pair.evidence


def test_a_queue_that_one_flow_took_for_a_route_change_does_not_part_them():
    step_ms = 30 * (TIMES_S > 4)
    routes = Route(0, 0, extra_ms=0), Route(4, 0, extra_ms=30)
    pair = only_pair([40 + ripples_ms(1) + step_ms, 40 + ripples_ms(1)], {"routes": routes})
    assert (pair.verdict, pair.stretches) == ("shared", ())


def test_a_few_bytes_are_no_reason_to_capture_for_longer():
    flows = [series(TIMES_S[:3], np.zeros(3), id=id, data_bytes=40, duration_s=60) for id in (1, 2)]
    assert "too little" in examine(flows, Settings(), ()).undecided[0].reason
