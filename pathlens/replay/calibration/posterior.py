"""Weighing whole paths by how well their replays reproduce the capture.

This is approximate Bayesian computation with a kernel on fingerprints. A few hundred draws from the
prior would seldom meet a good path, so a search places them: it tries each sender, link and kind of
other traffic, and then breeds from the best paths of each family. A structure's weight is its prior
probability times the mean kernel of its trials, however many the search gave it.
"""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import fmean

import numpy as np

from pathlens.features.series import Floats
from pathlens.path.effort import Effort
from pathlens.path.model import PathModel
from pathlens.replay.calibration.draws import Draw, Structure
from pathlens.replay.calibration.fingerprint import SENDER_KINDS
from pathlens.replay.calibration.prior import FAMILY_CHOICES, SWEEPS, Prior
from pathlens.replay.calibration.trials import Judge, Trial

LEAST_TRIALS = 12
#: A sweep that would take over a third of the trials left skips paths this much more surprising.
MOST_SURPRISE = 4.0
#: Up to this many of the best paths are run again, twice over, to measure chance.
REPEATED = 6
#: The trials in a round of breeding.
BROOD = 16
#: A family whose best score is this much worse breeds e times less, at the start and at the end.
TEMPERATURES = (6.0, 1.5)
#: The odds that a child differs in one choice, in its amounts, or by a second parent.
MOVES = {"choice": 0.45, "amounts": 0.4, "cross": 0.15}
#: The deviation in rank by which amounts move, in a child and in a further copy of a sampled path.
NUDGE, SMOOTHING = 0.2, 0.12
#: A search may end once this many trials have gained nothing, if misses are this small.
PATIENCE, SETTLED_VARIANCE = 96, 0.25
#: The weights are flattened until this share of the trials is in effect.
EFFECTIVE_SHARE = 0.025
SAMPLED_PATHS = 40
#: The sender is unknown if the paths that fit miss one of its figures by so many deviations,
#: over so many loss episodes.
STRANGE_DEVIATIONS, STRANGE_EPISODES = 4, 6


@dataclass(frozen=True)
class Posterior:
    #: Equally likely paths, best fit first.
    paths: list[PathModel]
    #: No congestion control that was tried behaves as the sender did.
    has_strange_sender: bool


def sample_posterior(prior: Prior, effort: Effort, seed: int) -> Posterior:
    """Spends about `effort.search_packets`, in runs that are reduced as far as a first screen's."""
    dice = random.Random(seed)
    judge = Judge(prior, replace(effort, packets=effort.trial_packets, coarseness=4), dice)
    search = _Search(prior, judge, effort, dice)
    search.sweep(SWEEPS[0])
    search.repeat_best()
    for names in SWEEPS[1:]:
        search.sweep(names)
    if search.trials_left > 0:
        search.repeat_best()
    for temperature in np.geomspace(*TEMPERATURES, max(search.trials_left // BROOD, 0)):
        if search.is_settled:
            break
        search.breed(temperature)
    chosen = _resampled(search.trials, judge.scores(search.trials))
    of_sender = judge.deviations(chosen)[:, np.isin(judge.kinds, SENDER_KINDS)]
    is_strange = bool((abs(np.median(of_sender, axis=0)) > STRANGE_DEVIATIONS).any())
    has_shown = len(prior.course.episodes_s) >= STRANGE_EPISODES
    paths = [chosen[0].path]
    for before, trial in pairwise(chosen):
        draw = trial.draw.nudged(dice, SMOOTHING) if trial is before else trial.draw
        paths.append(prior.path(draw))
    return Posterior(paths, is_strange and has_shown)


class _Search:
    def __init__(self, prior: Prior, judge: Judge, effort: Effort, dice: random.Random) -> None:
        self._prior, self._judge, self._effort, self._dice = prior, judge, effort, dice
        self.trials = judge.run([Draw()])
        self._tried: set[Structure] = {self.trials[0].draw.structure}

    @property
    def trials_left(self) -> int:
        affordable = self._effort.search_packets / fmean(trial.packets for trial in self.trials)
        return int(np.clip(affordable, LEAST_TRIALS, self._effort.most_trials)) - len(self.trials)

    @property
    def is_settled(self) -> bool:
        """The best path fits as well as the true one would, and has long stayed the best."""
        scores, earlier = self._judge.scores(self.trials), len(self.trials) - PATIENCE
        deviations = self._judge.deviations(self._best(1))
        is_old = earlier > 0 and scores[:earlier].min() < scores.min() + 1
        return bool(is_old and np.mean(deviations**2) < SETTLED_VARIANCE)

    def sweep(self, names: Sequence[str]) -> None:
        """Tries every combination of these choices on the best path so far, if it can afford to."""
        if self.trials_left <= 0:
            return
        draws = [self._best(1)[0].draw]
        for name in names:
            draws += [self._made(other) for draw in draws for other in draw.alternatives(name)]
        is_amount = names[0] in draws[0].ranks
        fresh = [draw for draw in draws[1:] if is_amount or draw.structure not in self._tried]
        if 3 * len(fresh) > self.trials_left:
            fresh = [draw for draw in fresh if draw.surprise < draws[0].surprise + MOST_SURPRISE]
        if len(fresh) <= self.trials_left:
            self._tried.update(draw.structure for draw in fresh)
            self.trials += self._judge.run(fresh)

    def repeat_best(self) -> None:
        count = np.clip(self.trials_left // BROOD, 2, REPEATED)
        self.trials += self._judge.repeat(self._best(count))

    def breed(self, temperature: float) -> None:
        scores = self._judge.scores(self.trials)
        places = [
            [trial.draw.choices.get(name, (0, 1))[0] for name in FAMILY_CHOICES]
            for trial in self.trials
        ]
        family = np.unique(places, axis=0, return_inverse=True)[1]
        bests = np.full(family.max() + 1, np.inf)
        np.minimum.at(bests, family, scores)
        within = np.exp(bests[family] - scores)
        odds = np.exp((bests.min() - bests) / temperature) / np.bincount(family, within)
        draws, weights = [trial.draw for trial in self.trials], (odds[family] * within).tolist()
        children = [self._child(*self._dice.choices(draws, weights, k=2)) for _ in range(BROOD)]
        self.trials += self._judge.run(children)

    def _child(self, parent: Draw, mate: Draw) -> Draw:
        """One of a structure that has not been tried, or else the parent with other amounts."""
        (move,) = self._dice.choices(list(MOVES), list(MOVES.values()))
        children = []
        if move == "choice":
            children = [child for name in parent.choices for child in parent.alternatives(name)]
        elif move == "cross":
            children = [parent.crossed(mate, self._dice)]
        for child in self._dice.sample(children, min(len(children), REPEATED)):
            if self._made(child).structure not in self._tried:
                self._tried.add(child.structure)
                return child
        return parent.nudged(self._dice, NUDGE)

    def _best(self, count: int) -> list[Trial]:
        order = np.argsort(self._judge.scores(self.trials), kind="stable")
        return [self.trials[place] for place in order[:count]]

    def _made(self, draw: Draw) -> Draw:
        """Once the prior has asked for them, it knows its choices."""
        self._prior.path(draw)
        return draw


def _resampled(trials: Sequence[Trial], scores: Floats) -> list[Trial]:
    """Systematic resampling, best first."""
    counts = Counter(trial.draw.structure for trial in trials)
    scores = scores + np.log([counts[trial.draw.structure] for trial in trials])
    order = np.argsort(scores, kind="stable")
    for weight in np.geomspace(1, 0.01, 30):
        odds = np.exp(weight * (scores.min() - scores[order]))
        if odds.sum() ** 2 / (odds**2).sum() >= EFFECTIVE_SHARE * len(trials):
            break
    ranks = (np.arange(SAMPLED_PATHS) + 0.5) / SAMPLED_PATHS
    return [trials[place] for place in order[np.searchsorted(odds.cumsum() / odds.sum(), ranks)]]
