"""The part of a capture that calibration reads: all of a small transfer, excerpts of a huge one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pathlens.features import Flow, FlowSeries, Traffic, losses_of
from pathlens.features.series import Floats
from pathlens.replay.calibration.send_buffer import buffered_flows

#: Segments are read from this many of the largest flows, and about this many in all.
MAX_FLOWS = 32
MAX_SEGMENTS = 600_000
#: A larger transfer is read at its start and in further excerpts, up to this many in all.
EXCERPTS = 4
#: A loss is put down to a cause that is at least this probable.
LIKELY = 0.5
LEAST_OVERFLOWS = 3


@dataclass(frozen=True)
class Evidence:
    flows: list[Flow]
    #: For each stretch of time, the flows that sent in it.
    excerpts: list[list[FlowSeries]]
    #: For each flow's id, when it sent the segments that congestion dropped.
    drops_s: dict[int, Floats]
    #: That the queue drops before it is full, over the flows by their losses; 0 without any.
    early_drop_probability: float
    #: The ids of the flows that a send buffer held back.
    buffered: set[int]
    #: The rate of the fastest short trains, in IP bytes.
    peak_mbps: float | None

    @property
    def series(self) -> list[FlowSeries]:
        return [series for excerpt in self.excerpts for series in excerpt]

    @cached_property
    def has_overflowed(self) -> bool:
        """Congestion caused most losses, or some at several times. One burst of systemic loss may
        fall on the longest queue by chance."""
        drops_s = np.concatenate([[], *self.drops_s.values()])
        lost = sum(flow.lost_segments or 0 for flow in self.flows if flow.id in self.drops_s)
        return 2 * len(drops_s) > lost or len(np.unique(drops_s.round())) >= LEAST_OVERFLOWS

    @property
    def is_underway(self) -> bool:
        """The transfer had begun before the capture, or before the part of it that is selected."""
        first = min(self.series, key=lambda series: series.time_s[0], default=None)
        return bool(first and (first.offset[0] > 0 or first.flow.handshake_seen is False))


def gather(traffic: Traffic, flows: Sequence[Flow]) -> Evidence:
    largest = sorted(flows, key=lambda flow: -flow.data_bytes)[:MAX_FLOWS]
    causes = zip(largest, losses_of(traffic, largest), strict=True)
    drops_s = {flow.id: lost.time_s[lost.congestion >= LIKELY] for flow, lost in causes}
    segments = sum(flow.data_segments or 0 for flow in largest)
    parts = [traffic]
    if segments > MAX_SEGMENTS:
        start_s = min(flow.start_s for flow in largest)
        end_s = max(flow.start_s + flow.duration_s for flow in largest)
        length_s = (end_s - start_s) * MAX_SEGMENTS / segments / EXCERPTS
        starts_s = _excerpt_starts(start_s, end_s, length_s, np.concatenate([*drops_s.values()]))
        parts = [traffic.between(at_s, at_s + length_s) for at_s in starts_s]
    excerpts = [
        [_on_its_way(s) for s in part.series_of(largest) if len(s.time_s)] for part in parts
    ]
    early = traffic.store.value(
        f"""SELECT weighted_avg(codel_probability + red_probability, lost_segments)
        FROM {traffic.only(largest).flow_rows} WHERE lost_segments > 0"""
    )
    excerpts = [excerpt for excerpt in excerpts if excerpt]
    totals = outline_evidence(traffic, flows)
    return replace(totals, excerpts=excerpts, drops_s=drops_s, early_drop_probability=early or 0.0)


def outline_evidence(traffic: Traffic, flows: Sequence[Flow]) -> Evidence:
    """What needs no segments."""
    peak = f"SELECT max(peak_rate_bps) / 1e6 FROM {traffic.only(flows).flow_rows}"
    buffered = buffered_flows(traffic, flows)
    return Evidence(list(flows), [], {}, 0.0, buffered, traffic.store.value(peak))


def _on_its_way(series: FlowSeries) -> FlowSeries:
    """Without the delays of overtaken segments, which are a detour's and not the queue's."""
    if not series.reordered.any():
        return series
    rtt_ms, queue_delay_ms = np.where(
        series.reordered, np.nan, [series.rtt_ms, series.queue_delay_ms]
    )
    return replace(series, rtt_ms=rtt_ms, queue_delay_ms=queue_delay_ms)


def _excerpt_starts(start_s: float, end_s: float, length_s: float, drops_s: Floats) -> list[float]:
    """Evenly spread, each moved to centre on the nearest overflow: that is where a buffer shows."""
    starts_s = [start_s]
    for centre_s in np.linspace(start_s, end_s, 2 * EXCERPTS + 1)[3::2].tolist():
        fresh_s = drops_s[np.abs(drops_s[:, None] - length_s / 2 - starts_s).min(axis=1) > length_s]
        if len(fresh_s):
            centre_s = float(fresh_s[np.abs(fresh_s - centre_s).argmin()])
        starts_s.append(centre_s - length_s / 2)
    return starts_s
