"""Hacker's analysis on losses built as he describes them, and its tests against the libraries'."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import stats
from statsmodels.tsa.stattools import bds

from pathlens.fit import FitOptions, Mmpp, fit_losses
from pathlens.fit.checks import distributions, independence

TIMES = np.arange(1_500_000) / 2500
BRIEF = FitOptions(model="bernoulli", states=2)


@pytest.fixture(scope="module")
def as_in_the_paper():
    """Normal gaps of 5 s between bursts of ten losses, whose own gaps are exponential."""
    rng = np.random.default_rng(0)
    gaps = np.column_stack([rng.normal(5, 0.8, 110), rng.exponential(0.03, (110, 9))])
    lost = np.zeros(len(TIMES), dtype=bool)
    lost[np.searchsorted(TIMES, gaps.cumsum())] = True
    return lost


def test_the_two_laws_are_split_and_recognised(as_in_the_paper):
    analysis = fit_losses(TIMES, as_in_the_paper, BRIEF).hacker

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

    assert fit_losses(TIMES, lost, BRIEF).hacker.between.looks_normal is False


def test_bds_agrees_with_statsmodels():
    values = np.random.default_rng(1).exponential(size=400)

    ours = independence.bds(values, np.random.default_rng(0))

    assert (ours.statistic, ours.p_value) == pytest.approx(np.array(bds(values, 2, distance=1.0)))


@pytest.mark.parametrize("size", [100, 400])
def test_bds_finds_dependence(size):
    rng = np.random.default_rng(2)
    persistent = np.convolve(rng.normal(size=size), np.ones(4), "same")

    assert independence.bds(persistent, rng).p_value < 0.01


def test_the_goodness_of_fit_agrees_with_scipy():
    lost = Mmpp.two_state(3, 0.02, 0.2).sample(TIMES[:200_000])
    ours = fit_losses(TIMES[:200_000], lost, FitOptions(quick=True)).goodness
    theirs = stats.kstest(ours.residuals, "uniform")

    assert ours.ks_distance == pytest.approx(theirs.statistic)
    assert ours.p_value == pytest.approx(theirs.pvalue, abs=0.02)


def test_a_quick_fit_imports_no_library_of_tests():
    script = """if True:
        import sys, numpy, pathlens.fit as f
        times = numpy.arange(50_000) / 1000
        lost = f.Mmpp.two_state(1, 0.1, 0.3).sample(times)
        fit = f.fit_losses(times, lost, f.FitOptions(quick=True))
        print(fit.hacker.between.looks_normal, sys.modules.keys() & {"scipy.stats", "statsmodels"})
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "None set()\n"


def test_the_exponential_tests_have_their_level_and_some_power():
    rng = np.random.default_rng(5)
    true = [distributions.looks_exponential(each) for each in rng.exponential(size=(1000, 12))]
    false = [distributions.looks_exponential(each) for each in rng.gamma(6, size=(100, 12))]

    assert np.mean(true, axis=0) == pytest.approx(0.95, abs=0.02)
    assert np.mean(false) < 0.2
