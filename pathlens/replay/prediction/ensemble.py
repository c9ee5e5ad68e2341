"""Predictions: what an ensemble of plausible paths does, with and without a change."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from pathlens.path.change import Change
from pathlens.path.effort import Effort
from pathlens.path.model import Topology
from pathlens.path.runs import Replay, replay
from pathlens.path.scaling import plan_replay
from pathlens.replay.calibration import Observed
from pathlens.replay.calibration.estimates import Z_90
from pathlens.replay.prediction.ranges import (
    MODEL_ERROR,
    QUEUE_ERROR,
    capped,
    central,
    error_of_mean,
    floored,
    middle,
    model_error,
    path_error,
    range_of,
    share_lost,
    within_evidence,
)
from pathlens.replay.prediction.results import Effect, Prediction, Range
from pathlens.replay.prediction.verdicts import HELPFUL, chance, judge, obstacle

#: A static hash's goodput varies by about 15%, so this many draws give its mean to 1.5%. They are
#: fewer where they would take more packets than a few seconds' worth.
MOST_HASHES, HASH_PACKETS = 100, 20e6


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
        self.members, self.observed, self.effort = members, observed, effort
        self._seed = seed
        self._baseline_runs = self._replay([members])[0]
        self._megabits = fmean(run.goodput_mbps * run.duration_s for run in self._baseline_runs)
        self.baseline = self._summarise(members, self._baseline_runs, doubt=0.0)

    def effects(self, changes: Sequence[Change], doubt: float) -> list[Effect]:
        """`doubt` widens the ranges: a further standard deviation of their logarithm."""
        changed = [[change.apply(member) for member in self.members] for change in changes]
        runs = self._replay(changed)
        effects = [self._effect(*case, doubt) for case in zip(changes, changed, runs, strict=True)]
        if _mostly_compete(self.members):
            losses = [_competing_loss(self._baseline_runs, after) for after in runs]
        else:
            losses = self._probe(effects, changed)
        return [
            replace(effect, competing_loss_share=loss[0], competing_loss_range=loss[1])
            if loss
            else effect
            for effect, loss in zip(effects, losses, strict=True)
        ]

    def predict(self, members: Sequence[Topology]) -> Prediction:
        """For these altered members, corrected as a change's prediction is."""
        replayed = self._summarise(members, self._replay([members])[0], doubt=0.0)
        return within_evidence(self._anchored(replayed, members), members)

    def _replay(self, groups: Sequence[Sequence[Topology]]) -> list[list[Replay]]:
        """Each run draws a hash of its own, so paths whose goodput hangs on it run many times."""
        dealt = [member for group in groups if _is_dealt(group) for member in group]
        packets = sum(plan_replay(member, self.effort).packets for member in dealt)
        times = max(1, min(MOST_HASHES // len(self.members), int(HASH_PACKETS / max(packets, 1))))
        repeated = [[*group] * (times if _is_dealt(group) else 1) for group in groups]
        return replay(repeated, self.effort, self._seed)

    def _probe(
        self, effects: Sequence[Effect], changed: Sequence[Sequence[Topology]]
    ) -> list[tuple[float, Range] | None]:
        """What one long flow would lose to each change, on a path where none showed."""
        parallel = self.members[0].main.parallel
        if self.members[0].is_work or (parallel and parallel.is_bottleneck):
            # That would depend on the flow's hash, or on when the work ends.
            return [None] * len(effects)
        groups = [
            members if effect.verdict in HELPFUL or not self.effort.is_brief else ()
            for effect, members in zip(effects, changed, strict=True)
        ]
        before, *after = self._replay(
            [_with_competitor(it[: self.effort.probes]) for it in (self.members, *groups)]
        )
        return [_competing_loss(before, runs) if runs else None for runs in after]

    def _effect(
        self, change: Change, members: Sequence[Topology], runs: Sequence[Replay], doubt: float
    ) -> Effect:
        before, replayed = self.baseline, self._summarise(members, runs, doubt)
        after = within_evidence(self._anchored(replayed, members), members)
        base_mbps = floored((self.observed or before).goodput_mbps)
        gain, (low_mbps, high_mbps) = after.goodput_mbps / base_mbps, after.goodput_range_mbps
        gain_range = low_mbps / base_mbps, high_mbps / base_mbps
        if _is_dealt(self.members):
            # The baseline is a mean over hashes, so the range is that of a mean too.
            sides = ([run.goodput_mbps for run in side] for side in (self._baseline_runs, runs))
            margin = math.exp(Z_90 * math.hypot(MODEL_ERROR, *map(error_of_mean, sides)))
            gain_range = gain / margin, gain * margin
        # The capture is one run. A change is credited only with what it gains on equal seeds too.
        paired_gain = floored(replayed.goodput_mbps) / floored(before.goodput_mbps)
        verdict = judge(before, after, (gain, paired_gain), gain_range)
        return Effect(
            **vars(after),
            change=change,
            verdict=verdict,
            reason=obstacle(change, members[0], before, base_mbps, verdict)
            or chance(verdict, gain, paired_gain),
            gain=gain,
            gain_range=gain_range,
        )

    def _anchored(self, replayed: Prediction, members: Sequence[Topology]) -> Prediction:
        """Corrects for as much of the baseline's miss as lies beyond the range of chance.

        Short answers keep the time that the replay lacks. A transfer keeps the factor, but the less
        of it the more the change fills the link, whose rate was measured.
        """
        if self.observed is None:
            return replayed
        before, seen = self.baseline, self.observed
        miss = math.log(seen.goodput_mbps / floored(before.goodput_mbps))
        luck = float(np.var([math.log(floored(run.goodput_mbps)) for run in self._baseline_runs]))
        bias = max(path_error(self.members) ** 2, miss**2 - Z_90**2 * luck)
        miss *= bias / (bias + luck)
        if members[0].is_chatty and miss < 0:
            factor = replayed.duration_s / (
                replayed.duration_s + before.duration_s * math.expm1(-miss)
            )
        else:
            room_before = _room(min(seen.goodput_mbps, before.goodput_mbps), self.members)
            factor = math.exp(miss * min(1, _room(replayed.goodput_mbps, members) / room_before))
        return replace(
            replayed,
            goodput_mbps=factor * replayed.goodput_mbps,
            goodput_range_mbps=_times(factor, replayed.goodput_range_mbps),
            hash_range_mbps=replayed.hash_range_mbps and _times(factor, replayed.hash_range_mbps),
            duration_s=replayed.duration_s / factor * self._work_ratio,
            duration_range_s=_times(self._work_ratio / factor, replayed.duration_range_s),
        )

    @property
    def _work_ratio(self) -> float:
        """The capture's data over the baseline's, which may deliver a little more or less."""
        seen = self.observed
        return seen.goodput_mbps * seen.duration_s / floored(self._megabits) if seen else 1.0

    def _summarise(
        self, members: Sequence[Topology], runs: Sequence[Replay], doubt: float
    ) -> Prediction:
        def mean(name: str) -> float:
            return fmean(getattr(run, name) for run in runs)

        scale = max(run.plan.scale for run in runs)
        simulated_s = min(run.plan.duration_s for run in runs)
        error = math.hypot(model_error(members, scale, simulated_s, self.effort), doubt)
        runs_mbps, hash_range_mbps = [run.goodput_mbps for run in runs], None
        parallel = members[0].main.parallel
        if parallel and parallel.is_bottleneck:
            # Most hashes are fair and a few are very bad, which a median would hide.
            goodput_mbps = fmean(runs_mbps)
        else:
            # Work's rate is that of its time, which one run that got stuck must not set.
            goodput_mbps = float(np.median(runs_mbps)) if members[0].is_work else middle(runs_mbps)
        range_mbps = range_of(goodput_mbps, runs_mbps, error)
        if _is_dealt(members):
            hash_range_mbps = central(runs_mbps)
            margin = math.exp(Z_90 * error)
            range_mbps = min(hash_range_mbps[0], goodput_mbps) / margin, hash_range_mbps[1] * margin
        queue_delay_ms = float(np.median([run.queue_delay_ms for run in runs]))
        durations_s = [
            run.duration_s if members[0].is_work else run.time_for(self._megabits) for run in runs
        ]
        duration_s, delays_ms = float(np.median(durations_s)), [run.queue_delay_ms for run in runs]
        losses = [run.loss_rate for run in runs]
        return capped(
            Prediction(
                goodput_mbps=goodput_mbps,
                goodput_range_mbps=range_mbps,
                hash_range_mbps=hash_range_mbps,
                queue_delay_ms=queue_delay_ms,
                queue_delay_range_ms=range_of(
                    queue_delay_ms, delays_ms, math.hypot(QUEUE_ERROR, doubt)
                ),
                loss_rate=float(np.median(losses)),
                loss_rate_range=(min(losses), max(losses)),
                duration_s=duration_s,
                duration_range_s=range_of(duration_s, durations_s, error),
                fairness=mean("fairness"),
                path_oscillation=mean("path_oscillation") if members[0].main.parallel else None,
                competing_goodput_mbps=mean("competing_goodput_mbps")
                if _mostly_compete(members)
                else None,
                scale=scale,
                simulated_s=simulated_s,
                timeline=runs[0].timeline,
                stream_shares=np.mean([run.stream_shares for run in runs], axis=0),
            ),
            members,
        )


def _room(goodput_mbps: float, members: Sequence[Topology]) -> float:
    """The share of the links left unused. Even a full one has the doubt about its rate."""
    share = goodput_mbps / fmean(each.max_goodput_mbps for each in members)
    return max(1 - share, MODEL_ERROR / 2)


def _is_dealt(members: Sequence[Topology]) -> bool:
    """A static hash deals the flows out to links, once and for all."""
    parallel = members[0].main.parallel if members else None
    return bool(parallel and parallel.is_bottleneck and parallel.method == "static")


def _mostly_compete(members: Sequence[Topology]) -> bool:
    return 2 * sum(member.competing_flows > 0 for member in members) > len(members)


def _with_competitor(members: Sequence[Topology]) -> list[Topology]:
    return [
        replace(member, paths=(replace(member.main, competing_flows=1), *member.paths[1:]))
        for member in members
    ]


def _competing_loss(
    before: Sequence[Replay], after: Sequence[Replay]
) -> tuple[float, Range] | None:
    old, new = ([run.competing_goodput_mbps for run in runs] for runs in (before, after))
    return share_lost(old, new) if any(old[: len(new)]) else None


def _times(factor: float, bounds: Range) -> Range:
    return factor * bounds[0], factor * bounds[1]
