"""The public scenario: described or calibrated, then run, swept, recorded, saved and exported."""

import json
from pathlib import Path
from statistics import fmean

import pytest

import pathlens
from pathlens import Change, Scenario, export, load_scenario
from pathlens.errors import PathlensError, PathlensWarning, UsageError
from pathlens.exports import TARGETS
from pathlens.fit import Mmpp

LOSSY = Scenario(capacity_mbps=10, rtt_ms=40, loss=0.01, duration_s=20)
POLICED = Scenario(capacity_mbps=20, rtt_ms=30, policer_mbps=3, duration_s=15)
FORMAT_1 = Path(__file__).parents[1] / "compatibility/format-1/model.json"


def test_a_run_follows_its_seed():
    assert LOSSY.run(seed=1) == LOSSY.run(seed=1) != LOSSY.run(seed=2)


def test_a_sweep_runs_each_change_on_the_same_seeds():
    repaired = Change(loss_rate=0)
    runs = LOSSY.sweep([Change(), repaired], runs=2, seed=5)

    assert [(run.change, run.seed) for run in runs] == [
        (change, seed) for change in (Change(), repaired) for seed in (5, 6)
    ]
    assert runs[0] == LOSSY.run(seed=5)
    assert runs[0].loss_rate == pytest.approx(0.01, rel=0.4)
    assert runs[2].goodput_mbps == LOSSY.changed(repaired).run(seed=5).goodput_mbps > 9


def test_a_recording_shows_what_its_run_counted(tmp_path):
    run = LOSSY.record(tmp_path / "run.pcap")

    with pathlens.load(tmp_path / "run.pcap") as trace:
        (flow,) = trace.flows()
    assert flow.goodput_mbps == pytest.approx(run.goodput_mbps, rel=0.02)
    assert flow.lost_segments == pytest.approx(run.systemic_losses + run.congestion_losses, abs=2)


def test_a_saved_scenario_is_the_same_one(tmp_path):
    both = LOSSY.beside(POLICED)
    both.save(tmp_path / "both.json")

    loaded = load_scenario(tmp_path / "both.json")
    assert (loaded, loaded.run()) == (both, both.run())


def test_a_path_without_a_loss_model_is_saved_and_exported(run, tmp_path):
    capture, file = tmp_path / "policed.pcap", tmp_path / "path.json"
    captured = POLICED.record(capture)

    run("fit", capture, "--with-path", "-o", file)

    scenario = load_scenario(file)
    assert scenario.run().goodput_mbps == pytest.approx(captured.goodput_mbps, rel=0.05)
    assert scenario.run().policer_losses > 0
    with pathlens.load(capture) as trace:
        assert trace.scenario() == scenario
    assert run("export", capture, "--to", "ns3").stdout == run("export", file, "--to", "ns3").stdout
    assert "The policer is left out" in run("export", file, "--to", "netem").stderr
    with pytest.raises(PathlensError, match="read it with load_scenario"):
        pathlens.load_model(file)


@pytest.mark.parametrize("target", TARGETS)
def test_a_model_file_of_format_1_still_exports(target):
    assert "MMPP" in export(pathlens.load_model(FORMAT_1), target).text
    assert "MMPP" in export(load_scenario(FORMAT_1), target).text


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("capacity_mbps", -1),
        ("cc", '"; system("id"); "'),
        ("streams", []),
        ("buffer_packets", 0),
        ("bufer", 5),
    ],
)
def test_a_damaged_scenario_is_refused(key, value, tmp_path):
    document = json.loads(LOSSY.to_json())
    document["scenario"]["paths"][0][key] = value
    (tmp_path / "edited.json").write_text(json.dumps(document))

    with pytest.raises(PathlensError, match=r"edited\.json is damaged"):
        load_scenario(tmp_path / "edited.json")


@pytest.mark.parametrize(
    "settings",
    [
        {"capacity_mbps": 0},
        {"loss": 2},
        {"cc": "fast"},
        {"streams": 0},
        {"duration_s": -1},
        {"window_bytes": "4M"},
        {"streams": 2.5},
        {"rtt_ms": None},
    ],
    ids=str,
)
def test_an_impossible_scenario_is_refused(settings):
    with pytest.raises(UsageError, match=next(iter(settings)).replace("_", "-")):
        Scenario(**{"capacity_mbps": 10, "rtt_ms": 40, **settings})


def test_an_edit_to_a_saved_scenario_reaches_runs_and_every_target(run, tmp_path):
    document, file = json.loads(LOSSY.to_json()), tmp_path / "edited.json"
    document["model"]["loss_probability"] = 0.03
    document["scenario"]["paths"][0]["capacity_mbps"] = 7
    file.write_text(json.dumps(document))

    assert "7.00 Mb/s" in str(load_scenario(file))
    assert load_scenario(file).run().loss_rate == pytest.approx(0.03, rel=0.3)
    assert pathlens.load_model(file).path.rate_mbps == 7
    assert "random 3%" in run("export", file, "--to", "netem").stdout
    assert "random 3%" in run("export", file, "--to", "netns").stdout


def test_the_copies_in_a_file_of_format_2_are_compared(tmp_path):
    document = json.loads((FORMAT_1.parents[1] / "format-2/model.json").read_text())
    document["path"]["rate_mbps"] = 5
    document["model"]["loss_probabilities"][1] = 0.9
    (tmp_path / "old.json").write_text(json.dumps(document))

    with pytest.warns(PathlensWarning, match="disagrees with `path.rate_mbps` and `model`"):
        assert "50.0 Mb/s" in str(load_scenario(tmp_path / "old.json"))


def test_whatif_takes_a_scenario(run, ask, tmp_path):
    LOSSY.save(tmp_path / "lossy.json")

    assert ask("whatif", tmp_path / "lossy.json", "--cc", "bbr")["prediction"]["gain"] > 2
    assert "BBR" in run("whatif", tmp_path / "lossy.json").stdout


def test_a_run_that_would_take_hours_is_refused():
    with pytest.raises(UsageError, match="million simulated packets"):
        Scenario(capacity_mbps=100_000, rtt_ms=40, duration_s=3600).run()


def ten(**settings):
    return Scenario(**{"capacity_mbps": 10, "rtt_ms": 40, "duration_s": 20, **settings})


@pytest.mark.parametrize(
    ("settings", "least_mbps", "most_mbps"),
    [
        ({"streams": 3, "pacing_mbps": 2}, 5.6, 6),
        ({"background_mbps": 4, "background_pulses": False}, 5.5, 6),
        ({"background_mbps": 4, "others_from_s": 5, "others_until_s": 10}, 8.2, 8.9),
        ({"competing_flows": 3, "others_from_s": 10}, 5.5, 7.5),
        ({"short_flows_mbps": 4}, 4.5, 6.5),
        ({"return_flows": 1, "return_mbps": 1}, 1, 8.5),
        ({"mtu_bytes": 9000}, 9.7, 10),
        ({"policer_mbps": 3, "competing_flows": 1}, 0.8, 2.2),
    ],
    ids=str,
)
def test_each_setting_has_its_effect_and_is_saved(settings, least_mbps, most_mbps, tmp_path):
    scenario = ten(**settings)
    scenario.save(tmp_path / "path.json")

    assert least_mbps < scenario.run().goodput_mbps < most_mbps
    assert load_scenario(tmp_path / "path.json") == scenario


def test_dctcp_fills_the_link_with_a_short_queue_and_no_loss():
    deep = ten(rtt_ms=4, capacity_mbps=100, buffer_packets=500, duration_s=3)
    plain, dctcp = deep.sweep([Change(), Change(cc="dctcp")], runs=1)

    assert dctcp.goodput_mbps > 0.97 * plain.goodput_mbps
    assert dctcp.queue_delay_ms == pytest.approx(20 * 0.12, rel=0.3)
    assert (dctcp.loss_rate, plain.queue_delay_ms > 30) == (0, True)


def test_heavy_bursts_cost_what_they_cost_linux():
    """Ten runs of Linux 6.1 on this path gave 3.35 Mb/s, with a standard error of 0.17."""
    bursts = ten(rtt_ms=50, buffer_packets=60, duration_s=60, loss=Mmpp.two_state(0.7, 0.1, 0.3))
    runs = bursts.sweep([Change()], runs=30)

    assert fmean(run.goodput_mbps for run in runs) == pytest.approx(3.35, rel=0.15)


def test_a_program_says_which_settings_it_leaves_out():
    odd = ten(duration_s=3, short_flows_mbps=2, reorder_rate=0.01, return_flows=1, pacing_mbps=5)
    said = " ".join(export(odd, "netns").caveats)

    for words in ("Short flows", "Reordering", "go the other way", "cap on pacing"):
        assert words in said


def test_a_scenario_is_recorded_twice_to_one_file(tmp_path):
    brief = ten(duration_s=1)
    assert brief.record(tmp_path / "run.pcap") == brief.record(tmp_path / "run.pcap")
