"""How the bottleneck serves its queue: how fast, how steadily, and whether in batches.

A link proves its rate only while a queue stands at it. Spacing without a queue may be a shaper's
line rate, a radio's batch or compressed ACKs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pathlens.features.series import Floats
from pathlens.path.wiring import Steps
from pathlens.replay.calibration import spacing
from pathlens.replay.calibration.departures import Departures, Gaps, gaps
from pathlens.replay.calibration.spacing import MIN_TRAINS, MODE_WIDTH, Trains
from pathlens.replay.calibration.steps import Binned, fill_gaps

#: The sustained rate is this quantile over equal parts of the data. A recovery inflates the very
#: highest, because segments without a sample count late.
SUSTAINED_QUANTILE = 0.8
SUSTAINED_PARTS = 20
MIN_PART_SAMPLES = 200
#: A sustained rate this near the mode shows that the link was full, and is the finer measure.
SATURATED = 0.95
#: Standard deviations of the logarithm of the estimate: for a full link, from a mode, from one
#: that spare tokens may have raised, and from batches that others share.
SATURATED_SPREAD = 0.005
MODE_SPREAD = 0.02
SHAPED_SPREAD = 0.1
SHARED_BATCH_SPREAD = 0.2
#: A queue stands once this many trains have waited this long and this share of a round trip or
#: of a full queue.
STANDING_TRAINS = 20
STANDING_S = 0.002
STANDING_RTTS = 0.2
STANDING_FULL = 0.5
#: Without such a queue, spacing this many times faster than was sustained is a line rate.
LINE_RATE_FACTOR = 25.0
#: A rate that varies spans at most this factor; more is a shaper's line rate.
WIDEST_SWING = 8.0
#: A transfer that gets this share of the link whenever it has a backlog has it to itself.
ALONE = 0.92
#: That takes a backlog for this share of the time; rarer ones are mostly loss recovery.
OFTEN = 0.05
#: A sender's own bursts make it wait for this many packets on an idle link.
OWN_QUEUE_PACKETS = 1.5
#: In batches, the wait jumps between neighbours (at this quantile) by this much, by this many
#: ticks, and by this many times the narrow gaps (at the opposite quantile).
JUMP_QUANTILE = 0.88
MIN_JUMP_S = 0.002
MIN_JUMP_TICKS = 2
JUMP_OVER_GAP = 6.0
#: The wait takes this share of the usual gap between two batches; the rest goes on sending.
WAIT_OVER_GAP = 0.75
#: A gap over this many mean waits was another's turn.
LONGEST_WAITS = 3.5
#: A rate is followed in steps of this length, each of this many samples.
STEP_S = 0.125
MIN_STEP_SAMPLES = 4
#: Other packets only widen a train, so a step's rate is read above the median.
PAIRED_QUANTILE = 2 / 3
#: A rate varies if its logarithm deviates by this much, and the mode shows in under half the steps.
#: Batches make it deviate by chance, so they take this many times more, in longer steps.
VARYING = 0.08
BATCHED_VARYING, BATCHED_STEP_S = 0.15, 0.5
#: A shaper's bucket holds at least this many packets. It is read this far from the top.
MIN_BURST_PACKETS = 6
BURST_OUTLIERS = 5
#: What one timed segment stands for is at most this many times the usual.
LARGEST_STEP = 2
MOST_PACKETS_A_TRAIN = 16
#: A train this many times faster than the link has not passed it at its rate.
OUTRUN = 2.0


@dataclass(frozen=True)
class Capacity:
    #: In IP bytes; the mean, where it varies.
    mbps: float
    #: The standard deviation of its logarithm; None if `mbps` is only a lower bound.
    spread: float | None
    #: Where no queue ever stood, the most that was sustained. Nothing beyond it is tested.
    tested_mbps: float | None = None
    #: Whether other traffic held the transfer up, and whether each flow had its own queue.
    is_shared: bool = False
    is_fair: bool = False
    factors: Steps | None = None
    burst_bytes: float = 0.0
    batch_wait_ms: float = 0.0

    @property
    def mimics_jitter(self) -> bool:
        """A wait for a batch or for tokens comes and goes like jitter, yet is time in the queue."""
        return bool(self.batch_wait_ms or self.burst_bytes)


def estimate_capacity(
    excerpts: Sequence[Sequence[Departures]],
    span_s: tuple[float, float],
    packet_bytes: int,
    acks_batch: bool,
    full_queue_s: float,
    is_sprayed: bool,
) -> Capacity | None:
    """Each excerpt holds the transfer's flows over one stretch of the span.

    `full_queue_s` is the wait at which the queue drops, or infinite if it never did.
    """
    flows = [flow for excerpt in excerpts for flow in excerpt]
    sustained_mbps = max((_sustained_mbps(gaps([each])) for each in excerpts), default=0.0)
    if not sustained_mbps:
        return None
    between = gaps(excerpts)
    at_least = Capacity(sustained_mbps, None, tested_mbps=sustained_mbps)
    tick_s = max(flow.tick_s for flow in flows)
    seen = every_train = spacing.trains(flows)
    mode_mbps = spacing.fastest_mode(seen.mbps, tick_s > 0)
    rtt_s = min(flow.rtt_s for flow in flows)
    standing_s = max(STANDING_S, min(STANDING_RTTS * rtt_s, STANDING_FULL * full_queue_s))
    queued = seen[seen.waited_s > standing_s]
    has_stood = len(queued.mbps) >= STANDING_TRAINS
    queued_mbps = spacing.fastest_mode(queued.mbps, tick_s > 0) if has_stood else None

    # Paths of unequal delay mimic both batches and a rate that varies; rivals' bursts, the first.
    in_step = mode_mbps and not tick_s and spacing.keeps_step(mode_mbps, between, 8 * packet_bytes)
    leaves_together = bool(queued_mbps and _is_apart(queued_mbps, queued.mbps))
    if not (is_sprayed or in_step) and _has_batches(between, tick_s, acks_batch or leaves_together):
        return _in_batches(between, max(tick_s, MIN_JUMP_S / 2), span_s, at_least)
    if mode_mbps is None:
        return at_least
    backlogged = between[between.is_backlogged]
    # Without the times of sending, only a wait shows that the link and not the sender set a gap.
    knows_sending = all(np.isfinite(flow.unhindered_s).all() for flow in flows)

    def varying(among: Trains, top_mbps: float) -> Steps | None:
        if is_sprayed:
            return None
        among = among if knows_sending else queued
        return _varying_mbps(among[among.mbps < OUTRUN * top_mbps], top_mbps, backlogged, span_s)

    if queued_mbps and sustained_mbps / MODE_WIDTH < queued_mbps < mode_mbps / OUTRUN:
        # Segments that did not wait passed at a shaper's line rate, or while the link was faster.
        if mode_mbps > WIDEST_SWING * queued_mbps or not varying(seen, mode_mbps):
            seen, mode_mbps = queued, queued_mbps
    elif not has_stood and mode_mbps > LINE_RATE_FACTOR * sustained_mbps:
        return _behind_line_rate(seen, at_least, tick_s)

    # A clock's ticks would pass for a link's packet times.
    fair_mbps = (
        None if tick_s else spacing.fair_queue_mbps(mode_mbps, seen, between, 8 * packet_bytes)
    )
    spread = math.hypot(MODE_SPREAD, (MODE_WIDTH - 1) / len(seen.mbps) ** 0.5)
    found = Capacity(fair_mbps or mode_mbps, spread, is_fair=bool(fair_mbps))
    paired_mbps = found.mbps
    if not fair_mbps and (rates := varying(every_train, mode_mbps)):
        found = _varying(rates, spread=2 * SATURATED_SPREAD)
    elif sustained_mbps > MODE_WIDTH * found.mbps:
        return at_least
    elif sustained_mbps > SATURATED * found.mbps:
        # Brief idle spells lower the sustained rate, but not the backlogged one.
        busy_mbps = min(backlogged.mbps, found.mbps)
        found, has_stood = Capacity(max(sustained_mbps, busy_mbps), SATURATED_SPREAD), True
    is_steady = not (found.factors or tick_s)
    # Light traffic of others lowers what is sustained, and a burst at the link's own rate would
    # then seem early.
    link_mbps = max(found.mbps, paired_mbps)
    return replace(
        found,
        tested_mbps=None if has_stood else sustained_mbps,
        is_shared=_is_shared(between, found, span_s[0], 8 * packet_bytes),
        burst_bytes=_burst_bytes(flows, every_train, link_mbps, packet_bytes) if is_steady else 0.0,
    )


def _behind_line_rate(seen: Trains, at_least: Capacity, tick_s: float) -> Capacity:
    """Trains that outlast a shaper's bucket leave at about its rate, which beats a blind guess."""
    slower_mbps = seen.mbps[seen.mbps < LINE_RATE_FACTOR * at_least.mbps]
    mbps = spacing.fastest_mode(slower_mbps, tick_s > 0)
    if mbps is None or mbps < at_least.mbps:
        return at_least
    at_mode = np.count_nonzero(np.abs(slower_mbps / mbps - 1) < spacing.SAME_RATE)
    is_clear = at_mode >= max(STANDING_TRAINS, len(slower_mbps) / 2)
    return replace(at_least, mbps=mbps, spread=SHAPED_SPREAD) if is_clear else at_least


def _sustained_mbps(between: Gaps) -> float:
    if len(between) < MIN_TRAINS:
        return 0.0
    parts = min(SUSTAINED_PARTS, max(1, len(between) // MIN_PART_SAMPLES))
    rates = [between[part].mbps for part in np.array_split(np.arange(len(between)), parts)]
    return float(np.quantile(rates, SUSTAINED_QUANTILE))


def _is_shared(between: Gaps, link: Capacity, start_s: float, packet_bits: float) -> bool:
    """Others take part of the link while the transfer waits, or are in the queue when it is not."""
    between = between[np.isfinite(between.waited_s)]
    own_s = OWN_QUEUE_PACKETS * packet_bits / link.mbps / 1e6
    if not len(between) or between.waited_s.mean() < own_s:
        return False
    busy, idle = between[between.waited_s > between.gap_s + own_s], between[~between.is_backlogged]
    factors = link.factors.at(busy.left_s - start_s) if link.factors else 1.0
    is_often_busy = busy.gap_s.sum() > OFTEN * between.gap_s.sum()
    if is_often_busy and busy.bits.sum() < ALONE * 1e6 * link.mbps * (factors * busy.gap_s).sum():
        return True
    return bool(idle.gap_s.sum() > busy.gap_s.sum() and idle.waited_s.mean() > own_s)


def _burst_bytes(
    flows: Sequence[Departures], seen: Trains, mbps: float, packet_bytes: int
) -> float:
    """What a shaper let through early: the wait that a plain queue would have made (Lindley)."""
    sent = np.hstack(
        [[it.unhindered_s[1:] - it.rtt_s, it.waited_s[1:], np.diff(it.bits)] for it in flows]
    )
    sent_s, waited_s, bits = sent[:, np.argsort(sent[0], kind="stable")]
    if len(sent_s) < MIN_PART_SAMPLES or not np.isfinite(sent_s[0]):
        return 0.0
    # A recovery's untimed segments would count as one burst.
    bits = bits.clip(max=LARGEST_STEP * np.median(bits))
    # The rate is rounded up, or its error would add up over a long backlog.
    work_s = bits.cumsum() / (mbps * 1e6 * (1 + MODE_SPREAD))
    plain_s = work_s - sent_s + np.maximum.accumulate(sent_s - work_s)
    early_s = np.sort(np.where(waited_s < STANDING_S, plain_s, 0))[-BURST_OUTLIERS]
    burst_bytes = float(early_s * mbps / 8e-6)
    # A delay floor that is too high would look the same, but for trains that outran the link.
    packets, outran = burst_bytes / packet_bytes, np.count_nonzero(seen.mbps > OUTRUN * mbps)
    return burst_bytes if MIN_BURST_PACKETS < packets < MOST_PACKETS_A_TRAIN * outran else 0.0


def _varying_mbps(
    seen: Trains, mode_mbps: float, backlogged: Gaps, span_s: tuple[float, float]
) -> Steps | None:
    """The rate in each step, if it wanders. Cross traffic would leave the mode in most steps."""
    steps = Binned(seen.left_s, span_s, STEP_S)
    is_known = steps.sizes >= MIN_STEP_SAMPLES
    paired_mbps = np.where(is_known, steps.quantile(seen.mbps, PAIRED_QUANTILE), np.nan)
    busy_mbps = Binned(backlogged.left_s, span_s, STEP_S).mbps(backlogged.bits, backlogged.gap_s)
    is_own = (paired_mbps / MODE_WIDTH < busy_mbps) & (busy_mbps < paired_mbps * MODE_WIDTH)
    at_mode = steps.sum(np.abs(seen.mbps / mode_mbps - 1) < spacing.SAME_RATE)[is_known]
    if 2 * np.count_nonzero(at_mode) >= len(at_mode) and is_own.sum() <= ALONE * len(at_mode):
        return None
    return _wandering(steps.step_s, np.where(is_own, busy_mbps, paired_mbps), VARYING)


def _wandering(step_s: float, rates: Floats, least_deviation: float) -> Steps | None:
    """None unless they deviate so much, and each is like its neighbour, as noise would not be."""
    known = np.flatnonzero(rates > 0)
    if len(known) < max(MIN_TRAINS, len(rates) / 4):
        return None
    logs = np.log(rates[known])
    deviation = np.abs(logs - np.median(logs)).mean()
    if deviation < least_deviation or np.abs(np.diff(logs)).mean() > deviation:
        return None
    return Steps(
        step_s, tuple(np.exp(fill_gaps(np.log(np.where(rates > 0, rates, np.nan)))).tolist())
    )


def _varying(rates: Steps, spread: float) -> Capacity:
    mbps = float(np.mean(rates.values))
    factors = tuple(round(rate / mbps, 3) or 0.001 for rate in rates.values)
    return Capacity(mbps, spread, factors=Steps(rates.step_s, factors))


def _jumps_s(between: Gaps) -> Floats:
    return between.jump_s[np.isfinite(between.jump_s)]


def _is_apart(mode_mbps: float, mbps: Floats) -> bool:
    """Most trains are far slower, and hardly any a little, as others' packets would make some."""
    between = (mode_mbps / WIDEST_SWING < mbps) & (mbps < mode_mbps / OUTRUN)
    return bool(mode_mbps > LINE_RATE_FACTOR * np.median(mbps) and between.mean() < spacing.RARE)


def _has_batches(between: Gaps, tick_s: float, is_likely: bool) -> bool:
    """Behind other flows a wait changes by a few packet times; in batches, by very many.

    Any clear jumps will do where batches are likely: the link batches ACKs, or some segments leave
    a standing queue together. Small batches that others share leave few narrow gaps.
    """
    jumps_s = _jumps_s(between)
    if len(jumps_s) < MIN_PART_SAMPLES:
        return False
    narrow_s = 0 if is_likely else np.quantile(between.gap_s, 2 * (1 - JUMP_QUANTILE))
    least_s = max(MIN_JUMP_S, MIN_JUMP_TICKS * tick_s, JUMP_OVER_GAP * narrow_s)
    return bool(np.quantile(jumps_s, JUMP_QUANTILE) > least_s)


def _in_batches(
    between: Gaps, tick_s: float, span_s: tuple[float, float], at_least: Capacity
) -> Capacity:
    """The rate of the batches that were full, each with the wait that followed it."""
    ends = np.flatnonzero(between.gap_s > 1.5 * tick_s)
    if len(ends) < MIN_TRAINS:
        return at_least
    after = between[ends]
    gap_s, bits = (np.diff(it.cumsum()[ends], prepend=0) for it in (between.gap_s, between.bits))
    waiting_gaps_s = after.gap_s[after.is_backlogged]
    if len(waiting_gaps_s) < MIN_TRAINS:
        return at_least
    wait_s = WAIT_OVER_GAP * float(np.median(waiting_gaps_s))
    left_behind = after.waited_s > after.gap_s + 1.5 * tick_s
    full = replace(after, gap_s=gap_s, bits=bits)[left_behind]
    own = full[after.gap_s[left_behind] < LONGEST_WAITS * wait_s]
    if len(own) < STANDING_TRAINS:
        return replace(at_least, batch_wait_ms=1e3 * wait_s)
    is_shared = full.mbps < ALONE**3 * own.mbps
    own = own if is_shared else full
    steps = Binned(own.left_s, span_s, BATCHED_STEP_S)
    rates = np.where(steps.sizes >= STANDING_TRAINS, steps.mbps(own.bits, own.gap_s), np.nan)
    spread = SHARED_BATCH_SPREAD if is_shared else math.hypot(SATURATED_SPREAD, 1 / len(own) ** 0.5)
    wandering = None if is_shared else _wandering(steps.step_s, rates, BATCHED_VARYING)
    found = _varying(wandering, spread) if wandering else Capacity(own.mbps, spread)
    if not wandering and found.mbps < at_least.mbps / MODE_WIDTH:
        found = at_least
    return replace(found, is_shared=is_shared, batch_wait_ms=1e3 * wait_s)
