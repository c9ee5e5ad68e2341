"""Would PERT's signal work on this path? How well smoothed RTT warned of the capture's losses.

The slides' states are low delay, high delay and loss. A step from high delay to loss is a correct
warning (their transition 2), one back to low delay a false alarm (5), and one from low delay
straight to loss a miss (4).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Literal

import numpy as np

from pathlens.features import FlowSeries
from pathlens.features.series import Floats
from pathlens.replay.formulas.pert_model import ALPHA, MIN_THRESHOLD_S

SignalVerdict = Literal["works", "misses-losses", "false-alarms", "always-on", "inconclusive"]

THRESHOLD_MS = 1e3 * MIN_THRESHOLD_S
#: The average takes about this many samples to follow the queue.
MIN_SAMPLES = round(1 / (1 - ALPHA))
MIN_EVENTS = 5
#: A signal that is wrong more often than this, either way, is no use.
MAX_ERROR = 0.5
#: One that is on for this share of the time and misses nothing may only show a standing queue.
ALWAYS_ON_SHARE = 0.98
PLOT_POINTS = 2000


def _no_points() -> Floats:
    return np.empty(0)


@dataclass(frozen=True)
class PertSignal:
    verdict: SignalVerdict
    #: What that means for PERT here, or what to capture next.
    reason: str
    #: The flow whose delay was read. Losses are those of the whole transfer, one for each episode.
    flow: int | None = None
    #: The signal is on while the smoothed RTT is this far above the lowest.
    threshold_ms: float = THRESHOLD_MS
    on_share: float | None = None
    warned_losses: int | None = None
    unwarned_losses: int | None = None
    false_alarms: int | None = None
    #: Warned losses, and false alarms, over the sum of both.
    prediction_efficiency: float | None = None
    false_positive_rate: float | None = None
    #: Unwarned losses over all losses.
    false_negative_rate: float | None = None
    source: Literal["measured"] = "measured"
    time_s: Floats = field(default_factory=_no_points, compare=False, repr=False)
    smoothed_delay_ms: Floats = field(default_factory=_no_points, compare=False, repr=False)
    loss_time_s: Floats = field(default_factory=_no_points, compare=False, repr=False)


@dataclass(frozen=True)
class _Stretch:
    """The signal by the time at which each sampled segment was sent, and the loss episodes."""

    time_s: Floats
    smoothed_ms: Floats
    loss_time_s: Floats

    def transitions(self) -> tuple[int, int, int]:
        """Warned losses, unwarned losses and false alarms."""
        is_on = self.smoothed_ms > THRESHOLD_MS
        # ACKs for what was sent before a lost segment come back before the loss can show.
        at_loss = np.maximum(np.searchsorted(self.time_s, self.loss_time_s) - 1, 0)
        warned = at_loss[is_on[at_loss]]
        spell = np.cumsum(np.diff(is_on, prepend=False) & is_on)
        ended = spell[:-1][is_on[:-1] & ~is_on[1:]]
        return len(warned), len(at_loss) - len(warned), len(np.setdiff1d(ended, spell[warned]))


def pert_signal(
    excerpts: Sequence[Sequence[FlowSeries]],
    base_rtt_ms: float,
    systemic_share: float | None = None,
) -> PertSignal:
    """Each excerpt holds the transfer's flows over one stretch of time."""
    flows = [series.flow for excerpt in excerpts for series in excerpt]
    flow = max(flows, key=lambda each: each.data_bytes, default=None)
    stretches = [
        stretch
        for excerpt in excerpts
        for series in excerpt
        if series.flow == flow and (stretch := _stretch(series, excerpt, base_rtt_ms))
    ]
    if flow is None or not stretches:
        reason = f"under {MIN_SAMPLES} delay samples. Capture both directions at the sender"
        return PertSignal("inconclusive", reason)
    warned, unwarned, alarms = map(sum, zip(*(s.transitions() for s in stretches), strict=True))
    smoothed_ms = np.concatenate([stretch.smoothed_ms for stretch in stretches])
    on_share = float(np.mean(smoothed_ms > THRESHOLD_MS))
    step = -(-len(smoothed_ms) // PLOT_POINTS)
    return PertSignal(
        *_judge(warned, unwarned, alarms, on_share, systemic_share or 0),
        flow=flow.id,
        on_share=on_share,
        warned_losses=warned,
        unwarned_losses=unwarned,
        false_alarms=alarms,
        prediction_efficiency=_share(warned, alarms),
        false_positive_rate=_share(alarms, warned),
        false_negative_rate=_share(unwarned, warned),
        time_s=np.concatenate([stretch.time_s for stretch in stretches])[::step],
        smoothed_delay_ms=smoothed_ms[::step],
        loss_time_s=np.concatenate([stretch.loss_time_s for stretch in stretches]),
    )


def _share(count: int, others: int) -> float | None:
    return count / (count + others) if count + others else None


def _judge(
    warned: int, unwarned: int, alarms: int, on_share: float, systemic_share: float
) -> tuple[SignalVerdict, str]:
    if warned + unwarned >= MIN_EVENTS and unwarned > MAX_ERROR * (warned + unwarned):
        return "misses-losses", "most losses come without a queue, so PERT could not avoid them"
    if warned + unwarned >= MIN_EVENTS and systemic_share > MAX_ERROR:
        return "misses-losses", "no queue causes most losses, so yielding would not avoid them"
    if warned + alarms >= MIN_EVENTS and alarms > MAX_ERROR * (warned + alarms):
        return (
            "false-alarms",
            "delay mostly falls again without loss, so PERT would yield in vain",
        )
    if on_share > ALWAYS_ON_SHARE:
        return (
            "always-on",
            "PERT would keep yielding, which helps only if the delay is its own",
        )
    if warned + unwarned < MIN_EVENTS:
        return "inconclusive", f"under {MIN_EVENTS} loss episodes to warn of. Capture for longer"
    return "works", "a queue builds before most losses"


def _stretch(series: FlowSeries, all_flows: Sequence[FlowSeries], rtt_ms: float) -> _Stretch | None:
    # A segment that waited for the delayed-ACK timer has a round trip, but no queueing delay.
    sampled = ~np.isnan(series.queue_delay_ms)
    delay_ms = series.queue_delay_ms
    if series.flow.vantage in ("sender", "both") and series.flow.rtt_min_ms is not None:
        # PERT sees the whole round trip, so queues on the ACK path mislead it too.
        sampled &= ~np.isnan(series.rtt_ms)
        delay_ms = series.rtt_ms - series.flow.rtt_min_ms
    if np.count_nonzero(sampled) < MIN_SAMPLES:
        return None
    time_s = series.time_s[sampled]
    lost_s = np.sort(np.concatenate([each.time_s[each.lost] for each in all_flows]))
    lost_s = lost_s[(lost_s > time_s[0]) & (lost_s <= time_s[-1])]
    rtt_s = (rtt_ms + float(np.mean(delay_ms[sampled]))) / 1e3
    smoothed_ms = accumulate(
        delay_ms[sampled].tolist(), lambda old, new: ALPHA * old + (1 - ALPHA) * new
    )
    begins_episode = np.diff(lost_s, prepend=-np.inf) > rtt_s
    return _Stretch(time_s, np.fromiter(smoothed_ms, float), lost_s[begins_episode])
