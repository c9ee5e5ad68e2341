"""The verdict, from simulated and bundled captures."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from benchmarks.detectors import true_verdict
from benchmarks.sharing_cases import Network, Setting, draw_moving, lossy, moving, pair
from pathlens.detect import Settings, analysis, detect
from pathlens.features import open_traffic
from pathlens.path.wiring import Capture, Connection, Link

SHORT = Setting(duration_s=12)


@pytest.fixture
def examine(tmp_path):
    def examine(network, settings=None, **window):
        with open_traffic([network.write(tmp_path / "case.pcap")], **window) as traffic:
            return detect(traffic, settings, tests=())

    return examine


def ports(sharing, groups=None):
    port = {flow.id: flow.dst_port for flow in sharing.flows}
    return sorted(sorted(map(port.get, group.flows)) for group in groups or sharing.groups)


@pytest.mark.parametrize(
    ("relation", "verdict", "kind", "groups"),
    [
        ("shared", "shared", None, [[5001, 5002]]),
        ("rtt-mismatch", "false-shared", "rtt-mismatch", [[5001, 5002]]),
        ("disjoint", "false-shared", "disjoint", [[5001], [5002]]),
        ("partial", "false-shared", "partial", [[5001], [5002]]),
        ("separate-queues", "false-shared", "separate-queues", [[5001], [5002]]),
        ("uncongested", "inconclusive", None, []),
    ],
)
def test_each_relation_is_named(examine, relation, verdict, kind, groups):
    sharing = examine(pair(relation, Setting(), seed=1))
    (found,) = sharing.pairs
    assert (found.verdict, found.kind, ports(sharing)) == (verdict, kind, groups)
    assert (found.cost is not None) == (verdict == "false-shared")
    assert (found.confidence is None) == (verdict == "inconclusive")
    assert len(sharing.undecided) == (0 if groups else 2)
    assert not sharing.timeline


TRAPS = {
    "twin links": replace(SHORT, twins=True),
    "a queue on the ACK path": replace(SHORT, ack_queue=True),
    "CoDel": replace(SHORT, aqm="codel"),
    "BBR": replace(SHORT, controls=("bbr",)),
    "jitter": replace(SHORT, jitter_ms=3),
    "skew at the receiver": replace(SHORT, capture=Capture("receiver", receiver_skew_ppm=200)),
    "1 Mb/s at 300 ms": Setting(1, 300, duration_s=90),
    "10 Gb/s at 1 ms": Setting(10_000, 1, duration_s=0.15),
}


@pytest.mark.parametrize("trap", TRAPS)
@pytest.mark.parametrize(("relation", "kind"), [("shared", None), ("disjoint", "disjoint")])
def test_is_not_fooled_by(examine, trap, relation, kind):
    (found,) = examine(pair(relation, TRAPS[trap], seed=2)).pairs
    assert (found.verdict, found.kind) == ("false-shared" if kind else "shared", kind)


@pytest.mark.parametrize("name", ["fq-codel", "twin-links"])
def test_fair_queueing_on_linux_is_told_from_two_equal_links(name):
    """Two iperf3 flows through fq_codel under HTB: one class for both, or one for each."""
    with open_traffic([Path(__file__).with_name(f"{name}.pcap.zst")]) as traffic:
        (found,) = detect(traffic.only(traffic.largest(2)), tests=()).pairs
    assert found.kind == ("separate-queues" if name == "fq-codel" else "disjoint")
    assert ("cannot tell" in found.evidence) == (name == "twin-links")


@pytest.mark.parametrize(("relation", "is_fair"), [("separate-queues", True), ("disjoint", False)])
def test_rates_tell_fair_queueing_when_jitter_hides_the_links_timing(examine, relation, is_fair):
    network = Network(Setting(rivals=(0, 0), controls=("cubic",), jitter_ms=1), seed=1)
    if is_fair:
        necks = [network.add(Link(10, 0, 100, class_weights=[1] * 4))] * 2
    else:
        necks = [network.add(Link(5, 0, 100)) for _ in range(2)]
    for traffic_class in (2, 3):
        rival = Connection(necks[:1], network.back, start_s=6, stop_s=15, captured=False)
        network.unseen.append(replace(rival, traffic_class=traffic_class))
    network.capture(necks[0])
    network.capture(necks[1], traffic_class=1, cc="reno")
    (found,) = examine(network).pairs
    assert (found.kind, found.fair_queued) == (relation, is_fair)


def test_jitter_alone_is_no_bottleneck(examine):
    (found,) = examine(pair("uncongested", replace(SHORT, jitter_ms=8), seed=1)).pairs
    assert found.verdict == "inconclusive"


@pytest.mark.parametrize("extra_queue_first", [False, True])
def test_the_flow_with_the_extra_queue_is_named(examine, extra_queue_first):
    sharing = examine(pair("partial", Setting(extra_queue_first=extra_queue_first), seed=3))
    (extra,) = (flow for flow in sharing.flows if flow.id == sharing.pairs[0].extra_queue_flow)
    assert extra.dst_port == 5002


def test_without_timestamps_the_verdict_says_that_it_rests_on_rtts(examine):
    setting = replace(SHORT, capture=Capture(tsval_tick_ms=None))
    (found,) = examine(pair("shared", setting, seed=1)).pairs
    assert (found.verdict, found.delay_source) == ("shared", "rtt")
    assert "ACK path" in found.evidence


def test_the_rtt_ratio_is_the_users_to_choose(examine):
    (found,) = examine(pair("rtt-mismatch", SHORT, seed=1), Settings(rtt_ratio=5)).pairs
    assert found.verdict == "shared"
    assert 2 < found.rtt_ratio < 4.5


@pytest.mark.parametrize(("at", "host"), [("sender", 0), ("sender", 3), ("receiver", 0)])
def test_a_flow_that_joins_a_standing_queue_is_no_rtt_mismatch(examine, at, host):
    network = Network(Setting(rivals=(0, 0), controls=("cubic",), capture=Capture(at)), seed=2)
    neck = network.add(Link(10, 0, 200))
    network.capture(neck)
    network.capture(neck, start_s=5, receiver_host=host)
    (found,) = examine(network).pairs
    assert (found.verdict, found.rtt_ratio) == ("shared", pytest.approx(1, abs=0.15))


def test_overlays_of_one_group_lie_on_each_other(examine):
    a, b = examine(pair("rtt-mismatch", SHORT, seed=1)).overlays
    apart_ms = np.abs(np.interp(b.time_s, a.time_s, a.delay_ms) - b.delay_ms)
    assert np.median(apart_ms) < 0.25 * np.std(a.delay_ms)


def test_flows_that_never_send_together_are_inconclusive(examine):
    network = Network(SHORT, seed=1)
    neck = network.bottleneck()
    network.capture(neck, stop_s=5)
    network.capture(neck, start_s=7)
    sharing = examine(network)
    assert "at the same time" in sharing.pairs[0].evidence
    assert (len(sharing.groups), len(sharing.undecided)) == (0, 2)


def test_a_glimpse_is_inconclusive(examine):
    sharing = examine(pair("shared", SHORT, seed=1), from_s=6, until_s=6.06)
    assert [each.verdict for each in sharing.pairs] == ["inconclusive"]


def test_the_timeline_shows_when_a_second_queue_fills(examine):
    network = Network(Setting(duration_s=40), seed=2)
    common = network.bottleneck()
    before = len(network.unseen), len(network.sources)
    private = network.bottleneck(rivals=4)
    network.unseen[before[0] :] = [replace(f, start_s=20) for f in network.unseen[before[0] :]]
    del network.sources[before[1] :]
    network.capture(common)
    network.capture(common, private)
    sharing = examine(network)
    together, apart = sharing.timeline
    assert ports(sharing, together.groups) == [[5001, 5002]]
    assert ports(sharing, apart.groups) == [[5001], [5002]]
    assert together.until_s == apart.from_s == pytest.approx(20, abs=4)
    assert sharing.pairs[0].verdict == "false-shared"


@pytest.mark.parametrize(
    ("between", "verdict", "overall"),
    [
        ("disjoint", "false-shared", "false-shared"),
        ("partial", "false-shared", "false-shared"),
        ("uncongested", "inconclusive", "shared"),
    ],
)
def test_a_bottleneck_that_leaves_and_returns_gives_three_stretches(
    examine, between, verdict, overall
):
    relations = {(0, 23): "shared", (23, 34): between, (34, 60): "shared"}
    sharing = examine(moving(relations, Setting(duration_s=60), seed=1))
    (found,) = sharing.pairs

    assert [each.verdict for each in found.stretches] == ["shared", verdict, "shared"]
    assert [each.from_s for each in found.stretches[1:]] == pytest.approx([23, 34], abs=3)
    assert found.verdict == overall
    groups = [len(each.groups) for each in sharing.timeline]
    assert groups == ([] if between == "uncongested" else [1, 2, 1])


@pytest.mark.parametrize(
    "seed",
    [519, 524, 611],
    ids=["a slight second queue", "a quiet time on a common link", "a change halfway"],
)
def test_a_change_that_hardly_shows_in_the_ripples_is_found(examine, seed):
    relations, setting = draw_moving(seed)
    (found,) = examine(moving(relations, setting, seed)).pairs
    assert [it.verdict for it in found.stretches] == list(map(true_verdict, relations.values()))


def test_one_change_is_one_boundary_for_all_the_pairs_that_see_it(examine):
    network = moving({(0, 20): "shared", (20, 40): "disjoint"}, Setting(duration_s=40), seed=1)
    network.captured *= 2
    sharing = examine(network)
    assert [ports(sharing, each.groups) for each in sharing.timeline] == [
        [[5001, 5002, 5003, 5004]],
        [[5001, 5003], [5002, 5004]],
    ]


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize(
    ("path", "verdict", "groups"),
    [
        ("one policer", "shared", [[5001, 5002]]),
        ("a policer each", "false-shared", [[5001], [5002]]),
        ("common bursts of loss", "inconclusive", []),
    ],
)
def test_a_policer_is_a_bottleneck_and_other_loss_is_none(examine, path, verdict, groups, seed):
    sharing = examine(lossy(path, seed))
    assert (sharing.pairs[0].verdict, ports(sharing)) == (verdict, groups)


def test_after_a_route_change_the_earlier_link_is_no_evidence(tmp_path):
    def series(relation, **window):
        file = pair(relation, Setting(duration_s=40, rivals=(0, 0)), seed=1).write(
            tmp_path / f"{relation}.pcap"
        )
        with open_traffic([file], **window) as traffic:
            return traffic.series_of(sorted(traffic.flows, key=lambda flow: flow.dst_port))

    def spliced(early, late):
        names = vars(early).keys() - {"flow"}
        return replace(early, **{it: np.append(vars(early)[it], vars(late)[it]) for it in names})

    flows = list(map(spliced, series("shared", until_s=20), series("disjoint", from_s=20)))
    sharing = analysis.examine(flows, Settings(), tests=())
    assert len(sharing.timeline) == 2
    assert sharing.pairs[0].kind == "disjoint"


def crowd(flows, necks):
    network = Network(Setting(20, 40, duration_s=8, rivals=(0, 0)), seed=1)
    links = [network.bottleneck() for _ in range(necks)]
    for index in range(flows):
        network.capture(links[index % necks])
    return network


def test_flows_beyond_the_pair_budget_are_still_grouped(examine):
    sharing = examine(crowd(40, 4), Settings(pairs_among=3))
    assert ports(sharing) == [list(range(first, 5041, 4)) for first in range(5001, 5005)]
    assert len(sharing.pairs) == 3
    assert "37 more were only grouped" in sharing.left_out[0]


def test_what_the_budget_leaves_out_is_stated(examine):
    sharing = examine(crowd(6, 1), Settings(max_flows=4, max_segments=5000))
    flows, stretch = sharing.left_out
    assert "largest 4 of 6 flows" in flows
    assert "Only the stretch" in stretch
    assert [len(group.flows) for group in sharing.groups] == [4]
    assert all(np.ptp(each.time_s) < 5 for each in sharing.overlays)
