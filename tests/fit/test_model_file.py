"""Saving, loading and sampling, and what a damaged file says."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from benchmarks.loss_models import EVERY_KIND, TWO_STATES
from pathlens.errors import PathlensError, PathlensWarning, UsageError
from pathlens.fit import (
    FittedTo,
    Hacker,
    Machine,
    Mmpp,
    ModelFile,
    PathSettings,
    Poisson,
    load_model,
)

MODELS = (*EVERY_KIND, Hacker(0.1, 0.2, (0.5, 2.0), (0.75, 0.25)))
FILE = ModelFile(
    TWO_STATES, MODELS[:2], FittedTo(packet_rate_per_s=800.0), PathSettings(rtt_ms=40.0)
)


def edited(**changes):
    return json.dumps(json.loads(FILE.to_json()) | changes).encode()


def mmpp(**changes):
    return edited(model=json.loads(FILE.to_json())["model"] | changes)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.kind)
def test_a_saved_model_samples_as_the_original(model, tmp_path):
    times = np.arange(2_000_000) / 1000
    ModelFile(model).save(tmp_path / "model.json")

    lost = load_model(tmp_path / "model.json").sample(times, seed=4)

    assert (lost == model.sample(times, seed=4)).all()
    assert (lost != model.sample(times, seed=5)).any()
    process = model.process()
    rates = {"poisson": 0.005, "pareto": 1 / 125.5}
    expected = process.loss_rate if isinstance(process, Machine) else rates[model.kind]
    assert lost.mean() == pytest.approx(expected, rel=0.12)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_saved_by_any_editor_reads_the_same(encoding, tmp_path):
    (tmp_path / "model.json").write_text(FILE.to_json(), encoding, newline="\r\n")

    assert load_model(tmp_path / "model.json") == FILE


def test_an_unknown_key_is_ignored_only_in_the_versions_that_allowed_it(tmp_path):
    (tmp_path / "model.json").write_bytes(edited(version=1, comment="the Geneva link"))

    with pytest.warns(PathlensWarning, match="comment is unknown"):
        assert load_model(tmp_path / "model.json") == FILE


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "not valid JSON"),
        (FILE.to_json().encode()[:200], "not valid JSON"),
        (b"\xd4\xc3\xb2\xa1\x02\x00\x04\x00", "not a pathlens model file"),
        (b"[" * 100_000, "not a pathlens model file"),
        (b'{"flows": []}', "not a pathlens model file"),
        (edited(version=4, model="unheard of"), "version 4 .* upgrade"),
        (edited(version="1"), "version must be a whole number"),
        (edited(model=None), "needs a kind"),
        (edited(model={"kind": "gilbert", "good_to_bad": 0.1}), "missing .*bad_to_good"),
        (edited(path={"rtt_ms": -1}), "rtt_ms must be above 0"),
        (edited(path={"rate_mbps": "1; reboot"}), "path.rate_mbps: Expected"),
        (edited(path={"rate_mpbs": 5}), "no key path.rate_mpbs"),
        (mmpp(loss_probabilities=[0, 25]), "between 0 and 1"),
        (mmpp(loss_probabilities=[0, float("nan")]), "between 0 and 1"),
        (mmpp(loss_probabilities=0.5), "Expected `array`"),
        (mmpp(rates_per_s=[[0, 1], [10]]), "square"),
        (mmpp(rates_per_s=[[-1, 1], [10, -10]]), "diagonal"),
        (mmpp(rates_per_s=[[0, 0], [10, 0]]), "reach every other"),
        (mmpp(rates_per_s=[[0, 10**400], [10, 0]]), "out of range"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_file_is_named_with_its_fault(content, complaint, tmp_path):
    (tmp_path / "model.json").write_bytes(content)

    with pytest.raises(PathlensError, match=f"model.json.*{complaint}") as caught:
        load_model(tmp_path / "model.json")
    assert not isinstance(caught.value, UsageError)


def test_the_documented_file_and_its_python_example_run(tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "methods/loss-models.md").read_text()
    blocks = dict(re.findall(r"```(json|python)\n(.*?)```", page, re.DOTALL))
    monkeypatch.chdir(tmp_path)
    Path("model.json").write_text(blocks["json"])

    exec(blocks["python"])

    assert capsys.readouterr().out.startswith("2-state MMPP Estimate(value=0.1")


@pytest.mark.parametrize("model", [Poisson(1e12), Mmpp.two_state(1e-9, 1e-9, 0.5)])
def test_a_run_too_large_to_sample_is_refused(model):
    with pytest.raises(UsageError, match="make it shorter"):
        model.sample([0.0, 100.0])


def test_a_failed_save_says_where(tmp_path):
    with pytest.raises(PathlensError, match=r"absent.* cannot be written"):
        FILE.save(tmp_path / "absent" / "model.json")
