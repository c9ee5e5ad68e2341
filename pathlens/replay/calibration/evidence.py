"""The part of a capture that calibration reads: all of a small transfer, excerpts of a huge one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pathlens.features import Flow, FlowSeries, Traffic, losses_of
from pathlens.features.series import Flags, Floats
from pathlens.path.wiring import HEADER_BYTES
from pathlens.replay.calibration.send_buffer import buffered_flows

#: Segments are read from this many of the largest flows, and about this many in all.
MAX_FLOWS = 32
MAX_SEGMENTS = 600_000
#: A larger transfer is read at its start and in further excerpts, up to this many in all.
EXCERPTS = 4
#: A loss is put down to a cause that is at least this probable.
LIKELY = 0.5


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

    @property
    def series(self) -> list[FlowSeries]:
        return [series for excerpt in self.excerpts for series in excerpt]

    def congestion_losses(self) -> list[tuple[FlowSeries, Flags]]:
        return [(series, self._dropped(series)) for series in self.series]

    @cached_property
    def overflows(self) -> Floats:
        """At the first drop of each burst of them: how long the last segment before it waited, in
        seconds, and the bits that the transfer itself had sent in so long a time."""
        found = [np.empty((2, 0))]
        for excerpt in self.excerpts:
            sent = np.hstack([[it.time_s, it.length_bytes + HEADER_BYTES] for it in excerpt])
            sent_s, sizes = sent[:, np.argsort(sent[0], kind="stable")]
            bits = np.append(0, 8 * sizes.cumsum())
            for series in excerpt:
                known = np.flatnonzero(np.isfinite(series.queue_delay_ms))
                drops = np.flatnonzero(self._dropped(series))
                rtt_s = (series.flow.rtt_mean_ms or 0.0) / 1e3
                firsts = drops[np.diff(series.time_s[drops], prepend=-np.inf) > rtt_s]
                places = np.searchsorted(known, firsts) - 1
                before = known[places[places >= 0]]
                at_s, waited_s = series.time_s[before], series.queue_delay_ms[before] / 1e3
                start, end = np.searchsorted(sent_s, [at_s - waited_s, at_s], "right")
                found.append(np.array([waited_s, bits[end] - bits[start]]))
        return np.hstack(found)

    @property
    def is_underway(self) -> bool:
        """The transfer had begun before the capture, or before the part of it that is selected."""
        first = min(self.series, key=lambda series: series.time_s[0], default=None)
        return bool(first and (first.offset[0] > 0 or first.flow.handshake_seen is False))

    def _dropped(self, series: FlowSeries) -> Flags:
        return series.lost & np.isin(series.time_s, self.drops_s[series.flow.id])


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
    return Evidence(list(flows), excerpts, drops_s, early or 0.0, buffered_flows(traffic, flows))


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
