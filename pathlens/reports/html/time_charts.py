"""The charts on the report's time axis."""

import math
from collections.abc import Iterator, Mapping
from typing import Literal

import numpy as np

from pathlens.analysis.findings import CAUSES, likeliest_causes
from pathlens.analysis.results import Analysis
from pathlens.analysis.timeline import Lane, Timeline, TimeSequence, round_up
from pathlens.analysis.verdict import LIMIT_NAMES
from pathlens.features import Flow, Limit, Limits
from pathlens.features.series import Flags, Floats
from pathlens.reports.html import charts
from pathlens.reports.html.charts import Chart, Layer
from pathlens.wording import capitalised, duration, route

Names = Mapping[int, str]

#: Throughput is averaged over enough time to hide the sender's bursts, within these counts.
SMOOTHING_RTTS = 4
RATE_STEPS = (30, 240)
#: A line is broken where it would cross more than this share of the axis without a sample.
LONGEST_BRIDGED_SHARE = 0.03
#: A flow that lasts under this share of the axis is a few pixels wide.
BRIEF_SHARE = 0.02
ROW_PX = 22

LIMIT_COLOURS: dict[Limit, str] = {
    "application": charts.SKY,
    "receive-window": charts.ORANGE,
    "congestion": charts.BLUE,
    "systemic-loss": charts.RED,
    "policer": charts.PINK,
    "slow-start": charts.GREEN,
}
_CAUSES = {
    "congestion": ("congestion", charts.BLUE),
    "systemic": ("not congestion", charts.RED),
    "policer": ("policer", charts.PINK),
}
_EVENTS: dict[str, tuple[str, Literal["x", "triangle", "diamond"]]] = {
    "reordered": (charts.GREY, "diamond"),
    "resent": (charts.BLACK, "triangle"),
    "lost": (charts.RED, "x"),
}


def colours(analysis: Analysis) -> dict[int, str]:
    """Each main flow keeps its colour throughout the report."""
    return dict(zip((it.id for it in analysis.main_flows), charts.SERIES_COLOURS, strict=False))


def overview(analysis: Analysis, timeline: Timeline) -> Chart:
    step = _rate_step(analysis, timeline)
    time_s, total = _rate_mbps(timeline, sum(lane.data_bytes for lane in timeline.lanes), step)
    layers = [
        Layer("band", charts.BLUE, time_s, total, base=0 * total, opacity=0.15),
        Layer("line", charts.BLUE, time_s, total, "all flows"),
    ]
    lossy_s = timeline.time_s[sum(lane.lost for lane in timeline.lanes) > 0]
    tick = np.full(len(lossy_s), -0.07 * total.max())
    layers.append(Layer("rug", charts.RED, lossy_s, tick, "loss", base=tick / 4, opacity=0.6))
    return Chart("Throughput", ("measured",), "Mb/s", layers, height_px=240)


def series(analysis: Analysis, timeline: Timeline, names: Names) -> Iterator[Chart]:
    lanes = [
        (lane, names[lane.flow.id], colours(analysis)[lane.flow.id])
        if lane.flow
        else (lane, "other flows", charts.GREY)
        for lane in timeline.lanes
    ]
    yield _throughput(timeline, lanes, _rate_step(analysis, timeline))
    yield _delay(timeline, lanes, "rtt_ms")
    yield _delay(timeline, lanes, "queue_delay_ms")
    yield _losses(analysis, timeline)
    yield _reordering(analysis, timeline, lanes)
    yield _limits(analysis.limits, names)


def _rate_step(analysis: Analysis, timeline: Timeline) -> int:
    """In bins."""
    rtt_s = max(flow.rtt_mean_ms or flow.base_rtt_ms or 0.0 for flow in analysis.main_flows) / 1e3
    longest_s, shortest_s = ((timeline.until_s - timeline.from_s) / steps for steps in RATE_STEPS)
    step_s = round_up(max(min(SMOOTHING_RTTS * rtt_s, longest_s), shortest_s))
    return math.ceil(step_s / timeline.bin_s - 1e-6)


def _rate_mbps(
    timeline: Timeline, data_bytes: Floats | int, step: int, reduce: np.ufunc = np.add
) -> tuple[Floats, Floats]:
    """As a staircase: two points for each step. A short last step joins the one before it."""
    bins = len(timeline.time_s)
    starts = np.arange(0, max(bins - step // 2, 1), step)
    edges = np.append(starts, bins)
    widths = np.diff(edges) if reduce is np.add else 1
    rates = reduce.reduceat(data_bytes, starts) * 8e-6 / (widths * timeline.bin_s)
    return (timeline.from_s + edges * timeline.bin_s).repeat(2)[1:-1], rates.repeat(2)


def _throughput(timeline: Timeline, lanes: list[tuple[Lane, str, str]], step: int) -> Chart:
    layers = [
        Layer("line", colour, *_rate_mbps(timeline, lane.data_bytes, step), name)
        for lane, name, colour in lanes
    ]
    note = f"New data only, averaged over {duration(step * timeline.bin_s, 1)}."
    rtt_s = np.nanmax([0.0, *(lane.flow.rtt_mean_ms or 0 for lane, *_ in lanes if lane.flow)]) / 1e3
    # Bins shorter than a round trip would show the sender's bursts as peaks.
    if step > 1 and timeline.bin_s >= SMOOTHING_RTTS * rtt_s > 0:
        total = sum(lane.data_bytes for lane in timeline.lanes)
        peaks = _rate_mbps(timeline, total, step, np.maximum)
        label = f"all flows' busiest {duration(timeline.bin_s, 1)}"
        layers.append(Layer("dashed", charts.BLACK, *peaks, label, opacity=0.5))
    return Chart("Throughput of each flow", ("measured",), "Mb/s", layers, note=note)


def _delay(timeline: Timeline, lanes: list[tuple[Lane, str, str]], measure: str) -> Chart:
    layers = []
    for lane, name, colour in lanes:
        if lane.flow:
            envelope = getattr(lane, measure)
            kept = _with_gaps(envelope.mean)
            time_s, low, mean, high = (
                it[kept] for it in (timeline.time_s, *vars(envelope).values())
            )
            layers.append(Layer("band", colour, time_s, high, base=low, opacity=0.25))
            layers.append(Layer("trail", colour, time_s, mean, name))
    note = f"The mean of each {duration(timeline.bin_s, 1)}, shaded from lowest to highest."
    if measure == "rtt_ms":
        why = "No round trips: they are seen only where ACKs return, on the sender's side."
        return Chart("Round-trip time", ("measured",), "ms", layers, note=note, why_empty=why)
    title, why = "Queueing delay, towards the receiver", "No segment could be timed."
    if any(lane.flow and lane.flow.delay_source == "rtt" for lane in timeline.lanes):
        title = "Queueing delay, there and back"
    return Chart(title, ("measured",), "ms", layers, why_empty=why)


def _with_gaps(values: Floats) -> Flags:
    """The known values, and one NaN to break the line wherever a long stretch has none."""
    kept = np.isfinite(values)
    known = np.flatnonzero(kept)
    kept[known[:-1][np.diff(known) > max(1, LONGEST_BRIDGED_SHARE * len(values))] + 1] = True
    return kept


def _stacked(timeline: Timeline, parts: list[tuple[Floats, str, str]]) -> list[Layer]:
    layers, base = [], np.zeros(len(timeline.time_s))
    for counts, label, colour in parts:
        some, top = counts > 0, base + counts
        layers.append(Layer("stems", colour, timeline.time_s[some], top[some], label, base[some]))
        base = top
    return layers


def _losses(analysis: Analysis, timeline: Timeline) -> Chart:
    counts = {cause: np.zeros(len(timeline.time_s)) for cause in CAUSES}
    for losses in analysis.losses.values():
        for cause, chosen in likeliest_causes(losses).items():
            counts[cause] += timeline.count(losses.time_s[chosen])
    rest = sum(lane.lost for lane in timeline.lanes) - sum(counts.values(), np.zeros(1))
    parts = [(counts[cause], *style) for cause, style in _CAUSES.items()]
    layers = _stacked(timeline, [*parts, (rest, "undecided or not examined", charts.GREY)])
    why = "The input does not show losses." if analysis.totals.loss_rate is None else "None."
    note = f"In each {duration(timeline.bin_s, 1)}, by the time of sending. The cause is inferred."
    sources: tuple[charts.Provenance, ...] = ("measured", "inferred")
    return Chart("Losses", sources, "segments", layers, height_px=140, note=note, why_empty=why)


def _reordering(
    analysis: Analysis, timeline: Timeline, lanes: list[tuple[Lane, str, str]]
) -> Chart:
    layers = _stacked(timeline, [(lane.reordered, name, colour) for lane, name, colour in lanes])
    is_known = analysis.totals.reordered_segments is not None
    why = "None." if is_known else "The input does not show the order of arrival."
    at_sender = any(flow.vantage in ("sender", "middle") for flow in analysis.main_flows)
    source: charts.Provenance = "inferred" if at_sender else "measured"
    return Chart("Reordering", (source,), "segments", layers, height_px=120, why_empty=why)


def _limits(limits: Mapping[int, Limits], names: Names) -> Chart:
    flows = [flow for flow, found in limits.items() if any(span.limit for span in found.spans)]
    layers = []
    for limit, colour in LIMIT_COLOURS.items():
        spans = [
            (span.start_s, span.end_s, row)
            for row, flow in enumerate(flows)
            for span in limits[flow].spans
            if span.limit == limit
        ]
        start_s, end_s, row = np.array(spans).reshape(-1, 3).T
        label = LIMIT_NAMES[limit]
        layers.append(Layer("spans", colour, start_s, row + 0.4, label, row - 0.4, end_s))
    return Chart(
        "What held each flow back",
        ("inferred",),
        "",
        layers,
        height_px=34 + ROW_PX * len(flows),
        rows=[names[flow] for flow in flows],
        why_empty="Not decidable for any of the main flows.",
    )


def brief_flows(timeline: Timeline) -> list[Flow]:
    longest_s = BRIEF_SHARE * (timeline.until_s - timeline.from_s)
    return [it.flow for it in timeline.sequences if 0 < it.flow.duration_s < longest_s]


def time_sequence(timeline: Timeline, sequence: TimeSequence, name: str, colour: str) -> Chart:
    sent, flow = sequence.sent, sequence.flow
    unit, scale = "datagrams", 1.0
    if flow.protocol == "tcp":
        unit, scale = ("MB", 1e6) if flow.data_bytes >= 1e6 else ("kB", 1e3)
    passed = {"receiver": "arrived", "middle": "seen"}.get(flow.vantage or "", "sent")
    acked = np.isfinite(sent["rtt_s"])
    acked_s = (sent["time_s"] + sent["rtt_s"])[acked]
    layers = [
        Layer("trail", charts.GREY, acked_s, sent["place"][acked] / scale, "acknowledged"),
        Layer("trail", colour, sent["time_s"], sent["place"] / scale, passed, frames=sent["frame"]),
    ]
    for mark, (mark_colour, marker) in _EVENTS.items():
        rows = sequence.events[mark]
        time_s, place, frames = rows["time_s"], rows["place"] / scale, rows["frame"]
        layers.append(Layer("dots", mark_colour, time_s, place, mark, frames=frames, marker=marker))
    thinned = [
        f"one {what} in {stride:,}"
        for what, stride in (("segment", sequence.stride), ("mark", sequence.event_stride))
        if stride > 1
    ]
    note = f"{capitalised(' and '.join(thinned))} shown; the store holds all." if thinned else None
    title = f"Time-sequence of {name}, {route(flow)}"
    own_axis = "seconds, this flow only" if flow in brief_flows(timeline) else None
    return Chart(title, ("measured",), unit, layers, own_axis, 210, scale="fit", note=note)
