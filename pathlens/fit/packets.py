"""A path's packets, as the models are fitted to them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from pathlens.features import Flow, Traffic, losses_of
from pathlens.features.series import MARKS, Flags, Floats, Integers
from pathlens.fit.checks.evidence import LEAST_CLUSTERS
from pathlens.fit.losses import DEFAULT_ROUND_TRIP_S
from pathlens.fit.models.schedule import Schedule
from pathlens.fit.options import FitOptions
from pathlens.store import queries

#: A loss is modelled as systemic when that is more likely than not.
_LIKELY = 0.5
#: On a shorter path, losses this close still belong together.
_LEAST_ROUND_TRIP_S = 0.001


@dataclass(frozen=True)
class Packets:
    """In time order, less those that were lost for a cause that is not being modelled."""

    #: The largest flows, as many as the effort allows.
    flows: list[Flow]
    sent: Schedule
    #: The numbers of those that were lost.
    lost: Integers
    #: For each flow's id, the times of its modelled losses.
    loss_times_s: dict[int, Floats]
    #: The times of the losses that are not modelled.
    other_losses_s: Floats
    round_trip_s: float
    #: Set where the flows sent more than the effort allows.
    until_s: float | None


def read(traffic: Traffic, flows: Sequence[Flow], options: FitOptions) -> Packets:
    largest = sorted(flows, key=lambda flow: -flow.data_bytes)[: options.effort.most_flows_per_path]
    judged = [flow for flow in largest if flow.lost_segments is not None]
    if until_s := _affordable_until_s(judged, options.effort.most_packets):
        traffic = traffic.between(None, until_s)
    verdicts = _verdicts(traffic, judged, options)
    total = max(1, min(sum(it.data_segments or 0 for it in judged), options.effort.most_packets))
    parts: list[Schedule] = []
    numbers, owners = [np.zeros(0, np.int64)], [np.zeros(0, np.int64)]
    packets, others_s = 0, [np.zeros(0)]
    for time_s, is_lost, flow_ids in _chunks(traffic, judged):
        is_trial = np.ones(len(time_s), dtype=bool)
        # Whether the path would have lost the others too is unknown, so they are no trials at all.
        is_trial[is_lost] = [next(verdicts[flow_id]) for flow_id in flow_ids[is_lost].tolist()]
        losses = np.flatnonzero(is_lost[is_trial])
        parts.append(Schedule.through(time_s[is_trial], losses, min(1.0, len(time_s) / total)))
        numbers.append(packets + losses)
        owners.append(flow_ids[is_lost & is_trial])
        packets += parts[-1].packets
        others_s.append(time_s[~is_trial])
    sent, lost, owner = Schedule.joined(parts), np.concatenate(numbers), np.concatenate(owners)
    times_s = sent.time_of(lost) if packets else np.zeros(0)
    loss_times_s = {flow.id: times_s[owner == flow.id] for flow in judged}
    rtt_ms = base_rtt_ms(judged)
    round_trip_s = max(rtt_ms / 1e3, _LEAST_ROUND_TRIP_S) if rtt_ms else DEFAULT_ROUND_TRIP_S
    return Packets(
        largest, sent, lost, loss_times_s, np.concatenate(others_s), round_trip_s, until_s
    )


def _verdicts(
    traffic: Traffic, flows: Sequence[Flow], options: FitOptions
) -> dict[int, Iterator[bool]]:
    """By flow id: whether each of its losses in turn is modelled."""
    if options.losses == "all":
        return {flow.id: repeat(True) for flow in flows}
    lossy = [flow for flow in flows if flow.lost_segments]
    causes = zip(lossy, losses_of(traffic, lossy) if lossy else [], strict=True)
    chances = {flow.id: losses.systemic for flow, losses in causes}
    thin = [id for id, own in chances.items() if len(own) < LEAST_CLUSTERS]
    least = dict.fromkeys(chances, _LIKELY)
    if len(thin) >= LEAST_CLUSTERS:
        least |= dict.fromkeys(
            thin, 1 - _systemic_share(np.concatenate([chances[id] for id in thin]))
        )
    return {id: iter(own > least[id]) for id, own in chances.items()}


def _systemic_share(chances: Floats) -> float:
    """The likeliest share of losses that were each judged alone, from even odds.

    Many thin flows know together what none does. With this share as the prior, a loss is more
    likely systemic than not if its own chance exceeds one less the share.
    """
    shares = np.linspace(0.02, 0.98, 49)
    known = chances[np.isfinite(chances), None]
    return float(shares[np.log(known * shares + (1 - known) * (1 - shares)).sum(axis=0).argmax()])


def _chunks(traffic: Traffic, flows: Sequence[Flow]) -> Iterator[tuple[Floats, Flags, Integers]]:
    """Each segment's time, whether it was lost and its flow's id, in time order."""
    columns = (
        f"flow_id, (time_ns - {traffic.origin_ns}) / 1e9 AS time_s, "
        f"marks & {MARKS['lost']} > 0 AS lost"
    )
    for rows in queries.segment_chunks(traffic.store, traffic.condition(flows), columns):
        order = np.lexsort((rows["flow_id"], rows["time_s"]))
        yield rows["time_s"][order], rows["lost"][order], rows["flow_id"][order]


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
