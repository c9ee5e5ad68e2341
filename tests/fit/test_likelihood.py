"""The likelihood, against implementations that share nothing with it."""

import numpy as np
import pytest

from benchmarks.loss_models import THREE_STATES, TWO_STATES, plain_log_likelihood, windowed_sender
from pathlens.fit import FitOptions, Mmpp, fit_losses
from pathlens.fit.estimation.chains import MmppFamily
from pathlens.fit.estimation.trace import Trace
from pathlens.fit.models.schedule import Schedule

EVENTS_MS = np.array([
    31, 44, 90, 102, 1530, 1561, 1570, 2894, 4410, 4418, 4475, 4490, 4533, 4601, 7012, 7040, 7055,
    8120, 8129, 8188, 9903, 12004, 12031, 12040, 12077, 13500, 15221, 15240, 15302,
])  # fmt: skip


def trace_of(times, lost):
    losses = np.flatnonzero(lost)
    return Trace.of(Schedule.through(times, losses), losses)


def log_likelihood(model, trace):
    return MmppFamily().log_probabilities(model, trace).total()


# From R's HiddenMarkov 1.8.14: logLik(mmpp(c(0, events), Q, stationary distribution, lambda)).
@pytest.mark.parametrize(
    ("rates", "losses_per_s", "expected"),
    [
        (((0, 0.5), (8, 0)), (0.3, 30), 15.5341453238),
        (((0, 0.4, 0.3), (1.5, 0, 0.5), (10, 5, 0)), (0.2, 3, 50), 8.18513034791),
    ],
)
def test_a_fast_steady_sender_gives_the_classical_mmpp_likelihood(rates, losses_per_s, expected):
    packets_per_ms = 10_000
    per_s = 1000 * packets_per_ms
    lost = EVENTS_MS * packets_per_ms
    trace = Trace(Schedule.steady(lost[-1] + 1, per_s), lost)
    model = Mmpp(rates, tuple(np.divide(losses_per_s, per_s)))

    density = log_likelihood(model, trace) + len(lost) * np.log(per_s)

    assert density == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("model", [TWO_STATES, THREE_STATES])
def test_a_clumped_sender_gives_the_packet_by_packet_likelihood(model):
    times = windowed_sender(25, 15_000, seed=1)
    lost = model.sample(times)
    trace = trace_of(times, lost)

    assert len(trace.schedule.index) < len(times) / 2
    assert log_likelihood(model, trace) == pytest.approx(
        plain_log_likelihood(model, times, lost), rel=2e-3
    )


def test_the_fit_is_a_maximum():
    times = windowed_sender(60, 40_000, seed=2)
    lost = TWO_STATES.sample(times)
    trace = trace_of(times, lost)
    model = fit_losses(times, lost, FitOptions(model="mmpp", quick=True)).model
    (_, to_burst), (to_quiet, _) = model.rates_per_s
    best = np.array([1 / to_burst, 1 / to_quiet, *model.loss_probabilities[::-1]])

    for nudge in np.vstack([np.eye(4), -np.eye(4)]):
        nearby = Mmpp.two_state(*best * (1 + 0.1 * nudge))
        assert log_likelihood(nearby, trace) < log_likelihood(model, trace)


def test_every_family_scores_the_same_event():
    """On independent loss each family contains the truth, so none may be far from the others."""
    times = np.arange(50_000) / 1000
    lost = np.random.default_rng(0).random(len(times)) < 0.005
    rate = lost.mean()
    bernoulli = lost.sum() * np.log(rate) + (~lost).sum() * np.log1p(-rate)

    scores = {each.kind: each.log_likelihood for each in fit_losses(times, lost).candidates}

    assert scores.pop("hacker") is None
    assert scores["bernoulli"] == pytest.approx(bernoulli)
    assert len(scores) == 7
    assert all(bernoulli - 0.5 < score < bernoulli + 4 for score in scores.values())
