"""The simulator from Python, and the captures that it writes. crates/sim tests its mechanisms."""

import dpkt
import numpy as np
import pytest

from pathlens.errors import PathlensError, UsageError
from pathlens.features import open_traffic
from pathlens.fit import Bernoulli, Gilbert, GilbertElliott, Mmpp, Pareto, Poisson
from pathlens.path.chains import to_chain
from pathlens.path.simulator import record, simulate, simulate_all
from pathlens.path.wiring import (
    Capture,
    Connection,
    CrossTraffic,
    Link,
    LossChain,
    Wiring,
)

LINKS = [Link(12, 10, 20, loss=LossChain.independent(0.01)), Link(delay_ms=10)]
FLOWS = [Connection([0], [1], stop_s=4), Connection([0], [1], "reno", captured=False)]
SCENARIO = Wiring(5, LINKS, FLOWS)


def tcp_packets(file):
    with file.open("rb") as stream:
        frames = [
            (time, dpkt.ethernet.Ethernet(frame).ip) for time, frame in dpkt.pcap.Reader(stream)
        ]
    return [(float(time), ip.len - 20 - 4 * ip.tcp.off, ip.tcp) for time, ip in frames]


def test_captures_hold_what_was_sent_and_what_arrived(tmp_path):
    sender, receiver = tmp_path / "sender.pcap", tmp_path / "receiver.pcap"
    outcome, fates = record(SCENARIO, {sender: Capture(), receiver: Capture("receiver")})
    flow = outcome.flows[0]
    for file, segments in (sender, flow.sent_segments), (receiver, flow.arrived_segments):
        data = [tcp for _, payload_bytes, tcp in tcp_packets(file) if payload_bytes]
        assert len(data) == segments
        assert {tcp.dport for tcp in data} == {5001}
        assert len({tcp.seq for tcp in data}) * 1448 == flow.delivered_bytes
    assert fates.lost.sum() == flow.lost_segments > 0
    assert fates.lost_to_systemic.sum() == flow.systemic_losses
    assert np.nansum(fates.queue_delay_ms) == pytest.approx(flow.queued_ms)
    assert outcome == simulate(SCENARIO)


def test_the_receivers_clock_can_be_off(tmp_path):
    true, off = tmp_path / "true.pcap", tmp_path / "off.pcap"
    clock = Capture("receiver", receiver_offset_s=-3, receiver_skew_ppm=200)
    record(SCENARIO, {true: Capture("receiver"), off: clock})
    true_s, off_s = (np.array([time for time, *_ in tcp_packets(file)]) for file in (true, off))
    skew, offset_s = np.polyfit(true_s - true_s[0], off_s - true_s, 1)
    assert (skew, offset_s) == pytest.approx((200e-6, -3), rel=0.01)


def test_a_capture_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(PathlensError, match="absent"):
        record(SCENARIO, {tmp_path / "absent" / "x.pcap": Capture()})


@pytest.mark.parametrize(
    ("scenario", "reason"),
    [
        (Wiring(0, LINKS, FLOWS), "duration"),
        (Wiring(float("nan"), LINKS, FLOWS), "Cannot simulate"),
        (Wiring(1, LINKS, FLOWS, [CrossTraffic([5], 1)]), "source 0: its route"),
    ],
)
def test_impossible_scenarios_are_refused(scenario, reason):
    with pytest.raises(UsageError, match=reason):
        simulate_all([SCENARIO, scenario])


@pytest.mark.parametrize(
    "model",
    [
        Bernoulli(0.01),
        Poisson(5.0),
        Pareto(3.0, 200.0),
        Gilbert(0.005, 0.4),
        GilbertElliott(0.01, 0.1, 0.001, 0.2),
        Mmpp.two_state(0.3, 0.03, 0.2),
    ],
    ids=lambda model: model.kind,
)
def test_a_fitted_model_loses_as_much_in_the_simulator(model):
    chain = to_chain(model, packets_per_s=1000)
    steady = CrossTraffic([0, 1], rate_mbps=8, packet_bytes=1000)
    lossy, after = simulate(Wiring(300, [Link(), Link(loss=chain)], [], [steady])).links
    expected = model.sample(np.arange(300_000) / 1000).mean()
    assert 1 - after.sent_packets / lossy.sent_packets == pytest.approx(expected, rel=0.15)
    assert chain.loss_rate == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize(("cc", "loss_rate"), [("bbr", 0.02), ("cubic", 0.005), ("reno", 0)])
def test_it_counts_loss_episodes_as_the_tracker_does(tmp_path, cc, loss_rate):
    neck = Link(12, 25, 30, loss=LossChain.independent(loss_rate))
    scenario = Wiring(30, [neck, Link(delay_ms=25)], [Connection([0], [1], cc)])
    outcome, _ = record(scenario, {tmp_path / "run.pcap": Capture()})
    with open_traffic([tmp_path / "run.pcap"]) as traffic:
        tracked = traffic.flows[0].loss_episodes
    assert outcome.flows[0].loss_episodes == pytest.approx(tracked, rel=0.06, abs=1)
