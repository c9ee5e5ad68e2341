"""A path's packets, as the models are fitted to them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pathlens.features import Flow, Traffic, losses_of
from pathlens.features.series import MARKS, Flags, Floats
from pathlens.fit.losses import DEFAULT_ROUND_TRIP_S
from pathlens.fit.options import FitOptions

#: A loss is modelled as systemic when that is more likely than not.
_LIKELY = 0.5
#: On a shorter path, losses this close still belong together.
_LEAST_ROUND_TRIP_S = 0.001


@dataclass(frozen=True)
class Packets:
    """In time order, less those that were lost for a cause that is not being modelled."""

    #: The largest flows, as many as the effort allows.
    flows: list[Flow]
    time_s: Floats
    lost: Flags
    #: For each flow's id, the times of its modelled losses.
    loss_times_s: dict[int, Floats]
    other_losses: int
    round_trip_s: float
    #: Set where the flows sent more than the effort allows.
    until_s: float | None


def read(traffic: Traffic, flows: Sequence[Flow], options: FitOptions) -> Packets:
    largest = sorted(flows, key=lambda flow: -flow.data_bytes)[: options.effort.most_flows_per_path]
    judged = [flow for flow in largest if flow.lost_segments is not None]
    if until_s := _affordable_until_s(judged, options.effort.most_packets):
        traffic = traffic.between(None, until_s)
    columns = (
        f"flow_id, (time_ns - {traffic.origin_ns}) / 1e9 AS time_s, "
        f"marks & {MARKS['lost']} > 0 AS lost"
    )
    rows = traffic.segment_columns(judged, columns)
    time_s, lost = rows["time_s"], rows["lost"]
    losses = np.flatnonzero(lost)
    losses = losses[np.argsort(time_s[losses], kind="stable")]
    owners, wanted = rows["flow_id"][losses], np.ones(len(losses), dtype=bool)
    if options.losses == "systemic":
        for flow, causes in zip(judged, losses_of(traffic, judged), strict=True):
            wanted[owners == flow.id] = causes.systemic > _LIKELY
    loss_times_s = {flow.id: time_s[losses[wanted & (owners == flow.id)]] for flow in judged}
    if not wanted.all():
        # Whether the path would have lost these too is unknown, so they are no trials at all.
        time_s, lost = np.delete(time_s, losses[~wanted]), np.delete(lost, losses[~wanted])
    if (time_s[1:] < time_s[:-1]).any():
        order = np.argsort(time_s, kind="stable")
        time_s, lost = time_s[order], lost[order]
    rtt_ms = base_rtt_ms(judged)
    round_trip_s = max(rtt_ms / 1e3, _LEAST_ROUND_TRIP_S) if rtt_ms else DEFAULT_ROUND_TRIP_S
    return Packets(largest, time_s, lost, loss_times_s, int((~wanted).sum()), round_trip_s, until_s)


def base_rtt_ms(flows: Sequence[Flow]) -> float | None:
    return min((flow.base_rtt_ms for flow in flows if flow.base_rtt_ms), default=None)


def _affordable_until_s(flows: Sequence[Flow], most_packets: int) -> float | None:
    """When the flows have sent `most_packets`, if each sends steadily; None if they never do."""
    if sum(flow.data_segments or 0 for flow in flows) <= most_packets:
        return None
    spans = [(flow.start_s, flow.start_s + flow.duration_s) for flow in flows]
    times_s = np.unique(spans)
    sent = sum(
        np.interp(times_s, span, (0, flow.data_segments or 0))
        for flow, span in zip(flows, spans, strict=True)
    )
    return float(np.interp(most_packets, sent, times_s))
