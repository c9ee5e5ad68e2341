"""The papers' senders against what their descriptions say must happen."""

from dataclasses import replace

import numpy as np
import pytest

from pathlens import Change, Scenario
from pathlens.errors import UsageError
from pathlens.path.simulator import record, simulate
from pathlens.path.wiring import (
    CLASSIC,
    Bursts,
    Connection,
    Jitter,
    Link,
    LossChain,
    Wiring,
)

#: Without jitter, a drop-tail queue drops only the segments by which windows grow.
BACK = Link(delay_ms=25, jitter=Jitter(2))
#: 1000 packets a second, with a buffer of one bandwidth-delay product.
NECK = Link(12, 25, 50)
FULL_MBPS = 11.584


def lossy(loss_rate):
    return Link(100, 25, loss=LossChain.independent(loss_rate))


def sender(cc="reno", link=1, recovery="sack", **settings):
    stack = replace(CLASSIC, recovery=recovery, ack_every=1)
    return Connection([link], [0], cc, stack=stack, **settings)


def goodputs(links, flows, duration_s=200, warmup_s=10):
    outcome = simulate(Wiring(duration_s, [BACK, *links], flows, warmup_s=warmup_s))
    return [outcome.goodput_mbps(slice(index, index + 1)) for index in range(len(flows))]


def test_each_older_recovery_costs_more_under_random_loss():
    sack, newreno, tahoe, timeout = (
        goodputs([lossy(0.005)], [sender(recovery=recovery)])[0]
        for recovery in ("sack", "newreno", "tahoe", "timeout")
    )
    assert newreno == pytest.approx(sack, rel=0.15)
    assert newreno > 1.1 * tahoe > 1.2 * timeout


def test_newreno_repairs_one_hole_in_each_round_trip():
    def resend_gaps_s(recovery):
        # Slow start overshoots the buffer, and loses many segments of one window.
        _, fates = record(Wiring(2, [BACK, NECK], [sender(recovery=recovery)]))
        return np.diff(fates.sent_s[fates.resent])

    assert np.median(resend_gaps_s("newreno")) > 0.05
    assert np.median(resend_gaps_s("sack")) < 0.01


def test_tahoe_falls_to_one_segment_without_a_timeout():
    def lowest_window(recovery):
        scenario = Wiring(30, [BACK, lossy(0.001)], [sender(recovery=recovery)], warmup_s=10)
        flow = simulate(replace(scenario, sample_s=0.01)).flows[0]
        assert flow.recoveries > 0 == flow.timeouts
        return min(sample.cwnd_segments for sample in flow.timeline)

    assert lowest_window("tahoe") == 1
    assert lowest_window("newreno") > 4


def test_tahoe_does_not_time_out_while_its_fast_retransmission_is_under_way():
    """On this path ns-2.35 has 8.5 timeouts for every 1,000 segments."""
    links = [Link(delay_ms=117), Link(100, 117, loss=LossChain.independent(0.05))]
    flow = simulate(Wiring(3000, links, [sender(recovery="tahoe")])).flows[0]
    assert 1000 * flow.timeouts / flow.sent_segments == pytest.approx(8.5, rel=0.3)


def test_vegas_fills_the_link_and_queues_one_to_three_segments():
    outcome = simulate(Wiring(40, [BACK, NECK], [sender("vegas")], warmup_s=10))
    assert outcome.goodput_mbps() == pytest.approx(FULL_MBPS, rel=0.01)
    assert 0.5 < outcome.queue_delay_ms() < 3.5
    assert outcome.loss_rate() == 0


def test_a_macroflow_holds_a_fast_path_to_the_slow_ones_rate():
    links = [lossy(0.0002), lossy(0.003)]
    alone = goodputs(links, [sender(link=1), sender(link=2)])
    shared = goodputs(links, [sender("macroflow", 1), sender("macroflow", 2)])
    assert shared[0] == pytest.approx(shared[1], rel=0.05)
    assert shared[1] < alone[1] < alone[0] / 3


def test_a_flow_split_from_its_macroflow_regains_its_rate():
    links = [lossy(0.0002), lossy(0.003)]
    flows = [sender("macroflow", link, cc_options={"split_s": 20}) for link in (1, 2)]
    alone = goodputs(links, [sender(link=1), sender(link=2)], warmup_s=40)
    assert goodputs(links, flows, warmup_s=40) == pytest.approx(alone, rel=0.2)


def test_a_new_flow_of_a_macroflow_skips_slow_start():
    def seconds_taken(cc):
        flows = [sender(cc, size_bytes=2_000_000), sender(cc, start_s=5, size_bytes=100_000)]
        return simulate(Wiring(10, [BACK, lossy(0)], flows)).flows[1].finished_s - 5

    assert seconds_taken("macroflow") < 0.12 < 0.19 < seconds_taken("reno")


@pytest.mark.parametrize(("cc", "flows_worth"), [("lia", 1), ("lia-tr", 1), ("reno", 2)])
def test_coupled_subflows_take_one_flows_share_of_a_common_bottleneck(cc, flows_worth):
    rates = goodputs([Link(8, 25, 100, "red")], [sender(cc)] * 2 + [sender()] * 3, 300)
    assert sum(rates[:2]) / np.mean(rates[2:]) == pytest.approx(flows_worth, abs=0.4)


def test_zhangs_switch_leaves_subflows_uncoupled_on_unlike_bottlenecks():
    def total(cc):
        others = [sender(link=1)] + [sender(link=2)] * 7
        subflows = [sender(cc, 1), sender(cc, 2)]
        return sum(goodputs([Link(3, 25, 100), Link(12, 25, 50)], subflows + others, 100)[:2])

    assert total("lia-tr") > 1.2 * total("lia")


def test_a_bursty_application_writes_for_its_share_of_the_time():
    flow = sender(app_mbps=2, app_bursts=Bursts(0.1, 0.3, 2.5))
    assert goodputs([lossy(0)], [flow]) == pytest.approx([0.5], rel=0.1)


def test_a_group_cannot_mix_controls():
    with pytest.raises(UsageError, match="group 1 mixes"):
        goodputs([NECK], [sender("lia"), sender("macroflow")])


def test_pert_reads_every_ack_of_a_receiver_that_delays_none():
    outcome = simulate(Wiring(30, [BACK, NECK], [sender("pert")] * 2, warmup_s=10))
    assert outcome.goodput_mbps() > 0.8 * FULL_MBPS
    assert outcome.queue_delay_ms() < 10


@pytest.mark.parametrize("is_shared", [True, False])
def test_subflows_are_coupled_just_where_the_same_instant_test_finds_one_queue(is_shared):
    def goodput_mbps(cc):
        path = Scenario(capacity_mbps=20, rtt_ms=40, competing_flows=3, duration_s=120, cc=cc)
        both = path.changed(Change(streams=2)) if is_shared else path.beside(path)
        return sum(run.goodput_mbps for run in both.sweep([Change()], runs=4))

    coupled, steered, apart = map(goodput_mbps, ("lia", "lia-si", "reno"))
    assert coupled < 0.8 * apart
    assert steered == pytest.approx(coupled if is_shared else apart, rel=0.12)
