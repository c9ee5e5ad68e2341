"""Whether smoothed RTT warns of loss, on captures whose answer is known."""

from dataclasses import replace

import numpy as np
import pytest

from pathlens.features import open_traffic
from pathlens.replay.formulas.pert_signal import pert_signal


@pytest.fixture(scope="module")
def series_of(samples):
    def load(name):
        with open_traffic([samples / f"{name}.pcap.zst"]) as traffic:
            return traffic.series_of(traffic.flows)

    return load


@pytest.fixture(scope="module")
def judge(series_of):
    """The verdict on 1000 samples a second: a 20 ms queue in these seconds, and these losses."""
    template = series_of("both-ends-sender")[0]

    def judge(queued_seconds, losses_s, seconds=40):
        time_s = np.arange(round(1000 * seconds)) / 1000
        delay_ms = 20.0 * np.isin(time_s // 1, queued_seconds)
        lost = np.isin(np.arange(len(time_s)), np.round(1000 * np.array(losses_s)))
        rtt_ms = template.flow.rtt_min_ms + delay_ms
        series = replace(template, time_s=time_s, rtt_ms=rtt_ms, queue_delay_ms=delay_ms, lost=lost)
        return pert_signal([[series]], base_rtt_ms=40)

    return judge


def test_transitions_are_counted_as_the_slides_define_them(judge):
    # Six queues end in loss and two drain unharmed; three losses come out of the blue.
    signal = judge(range(1, 17, 2), [1.9, 3.9, 5.9, 7.9, 9.9, 11.9, 20, 25, 30])
    assert (signal.warned_losses, signal.false_alarms, signal.unwarned_losses) == (6, 2, 3)
    assert signal.prediction_efficiency == 6 / 8
    assert signal.false_positive_rate == 2 / 8
    assert signal.false_negative_rate == 3 / 9
    assert signal.verdict == "works"


def test_losses_within_a_round_trip_are_one_event(judge):
    assert judge([1], [1.9, 1.901, 1.92]).warned_losses == 1


def test_a_warning_comes_only_as_fast_as_the_average_rises(judge):
    # A quarter of the step takes 29 samples: 0.99 to that power is 0.747.
    assert judge([1], [1.028]).unwarned_losses == 1
    assert judge([1], [1.029]).warned_losses == 1


@pytest.mark.parametrize(
    ("queued_seconds", "losses_s", "verdict"),
    [
        (range(1, 21, 2), [], "false-alarms"),
        (range(40), [5], "always-on"),
        ([], [], "inconclusive"),
    ],
)
def test_verdicts(judge, queued_seconds, losses_s, verdict):
    assert judge(queued_seconds, losses_s).verdict == verdict


def test_too_few_samples_give_no_figures(judge):
    for signal in (judge([], [], seconds=0.05), pert_signal([], 40)):
        assert (signal.verdict, signal.on_share) == ("inconclusive", None)


def test_a_full_queue_is_foreseen_and_systemic_loss_is_not(series_of):
    assert pert_signal([series_of("bloated-queue")], 50).false_negative_rate == 0
    assert pert_signal([series_of("bursty-loss")], 80).verdict == "misses-losses"
