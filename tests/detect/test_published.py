import numpy as np
import pytest

from pathlens.detect import PUBLISHED_TESTS, Settings
from pathlens.detect.published.sequential import Samples, interleaved
from pathlens.detect.published.summary_statistics import T_S, Summary, group, summarise
from pathlens.detect.published.trend_line import Rise, longest_rises
from tests.detect.synthetic import sawtooth, series

#: Two flows that take turns, a packet every 5 ms for a minute.
TIMES_S = np.arange(12_000) * 0.005
A, B = slice(0, None, 2), slice(1, None, 2)


def run(name, a, b, **settings):
    (outcome,) = PUBLISHED_TESTS[name]([a, b], Settings(**settings))
    return outcome


def wandering_queue_ms(seed):
    steps = np.random.default_rng(seed).normal(size=len(TIMES_S))
    return 50 + np.convolve(steps, 0.9 ** np.arange(100))[: len(TIMES_S)]


def loss_bursts(seed):
    starts = np.random.default_rng(seed).random(len(TIMES_S)) < 0.01
    return np.convolve(starts, np.ones(4))[: len(TIMES_S)] > 0


@pytest.mark.parametrize("name", PUBLISHED_TESTS)
@pytest.mark.parametrize("packets", [0, 1, 3])
def test_next_to_no_packets_are_inconclusive_with_a_reason(name, packets):
    outcome = run(name, series(TIMES_S[:packets]), series(TIMES_S[:packets]))
    assert outcome.verdict == "inconclusive"
    assert outcome.note


def test_only_interleaved_packets_are_sampled():
    a = Samples(np.array([0.0, 1, 2, 5, 6]), np.array([10.0, 11, 12, 15, 16]))
    b = Samples(np.array([3.0, 4, 7]), np.array([23.0, 24, 27]))
    auto, cross = interleaved(a, b)
    assert (auto.earlier.tolist(), auto.later.tolist()) == ([12], [15])
    assert (cross.earlier.tolist(), cross.later.tolist()) == ([12], [23])


@pytest.mark.parametrize(("seed_b", "verdict"), [(1, "shared"), (2, "false-shared")])
def test_delay_correlation(seed_b, verdict):
    a = series(TIMES_S[A], wandering_queue_ms(1)[A])
    b = series(TIMES_S[B], wandering_queue_ms(seed_b)[B])
    outcome = run("delay-correlation", a, b)
    assert outcome.verdict == verdict
    assert outcome.statistics["auto"] == pytest.approx(0.9**2, abs=0.02)


def test_a_lower_interval_level_decides_sooner():
    a, b = (series(TIMES_S[each], wandering_queue_ms(1)[each]) for each in (A, B))
    bold, careful = (run("delay-correlation", a, b, interval_level=x) for x in (0.6, 0.999))
    assert bold.decided_at_s < careful.decided_at_s


@pytest.mark.parametrize("name", ["asymmetric-loss", "symmetric-loss"])
@pytest.mark.parametrize(("seed_b", "verdict"), [(1, "shared"), (2, "false-shared")])
def test_loss_correlation(name, seed_b, verdict):
    a = series(TIMES_S[A], lost=loss_bursts(1)[A])
    b = series(TIMES_S[B], lost=loss_bursts(seed_b)[B])
    assert run(name, a, b).verdict == verdict


def test_only_the_symmetric_loss_test_sees_the_second_flows_extra_bottleneck():
    a = series(TIMES_S[A], lost=loss_bursts(1)[A])
    b = series(
        TIMES_S[B], lost=(loss_bursts(1) | loss_bursts(2) | loss_bursts(3) | loss_bursts(4))[B]
    )
    assert run("asymmetric-loss", a, b).verdict == "shared"
    assert run("symmetric-loss", a, b).verdict == "false-shared"


@pytest.mark.parametrize(("rtt_ms", "verdict"), [(82, "inconclusive"), (88, "false-shared")])
def test_out_of_order_needs_more_than_three_packets_to_overtake(rtt_ms, verdict):
    a, b = series(TIMES_S[A], base_rtt_ms=rtt_ms), series(TIMES_S[B], base_rtt_ms=50)
    assert run("out-of-order", a, b).verdict == verdict


def test_out_of_order_decides_when_the_tenth_late_packet_is_acknowledged():
    a, b = series(TIMES_S[A], base_rtt_ms=200), series(TIMES_S[B], base_rtt_ms=50)
    assert run("out-of-order", a, b).decided_at_s == pytest.approx(0.3)


@pytest.mark.parametrize(("rtt_ms", "verdict"), [(70, "inconclusive"), (80, "false-shared")])
def test_out_of_order_falls_back_on_rtts_for_different_destinations(rtt_ms, verdict):
    a = series(TIMES_S[A], base_rtt_ms=rtt_ms, dst="192.0.2.2")
    outcome = run("out-of-order", a, series(TIMES_S[B], base_rtt_ms=50))
    assert outcome.verdict == verdict
    assert outcome.statistics["longer_rtt_ms"] == pytest.approx(rtt_ms)


ZHANG_TABLE_5 = [
    (9.874, 473, 441),
    (45.287, 219, 190),
    (50.523, 397, 454),
    (70.634, 140, 147),
    (75.639, 447, 410),
    (121.007, 348, 317),
    (136.115, 335, 341),
    (156.147, 182, 190),
    (166.215, 286, 283),
]


def test_every_row_of_zhangs_table_5_is_a_match():
    rows = [(Rise(t - 1, t, k1), Rise(t - 1, t, k2)) for t, k1, k2 in ZHANG_TABLE_5]
    assert all(a.matches(b) for a, b in rows)
    assert max(a.slope_error(b) for a, b in rows) == pytest.approx(0.132, abs=5e-4)


@pytest.mark.parametrize(
    ("other", "matches"),
    [
        (Rise(0, 1, 81), True),
        (Rise(0, 1, 79), False),
        (Rise(1.9, 3, 100), True),
        (Rise(2.1, 3, 100), False),
    ],
)
def test_slopes_match_within_a_fifth_and_a_second(other, matches):
    assert Rise(0, 1, 100).matches(other) == matches


def test_a_dip_in_a_rise_is_merged_over():
    time_s = TIMES_S[:1000]
    delay_ms = 100 * time_s
    delay_ms[400] -= 30
    (rise,) = longest_rises(Samples(time_s, delay_ms)).values()
    assert (rise.from_s, rise.until_s) == (0, time_s[-1])
    assert rise.slope_ms_per_s == pytest.approx(100, rel=0.01)


@pytest.mark.parametrize(("height_ms", "verdict"), [(100, "shared"), (50, "false-shared")])
def test_trend_line(height_ms, verdict):
    a = series(TIMES_S[A], sawtooth(TIMES_S[A], 3, 100))
    outcome = run("trend-line", a, series(TIMES_S[B], sawtooth(TIMES_S[B], 3, height_ms)))
    assert (outcome.verdict, outcome.decided_at_s) == (verdict, 5)


def test_a_positive_trend_line_lapses_after_100_s():
    time_s = np.arange(0, 120, 0.01)
    delay_ms = sawtooth(time_s, 2.5, 50)
    outcome = run(
        "trend-line", series(time_s, delay_ms), series(time_s, delay_ms * (1 + (time_s >= 5)))
    )
    assert (outcome.verdict, outcome.decided_at_s) == ("false-shared", 110)


def square_wave_ms(period_intervals, high_share=0.5):
    return 40.0 * (TIMES_S / (period_intervals * T_S) % 1 < high_share)


def test_rfc8382_statistics_of_a_square_wave():
    history = summarise(series(TIMES_S + 1e-6, square_wave_ms(10, 0.7)), np.arange(171) * T_S)
    last = Summary(*history.summaries[-1])
    assert last.freq_est == pytest.approx(2 / 10)
    # Two whole periods have weight 11, and the oldest has 10 down to 1; the weights total 275.
    assert last.skew_est == pytest.approx((2 * 11 * (3 - 7) + 27 - 28) / 275, abs=0.01)
    assert last.var_est == pytest.approx(40 * (4 * 11 + 8 + 1) / 275, rel=0.05)
    assert history.is_congested[-1]


def test_rfc8382_groups_by_each_statistic_in_turn():
    first = Summary(skew_est=-0.3, var_est=10, freq_est=0.2, pkt_loss=0.01)
    flows = [
        first,
        Summary(-0.2, 10.9, 0.28, 0.05),
        first._replace(freq_est=0.1),
        first._replace(var_est=8),
        first._replace(skew_est=-0.5),
    ]
    assert sorted(map(sorted, group(dict(enumerate(flows))))) == [[0, 1], [2], [3], [4]]
    assert len(group({0: first._replace(pkt_loss=0.15), 1: first._replace(pkt_loss=0.2)})) == 2


@pytest.mark.parametrize(("period", "verdict"), [(10, "shared"), (4, "false-shared")])
def test_rfc8382_decides_after_21_s(period, verdict):
    a, b = series(TIMES_S, square_wave_ms(10, 0.7)), series(TIMES_S, square_wave_ms(period, 0.7))
    outcome = run("rfc8382", a, b)
    assert (outcome.verdict, outcome.decided_at_s) == (verdict, pytest.approx(21))


def test_rfc8382_ignores_flows_whose_queue_is_mostly_empty():
    idle = series(TIMES_S, square_wave_ms(10, 0.1))
    assert run("rfc8382", idle, idle).verdict == "inconclusive"
