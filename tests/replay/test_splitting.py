"""`whatif` on parallel links: those that a capture shows, and those from a file."""

import json
from dataclasses import replace
from statistics import fmean

import pytest

from pathlens.errors import UsageError
from pathlens.features import open_traffic
from pathlens.path.simulator import record, simulate_all
from pathlens.path.wiring import Capture, Connection, Link, Split, Wiring
from pathlens.replay import Assumptions, Change, ParallelLink, whatif

LINKS = [ParallelLink("clean", 6, 10), ParallelLink("lossy", 6, 15, loss_rate=0.05)]


@pytest.fixture(scope="module")
def sprayed(samples):
    with open_traffic([samples / "packet-spraying.pcap.zst"]) as traffic:
        return whatif(traffic, quick=True)


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    """Twelve bulk flows to four hosts, and a short one."""
    file = tmp_path_factory.mktemp("office") / "office.pcap"
    flows = [Connection([0], [1], "reno", start_s=n / 20, receiver_host=n % 4) for n in range(12)]
    flows.append(replace(flows[0], start_s=3, size_bytes=20_000, receiver_host=5))
    record(Wiring(10, [Link(6, 20, 100), Link(delay_ms=20)], flows), {file: Capture()})
    with open_traffic([file]) as traffic:
        yield traffic


def test_a_sprayed_capture_is_replayed_with_its_spraying(sprayed):
    assert sprayed.splitting.source == "inferred"
    assert sprayed.splitting.links[1].delay_ms == pytest.approx(15, abs=1)
    assert sprayed.splitting.captured_path_oscillation > 0.95 < sprayed.baseline.path_oscillation
    assert sprayed.baseline.goodput_mbps == pytest.approx(sprayed.observed.goodput_mbps, rel=0.1)


def test_its_ranking_offers_pinning_and_dch(sprayed):
    by_name = {suggestion.name: suggestion for suggestion in sprayed.suggestions}
    assert by_name["static"].deployable and not by_name["dch"].deployable
    assert by_name["static"].prediction.path_oscillation == 0
    assert by_name["dch"].prediction.path_oscillation < 0.001


def test_without_spraying_or_links_a_split_is_withheld_with_the_remedy(office):
    answer = whatif(office, Change(split="dch"), quick=True)
    assert answer.prediction is None
    assert "--links" in answer.withheld


def test_the_ranking_says_why_dch_does_not_apply(samples):
    with open_traffic([samples / "bloated-queue.pcap.zst"], until_s=15) as traffic:
        answer = whatif(traffic, quick=True)
    (dch,) = (suggestion for suggestion in answer.suggestions if suggestion.name == "dch")
    assert dch.prediction is None and "sprayed" in dch.reason
    assert answer.splitting is answer.baseline.path_oscillation is None
    assert answer.closed_forms.hacker == []
    assert answer.closed_forms.pert.flows == 2


def test_given_links_carry_every_flow_under_every_method(office):
    answer = whatif(office, links=LINKS, quick=True)
    by_method = {effect.change.split: effect for effect in answer.sweep}
    assert len(answer.flows) == 13
    assert answer.splitting.baseline_method == "static"
    assert list(by_method) == ["dch", "dch-pr", "bbh", "nh", "round-robin", "static"]
    assert by_method["static"].gain == 1
    assert by_method["dch"].path_oscillation < by_method["nh"].path_oscillation / 3
    assert 6 < by_method["dch"].goodput_mbps < 12


def test_dch_wins_over_a_static_hash_as_it_did_on_linux(samples):
    reruns = json.loads((samples / "answers/ecmp-collision.json").read_text())["reruns_mbps"]
    links = [ParallelLink(name, 4, 15) for name in "abc"]
    with open_traffic([samples / "ecmp-collision.pcap.zst"]) as traffic:
        answer = whatif(traffic, Change(split="dch"), links=links)
    static, dch = answer.baseline, answer.prediction
    assert dch.verdict == "faster"
    assert dch.goodput_mbps == pytest.approx(fmean(reruns["dch"]), rel=0.05)
    assert static.goodput_mbps == pytest.approx(fmean(reruns["static"]), rel=0.07)
    spread_mbps = min(reruns["static"]), max(reruns["static"])
    assert static.hash_range_mbps == pytest.approx(spread_mbps, rel=0.03)


def test_a_static_hash_leaves_a_link_empty_as_often_as_chance_does():
    links = [Link(split=Split([2, 3], "static")), Link(delay_ms=100), Link(5), Link(5)]
    runs = [Wiring(0.05, links, [Connection([0], [1])] * 4, seed=seed) for seed in range(2000)]
    empty = [not all(link.sent_packets for link in run.links[2:]) for run in simulate_all(runs)]
    assert fmean(empty) == pytest.approx(2 / 2**4, abs=0.02)


def test_the_even_policy_sends_more_over_the_lossy_link(office):
    light = Assumptions(app_mbps=3)
    changes = [Change(split="dch", split_policy=policy) for policy in ("biased", "even")]
    biased, even = whatif(office, changes, links=LINKS, assume=light, quick=True).sweep
    assert biased.loss_rate < 0.01 < even.loss_rate


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"changes": Change(capacity_mbps=50)}, "change them in the links file"),
        ({"assume": Assumptions(buffer_packets=9)}, "buffer-packets does not apply"),
        ({"links": LINKS[:1]}, "number of links"),
    ],
)
def test_settings_that_contradict_the_links_are_refused(office, settings, message):
    with pytest.raises(UsageError, match=message):
        whatif(office, **{"links": LINKS} | settings, quick=True)


def test_the_command_takes_a_links_file(run, samples):
    capture, links = samples / "false-sharing.pcap.zst", samples / "links.toml"
    lines = run("whatif", capture, "--until", 2, "--links", links, "--split", "round-robin").stdout
    assert "Oscillation" in lines and "microwave: 10 Mb/s, 12.5 ms" in lines
    assert "dch, dch-pr" in run("whatif", capture, "--split", "ecmp", status=2).stderr
    assert "absent.toml" in run("whatif", capture, "--links", "absent.toml", status=1).stderr
