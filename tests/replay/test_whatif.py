"""Predictions from a capture, against what the true path does under the same change."""

from dataclasses import replace
from pathlib import Path
from statistics import fmean

import pytest

from pathlens.errors import UsageError
from pathlens.features import open_traffic
from pathlens.path.effort import QUICK, THOROUGH
from pathlens.path.model import Stream, Topology
from pathlens.path.runs import replay
from pathlens.path.scaling import plan_replay
from pathlens.path.wiring import LossChain
from pathlens.replay import Assumptions, Change, whatif

LOSSY = {"loss": LossChain.independent(0.008), "cc": "reno", "duration_s": 150}


def truth(topology, effort=THOROUGH):
    runs = replay([[topology] * 6], effort, seed=123)[0]
    return fmean(run.goodput_mbps for run in runs), fmean(run.queue_delay_ms for run in runs)


@pytest.mark.parametrize(
    ("differences", "change", "verdict"),
    [
        (LOSSY, Change(streams=3), "faster"),
        (LOSSY, Change(cc="bbr"), "faster"),
        (LOSSY, Change(4, "fractional"), "faster"),
        ({"duration_s": 60, "streams": (Stream(50),) * 3}, Change(cc="pert"), "less-delay"),
        ({"buffer_packets": 150}, Change(aqm="codel"), "less-delay"),
        (LOSSY, Change(loss_rate=0), "faster"),
        (LOSSY, Change(rtt_ms=100), "slower"),
        ({"competing_flows": 2, "duration_s": 40}, Change(aqm="fq-codel"), "less-delay"),
        ({}, Change(send_buffer_bytes=30_000), "slower"),
        ({}, Change(streams=4), "no-gain"),
        ({}, Change(capacity_mbps=6), "slower"),
        ({"streams": (Stream(50, window_bytes=20_000),)}, Change(window_bytes=50_000), "faster"),
    ],
)
def test_a_prediction_holds(path, captured, differences, change, verdict):
    real = path(**differences)
    result = whatif(captured(real), change)
    goodput_mbps, queue_delay_ms = truth(change.apply(Topology.of(real)))
    low_mbps, high_mbps = result.prediction.goodput_range_mbps
    assert result.agreement == "good"
    assert low_mbps <= goodput_mbps <= high_mbps < 1.5 * goodput_mbps
    assert result.prediction.goodput_mbps == pytest.approx(goodput_mbps, rel=0.12)
    assert result.prediction.gain * result.observed.goodput_mbps == pytest.approx(
        result.prediction.goodput_mbps
    )
    assert result.prediction.queue_delay_ms == pytest.approx(queue_delay_ms, rel=0.25, abs=4)
    assert result.prediction.verdict == verdict


def test_competing_flows_lose_what_more_streams_gain(path, captured):
    result = whatif(captured(path(competing_flows=2, duration_s=40)), Change(streams=4))
    # They had two thirds of the link, and keep one third.
    assert result.prediction.competing_loss_share == pytest.approx(0.5, abs=0.08)
    low, high = result.prediction.competing_loss_range
    assert 0.3 < low < 0.5 < high < 0.7


def test_hackers_schemes_gain_as_his_laws_say_and_take_less_from_others(path, captured):
    changes = [Change(9), Change(9, "fractional"), Change(9, "combined", combined_j=10)]
    plain, fractional, combined = whatif(
        captured(path(**LOSSY | {"loss": LossChain.independent(0.003)}, capacity_mbps=30)), changes
    ).sweep
    assert fractional.gain == pytest.approx(3, rel=0.2)
    assert combined.gain > 1 + 8 / 90**0.5 and combined.fairness < 0.8 < fractional.fairness
    assert plain.competing_loss_share > fractional.competing_loss_share + 0.1
    assert plain.plain_streams is None
    # Nine fractional streams are worth three plain ones, and where loss is even they cost as much.
    assert (fractional.plain_streams.streams, fractional.plain_streams.cc) == (3, "reno")
    assert fractional.plain_streams.gain == pytest.approx(fractional.gain, rel=0.15)
    assert fractional.plain_streams.verdict == "no-difference"


@pytest.mark.parametrize("streams", [1, 4])
def test_the_settings_advised_for_pert_fill_the_link_at_little_delay(path, captured, streams):
    real = path(
        streams=(Stream(50),) * streams, buffer_packets=150, capacity_mbps=20, duration_s=60
    )
    fluid = whatif(captured(real), Change(cc="pert")).closed_forms.pert
    usual, advised, cubic = (
        truth(change.apply(Topology.of(real)))
        for change in (Change(cc="pert"), fluid.steady.change, Change())
    )
    assert not fluid.is_steady
    assert usual[0] < 0.95 * cubic[0] < advised[0]
    assert advised[1] < 0.5 * cubic[1]


def test_the_ranking_puts_gains_first_and_always_covers_the_papers(path, captured):
    result = whatif(captured(path(**LOSSY)), quick=True)
    by_name = {suggestion.name: suggestion for suggestion in result.suggestions}
    assert {suggestion.name for suggestion in result.suggestions[:2]} == {"bbr", "streams"}
    assert by_name["bbr"].confirm_steps[-1].command == "iperf3 -c 198.51.100.2 -t 60 -P 1 -C bbr"
    assert by_name["pert"].prediction.reason == "no queue to respond to"
    assert result.baseline.goodput_mbps == pytest.approx(result.observed.goodput_mbps, rel=0.12)
    assert by_name["fractional"].prediction.gain > 1.5 and not by_name["fractional"].deployable
    assert by_name["dch"].prediction is None and by_name["dch"].reason
    assert [effect.change.streams for effect in result.sweep] in ([2, 4, 8], [4, 8, 16])


def test_nothing_helps_an_application_that_offers_no_more(path, captured):
    result = whatif(captured(path(streams=(Stream(50, app_mbps=2),))), quick=True)
    effects = [each.prediction for each in result.suggestions if each.prediction]
    assert {(effect.verdict, effect.reason) for effect in effects} == {
        ("no-gain", "an application sets the rate")
    }


def test_a_baseline_that_disagrees_widens_the_range_or_declines(path, captured):
    traffic = captured(path())

    def assuming(capacity_mbps):
        return whatif(traffic, Change(streams=2), assume=Assumptions(capacity_mbps), quick=True)

    right, wrong, absurd = map(assuming, (12, 9, 2))
    assert (right.agreement, wrong.agreement, absurd.agreement) == ("good", "loose", "poor")
    assert right.prediction.goodput_range_mbps[0] > 0.85 * right.prediction.goodput_mbps
    assert wrong.prediction.goodput_range_mbps[0] < 0.8 * wrong.prediction.goodput_mbps
    assert absurd.prediction is None and "--assume" in absurd.withheld


def test_a_transfer_of_a_few_round_trips_is_replayed_as_the_work_that_it_did(path, captured):
    short = path(streams=(Stream(50, size_bytes=100_000),), capacity_mbps=100)
    result = whatif(captured(short), Change(rtt_ms=200))
    assert result.prediction.duration_s == pytest.approx(4 * result.observed.duration_s, rel=0.1)


def test_no_transfer_is_an_answer(samples):
    with open_traffic([samples / "bursty-loss.pcap.zst"], from_s=1e6) as traffic:
        assert "no TCP transfer" in whatif(traffic).withheld


def test_the_seed_alone_decides_the_answer(path, captured):
    traffic = captured(path(**LOSSY))
    first, again, other = (whatif(traffic, Change(2), quick=True, seed=seed) for seed in (1, 1, 2))
    assert first.prediction == again.prediction != other.prediction


@pytest.mark.parametrize(
    "differences",
    [
        {"cc": "reno"},
        {"cc": "cubic", "aqm": "codel"},
        {"cc": "pert", "streams": (Stream(30),) * 2},
        {"cc": "bbr", "loss": LossChain.independent(0.01)},
        {"streams": (Stream(30, window_bytes=400_000),)},
        {"streams": (Stream(1),) * 2, "buffer_packets": 30},
    ],
)
def test_a_scaled_or_shortened_replay_stands_for_the_full_one(path, differences):
    fast = path(
        **{"streams": (Stream(30),), "capacity_mbps": 200, "buffer_packets": 500, "duration_s": 10}
        | differences
    )
    fast = Topology.of(fast)
    small, full = (replace(THOROUGH, packets=packets) for packets in (25_000, 1e9))
    assert plan_replay(fast, small).packets < plan_replay(fast, full).packets / 3
    assert truth(fast, small) == pytest.approx(truth(fast, full), rel=0.07, abs=2.5)


def test_a_minute_at_ten_gigabits_is_planned_in_few_packets(path):
    fast = Topology.of(path(duration_s=60, capacity_mbps=10_000, buffer_packets=40_000))
    for streams in (1, 8, 64):
        assert plan_replay(Change(streams).apply(fast), THOROUGH).packets < 1e6
        assert plan_replay(Change(streams).apply(fast), QUICK).packets < 2e5


def test_a_simulation_too_large_to_finish_is_refused(path, captured):
    with pytest.raises(UsageError, match="million simulated packets"):
        whatif(
            captured(path()), Change(streams=1000, capacity_mbps=1e6, buffer_packets=1), quick=True
        )


def test_a_deployable_change_outranks_a_research_scheme_that_gains_as_much(path, captured):
    windowed = path(streams=(Stream(50, window_bytes=20_000),))
    names = [each.name for each in whatif(captured(windowed), quick=True).suggestions]
    assert set(names[:2]) == {"streams", "window"}


def test_pert_recovers_from_a_window_of_lone_segments(path):
    """Their ACKs are all delayed, and none gives a sample. About one run in ten gets there."""
    three = Topology.of(path(duration_s=60, streams=(Stream(50),) * 3, cc="pert"))
    assert min(run.goodput_mbps for run in replay([[three] * 24], THOROUGH, seed=123)[0]) > 7


def test_nothing_is_promised_beyond_a_shaper_that_was_never_reached(path, captured):
    shaped = path(**LOSSY, capacity_mbps=10, burst_bytes=500_000)
    result = whatif(captured(replace(shaped, streams=(Stream(100),))), Change(cc="bbr"))
    assert result.path.capacity_at_least_mbps < 10
    assert result.prediction.goodput_range_mbps[0] <= result.path.capacity_at_least_mbps
    # The shaper passes 9.9 Mb/s with its bucket, and only the line's rate shows.
    assert result.prediction.goodput_range_mbps[1] > 9.9
    assert any("a shaper can hide" in unknown for unknown in result.path.unknowns)


def test_a_replay_that_matches_goodput_alone_does_not_agree(path, captured):
    result = whatif(
        captured(path(buffer_packets=300)),
        Change(2),
        assume=Assumptions(buffer_packets=80),
        quick=True,
    )
    assert result.baseline.goodput_mbps == pytest.approx(result.observed.goodput_mbps, rel=0.03)
    assert result.agreement != "good" and "queueing delay" in result.disagreements[-1]


def test_perts_thresholds_trade_delay_for_goodput(path, captured):
    changes = [Change(cc="pert"), Change(cc="pert", pert_min_ms=20, pert_max_ms=40)]
    usual, patient = whatif(captured(path(buffer_packets=100)), changes, quick=True).sweep
    assert patient.goodput_mbps > 1.05 * usual.goodput_mbps
    assert patient.queue_delay_ms > 2 * usual.queue_delay_ms


def test_streams_behind_separate_bottlenecks_are_replayed_through_each(path, captured):
    """A static hash has left one lossy stream on the fast link, and three on the slow one."""
    fast = path(
        loss=LossChain.independent(0.002),
        streams=(Stream(40),),
        capacity_mbps=10,
        buffer_packets=20,
    )
    slow = path(streams=(Stream(40),) * 3, capacity_mbps=4, buffer_packets=30)
    real = Topology(tuple(replace(each, duration_s=60) for each in (fast, slow)))
    changes = [Change(cc="bbr"), Change(split="dch"), Change(cc="macroflow"), Change(cc="lia")]
    result = whatif(captured(real), changes)
    found = sorted(each.capacity_mbps.value for each in (result.path, *result.other_paths))
    assert found == pytest.approx([4, 10], rel=0.03)
    assert (result.agreement, result.splitting.baseline_method) == ("good", "static")
    for effect in result.sweep:
        assert effect.goodput_mbps == pytest.approx(truth(effect.change.apply(real))[0], rel=0.15)
    assert result.sweep[2].verdict == "slower"


def test_a_stretch_from_mid_flight_is_replayed_without_a_slow_start(path, captured):
    traffic = captured(path(cc="reno", duration_s=25, buffer_packets=100)).between(15, 25)
    result = whatif(traffic, Change(streams=2), quick=True)
    assert result.agreement == "good"
    assert result.baseline.loss_rate < 0.002
    assert result.baseline.goodput_mbps == pytest.approx(result.observed.goodput_mbps, rel=0.01)


def test_a_first_screen_keeps_packets_finer_than_perts_threshold(path):
    fast = path(duration_s=60, capacity_mbps=1000, buffer_packets=4000, cc="pert")
    assert plan_replay(Topology.of(fast), QUICK).scale / fast.packets_per_s < 0.00101


def test_a_conversation_keeps_its_think_times_when_an_end_moves(samples):
    """Its 66 turns and 3 handshakes each take one round trip, now 100 ms longer."""
    with open_traffic([samples / "programs/slow-service.pcap.zst"]) as traffic:
        result = whatif(traffic, Change(rtt_ms=124), quick=True)
    assert result.agreement == "good"
    assert result.prediction.duration_s - result.observed.duration_s == pytest.approx(6.9, rel=0.15)


def test_a_private_bottleneck_is_replayed_behind_the_common_one(path, captured):
    common = path(streams=(Stream(40),) * 2, capacity_mbps=10, buffer_packets=50, duration_s=40)
    private = replace(common, streams=(Stream(40),), capacity_mbps=2, buffer_packets=15)
    result = whatif(captured(Topology((common, private), frozenset({1})), seed=1), Change(cc="bbr"))
    assert result.behind_first == result.other_paths[0].flows
    assert result.prediction.goodput_mbps == pytest.approx(9.6, rel=0.05)


def test_a_store_without_turns_is_replayed_as_bulk():
    with open_traffic([Path(__file__).parents[1] / "compatibility/format-1/store.duckdb"]) as old:
        assert whatif(old, Change(streams=2), quick=True).turns == 0
