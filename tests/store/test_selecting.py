"""Choosing among an archive's captures: by label, by date and by prefix."""

import re
import shutil
from datetime import UTC, datetime, timedelta

import pytest

import pathlens
from pathlens.path.simulator import record
from pathlens.path.wiring import Capture, Connection, Link, Wiring

#: By name: the simulator's clock is ahead by so many days, and the capture has these labels.
CAPTURES = {
    "a": (0, ["cc=cubic", "site=db01"]),
    "b": (1, {"cc": "bbr", "site": "db01"}),
    "c": (2, ["cc=bbr", "baseline"]),
}
START = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("selecting")
    for name, (day, labels) in CAPTURES.items():
        flows = [Connection([0], [1], size_bytes=1, captured=False)] * day
        flows.append(Connection([0], [1], receiver_host=4 * day))
        capture = Capture("receiver", receiver_offset_s=day * 86_400)
        record(Wiring(2, [Link(5, 10, 50), Link(delay_ms=10)], flows), {folder / name: capture})
        pathlens.ingest_into(folder / "archive.duckdb", folder / name, labels=labels)
    return folder / "archive.duckdb"


def names(store, **selection):
    with pathlens.load(store, **selection) as trace:
        listing = trace.flows()
    found = "".join("abc"[flow.dst_port - 5001] for flow in listing)
    if "flows" not in selection:
        assert "".join(file[-1] for file in listing.capture.files) == found
    return found


def labels_in(store):
    with pathlens.load(store) as trace:
        return dict(trace.sql("SELECT name, labels FROM captures").fetchall())


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ({"labels": "cc=bbr"}, "bc"),
        ({"labels": "site"}, "ab"),
        ({"labels": "baseline"}, "c"),
        ({"labels": {"cc": "bbr", "site": "db01"}}, "b"),
        ({"labels": ["cc=bbr", "cc=cubic"]}, "abc"),
        ({"from_s": "2026-01-02T00:00Z"}, "bc"),
        ({"from_s": "2026-01-01T20:00-04:00", "until_s": START + timedelta(days=2)}, "b"),
        ({"from_s": "1970-01-01", "until_s": "2999-01-01"}, "abc"),
        ({"labels": "cc=bbr", "until_s": 10}, "b"),
        ({"flows": "198.51.100.0/29"}, "ab"),
        ({"flows": ["198.51.100.8/30", ":5001", "2001:db8::/32"], "labels": "cc"}, "ac"),
    ],
)
def test_a_selection_finds(archive, selection, expected):
    assert names(archive, **selection) == expected


def test_a_date_without_a_zone_is_local_and_cuts_as_seconds_do(archive, ask):
    zone = {"env": {"TZ": "<+02>-2"}}
    by_date = ask("flows", archive, "--until", "2026-01-01 02:00:01", **zone)
    until_s = START.timestamp() + 1 - by_date["capture"]["start_ns"] / 1e9
    assert by_date["flows"] == ask("flows", archive, "--until", until_s)["flows"]
    assert by_date["flows"][0]["duration_s"] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    ("selection", "complaint"),
    [
        ({"labels": "cc=reno"}, "No capture is labelled cc=reno"),
        ({"labels": "=bbr"}, "is not a label"),
        ({"from_s": "yesterday"}, "or a date such as"),
        ({"until_s": "nan"}, "or a date such as"),
        ({"until_s": "2025-06-01"}, "the start at 202"),
        ({"flows": "198.51.100.0/33"}, "A prefix looks like"),
        ({"flows": "10.0.0.0/8"}, "No flow matches"),
    ],
)
def test_a_mistaken_selection_is_explained(archive, selection, complaint):
    with pytest.raises(pathlens.UsageError, match=complaint):
        names(archive, **selection)


@pytest.mark.parametrize("name", ["copy.duckdb", "copy.parquet"])
def test_labels_are_copied_and_can_be_changed_later(archive, tmp_path, name):
    pathlens.ingest_into(tmp_path / name, archive)
    pathlens.ingest_into(tmp_path / name, archive.with_name("a"), labels=["cc=reno", "note=it's"])
    relabelled = {"a": {"cc": "reno", "note": "it's", "site": "db01"}}
    assert labels_in(tmp_path / name) == labels_in(archive) | relabelled


def test_a_capture_that_has_grown_keeps_its_labels(archive, tmp_path):
    capture, store = tmp_path / "growing", tmp_path / "store.duckdb"
    capture.write_bytes(archive.with_name("a").read_bytes()[:50_001])
    with pytest.warns(pathlens.PathlensWarning):
        pathlens.ingest_into(store, capture, labels="run=1")
    shutil.copy(archive.with_name("a"), capture)
    assert [it.outcome for it in pathlens.ingest_into(store, capture)] == ["replaced"]
    assert labels_in(store) == {"growing": {"run": "1"}}


def test_anonymizing_hides_labels_and_prefixes(archive, run, tmp_path):
    selection = {"labels": "site=db01", "flows": "198.51.100.4/30", "anonymize": True}
    with pathlens.load(archive, **selection) as trace:
        summary = trace.analyze().to_json()
        assert [flow.dst_port for flow in trace.flows()] == [5002]
    assert "db01" not in summary
    assert "site" not in summary
    assert "198.51" not in summary
    run("ingest", archive, "--db", tmp_path / "open.duckdb", "--anonymize", "--label", "study=1")
    labels = labels_in(tmp_path / "open.duckdb")["capture-3"]
    assert (labels.pop("study"), len(labels)) == ("1", 2)
    assert all(re.fullmatch(r"label-\d=(label-\d)?", "=".join(it)) for it in labels.items())
