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
#: Under fair queueing the link's own rate shows in at least this share of trains, and the other
#: gaps keep to its packet time at least this well (the mean cosine of their phase).
RARE = 0.015
IN_STEP = 0.6
#: That must beat how well they keep to the common rate's by this much.
BETTER_STEP = 0.05
MOST_QUEUES = 16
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


def keeps_step(mode_mbps: float, gaps: Gaps, packet_bits: float) -> bool:
    """Long gaps are whole packet times too, as behind others' packets and not between batches."""
    packets = gaps.gap_s[gaps.is_backlogged] * mode_mbps * 1e6 / packet_bits
    packets = packets[(packets > LONG_GAP_PACKETS[0]) & (packets < LONG_GAP_PACKETS[1])]
    return bool(len(packets) >= MIN_LONG_GAPS and np.cos(2 * np.pi * packets).mean() > IN_STEP / 2)


def fair_queue_mbps(mode_mbps: float, seen: Trains, gaps: Gaps, packet_bits: float) -> float | None:
    """The rate of a link that serves flows in turn, if the spacing shows one.

    It parts even segments that arrived together, so its own rate is rare. Yet every gap is a whole
    number of its packet times, and not always of the common rate's.
    """
    gaps_s = gaps.gap_s[gaps.is_backlogged]

    def in_step(mbps: float) -> float:
        return float(
            np.cos(2 * np.pi * gaps_s * mbps * 1e6 / packet_bits).sum() / max(len(gaps_s), 1)
        )

    to_beat = max(IN_STEP, in_step(mode_mbps) + BETTER_STEP)
    # An ACK covers two segments, so the mode may lie halfway between two multiples.
    for halves in range(3, 2 * MOST_QUEUES + 1):
        near = seen.mbps[np.abs(seen.mbps / (mode_mbps * halves / 2) - 1) < SAME_RATE]
        if len(near) >= max(MIN_TRAINS, RARE * len(seen.mbps)):
            mbps = float(np.median(near))
            if in_step(mbps) > to_beat:
                return mbps
    return None
