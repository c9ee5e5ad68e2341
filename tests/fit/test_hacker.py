"""Hacker's analysis on losses built as he describes them, and its tests against the libraries'."""

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.diagnostic import normal_ad
from statsmodels.tsa.stattools import bds

from pathlens.fit import FitOptions, Mmpp, fit_losses
from pathlens.fit.checks import classical

TIMES = np.arange(1_500_000) / 2500


@pytest.fixture(scope="module")
def as_in_the_paper():
    """Normal gaps of 5 s between bursts of ten losses, whose own gaps are exponential."""
    rng = np.random.default_rng(0)
    gaps = np.column_stack([rng.normal(5, 0.8, 110), rng.exponential(0.03, (110, 9))])
    lost = np.zeros(len(TIMES), dtype=bool)
    lost[np.searchsorted(TIMES, gaps.cumsum())] = True
    return lost


def test_the_two_laws_are_split_and_recognised(as_in_the_paper):
    analysis = fit_losses(TIMES, as_in_the_paper, FitOptions(quick=True)).hacker

    assert 0.3 < analysis.split_s < 2.5
    assert analysis.bursts == 110
    assert (analysis.between.mean_s, analysis.between.sd_s) == pytest.approx((5, 0.8), rel=0.12)
    assert analysis.between.looks_normal
    assert analysis.between.bds.p_value > 0.05
    assert analysis.within.median_gap_s == pytest.approx(0.03 * np.log(2), rel=0.15)
    assert analysis.within.exponential_by_anderson_darling > 0.88
    assert analysis.within.exponential_by_kolmogorov_smirnov > 0.88


@pytest.mark.parametrize(
    ("options", "states"), [({}, 6), ({"hacker_states": 3, "split_s": 1.0}, 3)]
)
def test_his_model_keeps_the_interval_and_the_loss_rate(as_in_the_paper, options, states):
    analysis = fit_losses(TIMES, as_in_the_paper, FitOptions(quick=True, **options)).hacker
    machine = analysis.model.process()

    assert analysis.split_s == options.get("split_s", analysis.split_s)
    assert (machine.dwell, len(machine.jumps)) == ("fixed", states)
    assert machine.bursts().interval == pytest.approx(5.27, rel=0.03)
    assert machine.loss_rate == pytest.approx(10 / 5.27 / 2500, rel=0.05)


def test_exponential_gaps_between_bursts_are_not_called_normal():
    lost = Mmpp.two_state(3, 0.02, 0.2).sample(TIMES)

    assert fit_losses(TIMES, lost, FitOptions(quick=True)).hacker.between.looks_normal is False


def test_bds_agrees_with_statsmodels():
    values = np.random.default_rng(1).exponential(size=400)

    ours = classical.bds(values, np.random.default_rng(0))

    assert (ours.statistic, ours.p_value) == pytest.approx(np.array(bds(values, 2, distance=1.0)))


@pytest.mark.parametrize("size", [100, 400])
def test_bds_finds_dependence(size):
    rng = np.random.default_rng(2)
    persistent = np.convolve(rng.normal(size=size), np.ones(4), "same")

    assert classical.bds(persistent, rng).p_value < 0.01


def test_kolmogorov_agrees_with_scipy():
    values = np.random.default_rng(3).random(200) ** 1.15
    theirs, distance = stats.kstest(values, "uniform"), classical.kolmogorov_distance(values)

    assert distance == pytest.approx(theirs.statistic)
    assert classical.kolmogorov_p_value(distance, 200) == pytest.approx(theirs.pvalue, abs=0.01)


def test_normality_agrees_with_statsmodels():
    samples = np.random.default_rng(4).gamma(8, size=(100, 60))

    ours = [classical.looks_normal(sample) for sample in samples]

    assert 10 < sum(ours) < 90
    assert ours == [normal_ad(sample)[1] > 0.05 for sample in samples]


def test_the_exponential_tests_have_their_level_and_some_power():
    rng = np.random.default_rng(5)
    true = [classical.looks_exponential(each) for each in rng.exponential(size=(3000, 12))]
    false = [classical.looks_exponential(each) for each in rng.gamma(6, size=(100, 12))]

    assert np.mean(true, axis=0) == pytest.approx(0.95, abs=0.015)
    assert np.mean(false) < 0.2
