"""Whether captures lose alike, although each may be too thin to tell by itself.

Each capture has a count of events and an exposure for some traits, such as losses among packets.
One Poisson rate for each trait is held against a mixture of two kinds of capture, fitted by EM.
"""

import numpy as np

from pathlens.features.series import Flags, Floats
from pathlens.fit.estimation.selection import DECISIVE_BIC

#: Two kinds are worth telling apart if a rate of theirs differs by this factor.
UNLIKE_RATES = 2.0
_ITERATIONS = 100


def second_kind(events: Floats, exposures: Floats) -> Flags | None:
    """The captures that are of another kind than the rest, if any are. Each is a row."""
    alike, _, _ = _mixture(events, exposures, np.ones((len(events), 1)))
    excess = events - exposures * _rates(events, exposures, np.ones((len(events), 1)))
    starts = (np.column_stack([~above, above]).astype(float) for above in (excess > 0).T)
    best, kinds, rates = max(
        (_mixture(events, exposures, start) for start in starts), key=lambda fit: fit[0]
    )
    further_parameters = events.shape[1] + 1
    gain_in_bic = 2 * (best - alike) - further_parameters * np.log(len(events))
    is_second: Flags = kinds[:, 1] > 0.5
    is_unlike = (rates.max(axis=0) > UNLIKE_RATES * rates.min(axis=0)).any()
    is_split = gain_in_bic > DECISIVE_BIC and is_unlike and 0 < is_second.sum() < len(events)
    return is_second if is_split else None


def _rates(events: Floats, exposures: Floats, kinds: Floats) -> Floats:
    """By kind and trait. Each is drawn towards that of all by half an event, so none is 0."""
    overall = (events.sum(axis=0) + 0.5) / (exposures.sum(axis=0) + 0.5)
    return np.asarray((kinds.T @ events + 0.5) / (kinds.T @ exposures + 0.5 / overall))


def _mixture(events: Floats, exposures: Floats, kinds: Floats) -> tuple[float, Floats, Floats]:
    """The log likelihood, each capture's probability of each kind, and the kinds' rates."""
    for _ in range(_ITERATIONS):
        rates, shares = _rates(events, exposures, kinds), kinds.mean(axis=0).clip(min=1e-9)
        joint = np.log(shares) + events @ np.log(rates).T - exposures @ rates.T
        either = np.logaddexp.reduce(joint, axis=1, keepdims=True)
        kinds = np.exp(joint - either)
    return float(either.sum()), kinds, rates
