"""PERT's fluid model and its two stability theorems (Bhandarkar et al., SIGCOMM 2007)."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pathlens.path.change import PERT_SETTINGS

#: PERT's settings: the weight of history in its smoothed RTT, and its response curve.
ALPHA = 0.99
MIN_THRESHOLD_S = PERT_SETTINGS["pert_min_ms"][1] / 1e3
MAX_THRESHOLD_S = PERT_SETTINGS["pert_max_ms"][1] / 1e3
MAX_PROBABILITY = PERT_SETTINGS["pert_probability"][1]
#: The share of its window that an early response gives up.
DECREASE = PERT_SETTINGS["pert_decrease"][1]
#: The least phase margin that control engineers call safe.
SAFE_MARGIN_DEG = 30
#: Boundaries are sought between these round trips.
RTT_SEARCH_S = (1e-5, 100.0)
#: These narrow that range to a nanosecond, in less time than SciPy's solvers take to import.
HALVINGS = 37


@dataclass(frozen=True)
class FluidModel:
    """N flows with round trip R on a link of C packets a second. A response halves the window."""

    packets_per_s: float
    flows: int
    rtt_s: float
    #: The slides' δ: the time between one flow's RTT samples.
    sample_s: float
    #: The slides' L: the slope of the response curve, per second of queueing delay.
    slope_per_s: float = MAX_PROBABILITY / (MAX_THRESHOLD_S - MIN_THRESHOLD_S)

    @classmethod
    def at_equilibrium(cls, packets_per_s: float, flows: int, base_rtt_s: float) -> Self:
        """With the queue at which PERT's curve gives the response probability that is needed."""
        empty = cls(packets_per_s, flows, base_rtt_s, sample_s=flows / packets_per_s)

        def shortfall(rtt_s: float) -> float:
            return replace(empty, rtt_s=rtt_s).response_probability - _curve(rtt_s - base_rtt_s)

        rtt_s = _root(shortfall, base_rtt_s, base_rtt_s + 2 * MAX_THRESHOLD_S)
        if rtt_s - base_rtt_s > MAX_THRESHOLD_S:
            empty = replace(empty, slope_per_s=(1 - MAX_PROBABILITY) / MAX_THRESHOLD_S)
        return replace(empty, rtt_s=rtt_s)

    def steadied(self, base_rtt_s: float, threshold_s: float) -> "FluidModel":
        """With the steepest curve from this threshold on that leaves a safe phase margin."""

        def settling_at(queue_s: float) -> FluidModel:
            model = replace(self, rtt_s=base_rtt_s + queue_s)
            return replace(model, slope_per_s=model.response_probability / (queue_s - threshold_s))

        def lack_deg(queue_s: float) -> float:
            return SAFE_MARGIN_DEG - settling_at(queue_s).phase_margin_deg(queue_slows=True)

        return settling_at(_root(lack_deg, threshold_s, RTT_SEARCH_S[1]))

    @property
    def window_packets(self) -> float:
        return self.rtt_s * self.packets_per_s / self.flows

    @property
    def response_probability(self) -> float:
        return 2 / self.window_packets**2

    @property
    def zero_per_s(self) -> float:
        """The window's own pole, 2N/(R²C), which Theorem 2 cancels with its m."""
        return 2 / (self.rtt_s * self.window_packets)

    @property
    def pi_gain(self) -> float:
        """Theorem 2's K."""
        return self.zero_per_s * math.hypot(1, self.rtt_s * self.zero_per_s) / self._plant_gain

    @property
    def theorem_1_ratio(self) -> float:
        """The condition's left side over its right: at most 1 means stable."""
        crossover = 0.1 * min(self.zero_per_s, 1 / self.rtt_s)
        return self.slope_per_s * self._plant_gain / math.hypot(1, crossover / self._filter_per_s)

    def phase_margin_deg(self, *, queue_slows: bool = False) -> float:
        """Of the linearised model with its delays kept, where Theorem 1 approximates them.

        The slides hold the round trip constant. In truth a longer queue slows the senders, which
        steadies it (Hollot et al. 2001).
        """
        frequency = np.geomspace(1e-4, 1e4, 4000) / self.rtt_s
        s = 1j * frequency
        window = s + self.zero_per_s / 2 * (1 + np.exp(-s * self.rtt_s))
        lag = (s + queue_slows / self.rtt_s) * window * (1 + s / self._filter_per_s)
        gain = self.slope_per_s * self.packets_per_s / (2 * self.flows) / np.abs(lag)
        margin = np.pi - np.unwrap(np.angle(lag)) - frequency * self.rtt_s
        # The gain falls with frequency, and interpolation wants a rising axis.
        return math.degrees(np.interp(0, -np.log(np.minimum.accumulate(gain)), margin))

    def theorem_1_boundary_s(self) -> float:
        """The longest round trip that Theorem 1 calls stable."""
        return _root(lambda at: 1 - replace(self, rtt_s=at).theorem_1_ratio, *RTT_SEARCH_S)

    def exact_boundary_s(self) -> float:
        """The longest round trip that leaves a phase margin."""
        return _root(lambda at: replace(self, rtt_s=at).phase_margin_deg(), *RTT_SEARCH_S)

    @property
    def _plant_gain(self) -> float:
        """R³C²/(2N)²."""
        return self.rtt_s * self.window_packets**2 / 4

    @property
    def _filter_per_s(self) -> float:
        """The size of Theorem 1's K."""
        return -math.log(ALPHA) / self.sample_s


def _curve(queue_s: float) -> float:
    knees_s = [MIN_THRESHOLD_S, MAX_THRESHOLD_S, 2 * MAX_THRESHOLD_S]
    return float(np.interp(queue_s, knees_s, [0, MAX_PROBABILITY, 1]))


def _root(falling: Callable[[float], float], low: float, high: float) -> float:
    """Where a falling function crosses zero, or the bound beyond which it does."""
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        low, high = (middle, high) if falling(middle) > 0 else (low, middle)
    return high
