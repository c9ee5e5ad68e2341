"""Replaying a drawn path, capturing it as the transfer was captured, and measuring the misfit."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pathlens.features.series import Floats
from pathlens.path.effort import Effort
from pathlens.path.layout import to_wiring
from pathlens.path.model import PathModel, Topology
from pathlens.path.scaling import plan_replay
from pathlens.path.simulator import track_all
from pathlens.replay.calibration.course import Course
from pathlens.replay.calibration.departures import is_coalesced
from pathlens.replay.calibration.draws import Draw
from pathlens.replay.calibration.fingerprint import (
    PACKET_KINDS,
    TOLERANCES,
    Yardstick,
    fingerprint,
)
from pathlens.replay.calibration.prior import Prior

#: Misses follow Student's t with these degrees of freedom, so that one figure cannot veto.
DEGREES_OF_FREEDOM = 4
#: A figure that the capture shows and a replay lacks is off by this many deviations.
MISSING_DEVIATIONS = 2
#: The figures depend on each other, so together they count for only this share of their sum.
KERNEL_WEIGHT = 0.5
#: The misfit of the true path, for each figure.
USUAL_MISFIT = 0.35
ENOUGH_TRIALS = 100
#: Wiring up a stream or a turn costs about as much as simulating this many packets.
SETUP_PACKETS = 30
#: Scaled down by more than this, a replay does not show how single packets are bunched.
MOST_PACKET_SCALE = 2
#: Scaled down or shortened that much, it misses by this many times more.
REDUCED_TOLERANCE = 1.5


@dataclass(frozen=True)
class Trial:
    draw: Draw
    path: PathModel
    #: What it cost, in packets.
    packets: float
    #: Its fingerprint, less the capture's.
    misses: Floats


class Judge:
    def __init__(self, prior: Prior, effort: Effort, dice: random.Random) -> None:
        self._prior, self._effort, self._dice = prior, effort, dice
        self._yardstick = Yardstick.of(prior.course)
        kinds, figures = fingerprint(prior.course, self._yardstick)
        self._compared = np.isfinite(figures)
        slowest = np.argmin([link.mbps for link in prior.measured.links])
        usual = prior.path(Draw({"link": float(slowest)}))
        plan = plan_replay(Topology.of(usual), effort)
        if plan.scale > MOST_PACKET_SCALE or any(map(is_coalesced, prior.measured.evidence.series)):
            self._compared &= ~np.isin(kinds, PACKET_KINDS)
        if any(link.batch_wait_ms for link in prior.measured.links):
            # The spacing within a batch is a trait of the radio, which is not modelled.
            self._compared &= np.not_equal(kinds, "spacing")
        self._figures, self.kinds = figures[self._compared], np.array(kinds)[self._compared]
        self._tolerances = np.array([TOLERANCES[kind] for kind in self.kinds])
        if plan.scale > MOST_PACKET_SCALE or plan.duration_s < usual.duration_s / MOST_PACKET_SCALE:
            self._tolerances *= REDUCED_TOLERANCE
        self._variances = self._tolerances**2
        #: The difference between two runs of each path that was repeated.
        self._differences: list[Floats] = []

    def run(self, draws: Sequence[Draw]) -> list[Trial]:
        capture, view = self._prior.measured.capture, self._prior.measured.view
        paths = [self._prior.path(draw) for draw in draws]
        plans = [plan_replay(Topology.of(path), self._effort) for path in paths]
        wirings = [
            to_wiring(Topology.of(path), plan, self._dice.getrandbits(64))
            for path, plan in zip(paths, plans, strict=True)
        ]
        trials = []
        for draw, path, plan, rows in zip(
            draws, paths, plans, track_all(wirings, capture), strict=True
        ):
            course = Course.replayed(rows, plan, path.mss_bytes, view)
            figures = fingerprint(course, self._yardstick)[1][self._compared]
            packets = plan.packets + SETUP_PACKETS * (
                len(path.streams) + Topology.of(path).exchanges
            )
            trials.append(Trial(draw, path, packets, figures - self._figures))
        return trials

    def repeat(self, trials: Sequence[Trial]) -> list[Trial]:
        """Runs these again, and from then on allows each figure the difference that seeds make."""
        again = self.run([trial.draw for trial in trials])
        for first, second in zip(trials, again, strict=True):
            self._differences.append(np.nan_to_num(first.misses - second.misses))
        self._variances = self._tolerances**2 + np.mean(np.square(self._differences), axis=0) / 2
        return again

    def deviations(self, trials: Sequence[Trial]) -> Floats:
        """A row for each trial: its misses in standard deviations."""
        found = np.array([trial.misses for trial in trials]) / np.sqrt(self._variances)
        return np.asarray(np.nan_to_num(found, nan=MISSING_DEVIATIONS))

    def scores(self, trials: Sequence[Trial]) -> Floats:
        """Minus the logarithm of the prior times the kernel, so that lower is better."""
        terms = np.log1p(self.deviations(trials) ** 2 / DEGREES_OF_FREEDOM)
        misfits = (DEGREES_OF_FREEDOM + 1) / 2 * terms.sum(axis=1)
        # Where no path fits, something is not modelled, and small gains in fit mean less.
        weight = KERNEL_WEIGHT * min(1, USUAL_MISFIT * len(self.kinds) / max(misfits.min(), 1))
        # Among few trials the best is often only the luckiest.
        weight *= min(1, len(trials) / ENOUGH_TRIALS) ** 0.5
        return np.asarray(weight * misfits + [trial.draw.surprise for trial in trials])
