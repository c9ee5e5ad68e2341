"""Predictions: what an ensemble of plausible paths does, with and without a change."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

import numpy as np

from pathlens.replay.prediction.change import Change
from pathlens.replay.simulation.effort import Effort
from pathlens.replay.simulation.path import PathModel
from pathlens.replay.simulation.runs import Run, Timeline, replay

Range = tuple[float, float]
ChangeVerdict = Literal["faster", "less-delay", "no-gain", "slower", "uncertain"]

#: The 95th percentile of the standard normal: ranges hold 90%.
Z_90 = 1.645
#: The simulator's own error with the true settings, as standard deviations of the logarithm:
#: against Linux and ns-3, and what a reduced replay adds for each tenfold of scale.
MODEL_ERROR = 0.04
SCALING_ERROR = 0.04
QUEUE_ERROR = 0.12
#: A change of goodput under this share is no change.
NOTICEABLE = 0.05
#: Queueing delay counts as cut when it falls by this share and by this much.
DELAY_CUT = 0.5
DELAY_CUT_MS = 5.0
#: A transfer with this share of the capacity fills the link.
FULL = 0.9
#: Only this share of the ensemble is replayed beside a competitor that the capture does not show.
PROBE_SHARE = 0.2


@dataclass(frozen=True)
class Prediction:
    """Simulated figures for the transfer's flows together, over a run as long as the capture."""

    goodput_mbps: float
    #: Ranges hold 90%, and carry the calibration's doubt, chance and the simulator's own error.
    goodput_range_mbps: Range
    queue_delay_ms: float
    queue_delay_range_ms: Range
    loss_rate: float
    #: Jain's index of the transfer's streams.
    fairness: float
    #: Ji's ratio: the share of segments that take another link than the one before. None on one.
    path_oscillation: float | None
    #: Of the competing flows inferred from the capture; None without any.
    competing_goodput_mbps: float | None
    #: How many real segments each simulated one stood for, and how much time was simulated.
    scale: float
    simulated_s: float
    #: One of the runs.
    timeline: Timeline = field(metadata={"json": False}, repr=False, compare=False)
    source: Literal["simulated"] = "simulated"


@dataclass(frozen=True)
class Effect(Prediction):
    """A prediction for a change, and how it compares with the baseline."""

    change: Change = field(kw_only=True)
    verdict: ChangeVerdict = field(kw_only=True)
    #: What stands in the way of a change that gains nothing, where that is plain.
    reason: str | None = field(kw_only=True)
    #: Goodput over the baseline's: 1 is no gain.
    gain: float = field(kw_only=True)
    gain_range: Range = field(kw_only=True)
    #: The share of their goodput that competing flows lose to the change; negative if they gain.
    #: Where the capture shows none, it is what one long flow would lose if it were there.
    competing_loss_share: float | None = field(kw_only=True)


class Ensemble:
    """Plausible paths, replayed on the same seeds under each change so that chance cancels."""

    def __init__(self, members: Sequence[PathModel], effort: Effort, seed: int) -> None:
        self._members = members
        self._replay = partial(replay, effort=effort, seed=seed)
        self._baseline_runs = self._replay([members])[0]
        self.baseline = _summarise(members, self._baseline_runs, doubt=0.0)

    def effects(self, changes: Sequence[Change], doubt: float) -> list[Effect]:
        """`doubt` widens the ranges: a further standard deviation of their logarithm.

        A path without competitors is also replayed with one, to see what it loses.
        """
        changed = [[change.apply(member) for member in self._members] for change in changes]
        runs = self._replay(changed)
        if _mostly_compete(self._members):
            losses = [_competing_loss(self._baseline_runs, after) for after in runs]
        elif (parallel := self._members[0].parallel) and parallel.is_bottleneck:
            # All the flows are replayed, and what one more would lose depends on its hash.
            losses = [None] * len(changes)
        else:
            before, *after = self._replay(
                [_with_competitor(paths) for paths in (self._members, *changed)]
            )
            losses = [_competing_loss(before, probed) for probed in after]
        return [
            self._effect(*case, doubt) for case in zip(changes, changed, runs, losses, strict=True)
        ]

    def _effect(
        self,
        change: Change,
        paths: Sequence[PathModel],
        runs: Sequence[Run],
        competing_loss_share: float | None,
        doubt: float,
    ) -> Effect:
        before, after = self.baseline, _summarise(paths, runs, doubt)
        pairs = zip(self._baseline_runs, runs, strict=True)
        gains = [_floored(new.goodput_mbps) / _floored(old.goodput_mbps) for old, new in pairs]
        gain = _floored(after.goodput_mbps) / _floored(before.goodput_mbps)
        gain_range = _range(gain, gains, doubt)
        verdict = _verdict(before, after, gain, gain_range)
        is_futile = verdict in ("no-gain", "slower")
        return Effect(
            **vars(after),
            change=change,
            verdict=verdict,
            reason=_obstacle(change, paths[0], before) if is_futile else None,
            gain=gain,
            gain_range=gain_range,
            competing_loss_share=competing_loss_share,
        )


def _mostly_compete(paths: Sequence[PathModel]) -> bool:
    return 2 * sum(path.competing_flows > 0 for path in paths) > len(paths)


def _with_competitor(paths: Sequence[PathModel]) -> list[PathModel]:
    return [
        replace(path, competing_flows=1) for path in paths[: math.ceil(PROBE_SHARE * len(paths))]
    ]


def _competing_loss(before: Sequence[Run], after: Sequence[Run]) -> float | None:
    old, new = (sum(run.competing_goodput_mbps for run in runs) for runs in (before, after))
    return 1 - new / old if old else None


def _floored(value: float) -> float:
    """Keeps logarithms and ratios finite when a run delivers nothing."""
    return max(value, 1e-6)


def _range(centre: float, values: Sequence[float], error: float) -> Range:
    """A log-normal range with its own spread on each side, since capacity bounds only one."""
    from scipy.special import stdtrit

    median = _floored(float(np.median(values)))
    logs = np.log([_floored(value) / median for value in values])
    # A small sample understates the spread, so this is Student's prediction interval.
    widening = stdtrit(len(logs), 0.95) / Z_90 * math.sqrt(1 + 1 / len(logs))
    below, above = (
        math.hypot(widening * math.sqrt(2 * np.mean(side**2)), error)
        for side in (logs.clip(max=0), logs.clip(min=0))
    )
    low, high = median * math.exp(-Z_90 * below), median * math.exp(Z_90 * above)
    return min(low, centre), max(high, centre)


def _summarise(paths: Sequence[PathModel], runs: Sequence[Run], doubt: float) -> Prediction:
    def mean(name: str) -> float:
        return float(np.mean([getattr(run, name) for run in runs]))

    scale = max(run.plan.scale for run in runs)
    simulated_s = min(run.plan.duration_s for run in runs)
    is_reduced = scale > 1 or simulated_s < paths[0].duration_s
    scaling_error = SCALING_ERROR * max(1.0, math.log10(scale)) if is_reduced else 0.0
    error = math.hypot(MODEL_ERROR, scaling_error, doubt)
    goodput_mbps, queue_delay_ms = mean("goodput_mbps"), mean("queue_delay_ms")
    low_mbps, high_mbps = _range(goodput_mbps, [run.goodput_mbps for run in runs], error)
    ceiling_mbps = max(path.max_goodput_mbps for path in paths) * (1 + MODEL_ERROR / 2)
    delays_ms = [run.queue_delay_ms for run in runs]
    return Prediction(
        goodput_mbps=goodput_mbps,
        goodput_range_mbps=(low_mbps, max(goodput_mbps, min(high_mbps, ceiling_mbps))),
        queue_delay_ms=queue_delay_ms,
        queue_delay_range_ms=_range(queue_delay_ms, delays_ms, math.hypot(QUEUE_ERROR, doubt)),
        loss_rate=mean("loss_rate"),
        fairness=mean("fairness"),
        path_oscillation=mean("path_oscillation") if paths[0].parallel else None,
        competing_goodput_mbps=mean("competing_goodput_mbps") if _mostly_compete(paths) else None,
        scale=scale,
        simulated_s=simulated_s,
        timeline=runs[0].timeline,
    )


def _verdict(
    before: Prediction, after: Prediction, gain: float, gain_range: Range
) -> ChangeVerdict:
    cut_ms = before.queue_delay_ms - after.queue_delay_ms
    if gain > 1 + NOTICEABLE:
        return "faster" if gain_range[0] > 1 else "uncertain"
    if cut_ms > max(DELAY_CUT_MS, DELAY_CUT * before.queue_delay_ms):
        return "less-delay"
    return "slower" if gain < 1 - NOTICEABLE and gain_range[1] < 1 else "no-gain"


def _obstacle(change: Change, path: PathModel, baseline: Prediction) -> str | None:
    if all(stream.app_mbps for stream in path.streams):
        return "an application sets the rate"
    if change.cc in ("pert", "pert-pi") and baseline.queue_delay_ms < DELAY_CUT_MS:
        return "no queue to respond to"
    if change.split and path.parallel and path.parallel.is_bottleneck:
        is_few = path.most_streams_at_once <= len(path.parallel.links)
        is_hashed = change.split not in ("nh", "round-robin")
        return "too few flows for a hash to spread" if is_few and is_hashed else None
    if path.policer:
        return "a policer sets the rate"
    if baseline.goodput_mbps > FULL * path.max_goodput_mbps:
        return "the link is already full"
    if all(stream.window_bytes for stream in path.streams) and not change.streams:
        return "the receive window sets the rate"
    return None
