"""Does one loss process hold from start to end?"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pathlens.features.series import Floats
from pathlens.fit.checks.evidence import LEAST_CLUSTERS
from pathlens.fit.checks.goodness import ks_p_value
from pathlens.fit.estimation.selection import DECISIVE_BIC, Entrant
from pathlens.fit.estimation.trace import PAUSE_S, Trace
from pathlens.fit.models import Mmpp, Pareto
from pathlens.fit.results import LossFit

#: For each of the two tests for a change of level.
_SIGNIFICANCE = 0.005
#: A lone stretch up to this share of the trace is an incident, such as an outage.
_BRIEF_SHARE = 0.1


@dataclass(frozen=True)
class Stretch:
    """The heaviest of the few stretches that make a trace look bursty."""

    losses: slice
    is_brief: bool
    #: Whether the rest of the trace loses packets too.
    has_background: bool


def lone_stretch(entrants: list[Entrant], trace: Trace) -> Stretch | None:
    """None if the loss is even, or if its bursts recur."""
    simplest = next(entrant for entrant in entrants if isinstance(entrant.model, Mmpp))
    even_bic = min(entrant.bic for entrant in entrants if entrant.is_independent)
    if simplest.recurs or simplest.bic > even_bic - DECISIVE_BIC:
        return None
    if any(each.recurs and each.bic < simplest.bic - DECISIVE_BIC for each in entrants):
        return None
    margin = 0.5 / trace.packets
    quiet, *_, heavy = np.clip(simplest.model.loss_probabilities, margin, 1 - margin)
    # The run of losses over which the heavy state explains the most that the quiet one does not.
    per_loss, per_delivery = np.log(heavy / quiet), np.log((1 - heavy) / (1 - quiet))
    through = (per_loss + per_delivery * trace.gaps_packets[:-1]).cumsum()
    last = int((through - np.minimum.accumulate(through)).argmax())
    first = int(through[: last + 1].argmin())
    length_s = trace.loss_times_s[last] - trace.loss_times_s[first]
    return Stretch(
        losses=slice(first, last + 1),
        is_brief=bool(length_s < _BRIEF_SHARE * trace.observed_s),
        has_background=bool(quiet * trace.packets >= LEAST_CLUSTERS),
    )


def check(
    fit: LossFit, entrants: list[Entrant], loss_times_s: Floats, when: Callable[[float], str]
) -> LossFit:
    """The fit with `stationary` settled, and a warning if it is not."""
    chosen_bic = next(each.bic for each in fit.candidates if each.chosen)
    assert chosen_bic is not None
    shift_s = _shift_s(fit, loss_times_s)
    if shift_s is not None:
        return replace(fit, stationary=False).warn(
            f"Not stationary: the losses change near {when(shift_s)}, and the model is an average. "
            "Fit each side with --until and --from."
        )
    passing = (each for each in entrants if not each.recurs and not isinstance(each.model, Pareto))
    if any(each.bic < chosen_bic - DECISIVE_BIC for each in passing):
        return replace(fit, stationary=False).warn(
            "Not stationary: a few stretches are unlike the rest, and the model is an average."
        )
    return replace(fit, stationary=True)


def _shift_s(fit: LossFit, loss_times_s: Floats) -> float | None:
    """When the model's residuals change level, or the gaps between bursts do."""
    assert fit.goodness and fit.hacker
    series = [(fit.goodness.residuals, loss_times_s)]
    if fit.process == "bursty":
        gaps_s = np.diff(loss_times_s).round(9)
        between = (gaps_s > fit.hacker.split_s) & (gaps_s < PAUSE_S)
        series.append((gaps_s[between], loss_times_s[1:][between]))
    for values, times_s in series:
        if len(values) > 1:
            # A CUSUM test: the sums about the mean form a Brownian bridge, as in Kolmogorov's.
            bridge = np.abs((values - values.mean()).cumsum()) / (values.std() or 1.0)
            index, p_value = bridge.argmax(), ks_p_value(bridge.max() / len(values), len(values))
            # One unusual burst holds many residuals, and at either end it looks like a shift.
            sides_s = times_s[index] - times_s[0], times_s[-1] - times_s[index]
            if p_value < _SIGNIFICANCE and min(sides_s) > _BRIEF_SHARE * fit.duration_s:
                return float(times_s[index])
    return None
