"""`pathlens detect` on captures of real Linux TCP."""

import pytest

from pathlens.detect import PUBLISHED_TESTS, Settings


def test_three_streams_share_a_queue_and_the_fourth_does_not(ask, samples):
    answer = ask("detect", samples / "parallel-transfer.pcap.zst")
    port = {flow["id"]: flow["dst_port"] for flow in answer["flows"]}
    groups = [sorted(map(port.get, group["flows"])) for group in answer["groups"]]
    assert groups == [[5001, 5002, 5003], [5004]]
    for pair in answer["pairs"]:
        is_apart = 5004 in map(port.get, pair["flows"])
        assert pair["verdict"] == ("false-shared" if is_apart else "shared")
        assert list(pair["tests"]) == ["same-instant", *PUBLISHED_TESTS]


def test_twin_links_are_told_apart_with_the_cost_and_one_chosen_test(run, samples):
    text = run("detect", samples / "false-sharing.pcap.zst", "--test", "rfc8382").stdout
    assert "false-shared, disjoint" in text
    assert "Advice: keep their windows apart" in text
    assert "rfc8382" in text
    assert "trend-line" not in text


def test_one_flow_is_an_answer(run, samples):
    assert "takes two" in run("detect", samples / "bursty-loss.pcap.zst").stdout


@pytest.mark.parametrize(
    "option", ["--test=wavelet", "--rtt-ratio=nan", "--interval-level=90", "--pairs-among=1"]
)
def test_impossible_settings_are_bad_usage(run, samples, option):
    assert "error" in run("detect", samples / "false-sharing.pcap.zst", option, status=2).stderr


@pytest.mark.parametrize("level", ["0.9999999999999999", "1e-320"])
def test_any_possible_interval_level_gets_an_answer(ask, samples, level):
    answer = ask(
        "detect", samples / "false-sharing.pcap.zst", "--until=5", "--interval-level", level
    )
    assert answer["pairs"][0]["tests"]["delay-correlation"]["statistics"]["cross_low"] >= -1


def test_the_help_names_every_test_and_the_true_defaults(run):
    text = "".join(run("detect", "--help").stdout.split())
    defaults = Settings()
    assert all(name in text for name in PUBLISHED_TESTS)
    for value in (
        defaults.rtt_ratio,
        defaults.interval_level,
        defaults.pairs_among,
        defaults.max_flows,
    ):
        assert f"[default:{value}]" in text
