"""A link's rate from the spacing of segments that left it back to back.

Such segments are one packet time apart, whatever the flow's own rate (Jacobson 1988; Keshav 1991).
Cross traffic that slips between them only widens the spacing, so the rate is given by the narrowest
spacing that is common, and not the commonest (Dovrolis, Ramanathan and Moore 2001).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pathlens.features.series import Flags, Floats, Integers
from pathlens.replay.calibration.departures import Departures, Gaps

#: Shorter spacings say more about clocks and interrupts than about the link, so longer trains
#: are timed until all but this share take at least this long, and this many ticks of their clock.
MIN_SPACING_S = 100e-6
MIN_TICKS = 3.5
SHORT_SHARE = 0.2
MAX_TRAIN_SAMPLES = 4096
MIN_TRAINS = 8
#: Spacings within this factor of each other belong to one mode. One packet between a pair of
#: ACKs that each cover two segments widens the spacing by 1.5.
MODE_WIDTH = 1.2
#: A mode is common if it holds this share of what the largest holds.
COMMON = 0.3
#: Trains within this share of a rate left at that very rate.
SAME_RATE = 0.05
#: Gaps keep step with a rate if the mean cosine of their phase in its packet time is this high.
#: Only rates count that do this well beside the best. Multiples of a link's rate keep step too, so
#: each must beat the lower ones by this much.
IN_STEP = 0.3
NEAR_BEST, BETTER_STEP = 0.6, 0.05
#: Rates are tried this factor apart, up to this many times the common one, on this many gaps.
RATE_STEP = 1.004
MOST_QUEUES = 16
MOST_GAPS = 500
#: Gaps this long still keep the phase of a mode that is 1% off. Chance gives so many a mean cosine
#: with a deviation of 0.07.
LONG_GAP_PACKETS = (2.5, 10.5)
MIN_LONG_GAPS = 100


@dataclass(frozen=True)
class Trains:
    """Runs of a flow's segments that lost nothing, and whose last waited behind the first."""

    left_s: Floats
    mbps: Floats
    waited_s: Floats

    def __getitem__(self, chosen: Flags) -> "Trains":
        return Trains(self.left_s[chosen], self.mbps[chosen], self.waited_s[chosen])


def trains(flows: Sequence[Departures]) -> Trains:
    return Trains(
        *np.hstack([np.empty((3, 0)), *(_trains(it) for it in flows if len(it.left_s) > 1)])
    )


def _trains(flow: Departures) -> Floats:
    stride = _stride(flow)
    spacing_s, bits, lost = (
        values[stride:] - values[:-stride] for values in (flow.left_s, flow.bits, flow.lost)
    )
    arrived_late_s = flow.unhindered_s[1:] - flow.left_s[:-1]
    # Half a packet's time allows for jitter; a whole round trip is the sender waiting.
    slack_s = np.minimum(np.diff(flow.left_s) / np.diff(flow.segments), flow.rtt_s / 2) / 2
    idle = np.concatenate([[0], (arrived_late_s > slack_s).cumsum()])
    usable = (spacing_s > 0) & (lost == 0) & (idle[stride:] == idle[:-stride])
    mbps = bits[usable] / spacing_s[usable] / 1e6
    return np.array([flow.left_s[stride:][usable], mbps, flow.waited_s[:-stride][usable]])


def _stride(flow: Departures) -> int:
    """How many samples a train must span to be timed well."""
    stride, least_s = 1, max(MIN_SPACING_S, MIN_TICKS * flow.tick_s)
    while (
        2 * stride < min(len(flow.left_s), MAX_TRAIN_SAMPLES)
        and np.mean(flow.left_s[stride:] - flow.left_s[:-stride] < least_s) > SHORT_SHARE
    ):
        stride *= 2
    return stride


def fastest_mode(mbps: Floats, is_coarse: bool) -> float | None:
    """The highest rate that is common; None for too few."""
    if len(mbps) < MIN_TRAINS:
        return None
    values = np.sort(1 / mbps)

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
    if is_coarse:
        # Spacings are whole ticks, and the truth lies between the nearest two.
        start, end = neighbours(centre, 1 + 1 / (MIN_TICKS - 1))
        centre = values[start:end].mean()
    return float(1 / centre)


def keeps_step(mode_mbps: float, gaps: Gaps, packet_bits: float, least_s: float) -> bool:
    """Long gaps are whole packet times too, as behind others' packets and not between batches."""
    packets = (
        gaps.gap_s[gaps.is_backlogged & (gaps.gap_s > least_s)] * mode_mbps * 1e6 / packet_bits
    )
    packets = packets[(packets > LONG_GAP_PACKETS[0]) & (packets < LONG_GAP_PACKETS[1])]
    return bool(len(packets) >= MIN_LONG_GAPS and np.cos(2 * np.pi * packets).mean() > IN_STEP)


def rates_in_step(mode_mbps: float, gaps: Gaps, packet_bits: float) -> list[float]:
    """The rates at which a backlog's gaps are whole packet times: peaks of their periodogram.

    Where flows are served in turn, even segments that arrived together are parted, so the link's
    own rate is rare among the trains. Yet every gap holds a whole number of packets.
    """
    gaps = gaps[gaps.is_backlogged & (gaps.gap_s > MIN_SPACING_S)]
    if len(gaps) < MIN_LONG_GAPS:
        return []
    gaps = gaps[np.arange(0, len(gaps), math.ceil(len(gaps) / MOST_GAPS))]
    rates_mbps = (
        np.exp(np.arange(-math.log(2), math.log(MOST_QUEUES), math.log(RATE_STEP))) * mode_mbps
    )
    # Any clock's own ticks keep step with some very high rate.
    rates_mbps = rates_mbps[rates_mbps * 1e6 * MIN_SPACING_S < packet_bits]
    packets = np.outer(rates_mbps * 1e6 / packet_bits, gaps.gap_s)
    has_room = packets > gaps.bits / packet_bits - 0.5
    steps = np.where(has_room, np.cos(2 * np.pi * packets), 0).mean(axis=1)
    found, to_beat = [], max(IN_STEP, NEAR_BEST * steps.max(initial=0))
    while (steps > to_beat).any():
        foot_mbps = rates_mbps[np.argmax(steps > to_beat)]
        peak = np.argmax(np.where(rates_mbps < foot_mbps * MODE_WIDTH, steps, 0))
        found.append(float(rates_mbps[peak]))
        to_beat = steps[peak] + BETTER_STEP
    return found
