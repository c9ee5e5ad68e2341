"""`pathlens whatif` on captures of real Linux transfers."""

import json
import re

import pytest
from click import ClickException

from pathlens.cli.app import cli
from pathlens.errors import UsageError
from pathlens.fit import Bernoulli, ModelFile


@pytest.fixture
def capture(samples):
    return samples / "bloated-queue.pcap.zst"


def test_the_json_holds_the_path_the_baseline_and_the_prediction(ask, capture, samples):
    answer = ask("whatif", capture, "--aqm", "codel")
    neck = json.loads((samples / "scenarios/bloated-queue.json").read_text())["links"]["neck"]
    assert answer["path"]["capacity_mbps"]["value"] == pytest.approx(neck["mbps"], rel=0.02)
    assert answer["path"]["buffer_packets"]["value"] == pytest.approx(
        neck["buffer_packets"], rel=0.05
    )
    for key in ("goodput_mbps", "queue_delay_ms"):
        assert answer["baseline"][key] == pytest.approx(answer["observed"][key], rel=0.1)
    low, high = answer["prediction"]["goodput_range_mbps"]
    assert low < answer["prediction"]["goodput_mbps"] < high
    assert answer["prediction"]["queue_delay_ms"] < 10


def test_lists_and_spans_sweep_every_combination(ask, capture):
    sweep = ask("whatif", capture, "--until", 8, "--streams", "1..2", "--window-bytes", "16K,1M")[
        "sweep"
    ]
    asked = [(each["change"]["streams"], each["change"]["window_bytes"]) for each in sweep]
    assert asked == [(1, 16_384), (1, 2**20), (2, 16_384), (2, 2**20)]


def test_the_ranking_says_what_is_deployable_and_how_to_confirm_it(run, samples):
    text = run("whatif", samples / "bursty-loss.pcap.zst").stdout
    assert (
        text.index("Captured") < text.index("Replayed") < text.index("BBR") < text.index("PERT *")
    )
    assert re.search(r"BBR, on the sender, as root:\s+iperf3 -c 198.51.100.2", text)


def test_a_saved_model_can_be_assumed(ask, capture, tmp_path):
    ModelFile(Bernoulli(0.001)).save(tmp_path / "model.json")
    answer = ask(
        "whatif", capture, "--until", 8, "--streams", 2, "--assume", f"loss={tmp_path}/model.json"
    )
    assert answer["path"]["loss_rate"] == {"value": 0.001, "source": "given", "range": None}


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--streams 0", "streams must be from 1 to 1,000"),
        ("--streams 4..2", "write 2..4"),
        ("--streams 1..99999999999999999999", "at most 64 settings"),
        ("--streams many", "write it like"),
        ("--buffer-packets 1,500", "one number or a sweep; write 1500"),
        ("--capacity-mbps 10,000", "one number or a sweep"),
        ("--cc warp", "must be one of reno"),
        ("--capacity-mbps nan", "capacity-mbps must be"),
        ("--window-bytes 2G", "window-bytes must be"),
        ("--combined-j 10", "add --cc combined"),
        ("--pert-min-ms 8", "add --cc pert"),
        ("--cc pert --pert-min-ms 12", "must be under pert-max-ms"),
        ("--rtt-ms 0", "rtt-ms must be"),
        ("--links 10:1.2.3,10:5", "is no link"),
        ("--links 10:5", "the number of links"),
        ("--assume speed=1", "capacity-mbps"),
        ("--assume base-rtt-ms=fast", "no value for base-rtt-ms"),
        ("--assume loss=2", "between 0 and 1"),
    ],
)
def test_impossible_settings_are_refused_before_the_input_is_read(options, reason):
    with pytest.raises((UsageError, ClickException), match=reason):
        cli.main(["whatif", "absent.pcap", *options.split()], standalone_mode=False)


def test_the_links_are_those_that_detect_found(ask, samples):
    def others(name):
        return ask("whatif", samples / f"{name}.pcap.zst", "--streams", 3, "--until", 20)[
            "other_paths"
        ]

    assert len(others("false-sharing")) == 1
    assert not others("bloated-queue")
