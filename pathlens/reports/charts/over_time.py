"""Throughput, delay, losses, reordering and limits over the capture's time."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, get_args

import numpy as np

from pathlens.analysis.findings import CAUSES, likeliest_causes
from pathlens.analysis.timeline import Bins, Lane, Timeline, round_up
from pathlens.diagnosis.terms import CAUSE_NAMES
from pathlens.features import Limit, Limits, Losses, Totals
from pathlens.features.series import Flags, Floats
from pathlens.reports.charts import palette
from pathlens.reports.charts.chart import Chart, Layer, Provenance, height_for
from pathlens.reports.charts.flow_key import FlowKey
from pathlens.reports.charts.palette import CAUSE_COLOURS
from pathlens.wording import duration

#: Throughput is averaged over enough time to hide the sender's bursts, within these counts.
SMOOTHING_RTTS = 4
RATE_STEPS = (30, 240)
#: A line is broken where it would cross more than this share of the axis without a sample.
LONGEST_BRIDGED_SHARE = 0.03

_LOSS_STYLES = {
    "congestion": ("congestion", CAUSE_COLOURS["congestion"]),
    "systemic": ("not congestion", CAUSE_COLOURS["systemic-loss"]),
    "policer": ("policer", CAUSE_COLOURS["policer"]),
}


def overview(timeline: Timeline, height_px: int) -> Chart:
    bins, lanes = timeline.bins, timeline.lanes
    time_s, total = _rate_mbps(bins, sum(it.data_bytes for it in lanes), _rate_step(timeline, bins))
    lossy_s = bins.middles_s[sum(lane.lost for lane in lanes) > 0]
    tick = np.full(len(lossy_s), -0.07 * total.max())
    layers = [
        Layer("band", palette.GREY, time_s, total, base=0 * total, opacity=0.25),
        Layer("line", palette.BLACK, time_s, total, "all flows", width=1.2),
        Layer("ticks", palette.RED, lossy_s, tick, "loss", tick / 4, opacity=0.6, width=1),
    ]
    return Chart("Throughput", ("measured",), "Mb/s", layers, height_px=height_px)


def throughput(timeline: Timeline, key: FlowKey) -> Chart:
    layers = []
    for lane, flow, name, colour in _styled(timeline.finest_lanes, key):
        time_s, mbps = _rate_mbps(lane.bins, lane.data_bytes, _rate_step(timeline, lane.bins))
        layers.append(Layer("line", colour, time_s, mbps, name, flow=flow))
    bins, step = timeline.bins, _rate_step(timeline, timeline.bins)
    # Bins shorter than a round trip would show the sender's bursts as peaks.
    if step > 1 and bins.width_s >= SMOOTHING_RTTS * _rtt_s(timeline) > 0:
        peaks = _rate_mbps(bins, sum(it.data_bytes for it in timeline.lanes), step, np.maximum)
        label = f"all flows' busiest {duration(bins.width_s, 1)}"
        layers.append(Layer("dashed", palette.BLACK, *peaks, label, flow=0, opacity=0.5))
    note = f"New data only, averaged over {duration(step * bins.width_s, 1)}{_unless(timeline)}."
    return Chart("Throughput of each flow", ("measured",), "Mb/s", layers, note=note)


def round_trips(timeline: Timeline, key: FlowKey) -> Chart:
    layers = list(_delays(timeline, key, "rtt_ms"))
    note = (
        f"The mean of each {duration(timeline.bins.width_s, 1)}{_unless(timeline)},"
        " shaded from lowest to highest."
    )
    why = "No segment could be matched with its ACK."
    return Chart("Round-trip time", ("measured",), "ms", layers, note=note, why_empty=why)


def queueing(timeline: Timeline, key: FlowKey) -> Chart:
    is_two_way = any(lane.flow and lane.flow.delay_source == "rtt" for lane in timeline.lanes)
    title = f"Queueing delay, {'there and back' if is_two_way else 'towards the receiver'}"
    layers = list(_delays(timeline, key, "queue_delay_ms"))
    return Chart(title, ("measured",), "ms", layers, why_empty="No segment could be timed.")


def losses(timeline: Timeline, examined: Mapping[int, Losses], totals: Totals) -> Chart:
    bins = timeline.bins
    counts = {cause: np.zeros(bins.count) for cause in CAUSES}
    for lost in examined.values():
        for cause, chosen in likeliest_causes(lost).items():
            counts[cause] += bins.tally(lost.time_s[chosen])
    rest = sum(lane.lost for lane in timeline.lanes) - sum(counts.values(), np.zeros(1))
    parts = [(counts[cause], None, *style) for cause, style in _LOSS_STYLES.items()]
    return Chart(
        "Losses",
        ("measured", "inferred"),
        "segments",
        list(_stacked(bins, [*parts, (rest, None, "undecided or not examined", palette.GREY)])),
        height_px=140,
        note=f"In each {duration(bins.width_s, 1)}, by the time of sending. The cause is inferred.",
        why_empty="The input does not show them." if totals.loss_rate is None else "None.",
    )


def loss_times(timeline: Timeline, key: FlowKey) -> Chart:
    """The evidence on flows behind one policer, which meet no queue."""
    lanes = [it for it in _styled(timeline.lanes, key) if it[1] and it[0].lost.any()]
    layers = []
    for row, (lane, flow, name, colour) in enumerate(lanes):
        time_s = lane.bins.middles_s[lane.lost > 0]
        top = np.full(len(time_s), row - 0.4)
        layers.append(Layer("ticks", colour, time_s, top + 0.8, name, top, flow=flow, width=1))
    return Chart(
        "When each flow lost segments",
        ("measured",),
        "",
        layers,
        height_px=height_for(len(lanes)),
        rows=[name for _, _, name, _ in lanes],
        note="Flows behind one policer lose segments together, whenever its bucket is empty.",
    )


def reordering(timeline: Timeline, key: FlowKey, totals: Totals) -> Chart:
    parts = [(it[0].reordered, *it[1:]) for it in _styled(timeline.lanes, key)]
    is_known = totals.reordered_segments is not None
    why = "None." if is_known else "The input does not show the order of arrival."
    vantages = {lane.flow.vantage for lane in timeline.lanes if lane.flow}
    source: Provenance = "inferred" if vantages & {"sender", "middle"} else "measured"
    layers = list(_stacked(timeline.bins, parts))
    return Chart("Reordering", (source,), "segments", layers, height_px=120, why_empty=why)


def limits(by_flow: Mapping[int, Limits], key: FlowKey) -> Chart:
    flows = [flow for flow, found in by_flow.items() if any(span.limit for span in found.spans)]
    layers = []
    for limit in get_args(Limit):
        label = CAUSE_NAMES[limit]
        spans = [
            (span.start_s, span.end_s, row)
            for row, flow in enumerate(flows)
            for span in by_flow[flow].spans
            if span.limit == limit
        ]
        start_s, end_s, row = np.array(spans).reshape(-1, 3).T
        colour = CAUSE_COLOURS[limit]
        layers.append(Layer("spans", colour, start_s, row + 0.4, label, row - 0.4, end_s))
    return Chart(
        "What held each flow back",
        ("inferred",),
        "",
        layers,
        height_px=height_for(len(flows)),
        rows=[key.name(flow) for flow in flows],
        why_empty="Not decidable for any of the main flows.",
    )


def _styled(lanes: list[Lane], key: FlowKey) -> Iterator[tuple[Lane, int, str, str]]:
    for lane in lanes:
        flow = lane.flow.id if lane.flow else 0
        yield lane, flow, key.name(flow) if flow else "other flows", key.colour(flow)


def _unless(timeline: Timeline) -> str:
    return " (less for a brief flow)" if timeline.close_ups else ""


def _rtt_s(timeline: Timeline) -> float:
    flows = (lane.flow for lane in timeline.lanes if lane.flow)
    return max(flow.rtt_mean_ms or flow.base_rtt_ms or 0.0 for flow in flows) / 1e3


def _rate_step(timeline: Timeline, bins: Bins) -> int:
    """In bins."""
    longest_s = (timeline.until_s - timeline.from_s) / RATE_STEPS[0]
    shortest_s = (bins.until_s - bins.from_s) / RATE_STEPS[1]
    step_s = round_up(max(min(SMOOTHING_RTTS * _rtt_s(timeline), longest_s), shortest_s))
    return math.ceil(step_s / bins.width_s - 1e-6)


def _rate_mbps(
    bins: Bins, data_bytes: Floats | int, step: int, reduce: np.ufunc = np.add
) -> tuple[Floats, Floats]:
    """As a staircase: two points for each step. A short last step joins the one before it."""
    starts = np.arange(0, max(bins.count - step // 2, 1), step)
    edges = np.append(starts, bins.count)
    widths = np.diff(edges) if reduce is np.add else 1
    rates = reduce.reduceat(data_bytes, starts) * 8e-6 / (widths * bins.width_s)
    return (bins.from_s + edges * bins.width_s).repeat(2)[1:-1], rates.repeat(2)


def _delays(
    timeline: Timeline, key: FlowKey, measure: Literal["rtt_ms", "queue_delay_ms"]
) -> Iterator[Layer]:
    for lane, flow, name, colour in _styled(timeline.finest_lanes, key):
        if flow:
            envelope = getattr(lane, measure)
            bridged_s = LONGEST_BRIDGED_SHARE * (timeline.until_s - timeline.from_s)
            kept = _with_gaps(envelope.mean, bridged_s / lane.bins.width_s)
            time_s = lane.bins.middles_s[kept]
            low, mean, high = (it[kept] for it in vars(envelope).values())
            yield Layer("band", colour, time_s, high, base=low, flow=flow, opacity=0.25)
            yield Layer("trail", colour, time_s, mean, name, flow=flow)


def _with_gaps(values: Floats, most_bridged: float) -> Flags:
    """The known values, and one NaN to break the line wherever a long stretch has none."""
    kept = np.isfinite(values)
    known = np.flatnonzero(kept)
    kept[known[:-1][np.diff(known) > max(1, most_bridged)] + 1] = True
    return kept


def _stacked(bins: Bins, parts: Sequence[tuple[Floats, int | None, str, str]]) -> Iterator[Layer]:
    base = np.zeros(bins.count)
    for counts, flow, label, colour in parts:
        some, top = counts > 0, base + counts
        from_s = bins.middles_s[some] - bins.width_s / 2
        yield Layer(
            "bars", colour, from_s, top[some], label, base[some], from_s + bins.width_s, flow
        )
        base = top
