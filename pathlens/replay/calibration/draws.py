"""Random choices with names, so that a draw can be repeated with a few of them changed.

A prior is written as a function that asks a `Draw` for each choice (Wingate, Stuhlmüller and
Goodman 2011). A choice among options is kept as the option's place, and an amount as its rank from
0 to 1. Whatever has not been set takes its usual value: the first option, or the median.
"""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from statistics import NormalDist
from typing import TypeVar

T = TypeVar("T")
Structure = frozenset[tuple[str, int]]

#: Ranks stay this far from the ends, where a normal quantile is infinite.
EDGE = 1e-3
OTHER_RANKS = (0.15, 0.35, 0.65, 0.85)


class Draw:
    def __init__(self, settings: Mapping[str, float] | None = None) -> None:
        self._settings = settings or {}
        #: The place and the number of options of each choice that was asked for.
        self.choices: dict[str, tuple[int, int]] = {}
        self.ranks: dict[str, float] = {}
        #: Minus the logarithm of the probability of its choices.
        self.surprise = 0.0

    def choice(self, name: str, options: Sequence[tuple[T, float]]) -> T:
        """One of the options, which come with their odds."""
        possible = [(option, odds) for option, odds in options if odds > 0]
        place = int(self._settings.get(name, 0)) % len(possible)
        option, odds = possible[place]
        if len(possible) > 1 and name not in self.choices:
            self.choices[name] = place, len(possible)
            self.surprise -= math.log(odds / sum(odds for _, odds in possible))
        return option

    def chance(self, name: str, probability: float) -> bool:
        options = [(False, 1 - probability), (True, probability)]
        return self.choice(name, sorted(options, key=lambda option: -option[1]))

    def uniform(self, name: str, low: float = 0, high: float = 1) -> float:
        self.ranks[name] = self._settings.get(name, 0.5)
        return low + (high - low) * self.ranks[name]

    def log_uniform(self, name: str, low: float, high: float) -> float:
        return math.exp(self.uniform(name, math.log(low), math.log(high)))

    def normal(self, name: str, deviation: float) -> float:
        return deviation * NormalDist().inv_cdf(self.uniform(name, EDGE, 1 - EDGE))

    def log_normal(self, name: str, median: float, spread: float, least: float = 0) -> float:
        """`spread` is the deviation of the logarithm. Values under `least` are left out."""
        if not spread:
            return median
        logs = NormalDist(math.log(median), spread)
        ruled_out = min(logs.cdf(math.log(least)), 1 - EDGE) if least else 0
        rank = ruled_out + (1 - ruled_out) * self.uniform(name, EDGE, 1 - EDGE)
        return max(math.exp(logs.inv_cdf(rank)), least)

    @property
    def structure(self) -> Structure:
        """Its choices, without its amounts."""
        return frozenset((name, place) for name, (place, _) in self.choices.items())

    @property
    def settings(self) -> dict[str, float]:
        return {**dict(self.structure), **self.ranks}

    # Each of these gives new draws, which are yet to be asked for their choices.

    def alternatives(self, name: str) -> Iterator["Draw"]:
        """With each other option of one choice, or with some other ranks of one amount."""
        if name in self.ranks:
            return (Draw(self.settings | {name: rank}) for rank in OTHER_RANKS)
        own, count = self.choices.get(name, (0, 1))
        return (Draw(self.settings | {name: place}) for place in range(count) if place != own)

    def nudged(self, dice: random.Random, deviation: float) -> "Draw":
        """With about half of its amounts moved in rank, reflected at the ends."""
        ranks = {
            name: 1 - abs(1 - abs(dice.gauss(rank, deviation)) % 2)
            for name, rank in self.ranks.items()
            if dice.random() < 0.5
        }
        return Draw(self.settings | ranks)

    def crossed(self, other: "Draw", dice: random.Random) -> "Draw":
        """With about half of another's settings."""
        taken = {
            name: value for name, value in sorted(other.settings.items()) if dice.random() < 0.5
        }
        return Draw(other.settings | self.settings | taken)
