"""Predictions: what an ensemble of plausible paths does, with and without a change."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean
from typing import Literal

import numpy as np

from pathlens.replay.calibration import Observed
from pathlens.replay.prediction.change import Change
from pathlens.replay.simulation.effort import Effort
from pathlens.replay.simulation.path import Topology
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
#: What a sender adds that acts on a few milliseconds of delay.
DELAY_BASED_ERROR = 0.07
#: A change of goodput under this share is no change.
NOTICEABLE = 0.05
#: Queueing delay counts as cut when it falls by this share and by this much.
DELAY_CUT = 0.5
DELAY_CUT_MS = 5.0
#: Less delay is no cure if it costs this share of the goodput.
TOLERABLE_COST = 0.2
#: A transfer with this share of the capacity fills the link.
FULL = 0.9
#: This many of the ensemble are replayed beside a competitor that the capture does not show.
PROBES = 4


@dataclass(frozen=True)
class Prediction:
    """Simulated figures for the transfer's flows together, over a run like the capture."""

    goodput_mbps: float
    #: Ranges hold 90%, and carry the calibration's doubt, chance and the simulator's own error.
    goodput_range_mbps: Range
    queue_delay_ms: float
    queue_delay_range_ms: Range
    loss_rate: float
    #: The least and the most in any run.
    loss_rate_range: Range
    #: The time that the capture's own work takes.
    duration_s: float
    duration_range_s: Range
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
    #: Goodput over the capture's: 1 is no gain.
    gain: float = field(kw_only=True)
    gain_range: Range = field(kw_only=True)
    #: The share of their goodput that competing flows lose to the change; negative if they gain.
    #: Where the capture shows none, it is what one long flow would lose if it were there.
    competing_loss_share: float | None = field(kw_only=True)


class Ensemble:
    """Plausible topologies, replayed on the same seeds under each change so that chance cancels.

    Gains are over `observed`, the capture; without one, over the replay that changes nothing.
    """

    def __init__(
        self,
        members: Sequence[Topology],
        effort: Effort,
        seed: int,
        observed: Observed | None = None,
    ) -> None:
        self._members, self._observed = members, observed
        self._replay = partial(replay, effort=effort, seed=seed)
        self._baseline_runs = self._replay([members])[0]
        self._megabits = fmean(run.goodput_mbps * run.duration_s for run in self._baseline_runs)
        self.baseline = self._summarise(members, self._baseline_runs, doubt=0.0)

    def effects(self, changes: Sequence[Change], doubt: float) -> list[Effect]:
        """`doubt` widens the ranges: a further standard deviation of their logarithm.

        A path without competitors is also replayed with one, to see what it loses.
        """
        changed = [[change.apply(member) for member in self._members] for change in changes]
        runs = self._replay(changed)
        main = self._members[0].main
        if _mostly_compete(self._members):
            losses = [_competing_loss(self._baseline_runs, after) for after in runs]
        elif self._members[0].is_work or (main.parallel and main.parallel.is_bottleneck):
            # What one more flow would lose depends on its hash, or on when the work ends.
            losses = [None] * len(changes)
        else:
            before, *after = self._replay(
                [_with_competitor(it) for it in (self._members, *changed)]
            )
            losses = [_competing_loss(before, probed) for probed in after]
        return [
            self._effect(*case, doubt) for case in zip(changes, changed, runs, losses, strict=True)
        ]

    def _effect(
        self,
        change: Change,
        members: Sequence[Topology],
        runs: Sequence[Run],
        competing_loss_share: float | None,
        doubt: float,
    ) -> Effect:
        before, replayed = self.baseline, self._summarise(members, runs, doubt)
        after = _within_evidence(self._anchored(replayed, members), members)
        base_mbps = _floored((self._observed or before).goodput_mbps)
        gain, (low_mbps, high_mbps) = after.goodput_mbps / base_mbps, after.goodput_range_mbps
        gain_range = low_mbps / base_mbps, high_mbps / base_mbps
        # The capture is one run. A change is credited only with what it gains on equal seeds too.
        paired_gain = _floored(replayed.goodput_mbps) / _floored(before.goodput_mbps)
        verdict = _verdict(before, after, (gain, paired_gain), gain_range)
        return Effect(
            **vars(after),
            change=change,
            verdict=verdict,
            reason=_obstacle(change, members[0], before, verdict),
            gain=gain,
            gain_range=gain_range,
            competing_loss_share=competing_loss_share,
        )

    def _anchored(self, replayed: Prediction, members: Sequence[Topology]) -> Prediction:
        """Corrects for as much of the baseline's miss as chance does not explain.

        Work keeps the time that the replay lacks. A transfer keeps the factor, but the less of it
        the more the change fills the link, whose rate was measured.
        """
        if self._observed is None:
            return replayed
        before, seen = self.baseline, self._observed
        miss = math.log(seen.goodput_mbps / _floored(before.goodput_mbps))
        chance = float(
            np.var([math.log(_floored(run.goodput_mbps)) for run in self._baseline_runs])
        )
        bias = max(MODEL_ERROR**2, miss**2 - chance)
        miss *= bias / (bias + chance)
        if members[0].is_work and miss < 0:
            factor = replayed.duration_s / (
                replayed.duration_s + before.duration_s * math.expm1(-miss)
            )
        else:
            room, room_before = (
                max(
                    1 - it.goodput_mbps / fmean(each.max_goodput_mbps for each in topologies),
                    1 - FULL,
                )
                for it, topologies in ((replayed, members), (before, self._members))
            )
            factor = math.exp(miss * min(1, room / room_before))
        return replace(
            replayed,
            goodput_mbps=factor * replayed.goodput_mbps,
            goodput_range_mbps=_times(factor, replayed.goodput_range_mbps),
            duration_s=replayed.duration_s / factor * self._work_ratio,
            duration_range_s=_times(self._work_ratio / factor, replayed.duration_range_s),
        )

    @property
    def _work_ratio(self) -> float:
        """The capture's data over the baseline's, which may deliver a little more or less."""
        seen = self._observed
        return seen.goodput_mbps * seen.duration_s / _floored(self._megabits) if seen else 1.0

    def _summarise(
        self, members: Sequence[Topology], runs: Sequence[Run], doubt: float
    ) -> Prediction:
        def mean(name: str) -> float:
            return fmean(getattr(run, name) for run in runs)

        scale = max(run.plan.scale for run in runs)
        simulated_s = min(run.plan.duration_s for run in runs)
        is_reduced = scale > 1 or simulated_s < members[0].main.duration_s
        scaling_error = SCALING_ERROR * max(1.0, math.log10(scale)) if is_reduced else 0.0
        sender_error = DELAY_BASED_ERROR if members[0].main.cc in ("pert", "pert-pi") else 0.0
        error = math.hypot(MODEL_ERROR, scaling_error, sender_error, doubt)
        goodput_mbps, queue_delay_ms = mean("goodput_mbps"), mean("queue_delay_ms")
        durations_s = [
            run.duration_s if members[0].is_work else run.time_for(self._megabits) for run in runs
        ]
        duration_s, delays_ms = float(np.median(durations_s)), [run.queue_delay_ms for run in runs]
        losses = [run.loss_rate for run in runs]
        return _capped(
            Prediction(
                goodput_mbps=goodput_mbps,
                goodput_range_mbps=_range(goodput_mbps, [run.goodput_mbps for run in runs], error),
                queue_delay_ms=queue_delay_ms,
                queue_delay_range_ms=_range(
                    queue_delay_ms, delays_ms, math.hypot(QUEUE_ERROR, doubt)
                ),
                loss_rate=mean("loss_rate"),
                loss_rate_range=(min(losses), max(losses)),
                duration_s=duration_s,
                duration_range_s=_range(duration_s, durations_s, error),
                fairness=mean("fairness"),
                path_oscillation=mean("path_oscillation") if members[0].main.parallel else None,
                competing_goodput_mbps=mean("competing_goodput_mbps")
                if _mostly_compete(members)
                else None,
                scale=scale,
                simulated_s=simulated_s,
                timeline=runs[0].timeline,
            ),
            members,
        )


def _capped(prediction: Prediction, members: Sequence[Topology]) -> Prediction:
    """No range or correction goes beyond what the links can carry."""
    bursts_mbps = 8e-6 * sum(it.burst_bytes for it in members[0].paths) / members[0].main.duration_s
    ceiling_mbps = max(it.max_goodput_mbps for it in members) * (1 + MODEL_ERROR / 2) + bursts_mbps
    share = min(1, ceiling_mbps / _floored(prediction.goodput_mbps))
    low_mbps, high_mbps = prediction.goodput_range_mbps
    bounds = share * low_mbps, min(high_mbps, ceiling_mbps)
    return replace(
        prediction, goodput_mbps=share * prediction.goodput_mbps, goodput_range_mbps=bounds
    )


def _within_evidence(prediction: Prediction, members: Sequence[Topology]) -> Prediction:
    """Where the link was never filled, the range runs down to what it was seen to carry."""
    prediction = _capped(prediction, members)
    (low_mbps, high_mbps), (short_s, long_s) = (
        prediction.goodput_range_mbps,
        prediction.duration_range_s,
    )
    tested_mbps = min(member.tested_goodput_mbps for member in members)
    if (
        members[0].tested_goodput_mbps > FULL * members[0].max_goodput_mbps
        or low_mbps <= tested_mbps
    ):
        return prediction
    long_s = max(long_s, prediction.duration_s * prediction.goodput_mbps / tested_mbps)
    return replace(
        prediction, goodput_range_mbps=(tested_mbps, high_mbps), duration_range_s=(short_s, long_s)
    )


def _mostly_compete(members: Sequence[Topology]) -> bool:
    return 2 * sum(member.competing_flows > 0 for member in members) > len(members)


def _with_competitor(members: Sequence[Topology]) -> list[Topology]:
    return [
        replace(member, paths=(replace(member.main, competing_flows=1), *member.paths[1:]))
        for member in members[:PROBES]
    ]


def _competing_loss(before: Sequence[Run], after: Sequence[Run]) -> float | None:
    old, new = (sum(run.competing_goodput_mbps for run in runs) for runs in (before, after))
    return 1 - new / old if old else None


def _floored(value: float) -> float:
    """Keeps logarithms and ratios finite when a run delivers nothing."""
    return max(value, 1e-6)


def _times(factor: float, bounds: Range) -> Range:
    return factor * bounds[0], factor * bounds[1]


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


def _verdict(
    before: Prediction, after: Prediction, gains: Range, gain_range: Range
) -> ChangeVerdict:
    """`gains` are over the capture and over the baseline."""
    cut_ms = before.queue_delay_ms - after.queue_delay_ms
    if min(gains) > 1 + NOTICEABLE:
        return "faster" if gain_range[0] > 1 else "uncertain"
    if (
        cut_ms > max(DELAY_CUT_MS, DELAY_CUT * before.queue_delay_ms)
        and gains[0] > 1 - TOLERABLE_COST
    ):
        return "less-delay"
    is_slower = max(gains) < 1 - NOTICEABLE and (
        gain_range[1] < 1 or max(gains) < 1 - TOLERABLE_COST
    )
    return "slower" if is_slower else "no-gain"


def _obstacle(
    change: Change, topology: Topology, baseline: Prediction, verdict: ChangeVerdict
) -> str | None:
    path, streams = topology.main, topology.streams
    is_pert = change.cc in ("pert", "pert-pi")
    has_foreign_delay = (
        path.batch_wait_ms or path.ack_path.extra_delay_ms or topology.competing_flows
    )
    if verdict == "slower" and is_pert and has_foreign_delay:
        return "it yields to delay that is not its own"
    if verdict != "no-gain":
        return None
    if all(stream.app_mbps for stream in streams):
        return "an application sets the rate"
    if is_pert and baseline.queue_delay_ms < DELAY_CUT_MS:
        return "no queue to respond to"
    if change.split and path.parallel and path.parallel.is_bottleneck:
        if baseline.goodput_mbps > FULL * topology.max_goodput_mbps:
            return "every link is already full"
        is_few = path.most_streams_at_once <= len(path.parallel.links)
        is_hashed = change.split not in ("nh", "round-robin")
        return "too few flows for a hash to spread" if is_few and is_hashed else None
    if path.policer:
        return "a policer sets the rate"
    if baseline.goodput_mbps > FULL * topology.max_goodput_mbps:
        return "the link is already full"
    if all(stream.window_bytes for stream in streams) and not change.streams:
        return "the receive window sets the rate"
    return None
