"""Known processes are recovered, told apart, and withheld when the evidence is thin."""

import numpy as np
import pytest

from benchmarks.loss_models import EVERY_KIND, THREE_STATES, TWO_STATES, windowed_sender
from pathlens.errors import UsageError
from pathlens.fit import Bernoulli, FitOptions, Hacker, Mmpp, fit_losses

QUICK = FitOptions(quick=True)
STEADY = np.arange(100_000) / 1000


def fit_to(model, times, options=QUICK, seed=0):
    return fit_losses(times, model.sample(times, seed), options, round_trip_s=0.05)


@pytest.mark.parametrize("model", EVERY_KIND, ids=lambda model: model.kind)
def test_each_kind_is_told_from_the_others(model):
    fit = fit_to(model, windowed_sender(100, 100_000, seed=0))

    assert fit.kind == model.kind
    assert fit.process == ("independent" if model.kind in ("bernoulli", "poisson") else "bursty")
    assert fit.stationary
    assert fit.goodness.acceptable
    for name, truth in vars(model).items():
        assert np.array(getattr(fit.model, name)) == pytest.approx(np.array(truth), rel=0.5)


def test_three_states_are_found_and_recovered():
    fit = fit_to(THREE_STATES, windowed_sender(400, 240_000, seed=0), FitOptions())

    assert fit.title == "3-state MMPP"
    assert fit.model.loss_probabilities == pytest.approx(THREE_STATES.loss_probabilities, rel=0.3)
    found, truth = fit.model.process(), THREE_STATES.process()
    assert found.mean_sojourns == pytest.approx(truth.mean_sojourns, rel=0.25)


def test_intervals_cover_about_nine_times_in_ten():
    truths = {"rates_per_s[0][1]": 1 / 1.5, "rates_per_s[1][0]": 10, "loss_probabilities[1]": 0.25}
    times = windowed_sender(60, 12_000, seed=0)
    fits = [
        fit_to(TWO_STATES, times, FitOptions(model="mmpp", quick=True), seed) for seed in range(40)
    ]

    covered = [
        fit.parameters[name].low <= truth <= fit.parameters[name].high
        for fit in fits
        for name, truth in truths.items()
    ]

    assert 0.8 <= np.mean(covered) <= 0.97


def test_a_sender_that_pauses_does_not_bias_the_bursts():
    times = np.arange(1_000_000) / 1000
    times = times[times % 2 < 1]

    fit = fit_to(Mmpp.two_state(gap_s=5, burst_s=0.2, burst_loss=0.1), times)

    assert fit.burst_loss_probability.value == pytest.approx(0.1, rel=0.1)
    assert fit.burst_length_s.value == pytest.approx(0.2, rel=0.2)
    assert fit.burst_interval_s.value == pytest.approx(5.2, rel=0.2)


@pytest.mark.parametrize("model", [Bernoulli(0.005), TWO_STATES], ids=lambda model: model.kind)
def test_a_steady_sender_cannot_promote_a_twin(model):
    assert {fit_to(model, STEADY, seed=seed).kind for seed in range(4)} == {model.kind}


def test_a_few_stray_pairs_do_not_make_loss_bursty():
    lost = Bernoulli(0.001).sample(STEADY)
    lost[np.flatnonzero(lost)[[10, -10]] + 1] = True

    fit = fit_losses(STEADY, lost, QUICK)

    assert fit.candidates[0].kind != "bernoulli"
    assert (fit.kind, fit.process) == ("bernoulli", "independent")


def test_regular_bursts_get_regular_gaps():
    fit = fit_to(Hacker(0.1, 0.3, (0.9, 1.0, 1.1), (0.25, 0.5, 0.25)), STEADY)

    assert fit.title == "MMPP with regular gaps"
    assert fit.burst_interval_s.value == pytest.approx(1.1, rel=0.05)


@pytest.mark.parametrize("kind", ["mmpp", "gilbert-elliott"])
def test_each_burst_is_placed_in_time(kind):
    rng = np.random.default_rng(0)
    starts_s = 1000 + np.cumsum(1 + rng.exponential(2, 25))
    ends_s = starts_s + 0.1 + rng.exponential(0.1, 25)
    times = 1000 + STEADY
    is_inside = starts_s.searchsorted(times) > ends_s.searchsorted(times)
    lost = rng.random(len(times)) < np.where(is_inside, 0.3, 0.0005)

    fit = fit_losses(times, lost, FitOptions(quick=True, model=kind))

    assert [each.from_s for each in fit.bursts] == pytest.approx(starts_s, abs=0.03)
    assert [each.until_s for each in fit.bursts] == pytest.approx(ends_s, abs=0.03)
    assert sum(each.lost_packets for each in fit.bursts) == pytest.approx(
        lost[is_inside].sum(), abs=3
    )
    probability = np.interp(times, fit.state_time_s, fit.burst_probability)
    assert np.mean((probability > 0.5) == is_inside) > 0.99


def test_independent_loss_has_no_bursts():
    assert fit_to(Bernoulli(0.005), STEADY).bursts == ()


def test_a_wrong_model_is_rejected_and_the_process_still_named():
    fit = fit_to(TWO_STATES, STEADY, FitOptions(model="bernoulli"))

    assert (fit.kind, fit.process) == ("bernoulli", "bursty")
    assert not fit.goodness.acceptable


def test_the_bootstrap_backs_an_accepted_fit_and_repeats_with_its_seed():
    first, again = (fit_to(TWO_STATES, STEADY[:40_000], FitOptions(seed=3)) for _ in range(2))

    assert first.goodness.replicates >= 5
    assert (first.goodness.p_value, first.parameters) == (again.goodness.p_value, again.parameters)


def test_captures_a_month_apart_pool_as_if_adjacent():
    halves = [TWO_STATES.sample(STEADY[:50_000], seed) for seed in (1, 2)]
    apart = np.concatenate([STEADY[:50_000], STEADY[:50_000] + 30 * 86_400])

    pooled, adjacent = (
        fit_losses(times, np.concatenate(halves), QUICK) for times in (apart, STEADY)
    )

    assert pooled.duration_s == pytest.approx(100, abs=0.1)
    assert pooled.burst_interval_s.value == pytest.approx(adjacent.burst_interval_s.value, rel=0.05)
    assert pooled.hacker.between.mean_s < 3


def test_few_clusters_withhold_the_model_and_say_how_long_to_capture():
    lost = np.zeros(10_000, dtype=bool)
    for start in (1000, 3000, 6000, 9000):
        lost[start : start + 10] = True

    fit = fit_losses(STEADY[:10_000], lost)

    assert (fit.model, fit.process, fit.clusters, fit.lost_packets) == (None, None, 4, 40)
    assert fit.withheld.capture_s == pytest.approx(75, rel=0.01)
    assert fit.loss_rate_range[0] < 0.002 < 0.008 < fit.loss_rate_range[1]
    assert fit.model_file() is None


def test_two_long_bursts_are_many_clusters_but_no_process():
    lost = Bernoulli(0.1).sample(STEADY) & (STEADY % 50 > 20) & (STEADY % 50 < 24)

    fit = fit_losses(STEADY, lost, QUICK)

    assert fit.clusters > 10
    assert "too few bursts" in fit.withheld.reason


@pytest.mark.parametrize(
    ("times", "lost"),
    [
        ([], []),
        ([0.0], [True]),
        (STEADY, STEADY < 0),
        (STEADY[:20_000], STEADY[:20_000] >= 0),
        (0 * STEADY, STEADY % 1 == 0),
    ],
    ids=["nothing", "one packet", "no loss", "all lost", "one instant"],
)
def test_degenerate_input_is_withheld(times, lost):
    assert fit_losses(times, lost).withheld


@pytest.mark.parametrize(
    ("before", "after", "process"),
    [
        (Bernoulli(0.003), Bernoulli(0.02), "independent"),
        (Mmpp.two_state(3, 0.05, 0.3), Mmpp.two_state(0.4, 0.05, 0.3), "bursty"),
    ],
)
def test_a_change_half_way_is_reported(before, after, process):
    lost = np.where(STEADY < 50, before.sample(STEADY), after.sample(STEADY))

    fit = fit_losses(STEADY, lost, QUICK)

    assert (fit.stationary, fit.process) == (False, process)
    assert "change near" in fit.warnings[-1]


def test_an_outage_is_left_out_and_named():
    lost = Bernoulli(0.003).sample(STEADY) | ((STEADY >= 40) & (STEADY < 41))

    fit = fit_losses(STEADY, lost, QUICK)

    assert (fit.kind, fit.stationary) == ("bernoulli", False)
    assert fit.model.loss_probability == pytest.approx(0.003, rel=0.2)
    assert "in 1.00 s from 40.00 s" in fit.warnings[0]


def test_a_quick_fit_says_how_much_it_took():
    fit = fit_to(Bernoulli(0.05), STEADY)

    assert fit.lost_packets == 2000
    assert "first 2,000 of" in fit.warnings[0]


def test_large_bursts_are_not_cut_down_to_too_few():
    times = np.arange(1_000_000) / 20_000

    fit = fit_to(Mmpp.two_state(gap_s=2, burst_s=0.05, burst_loss=0.4), times)

    assert fit.lost_packets > 5000
    assert fit.kind == "mmpp"


def odd_losses(seed):
    """Send times and losses of no particular law, with ties, pauses and runs."""
    rng = np.random.default_rng(seed)
    packets = int(10 ** rng.uniform(1.2, 3.7))
    gaps = rng.lognormal(rng.uniform(-6, 2), rng.uniform(0, 4), packets)
    times = np.cumsum(gaps * (rng.random(packets) > rng.choice([0, 0.5, 0.95])))
    lost = np.repeat(rng.random(packets) < 10 ** rng.uniform(-2, 0), rng.choice([1, 1, 3, 30]))
    return times, lost[:packets]


@pytest.mark.parametrize("seed", range(12))
def test_any_losses_end_in_a_model_that_can_be_saved_or_in_a_reason(seed):
    fit = fit_losses(*odd_losses(seed), QUICK)

    assert fit.withheld.reason if fit.model is None else fit.model_file().to_json()
    assert all(each.low <= each.value <= each.high for each in fit.parameters.values())


@pytest.mark.parametrize(
    "settings",
    [
        {"states": 1},
        {"states": 7},
        {"model": "x"},
        {"split_s": 0},
        {"seed": -1},
        {"losses": "some"},
    ],
)
def test_impossible_options_are_refused(settings):
    with pytest.raises(UsageError):
        FitOptions(**settings)


@pytest.mark.parametrize(
    ("times", "lost"), [([1, 0], [0, 0]), ([0, np.nan], [0, 0]), ([0, 1], [0])]
)
def test_unusable_arrays_are_refused(times, lost):
    with pytest.raises(UsageError):
        fit_losses(times, lost)
