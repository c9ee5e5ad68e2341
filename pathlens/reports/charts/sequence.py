"""A flow's time-sequence graph in tcptrace's colours, and its data in flight."""

import numpy as np

from pathlens.analysis.sequence import Points, TimeSequence
from pathlens.reports.charts import palette
from pathlens.reports.charts.chart import Chart, Layer, Marker
from pathlens.wording import capitalised, size

#: A window this many times the largest flight is no limit, and would flatten the rest.
FAR_WINDOW = 4
WINDOW_COLOUR = "#d9a800"

_MARKS: dict[str, tuple[str, str, Marker]] = {
    "reordered": ("reordered", palette.SKY, "diamond"),
    "lost": ("lost", palette.RED, "x"),
    "resent": ("resent", palette.RED, "triangle"),
    "timeout": ("timeout", palette.WINE, "inverted_triangle"),
    "zero-window": ("zero window", WINDOW_COLOUR, "square"),
    "window-probe": ("window probe", palette.INDIGO, "circle"),
}


def time_sequence(it: TimeSequence, name: str) -> Chart:
    unit, scale = _unit(it.flow.data_bytes) if it.flow.protocol == "tcp" else ("packets", 1.0)
    sent, held, far_bytes = it.sent, it.sacked, _far_window_bytes(it)
    layers = [
        Layer(
            "spans", palette.PURPLE, held.from_s, held.end / scale, "SACKed",
            base=held.start / scale, x_end=held.until_s, opacity=0.45,
        ),
        _steps(it.window_edge, scale, WINDOW_COLOUR, "receive window", sets_scale=not far_bytes),
        _steps(it.acknowledged, scale, palette.GREEN, "ACK"),
        Layer(
            "ticks", palette.BLACK, sent.time_s, sent.place / scale, "data",
            base=(sent.place - it.lengths) / scale, frames=sent.frame,
        ),
    ]  # fmt: skip
    for mark, (label, colour, marker) in _MARKS.items():
        time_s, place, frames = it.marks[mark]
        layers.append(
            Layer("dots", colour, time_s, place / scale, label, frames=frames, marker=marker)
        )
    thinned = [
        f"one {what} in {stride:,}"
        for what, stride in (("segment", it.stride), ("mark", it.mark_stride))
        if stride > 1
    ]
    notes = [f"{capitalised(' and '.join(thinned))} shown; --from and --until show more."]
    notes = notes if thinned else []
    if it.flow.vantage in ("receiver", "middle") and len(it.window_edge.place):
        notes.append("The window is as the sender knew it.")
    return Chart(
        f"Time-sequence of {name}",
        ("measured",),
        unit,
        layers,
        height_px=320,
        scale="fit",
        note=" ".join(notes) or None,
    )


def flight(it: TimeSequence, name: str) -> Chart:
    time_s, flight_bytes, frames = it.in_flight
    unit, scale = _unit(flight_bytes.max(initial=0))
    far_bytes = _far_window_bytes(it)
    layers = [
        _steps(it.allowed, scale, WINDOW_COLOUR, "the window allows", sets_scale=not far_bytes),
        Layer("specks", palette.BLACK, time_s, flight_bytes / scale, "in flight", frames=frames),
    ]
    note = "Sent, and neither acknowledged nor SACKed, after each segment."
    if far_bytes:
        note += f" The receive window, about {size(far_bytes)}, is mostly far above."
    elif not len(it.allowed.place):
        note += " Without the handshake, the window's scale is unknown."
    why = "The capture does not show which ACKs the sender had seen."
    title = f"Data in flight of {name}"
    return Chart(title, ("measured",), unit, layers, note=note, why_empty=why)


def _steps(points: Points, scale: float, colour: str, label: str, sets_scale: bool = True) -> Layer:
    return Layer("steps", colour, points.time_s, points.place / scale, label, sets_scale=sets_scale)


def _unit(largest_bytes: float) -> tuple[str, float]:
    return ("MB", 1e6) if largest_bytes >= 1e6 else ("kB", 1e3)


def _far_window_bytes(it: TimeSequence) -> float | None:
    if not len(it.allowed.place) or len(it.marks["zero-window"].place):
        return None
    usual_bytes = float(np.median(it.allowed.place))
    return usual_bytes if usual_bytes > FAR_WINDOW * it.in_flight.place.max() else None
