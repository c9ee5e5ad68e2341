"""The throughput that false sharing costs (Akella), and that uncoupling gains (Zhang)."""

from math import hypot, sqrt

from pathlens.detect.results import Cost, Kind, Uncoupling
from pathlens.features import Flow

#: Behind a common bottleneck, one window for two flows is meant to halve both. It is worth
#: splitting once the faster flow keeps less than this much of its half.
TOLERABLE_SHARE = 0.8


def shared_state_rate(rates_pps: tuple[float, float], rtts_s: tuple[float, float]) -> float:
    """Akella's equation 1: packets per second for each of two flows under one window.

    `rates_pps` are what they achieve alone.

    >>> round(shared_state_rate((1000, 1000), (0.1, 0.1)))
    504
    """
    (rate_a, rate_b), (rtt_a, rtt_b) = rates_pps, rtts_s
    spread = sqrt((1 / rtt_a + 1 / rtt_b) * (rate_a**2 * rtt_a + rate_b**2 * rtt_b))
    return 3 * min(rtts_s) / (2 * sum(rtts_s) ** 2) + rate_a * rate_b / spread


def diffserv_rate(share: float, capacity_pps: float, flows: tuple[int, int], rtt_s: float) -> float:
    """Akella's equation 2: the same for one flow in each of two classes on one link.

    The first class gets `share` of the link, and the classes hold `flows`. The paper prints the
    equation without its square root; this form follows from equation 1 and has the stated peak.
    """
    crowding = sqrt(2) * hypot(share * flows[1], (1 - share) * flows[0])
    return 3 / (8 * rtt_s) + share * (1 - share) * capacity_pps / crowding


def false_sharing_cost(a: Flow, b: Flow, kind: Kind) -> Cost | None:
    """None where a rate, a round trip or a segment size is unknown."""
    if not (a.goodput_mbps and b.goodput_mbps and a.base_rtt_ms and b.base_rtt_ms and a.mss_bytes):
        return None
    packet_mbit = a.mss_bytes * 8e-6
    alone_mbps = a.goodput_mbps, b.goodput_mbps
    rates_pps = a.goodput_mbps / packet_mbit, b.goodput_mbps / packet_mbit
    rtts_s = a.base_rtt_ms / 1e3, b.base_rtt_ms / 1e3
    if kind == "separate-queues":
        # The equation needs only each class's rate per flow, which is what was measured.
        total_pps = sum(rates_pps)
        rate_pps = diffserv_rate(rates_pps[0] / total_pps, total_pps, (1, 1), sum(rtts_s) / 2)
    else:
        rate_pps = shared_state_rate(rates_pps, rtts_s)
    # With windows of a few packets the formulas exceed the slower path's rate; no sender can.
    shared_mbps = min(rate_pps * packet_mbit, *alone_mbps)
    has_common_queue = kind in ("partial", "rtt-mismatch")
    is_tolerable = has_common_queue and shared_mbps >= TOLERABLE_SHARE * max(alone_mbps) / 2
    return Cost(
        alone_mbps=alone_mbps,
        shared_state_mbps=shared_mbps,
        formula="akella-2" if kind == "separate-queues" else "akella-1",
        advice="share" if is_tolerable else "split",
    )


def uncoupling_gain(a: Flow, b: Flow) -> Uncoupling | None:
    """Coupled subflows total one TCP on the best path; uncoupled, one TCP on each.

    None unless both belong to one MPTCP connection.
    """
    rates_mbps = _single_path_mbps(a), _single_path_mbps(b)
    if a.mptcp_token is None or a.mptcp_token != b.mptcp_token or not all(rates_mbps):
        return None
    return Uncoupling(max(rates_mbps), sum(rates_mbps), min(rates_mbps) / max(rates_mbps))


def _single_path_mbps(flow: Flow) -> float:
    """The subflow may be coupled already, so its own rate is only a floor."""
    measured_mbps = flow.goodput_mbps or 0
    if not (flow.loss_episodes and flow.data_segments and flow.base_rtt_ms and flow.mss_bytes):
        return measured_mbps
    rtt_s = (flow.base_rtt_ms + (flow.queue_delay_ms or 0)) / 1e3
    reno_window = sqrt(1.5 * flow.data_segments / flow.loss_episodes)
    return max(measured_mbps, reno_window * flow.mss_bytes * 8e-6 / rtt_s)
