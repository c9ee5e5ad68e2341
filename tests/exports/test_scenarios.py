"""The public scenario: described or calibrated, then run, swept, recorded, saved and exported."""

import json
from pathlib import Path

import pytest

import pathlens
from pathlens import Change, Scenario, export, load_scenario
from pathlens.errors import PathlensError, PathlensWarning, UsageError
from pathlens.exports import TARGETS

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
