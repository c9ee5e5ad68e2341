"""When a transfer's segments left the bottleneck, and how long they had waited there."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from pathlens.features.series import Flags, Floats, FlowSeries, Integers
from pathlens.path.wiring import HEADER_BYTES

#: A receiver that merges this share of segments holds lone ones back for a partner.
COALESCING_SHARE = 0.1


@dataclass(frozen=True)
class Departures:
    """One flow's segments whose passage through the bottleneck can be timed."""

    rtt_s: float
    #: The step of the clock behind `left_s`; 0 for the capture's own.
    tick_s: float
    #: When each left the bottleneck, and when it would have with nothing ahead, plus a constant.
    left_s: Floats
    unhindered_s: Floats
    waited_s: Floats
    #: Running totals up to each of them.
    bits: Floats
    segments: Floats
    lost: Floats


@dataclass(frozen=True)
class Gaps:
    """The time between one timed departure and the next, over all flows, in order of leaving."""

    left_s: Floats
    gap_s: Floats
    #: What left in the gap, and how long the last of that had waited.
    bits: Floats
    waited_s: Floats
    #: How much that wait differs from the one before it in its own flow.
    jump_s: Floats

    @property
    def is_backlogged(self) -> Flags:
        """The transfer had a packet in the queue throughout the gap."""
        return self.waited_s >= self.gap_s

    def __getitem__(self, chosen: Flags | Integers) -> "Gaps":
        return Gaps(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def __len__(self) -> int:
        return len(self.gap_s)

    @property
    def mbps(self) -> float:
        seconds = self.gap_s.sum()
        return float(self.bits.sum() / seconds / 1e6) if seconds else 0.0


def is_coalesced(series: FlowSeries) -> bool:
    return series.flow.vantage == "receiver" and bool(series.coalesced.mean() > COALESCING_SHARE)


def departures(series: FlowSeries, trusts_acks: bool) -> Departures:
    """ACKs time departures finely. Where their own path disturbs them, timestamps have to do."""
    flow, waited_s, tick_s = series.flow, series.queue_delay_ms / 1e3, 0.0
    rtt_s = (flow.rtt_min_ms or 0.0) / 1e3
    if flow.vantage == "receiver":
        series = _as_sent(series) if series.reordered.any() else series
        # An offloaded frame is stamped when its last segment has arrived.
        is_last = ~np.append(series.coalesced[1:], False)[: len(series.lost)]
        timed = is_last & ~series.lost & ~series.reordered
        if is_coalesced(series):
            timed &= series.coalesced
        left_s, waited_s = series.time_s, series.queue_delay_ms / 1e3
    elif trusts_acks:
        left_s = series.time_s + series.rtt_ms / 1e3 - rtt_s
        timed = np.isfinite(left_s)
    else:
        left_s, tick_s = series.time_s + waited_s, (flow.delay_resolution_ms or 0) / 1e3
        timed = np.isfinite(left_s)
    unhindered_s = np.full(len(left_s), -np.inf)
    if flow.vantage in ("sender", "both") and rtt_s:
        unhindered_s = series.time_s
    bits = 8.0 * (series.length_bytes + HEADER_BYTES) * ~series.lost
    totals = bits.cumsum(), np.arange(len(bits), dtype=float), series.lost.cumsum(dtype=float)
    columns = (values[timed] for values in (left_s, unhindered_s, waited_s, *totals))
    return Departures(rtt_s, tick_s, *columns)


def gaps(excerpts: Sequence[Sequence[Departures]]) -> Gaps:
    """Each excerpt holds the transfer's flows over one stretch of time. No gap spans two."""
    parts = [np.empty((5, 0))]
    for flows in sorted(
        excerpts, key=lambda it: min(flow.left_s.min(initial=np.inf) for flow in it)
    ):
        merged = np.hstack(
            [
                [it.left_s[1:], np.diff(it.bits), it.waited_s[1:], abs(np.diff(it.waited_s))]
                for it in flows
            ]
        )
        merged = merged[:, np.argsort(merged[0], kind="stable")]
        parts.append(np.vstack([merged[0, 1:], np.diff(merged[0]), merged[1:, 1:]]))
    return Gaps(*np.hstack(parts))


def _as_sent(series: FlowSeries) -> FlowSeries:
    """First transmissions in the order of sending: unequal paths merge faster than a link sends."""
    firsts = np.flatnonzero(~series.resent)
    order = firsts[np.argsort(series.offset[firsts], kind="stable")]
    arrays = {name: values[order] for name, values in vars(series).items() if name != "flow"}
    return replace(series, **arrays)
