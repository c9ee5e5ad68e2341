"""Charts, flows and events as the JSON that the page's scripts read."""

import shlex
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pathlens.analysis.event_log import EventLog
from pathlens.analysis.results import Analysis
from pathlens.reports.charts.chart import Chart
from pathlens.reports.charts.flow_key import FlowKey
from pathlens.wording import counted, harmless

#: Of the spread of a series. It places a packet to 10 µs in 100 s, and a byte in 10 MB.
SIGNIFICANT_DIGITS = 7
#: Times are whole nanoseconds.
MOST_DECIMALS = 9

#: In the order in which they are listed.
EVENT_NAMES = {
    "lost": "lost",
    "resent": "resent",
    "timeout": "resent on a timeout",
    "spurious": "spurious retransmission(s)",
    "reordered": "reordered",
    "ce-marked": "marked (ECN)",
    "zero-window": "zero window(s)",
    "window-probe": "window probe(s)",
    "syn-retry": "SYN(s) resent",
    "handshake-ignored": "handshake(s) ignored",
    "tls-unused": "closed with TLS unused",
    "reset": "reset(s)",
    "icmp-too-big": "ICMP too big",
    "icmp-unreachable": "ICMP unreachable",
    "icmp-time-exceeded": "ICMP time exceeded",
}


def chart(it: Chart) -> dict[str, Any]:
    layers = [
        {
            name: value if np.isscalar(value) else packed(value)
            for name, value in vars(layer).items()
            if value is not None
        }
        for layer in it.drawn
    ]
    axes = {"x_label": it.x_label, "y_label": it.y_label, "rows": list(it.rows)}
    return {**axes, "scale": it.scale, "layers": layers}


def packed(values: ArrayLike, decimals: int | None = None) -> dict[str, Any]:
    """As whole steps from one value to the next, which take half the room. Null is unknown."""
    array = np.asarray(values)
    known = np.isfinite(array)
    if decimals is None and array.dtype.kind == "f":
        spread = np.ptp(array[known]) if known.any() else 0.0
        decimals = min(SIGNIFICANT_DIGITS - int(np.log10(spread or 1.0)), MOST_DECIMALS)
    scale = 10.0 ** (decimals or 0)
    steps = np.full(len(array), None)
    steps[known] = np.diff((array[known] * scale).round().astype(np.int64), prepend=0)
    return {"scale": scale, "steps": steps.tolist()}


def traffic(analysis: Analysis, key: FlowKey) -> dict[str, Any]:
    capture, spans = analysis.capture, [analysis.span_s]
    spans += [(it.start_s, it.start_s + it.duration_s) for it in analysis.conversations]
    named = (it for it in (*analysis.flows, *analysis.sharing.flows) if it.id in key.names)
    names: dict[str, set[str]] = {}
    for talk in analysis.conversations:
        if talk.server_name:
            names.setdefault(talk.server, set()).add(talk.server_name)
    return {
        "names": [[host, sorted(own)] for host, own in names.items()],
        "span": analysis.span_s,
        "reach": [min(it[0] for it in spans), max(it[1] for it in spans)],
        "origin_ns": str(capture.start_ns or 0),
        "has_frames": capture.frames is not None,
        "is_clock_stepped": any(it.code == "clock-step" for it in capture.health),
        "input": input_name(analysis),
        "flows": {
            flow.id: {
                "name": key.name(flow.id),
                "colour": key.colour(flow.id),
                "protocol": flow.protocol,
                "ends": [[flow.src, flow.src_port], [flow.dst, flow.dst_port]],
            }
            for flow in named
        },
        "events": analysis.event_log and _events(analysis, analysis.event_log),
    }


def input_name(analysis: Analysis) -> str:
    """For a command to copy."""
    if len(analysis.capture.files) != 1:
        return "INPUT"
    name = harmless(PurePath(analysis.capture.files[0]).name)
    return shlex.quote(f"./{name}" if name.startswith("-") and name != "-" else name)


def frames_file(analysis: Analysis, set_id: int) -> str:
    """What a capture set's frame numbers count in. Nothing, if the input is a single file."""
    files = analysis.event_log.files if analysis.event_log else {}
    if sum(map(len, files.values())) < 2:
        return ""
    first, *later = files[set_id]
    name = harmless(PurePath(first).name)
    if sum(PurePath(paths[0]).name == PurePath(first).name for paths in files.values()) > 1:
        name = harmless(first)
    return f"{name} and the {counted(len(later), 'file')} after it" if later else name


def _events(analysis: Analysis, log: EventLog) -> dict[str, Any]:
    events = log.events
    columns = ("flow", "set_id", "protocol", "src", "src_port", "dst", "dst_port")
    senders = list(zip(*(events[name].tolist() for name in columns), strict=True))
    sender_places = {sender: place for place, sender in enumerate(dict.fromkeys(senders))}
    kinds = list(dict.fromkeys([*EVENT_NAMES, *events["kind"]]))
    return {
        "time_s": packed(events["time_s"], MOST_DECIMALS),
        "frame": packed(events["frame"]),
        "kind": [kinds.index(it) for it in events["kind"]],
        "sender": [sender_places[it] for it in senders],
        "kinds": [EVENT_NAMES.get(it, it) for it in kinds],
        "senders": list(sender_places),
        "files": {it: frames_file(analysis, it) for it in set(events["set_id"].tolist())},
        "thinned_from_s": log.thinned_from_s.tolist(),
        "stretch_s": log.stretch_s,
    }
