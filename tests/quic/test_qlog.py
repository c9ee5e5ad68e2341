"""aioquic's log, as it writes it and as the other drafts would."""

import gzip
import json

import pytest

import pathlens
from tests.quic.network import START_S, largest_flow


def _as_written(log):
    return json.dumps(log, indent=1)


def _sequence(log, separator="\x1e"):
    trace = dict(log["traces"][0])
    events = trace.pop("events")
    header = {"qlog_version": "0.3", "qlog_format": "JSON-SEQ", "trace": trace}
    return "".join(f"{separator}{json.dumps(record)}\n" for record in (header, *events))


def _draft_01(log):
    """Events are arrays, times are in microseconds, and numbers are strings."""
    trace = log["traces"][0]
    for event in trace["events"]:
        data = event["data"]
        if "frames" in data:
            data["packet_type"] = data["header"].pop("packet_type")
            data["header"] |= {"packet_size": data.pop("raw")["length"]}
            for frame in data["frames"]:
                frame |= {key: str(frame[key]) for key in ("offset", "stream_id") if key in frame}
                frame |= {"length": frame.pop("raw", {}).get("length")}
                frame |= {"ack_delay": str(1000 * frame.get("ack_delay", 0))}
    trace["events"] = [
        [
            str(round(1000 * event["time"]) - START_S * 10**6),
            *event["name"].split(":"),
            event["data"],
        ]
        for event in trace["events"]
    ]
    trace["event_fields"] = ["relative_time", "category", "event", "data"]
    trace["configuration"] = {"time_units": "us"}
    trace["common_fields"]["reference_time"] = str(START_S * 10**6)
    return json.dumps(log | {"qlog_version": "draft-01"})


def _latest_draft(log):
    """Names begin with `quic`, and each time counts from the last."""
    trace, before_ms = log["traces"][0], 0
    for event in trace["events"]:
        event["name"] = "quic:" + event["name"].split(":")[1]
        event["time"], before_ms = event["time"] - before_ms, event["time"]
    trace["common_fields"]["time_format"] = "relative_to_previous_event"
    return json.dumps({"file_schema": "urn:ietf:params:qlog:file:contained", "traces": [trace]})


def _with_points(log):
    """As tools write it that know only one kind of number."""
    return json.dumps(json.loads(json.dumps(log), parse_int=float))


def _lines(log):
    return _sequence(log, "")


@pytest.mark.parametrize(
    "form", [_as_written, _sequence, _with_points, _lines, _draft_01, _latest_draft]
)
def test_a_log_gives_what_a_capture_with_keys_does(lossy, capture, tmp_path, form):
    (path := tmp_path / "server.qlog").write_text(form(lossy.qlog("server")))
    logged, captured = largest_flow(path), largest_flow(capture(lossy, "server", keys=True))
    for name in "vantage", "data_bytes", "data_segments", "lost_segments", "limit":
        assert getattr(logged, name) == getattr(captured, name)
    assert logged.rtt_mean_ms == pytest.approx(captured.rtt_mean_ms, abs=0.3)


def test_the_logs_of_both_ends_are_joined(lossy, tmp_path):
    (tmp_path / "server.qlog").write_text(_as_written(lossy.qlog("server")), encoding="utf-16")
    (tmp_path / "client.sqlog.gz").write_bytes(
        gzip.compress(_sequence(lossy.qlog("client")).encode())
    )
    with pathlens.load(tmp_path) as trace:
        assert [flow.vantage for flow in trace.flows().flows] == ["both"] * 2
        assert sum(flow.lost_segments for flow in trace.flows().flows) == lossy.drops


def test_ngtcp2s_log_agrees_with_its_capture_and_both_together_are_warned_of(samples):
    log, capture, keys = (
        samples / f"programs/quic-download.{kind}" for kind in ("sqlog.zst", "pcap.zst", "keys")
    )
    with pytest.warns(pathlens.PathlensWarning, match="counts twice"):
        trace = pathlens.load(log, capture, keylog=keys)
    with trace:
        assert [flow.lost_segments for flow in trace.flows() if flow.data_bytes > 1e6] == [25, 25]


def test_a_sequence_that_breaks_off_is_read_up_to_there(lossy, tmp_path):
    text = _sequence(lossy.qlog("server"))
    (path := tmp_path / "cut.sqlog").write_text(text[: text.index("\x1e", len(text) // 2) + 20])
    with pytest.warns(pathlens.PathlensWarning, match="its JSON breaks off in line"):
        assert 0.4 < largest_flow(path).data_bytes / lossy.answer_bytes < 0.6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"qlog_version": "0.3", "traces": [{"events": [{"key": "hunter2', "breaks off in line 1"),
        ('{"qlog_version": "0.3", "traces": "hunter2"}', "breaks off in line 1"),
        (
            '{"qlog_version": "0.3", "traces": [{"events": [1, {"time": 0}]}]}',
            "without packet_sent",
        ),
    ],
)
def test_a_log_without_packets_is_refused_without_being_quoted(tmp_path, text, message):
    (path := tmp_path / "bad.qlog").write_text(text)
    with pytest.raises(pathlens.PathlensError, match=rf"bad\.qlog.*{message}") as raised:
        pathlens.load(path)
    assert "hunter2" not in str(raised.value)
