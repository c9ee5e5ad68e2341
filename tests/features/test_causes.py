import json
from itertools import pairwise

import numpy as np
import pytest

from benchmarks import radios
from benchmarks.causes import CASES, Case, share_error
from pathlens.features import limits, losses, losses_of, open_traffic
from pathlens.path.simulator import record
from pathlens.path.wiring import Capture, Connection, Link, LossChain, Wiring
from pathlens.store import queries

MIXTURES = [name for name, case in CASES.items() if case.limit is None]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.pcap"


@pytest.mark.parametrize("name", [name for name in CASES if name not in MIXTURES])
def test_a_path_with_one_limit_is_named_and_its_losses_are_blamed_on_it(name, path):
    fates = CASES[name].capture(path)
    with open_traffic([path], keep="flows") as traffic:
        (transfer,) = traffic.transfers
    assert transfer.limit == CASES[name].limit
    assert (share_error(transfer, fates) or 0) < 0.15
    assert any(flow.policer_mbps for flow in transfer.flows) == (transfer.limit == "policer")


@pytest.mark.parametrize("name", ["drop-tail, 5 rivals", "0.5% loss", "policer, 4 streams"])
def test_a_capture_at_the_receiver_gives_the_same_limit(name, path):
    CASES[name].capture(path, at="receiver")
    with open_traffic([path], keep="flows") as traffic:
        assert traffic.transfers[0].limit == CASES[name].limit


@pytest.mark.parametrize("name", ["drop-tail and 0.3% loss", "policer and 0.3% loss"])
def test_each_loss_of_a_mixture_gets_its_own_cause(name, path):
    fates = CASES[name].capture(path, seed=1)
    with open_traffic([path]) as traffic:
        (flow,) = traffic.flows
        found = losses(traffic, flow)
    truly_systemic = fates.lost_to_systemic[fates.lost]
    assert 0.1 < truly_systemic.mean() < 0.9
    assert np.mean((found.systemic > 0.5) == truly_systemic) > 0.8
    assert found.systemic.mean() == pytest.approx(flow.systemic_share, abs=1e-4)
    assert found.congestion + found.systemic + found.policer == pytest.approx(1)


@pytest.mark.parametrize("loss", radios.LOSSES)
@pytest.mark.parametrize("link", radios.LINKS)
def test_the_systemic_share_holds_on_a_radio_link(link, loss):
    assert np.mean(list(radios.errors(link, loss, range(8)))) < 0.12


def test_what_pie_drops_after_slow_start_has_overrun_it_is_congestion(path):
    case, shares = Case("congestion", Link(aqm="pie"), mbps=10, buffer_bdps=3, rivals=5), []
    for seed in range(4):
        case.capture(path, seed)
        with open_traffic([path], keep="flows") as traffic:
            shares.append(traffic.flows[0].systemic_share)
    assert np.mean(shares) < 0.1


def test_slow_start_overshoot_is_congestion_on_a_path_that_is_otherwise_lossy(path):
    lossy_after_1_s = LossChain("time", [[0, 1], [1e-6, 0]], [0, 0.005], [1, 0], [0.01, None])
    case = Case("systemic-loss", faults=Link(loss=lossy_after_1_s))
    fates = case.capture(path, seed=1)
    with open_traffic([path]) as traffic:
        found = losses(traffic, traffic.flows[0])
    overshoot = fates.lost_to_congestion[fates.lost] & (found.time_s < 1)
    assert overshoot.sum() > 10
    assert found.congestion[overshoot].mean() > 0.9
    assert np.median(found.systemic[fates.lost_to_systemic[fates.lost]]) > 0.9


def test_a_shared_policer_is_measured_from_the_sum_of_its_flows(path):
    CASES["policer, 4 streams"].capture(path)
    with open_traffic([path], flows=[":5002"]) as traffic:
        (flow,) = traffic.flows
        policer = limits(traffic, flow).policer
        assert losses(traffic, flow).policer.mean() > 0.9
    assert flow.goodput_mbps < 2
    assert policer.rate_mbps == pytest.approx(4, rel=0.02)
    assert policer.burst_bytes == pytest.approx(60e3, rel=0.15)


def test_a_policer_is_found_though_other_loss_struck_before_its_bucket_ran_dry(path):
    CASES["policer, 1 MB, 2% loss, 4 streams"].capture(path)
    with open_traffic([path], keep="flows") as traffic:
        assert [it.policer_mbps for it in traffic.flows] == pytest.approx([2] * 4, rel=0.02)


def test_a_clock_of_microseconds_makes_no_burst_faster_than_its_link(path):
    links = [Link(10_000, 1, 8000), Link(delay_ms=1)]
    record(Wiring(0.1, links, [Connection([0], [1], window_bytes=600_000)]), {path: Capture()})
    with open_traffic([path], keep="flows") as traffic:
        assert 9e9 < traffic.store.value("SELECT max(peak_rate_bps) FROM flows") <= 10.1e9


def test_an_outage_is_systemic_although_the_backlog_queues_up_after_it(path):
    outages = Link(loss=LossChain.bursts(1.2, 0.1, 1.0))
    Case(None, faults=outages, mbps=50, sender=Connection([], [], app_mbps=4)).capture(path)
    with open_traffic([path], keep="flows") as traffic:
        assert traffic.flows[0].systemic_share > 0.9


def test_a_closed_window_shows_at_a_receiver_without_timestamps(path):
    sender = Connection([], [], window_bytes=1448)
    record(Case(None, sender=sender).scenario(0), {path: Capture("receiver", tsval_tick_ms=None)})
    with open_traffic([path], keep="flows") as traffic:
        assert traffic.flows[0].limit == "receive-window"


def test_without_delays_each_cause_is_left_open_and_repairs_give_the_limit(path):
    record(CASES["0.5% loss"].scenario(0), {path: Capture("receiver", tsval_tick_ms=None)})
    with open_traffic([path]) as traffic:
        (flow,) = traffic.flows
        assert flow.lost_segments > 10
        assert (flow.limit, flow.systemic_share) == ("systemic-loss", None)
        assert set(losses(traffic, flow).systemic) == {0.5}


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("bursty-loss", "systemic-loss"),
        ("bloated-queue", "congestion"),
        ("false-sharing", "congestion"),
        ("parallel-transfer", None),
    ],
)
def test_linux_captures_match_the_emulators_log(name, limit, samples):
    answers = json.loads((samples / "answers" / f"{name}.json").read_text())["flows"]
    with open_traffic([samples / f"{name}.pcap.zst"], keep="flows") as traffic:
        for flow in traffic.transfers[0].flows:
            answer = answers[str(flow.dst_port)]
            share = answer["lost_by_cause"].get("systemic", 0) / answer["lost_segments"]
            assert flow.systemic_share == pytest.approx(share, abs=0.1)
            assert limit in (None, flow.limit)


@pytest.mark.parametrize("window", [{}, {"from_s": 20, "until_s": 50}])
def test_the_detail_from_a_store_adds_up_to_the_summary(window, samples):
    with open_traffic([samples / "parallel-transfer.pcap.zst"], **window) as traffic:
        for flow, found in zip(traffic.flows, losses_of(traffic, traffic.flows), strict=True):
            series, spans = traffic.series(flow), limits(traffic, flow).spans
            assert np.array_equal(found.time_s, series.time_s[series.lost])
            assert np.array_equal(found.frame, series.frame[series.lost])
            assert found.systemic.mean() == pytest.approx(flow.systemic_share, abs=1e-4)
            assert all(a.end_s == b.start_s and a.limit != b.limit for a, b in pairwise(spans))
            for limit, share in flow.limit_shares.items():
                spent_s = sum(span.end_s - span.start_s for span in spans if span.limit == limit)
                assert spent_s / flow.duration_s == pytest.approx(share, abs=1e-3)


def test_streams_that_are_joined_from_both_ends_keep_their_policer(tmp_path, monkeypatch):
    monkeypatch.setattr(queries, "CHUNK_SEGMENTS", 5000)
    ends = {tmp_path / end: Capture(end) for end in ("sender", "receiver")}
    record(CASES["policer, 4 streams"].scenario(0), ends)
    with open_traffic(list(ends)) as traffic:
        found = {
            (flow.vantage, flow.limit, round(flow.systemic_share, 1)) for flow in traffic.flows
        }
    assert found == {("both", "policer", 0)}
