"""The public scenario: described or calibrated, then run, swept, recorded, saved and exported."""

import json
from pathlib import Path

import pytest

import pathlens
from pathlens import Change, Scenario, export, load_scenario
from pathlens.errors import PathlensError, UsageError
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
    [("capacity_mbps", -1), ("cc", '"; system("id"); "'), ("streams", []), ("buffer_packets", 0)],
)
def test_a_damaged_scenario_is_refused(key, value, tmp_path):
    document = json.loads(LOSSY.to_json())
    document["scenario"]["paths"][0][key] = value
    (tmp_path / "edited.json").write_text(json.dumps(document))

    with pytest.raises(PathlensError, match=r"edited\.json is damaged"):
        load_scenario(tmp_path / "edited.json")


@pytest.mark.parametrize(
    "settings",
    [{"capacity_mbps": 0}, {"loss": 2}, {"cc": "fast"}, {"streams": 0}, {"duration_s": -1}],
    ids=str,
)
def test_an_impossible_scenario_is_refused(settings):
    with pytest.raises(UsageError, match=next(iter(settings)).replace("capacity", "")):
        Scenario(**{"capacity_mbps": 10, "rtt_ms": 40, **settings})


def test_a_run_that_would_take_hours_is_refused():
    with pytest.raises(UsageError, match="million simulated packets"):
        Scenario(capacity_mbps=100_000, rtt_ms=40, duration_s=3600).run()
