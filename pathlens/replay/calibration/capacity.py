"""The bottleneck's capacity, from the spacing of segments that left it back to back.

Such segments are one packet time apart, whatever the flow's own rate (Jacobson 1988; Keshav 1991).
Cross traffic that slips between them only widens the spacing, so the capacity is the narrowest
spacing that is common, and not the commonest (Dovrolis, Ramanathan and Moore 2001).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pathlens.features.series import Floats, FlowSeries, Integers
from pathlens.replay.simulation.scenario import HEADER_BYTES

#: Shorter spacings say more about clocks and interrupts than about the link, so longer trains
#: are timed until all but this share take at least this long.
MIN_SPACING_S = 100e-6
SHORT_SHARE = 0.2
MAX_TRAIN_SAMPLES = 4096
MIN_TRAINS = 8
#: A receiver that merges this share of segments holds lone ones back for a partner.
COALESCING_SHARE = 0.1
#: Spacings within this factor of each other belong to one mode. One packet between a pair of
#: ACKs that each cover two segments widens the spacing by 1.5.
MODE_WIDTH = 1.2
#: A mode is common if it holds this share of what the largest holds.
COMMON = 0.3
#: The sustained rate is this quantile over equal parts of the data. A recovery inflates the very
#: highest, because segments without a sample count late.
SUSTAINED_QUANTILE = 0.8
SUSTAINED_PARTS = 20
MIN_PART_SAMPLES = 200
#: A sustained rate this near the mode shows that the link was full, and is the finer measure.
SATURATED = 0.95
#: Standard deviations of the logarithm of the estimate: for a full link, and from a mode.
SATURATED_SPREAD = 0.005
MODE_SPREAD = 0.02


@dataclass(frozen=True)
class Capacity:
    #: In IP bytes.
    mbps: float
    #: The standard deviation of its logarithm; None if `mbps` is only a lower bound.
    spread: float | None


@dataclass(frozen=True)
class _Departures:
    """One flow's segments whose passage through the bottleneck can be timed."""

    rtt_s: float
    #: When each left the bottleneck, and when it would have with nothing ahead, plus a constant.
    left_s: Floats
    unhindered_s: Floats
    waited_s: Floats
    #: Running totals up to each of them.
    bits: Floats
    segments: Floats
    lost: Floats

    def seconds_per_bit(self, stride: int) -> Floats:
        """The spacing within trains that lost nothing, and whose last waited behind the first."""
        spacing_s, bits, lost = (
            values[stride:] - values[:-stride] for values in (self.left_s, self.bits, self.lost)
        )
        arrived_late_s = self.unhindered_s[1:] - self.left_s[:-1]
        # Half a packet's time allows for jitter; a whole round trip is the sender waiting.
        slack_s = np.minimum(np.diff(self.left_s) / np.diff(self.segments), self.rtt_s / 2) / 2
        is_idle = arrived_late_s > slack_s
        idle = np.concatenate([[0], is_idle.cumsum()])
        usable = (spacing_s > 0) & (lost == 0) & (idle[stride:] == idle[:-stride])
        return np.asarray((spacing_s / bits)[usable])


def estimate_capacity(excerpts: Sequence[Sequence[FlowSeries]]) -> Capacity | None:
    """Each excerpt holds the transfer's flows over one stretch of time."""
    timed = [[_departures(series) for series in excerpt] for excerpt in excerpts]
    sustained_mbps = max(map(_sustained_mbps, timed), default=0.0)
    flows = [flow for excerpt in timed for flow in excerpt if len(flow.left_s) > 1]
    spacings = np.concatenate([[], *(flow.seconds_per_bit(_stride(flow)) for flow in flows)])
    if len(spacings) >= MIN_TRAINS:
        mode_mbps = 1e-6 / _narrowest_mode(spacings)
        if sustained_mbps < SATURATED * mode_mbps:
            return Capacity(
                mode_mbps, math.hypot(MODE_SPREAD, (MODE_WIDTH - 1) / len(spacings) ** 0.5)
            )
        if sustained_mbps < MODE_WIDTH * mode_mbps:
            # Brief idle spells lower the sustained rate, but not the backlogged one.
            busy_mbps = min(backlogged_mbps(excerpts) or 0.0, mode_mbps)
            return Capacity(max(sustained_mbps, busy_mbps), SATURATED_SPREAD)
    return Capacity(sustained_mbps, None) if sustained_mbps else None


def backlogged_mbps(excerpts: Sequence[Sequence[FlowSeries]]) -> float | None:
    """The transfer's rate while it had packets in the queue. Other traffic had the rest."""
    bits, seconds, intervals = 0.0, 0.0, 0
    for excerpt in excerpts:
        left_s, waited_s, sizes = _merged([_departures(series) for series in excerpt])
        gaps_s = np.diff(left_s)
        busy = waited_s[1:] >= gaps_s
        bits, seconds = bits + sizes[1:][busy].sum(), seconds + gaps_s[busy].sum()
        intervals += int(busy.sum())
    return float(bits / seconds / 1e6) if intervals >= MIN_TRAINS and seconds else None


def _merged(flows: Sequence[_Departures]) -> Floats:
    """In order of leaving: when each left, its wait, and its flow's bits since the one before."""
    columns = np.hstack(
        [[flow.left_s[1:], flow.waited_s[1:], np.diff(flow.bits)] for flow in flows]
    )
    return columns[:, np.argsort(columns[0], kind="stable")]


def _departures(series: FlowSeries) -> _Departures:
    if series.flow.vantage == "receiver":
        series = _as_sent(series) if series.reordered.any() else series
        # An offloaded frame is stamped when its last segment has arrived.
        is_last = ~np.append(series.coalesced[1:], False)[: len(series.lost)]
        timed = is_last & ~series.lost & ~series.reordered
        if series.coalesced.mean() > COALESCING_SHARE:
            timed &= series.coalesced
        left_s = series.time_s
    else:
        timed = np.isfinite(series.rtt_ms)
        left_s = series.time_s + series.rtt_ms / 1e3
    unhindered_s = np.full(len(left_s), -np.inf)
    rtt_s = (series.flow.rtt_min_ms or 0.0) / 1e3
    if series.flow.vantage in ("sender", "both") and rtt_s:
        unhindered_s = series.time_s + rtt_s
    waited_s = series.queue_delay_ms / 1e3
    bits = 8.0 * (series.length_bytes + HEADER_BYTES) * ~series.lost
    totals = bits.cumsum(), np.arange(len(bits), dtype=float), series.lost.cumsum(dtype=float)
    return _Departures(
        rtt_s, *(values[timed] for values in (left_s, unhindered_s, waited_s, *totals))
    )


def _as_sent(series: FlowSeries) -> FlowSeries:
    """First transmissions in the order of sending: unequal paths merge faster than a link sends."""
    firsts = np.flatnonzero(~series.resent)
    order = firsts[np.argsort(series.offset[firsts], kind="stable")]
    arrays = {name: values[order] for name, values in vars(series).items() if name != "flow"}
    return replace(series, **arrays)


def _stride(flow: _Departures) -> int:
    """How many samples a train must span to be timed well."""
    stride = 1
    while (
        2 * stride < min(len(flow.left_s), MAX_TRAIN_SAMPLES)
        and np.mean(flow.left_s[stride:] - flow.left_s[:-stride] < MIN_SPACING_S) > SHORT_SHARE
    ):
        stride *= 2
    return stride


def _narrowest_mode(values: Floats) -> float:
    values = np.sort(values)

    def neighbours(centres: Floats, width: float) -> tuple[Integers, Integers]:
        return np.searchsorted(values, centres / width), np.searchsorted(values, centres * width)

    start, end = neighbours(values, math.sqrt(MODE_WIDTH))
    counts = end - start
    centre = values[np.argmax(counts >= COMMON * counts.max())]
    # Climb from the foot of that mode to its middle (mean shift, with medians).
    for _ in range(100):
        start, end = neighbours(centre, MODE_WIDTH)
        previous, centre = centre, values[(start + end - 1) // 2]
        if centre == previous:
            break
    return float(centre)


def _sustained_mbps(flows: Sequence[_Departures]) -> float:
    left_s, _, bits = _merged(flows)
    if len(left_s) < MIN_TRAINS:
        return 0.0
    parts = min(SUSTAINED_PARTS, max(1, len(left_s) // MIN_PART_SAMPLES))
    edges = np.linspace(0, len(left_s) - 1, parts + 1).astype(int)
    spans_s, totals = np.diff(left_s[edges]), np.diff(bits.cumsum()[edges])
    rates = totals[spans_s > 0] / spans_s[spans_s > 0] / 1e6
    return float(np.quantile(rates, SUSTAINED_QUANTILE)) if len(rates) else 0.0
