import pytest

import pathlens
from pathlens.path.simulator import record
from pathlens.path.wiring import Capture, Connection, Jitter, Link, Wiring


@pytest.fixture(scope="module")
def transfer(tmp_path_factory):
    def transfer(rate_mbps=5, buffer_packets=25, delay_ms=20, seed=1):
        path = tmp_path_factory.mktemp("run") / "run.pcap"
        links = [
            Link(rate_mbps=rate_mbps, delay_ms=delay_ms, buffer_packets=buffer_packets),
            Link(delay_ms=20, jitter=Jitter(0.5)),
        ]
        record(Wiring(20, links, [Connection([0], [1], stop_s=19)], seed=seed), {path: Capture()})
        return path

    return transfer


def outcomes(result):
    return [it.outcome for it in (result.goodput_mbps, result.queue_delay_ms, result.loss_rate)]


def test_a_repeated_run_shows_no_change(transfer):
    result = pathlens.compare(transfer(), transfer(seed=2))
    assert outcomes(result) == ["no-clear-change"] * 3
    assert result.sentence.startswith("Goodput did not clearly change")


def test_a_faster_link_is_better_by_the_true_amount(transfer):
    result = pathlens.compare(transfer(), transfer(rate_mbps=10))
    low, high = result.goodput_mbps.range
    assert result.goodput_mbps.outcome == "better"
    assert low < 5 * 1448 / 1500 < high


def test_a_larger_buffer_only_adds_delay(transfer):
    result = pathlens.compare(transfer(), transfer(buffer_packets=100))
    assert outcomes(result)[:2] == ["no-clear-change", "worse"]
    assert "Queueing delay rose" in result.sentence


def test_another_path_is_pointed_out(transfer):
    assert "base round trip differs" in str(pathlens.compare(transfer(), transfer(delay_ms=60)))


def test_short_transfers_decide_nothing(ask, write_requests, tmp_path):
    short, none = write_requests(tmp_path / "a.pcap"), write_requests(tmp_path / "b.pcap", 0)
    assert ask("compare", short, short)["goodput_mbps"]["outcome"] == "not-decidable"
    answer = ask("compare", short, none, "-o", tmp_path / "page.html")
    assert answer["sentence"].endswith("no flow carries data after.")


def test_captures_of_one_name_are_told_apart_by_their_folders(run, write_requests, tmp_path):
    for folder in ("old", "new"):
        (tmp_path / folder).mkdir()
        write_requests(tmp_path / folder / "sender.pcap")
    screen = run("compare", tmp_path / "old/sender.pcap", tmp_path / "new/sender.pcap").stdout
    assert "old/sender.pcap" in screen
    assert "new/sender.pcap" in screen
