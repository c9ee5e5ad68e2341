"""The links that could have spaced a transfer's departures: how fast, how steady, and how bunched.

A link proves its rate only while a queue stands at it. Spacing without a queue may be a shaper's
line rate, a radio's batch or compressed ACKs. Nor can spacing tell a fast link that others share
from a slow one that serves in batches, so each reading is kept, and the replays weigh them.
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
#: Standard deviations of the logarithm of the estimate: for a full link, from a mode, and from one
#: that spare tokens may have raised.
SATURATED_SPREAD = 0.005
MODE_SPREAD = 0.02
SHAPED_SPREAD = 0.1
#: The same for the fastest trains, which beyond so many times the sustained rate are a line rate.
PEAK_SPREAD, MOST_PEAK_FACTOR = 0.25, 60.0
#: Up to this factor they may be the sender's own pace: BBR starts at 2/ln 2 times its rate.
PACED_PEAK_FACTOR = 2.89
#: The odds of a reading for which the spacing shows a particular sign, against the plain one.
SIGNED_ODDS = 2.0
#: Those of a rate that the gaps contradict, as when this share of the trains outran it.
OUT_OF_STEP_ODDS, OUTRUN_SHARE = 0.01, 0.02
#: A queue stands once this many trains have waited this long and this share of a round trip or
#: of the longest wait.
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
#: In batches, the wait jumps between neighbours (at this quantile) by this much and so many ticks.
JUMP_QUANTILE = 0.88
MIN_JUMP_S = 0.002
MIN_JUMP_TICKS = 2
#: The wait takes this share of the usual gap between two batches; the rest goes on sending.
WAIT_OVER_GAP = 0.75
#: A rate is followed in steps of this length, each of this many samples.
STEP_S = 0.125
MIN_STEP_SAMPLES = 4
#: Other packets only widen a train, so a step's rate is read above the median.
PAIRED_QUANTILE = 2 / 3
#: A rate varies if its logarithm deviates by this much, and the mode shows in under half the steps.
#: Batches make it deviate by chance, so they take this many times more, in longer steps.
VARYING = 0.08
BATCHED_VARYING, BATCHED_STEP_S = 0.15, 0.5
#: A bucket counts if it holds more than an initial window (RFC 6928): less is within the slack of
#: any link's timing. It is read this far from the top.
MIN_BURST_PACKETS = 10
BURST_OUTLIERS = 5
#: What one timed segment stands for is at most this many times the usual.
LARGEST_STEP = 2
MOST_PACKETS_A_TRAIN = 16
#: A train this many times faster than the link has not passed it at its rate.
OUTRUN = 2.0


@dataclass(frozen=True)
class Link:
    #: In IP bytes; the mean, where it varies.
    mbps: float
    #: The standard deviation of its logarithm; None if `mbps` is only a lower bound.
    spread: float | None
    #: Where no queue ever stood, the most that was sustained. Nothing beyond it is tested.
    tested_mbps: float | None = None
    #: Each flow seems to have a queue of its own.
    is_fair: bool = False
    factors: Steps | None = None
    burst_bytes: float = 0.0
    batch_wait_ms: float = 0.0
    #: Where `mbps` is what the transfer got of the batches, the rate of the largest among them.
    largest_mbps: float | None = None
    odds: float = 1.0

    @property
    def mimics_jitter(self) -> bool:
        """A wait for a batch or for tokens comes and goes like jitter, yet is time in the queue."""
        return bool(self.batch_wait_ms or self.burst_bytes)


def possible_links(
    excerpts: Sequence[Sequence[Departures]],
    span_s: tuple[float, float],
    packet_bytes: int,
    is_sprayed: bool,
    is_coalesced: bool,
) -> list[Link]:
    """Likeliest first. Each excerpt holds the transfer's flows over one stretch of the span.

    Paths of unequal delay mimic both a rate that varies and batches, and a receiver that coalesces
    segments mimics batches.
    """
    flows = [flow for excerpt in excerpts for flow in excerpt]
    sustained_mbps = max((_sustained_mbps(gaps([each])) for each in excerpts), default=0.0)
    if not sustained_mbps:
        return []
    between, seen = gaps(excerpts), spacing.trains(flows)
    at_least = Link(sustained_mbps, None, tested_mbps=sustained_mbps)
    tick_s = max(flow.tick_s for flow in flows)
    mode_mbps = spacing.fastest_mode(seen.mbps, tick_s > 0)
    links = [at_least]
    if mode_mbps:
        links = _in_turn(flows, between, seen, mode_mbps, at_least, packet_bytes, span_s)
        links = links[:1] if is_sprayed else links
    in_step = not tick_s and any(
        link.spread
        and link.mbps < LINE_RATE_FACTOR * sustained_mbps
        and spacing.keeps_step(link.mbps, between, 8 * packet_bytes, MIN_JUMP_S)
        for link in links
    )
    is_full = links[0].spread and sustained_mbps > SATURATED * links[0].mbps
    may_batch = not (is_sprayed or is_coalesced or in_step or is_full) and _may_batch(
        between, tick_s
    )
    if may_batch and (batched := _in_batches(between, tick_s, span_s, at_least)):
        links = [link for link in links if link.mbps < LINE_RATE_FACTOR * sustained_mbps] + batched
    stood = between[between.is_backlogged & (between.waited_s > STANDING_S)]
    if not any(link.spread for link in links) and len(stood) > max(len(between) / 4, MIN_TRAINS):
        # Paced streams take turns, so no train shows the rate. Together they still fill the link.
        full = Link(max(stood.mbps, sustained_mbps), SATURATED_SPREAD, odds=SIGNED_ODDS)
        links = [full, *(replace(link, tested_mbps=None) for link in links)]
    return sorted(links, key=lambda link: -link.odds)


def with_peak(links: Sequence[Link], peak_mbps: float | None, policer_mbps: float) -> list[Link]:
    """Where no queue ever stood, the usual spacing may be the sender's own, or a policer's.

    The fastest trains, such as a first window's, are then a further reading.
    """
    tested = [link.tested_mbps for link in links if link.tested_mbps]
    if len(tested) < len(links) or not peak_mbps:
        return list(links)
    at_least = Link(max(tested), None, max(tested))
    beyond = [it for it in links if it.spread is None or it.mbps > MODE_WIDTH * policer_mbps]
    is_faster = all(MODE_WIDTH * link.mbps < peak_mbps for link in links)
    if is_faster and PACED_PEAK_FACTOR < peak_mbps / at_least.mbps < MOST_PEAK_FACTOR:
        return [Link(peak_mbps, PEAK_SPREAD, at_least.mbps), *beyond]
    return beyond or [at_least]


def _in_turn(
    flows: Sequence[Departures],
    between: Gaps,
    every_train: Trains,
    mode_mbps: float,
    at_least: Link,
    packet_bytes: int,
    span_s: tuple[float, float],
) -> list[Link]:
    """The links that send one packet after another: a steady one, and any that varies."""
    tick_s, rtt_s = max(flow.tick_s for flow in flows), min(flow.rtt_s for flow in flows)
    seen, sustained_mbps = every_train, at_least.mbps
    longest_s = np.nanmax(seen.waited_s, initial=0)
    standing_s = max(STANDING_S, min(STANDING_RTTS * rtt_s, STANDING_FULL * longest_s))
    queued = seen[seen.waited_s > standing_s]
    has_stood = len(queued.mbps) >= STANDING_TRAINS
    queued_mbps = spacing.fastest_mode(queued.mbps, tick_s > 0) if has_stood else None
    backlogged = between[between.is_backlogged]
    # Without the times of sending, only a wait shows that the link and not the sender set a gap.
    knows_sending = all(np.isfinite(flow.unhindered_s).all() for flow in flows)

    def varying(top_mbps: float) -> Steps | None:
        among = every_train if knows_sending else queued
        return _varying_mbps(among[among.mbps < OUTRUN * top_mbps], top_mbps, backlogged, span_s)

    if queued_mbps and sustained_mbps / MODE_WIDTH < queued_mbps < mode_mbps / OUTRUN:
        # Segments that did not wait passed at a shaper's line rate, or while the link was faster.
        if mode_mbps > WIDEST_SWING * queued_mbps or not varying(mode_mbps):
            seen, mode_mbps = queued, queued_mbps
    elif not has_stood and mode_mbps > LINE_RATE_FACTOR * sustained_mbps:
        return list(dict.fromkeys([_behind_line_rate(seen, at_least, tick_s), at_least]))

    spread = math.hypot(MODE_SPREAD, (MODE_WIDTH - 1) / len(seen.mbps) ** 0.5)
    tested_mbps = None if has_stood else sustained_mbps
    steady = Link(mode_mbps, spread, tested_mbps)
    paired_mbps = steady.mbps
    if sustained_mbps > MODE_WIDTH * steady.mbps:
        steady = at_least
    elif sustained_mbps > SATURATED * steady.mbps:
        # Brief idle spells lower the sustained rate, but not the backlogged one.
        busy_mbps = max(sustained_mbps, min(backlogged.mbps, steady.mbps))
        # The mode of a fine clock's spacing is the better measure where the two differ.
        is_short = not tick_s and busy_mbps < (1 - MODE_SPREAD) * steady.mbps
        steady = Link(steady.mbps, MODE_SPREAD) if is_short else Link(busy_mbps, SATURATED_SPREAD)
    if steady.spread and not tick_s:
        # Light traffic of others lowers what is sustained, and a burst at the link's own rate would
        # then seem early.
        link_mbps = max(steady.mbps, paired_mbps)
        steady = replace(
            steady, burst_bytes=_burst_bytes(flows, every_train, link_mbps, packet_bytes)
        )
    links = [steady]
    if (
        steady.tested_mbps
        and steady.spread
        and not (knows_sending or len(backlogged) > MIN_PART_SAMPLES)
    ):
        # The sender's own clock may have spaced them, on a faster link.
        links.append(replace(steady, spread=None, burst_bytes=0.0, odds=1 / SIGNED_ODDS**2))
    # A clock's ticks would pass for a link's packet times.
    in_step = [] if tick_s else spacing.rates_in_step(mode_mbps, between, 8 * packet_bytes)
    others = [
        Link(mbps, SATURATED_SPREAD, tested_mbps, is_fair=mbps > mode_mbps, odds=SIGNED_ODDS)
        for mbps in in_step
        if mbps > sustained_mbps and not 1 / MODE_WIDTH < mbps / mode_mbps < MODE_WIDTH
    ]
    if others and len(others) == len(in_step):
        # The gaps do not keep step with the common rate.
        links = [replace(link, odds=link.odds * OUT_OF_STEP_ODDS) for link in links]
    links += others
    # Nor can segments have left a queue sooner than its link allows.
    outran = [np.count_nonzero(queued.mbps > MODE_WIDTH * link.mbps) for link in links]
    most = min(outran) + max(MIN_TRAINS, OUTRUN_SHARE * len(queued.mbps))
    links = [
        replace(link, odds=link.odds * OUT_OF_STEP_ODDS) if count > most else link
        for link, count in zip(links, outran, strict=True)
    ]
    if steady.mbps > LINE_RATE_FACTOR * sustained_mbps:
        # So small a share of a busy link, or else a line rate with a shaper behind it.
        links.append(replace(_behind_line_rate(seen, at_least, tick_s), odds=SIGNED_ODDS))
    if rates := varying(mode_mbps):
        # One packet time throughout shows that others, and not the link, made the rate vary.
        odds = OUT_OF_STEP_ODDS if in_step else SIGNED_ODDS
        links.append(replace(_varying(rates), tested_mbps=tested_mbps, odds=odds))
    return links


def _behind_line_rate(seen: Trains, at_least: Link, tick_s: float) -> Link:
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


def _burst_bytes(
    flows: Sequence[Departures], seen: Trains, mbps: float, packet_bytes: int
) -> float:
    """What a shaper let through early: the wait that a plain queue would have made (Lindley)."""
    sent = np.hstack([[it.unhindered_s[1:], it.waited_s[1:], np.diff(it.bits)] for it in flows])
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
    is_shaped = (
        outran >= BURST_OUTLIERS and MIN_BURST_PACKETS < packets < MOST_PACKETS_A_TRAIN * outran
    )
    return burst_bytes if is_shaped else 0.0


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
    is_steady = 2 * np.count_nonzero(at_mode) >= len(at_mode)
    if not len(backlogged) or (is_steady and is_own.sum() <= ALONE * len(at_mode)):
        return None
    # A link that stalls leaves no trains, only a long gap with packets waiting.
    middles_s = span_s[0] + steps.step_s * (np.arange(len(is_known)) + 0.5)
    gap = backlogged[np.searchsorted(backlogged.left_s, middles_s).clip(max=len(backlogged) - 1)]
    is_stalled = ~is_known & (gap.left_s - gap.gap_s < middles_s) & (middles_s <= gap.left_s)
    mbps = np.where(is_own, busy_mbps, paired_mbps)
    mbps[is_stalled] = gap[is_stalled].bits / gap[is_stalled].gap_s / 1e6
    return _wandering(steps.step_s, mbps, VARYING)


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


def _varying(rates: Steps) -> Link:
    mbps = float(np.mean(rates.values))
    factors = tuple(round(rate / mbps, 3) or 0.001 for rate in rates.values)
    return Link(mbps, MODE_SPREAD, factors=Steps(rates.step_s, factors), odds=SIGNED_ODDS)


def _may_batch(between: Gaps, tick_s: float) -> bool:
    jumps_s = between.jump_s[np.isfinite(between.jump_s)]
    least_s = max(MIN_JUMP_S, MIN_JUMP_TICKS * tick_s)
    return len(jumps_s) >= MIN_PART_SAMPLES and bool(np.quantile(jumps_s, JUMP_QUANTILE) > least_s)


def _in_batches(
    between: Gaps, tick_s: float, span_s: tuple[float, float], at_least: Link
) -> list[Link]:
    """From the rate of the batches that were full, each with the wait that followed it."""
    tick_s = max(tick_s, MIN_JUMP_S / 2)
    ends = np.flatnonzero(between.gap_s > 1.5 * tick_s)
    after = between[ends]
    waiting_gaps_s = after.gap_s[after.is_backlogged]
    if len(waiting_gaps_s) < MIN_TRAINS:
        return []
    gap_s, bits = (np.diff(it.cumsum()[ends], prepend=0) for it in (between.gap_s, between.bits))
    period_s = float(np.median(waiting_gaps_s))
    wait_ms = 1e3 * WAIT_OVER_GAP * period_s
    full = replace(after, gap_s=gap_s, bits=bits)[after.waited_s > after.gap_s + 1.5 * tick_s]
    if len(full) < STANDING_TRAINS:
        return [replace(at_least, batch_wait_ms=wait_ms)]
    mbps = max(full.mbps, at_least.mbps / MODE_WIDTH)
    largest_mbps = float(np.quantile(full.bits, ALONE)) / period_s / 1e6
    spread = math.hypot(SATURATED_SPREAD, 1 / len(full) ** 0.5)
    links = [Link(mbps, spread, batch_wait_ms=wait_ms, largest_mbps=largest_mbps, odds=SIGNED_ODDS)]
    if mbps > OUTRUN * at_least.mbps:
        # A transfer that takes so little may only have seemed to wait for a second batch.
        links.append(replace(at_least, mbps=mbps / MODE_WIDTH, batch_wait_ms=wait_ms))
    steps = Binned(full.left_s, span_s, BATCHED_STEP_S)
    rates = np.where(steps.sizes >= STANDING_TRAINS, steps.mbps(full.bits, full.gap_s), np.nan)
    if wandering := _wandering(steps.step_s, rates, BATCHED_VARYING):
        links.append(replace(_varying(wandering), batch_wait_ms=wait_ms, odds=1.0))
    return links
