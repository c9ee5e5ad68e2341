"""Maximum likelihood for a hidden Markov chain, by EM.

A chain is a table with a row for each of its k states: the k probabilities of a step, then those
of delivery and of loss. An entry that starts at zero stays there, which gives a model its shape.
Entries with the same label in `ties` are one parameter.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pathlens._core import LossSequence
from pathlens.features.series import Flags, Floats, Integers
from pathlens.fit.models.machine import stationary

#: Keeps an event that never happened just possible, so that held-out data can be scored.
LEAST_COUNT = 1e-3
#: In log-likelihood for one round; a standard error is a difference of 0.5.
_CONVERGED, _ROUGHLY_CONVERGED = 0.01, 0.3
_MAX_ROUNDS = 60
#: Each start gets this many rounds, and the best goes on.
_TRIAL_ROUNDS = 2
#: An entry behind fewer expected events lies on the boundary, where its error is not normal.
_INTERIOR_COUNT = 0.5
#: Bounds the error along a ridge of equally likely chains, at a factor of e for one deviation.
_LEAST_INFORMATION = 1.0


@dataclass(frozen=True)
class Point:
    table: Floats
    log_likelihood: float
    #: How often each entry's event is expected to have happened.
    counts: Floats


def start_shares(table: Floats) -> Floats:
    return stationary(table[:, :-2])


def evaluate(sequence: LossSequence, table: Floats) -> Point:
    return Point(table, *sequence.expect(start_shares(table), table))


def maximise(
    sequence: LossSequence, starts: Sequence[Floats], ties: Integers, rough: bool
) -> Point:
    """The best chain reached from several starts. A `rough` one will do for a replicate."""
    points = [evaluate(sequence, table) for table in starts]
    if len(points) > 1:
        points = [_climb(sequence, point, ties, _TRIAL_ROUNDS, _CONVERGED) for point in points]
    best = max(points, key=lambda point: np.nan_to_num(point.log_likelihood, nan=-np.inf))
    return _climb(sequence, best, ties, _MAX_ROUNDS, _ROUGHLY_CONVERGED if rough else _CONVERGED)


def _climb(
    sequence: LossSequence, point: Point, ties: Integers, rounds: int, least_gain: float
) -> Point:
    """EM, sped up by extrapolating along two steps (SQUAREM; Varadhan and Roland, 2008)."""
    free, reach = point.table > 0, 4.0
    for _ in range(rounds):
        first = evaluate(sequence, _m_step(point.counts, free, ties))
        second = _m_step(first.counts, free, ties)
        origin, middle, end = (
            np.log(table + ~free) for table in (point.table, first.table, second)
        )
        step, bend = middle - origin, end - 2 * middle + origin
        stride = np.clip(np.linalg.norm(step) / (np.linalg.norm(bend) or 1.0), 1.0, reach)
        leap = (2 * stride * step + stride**2 * bend).clip(-5.0, 5.0)
        landed = evaluate(sequence, _shift(point.table, leap))
        best = evaluate(sequence, _m_step(landed.counts, free, ties))
        if best.log_likelihood >= first.log_likelihood:
            reach *= 2 if stride == reach else 1
        else:
            best, reach = evaluate(sequence, second), max(reach / 4, 1.0)
        gain = best.log_likelihood - point.log_likelihood
        if gain > 0:
            point = best
        if not gain > least_gain:
            break
    return point


def plausible_tables(
    sequence: LossSequence, table: Floats, ties: Integers, draws: int, rng: np.random.Generator
) -> list[Floats]:
    """Chains spread as the estimate's error is, by the observed information in the log-odds."""
    counts = _pool(evaluate(sequence, table).counts, ties)
    # Each distribution's largest entry is the reference for the others' odds.
    varied = (table > 0) & (table < _over_distributions(table, np.maximum))
    boundary = varied & (counts < _INTERIOR_COUNT)
    directions = (np.unique(ties[varied & ~boundary])[:, None, None] == ties).astype(float)
    strengths, axes = np.linalg.eigh(_information(sequence, table, directions))
    spread = axes / np.sqrt(strengths.clip(min=_LEAST_INFORMATION))
    exposure = _over_distributions(counts, np.add) + 1
    tables = []
    for _ in range(draws):
        # Jeffreys' posterior for the rate of an event that was not seen.
        drawn = np.where(boundary, rng.gamma(0.5, size=ties.size)[ties] / exposure, table)
        errors = spread @ rng.standard_normal(len(directions))
        tables.append(_shift(drawn, np.tensordot(errors, directions, 1)))
    return tables


def _information(sequence: LossSequence, table: Floats, directions: Floats) -> Floats:
    """Minus the Hessian, by differences of the exact gradient that the E-step gives."""
    nudge = 1e-2

    def gradient(by: Floats) -> Floats:
        at = evaluate(sequence, _shift(table, by))
        slopes = at.counts - at.table * _over_distributions(at.counts, np.add)
        return np.asarray(np.tensordot(directions, slopes))

    rows = [(gradient(-by) - gradient(by)) / (2 * nudge) for by in nudge * directions]
    information = np.reshape(rows, (len(rows), len(rows)))
    return (information + information.T) / 2


def _m_step(counts: Floats, free: Flags, ties: Integers) -> Floats:
    return _normalise(np.where(free, np.fmax(_pool(counts, ties), LEAST_COUNT), 0.0))


def _pool(counts: Floats, ties: Integers) -> Floats:
    return np.asarray(np.bincount(ties.ravel(), counts.ravel())[ties], dtype=float)


def _shift(table: Floats, log_factors: Floats) -> Floats:
    return _normalise(table * np.exp(log_factors))


def _normalise(table: Floats) -> Floats:
    return table / _over_distributions(table, np.add)


def _over_distributions(table: Floats, reduce: np.ufunc) -> Floats:
    """For each entry, the sum or maximum of the distribution that it belongs to."""
    states = len(table)
    return reduce.reduceat(table, [0, states], axis=1).repeat([states, 2], axis=1)
