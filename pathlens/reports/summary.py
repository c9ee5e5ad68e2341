"""Lines on flows, their sharing and their loss, which the terminal and the HTML report share."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from pathlens.analysis.results import Analysis
from pathlens.detect import Sharing
from pathlens.detect.analysis import NO_DATA
from pathlens.diagnosis.terms import CAUSE_NAMES
from pathlens.diagnosis.verdict import TransferTotals
from pathlens.features import Flow, Reordering, Totals
from pathlens.features.selection import Selection
from pathlens.fit import PathFit
from pathlens.replay import Effect, Suggestion
from pathlens.reports.terminal.fit import headline
from pathlens.wording import (
    capitalised,
    counted,
    duration,
    harmless,
    number,
    percent,
    protocol_name,
    rate,
    size,
)

#: More flows than this in a group are counted rather than named.
MOST_NAMED = 4
MOST_GROUPS = 3


def flow_names(flows: Sequence[Flow]) -> dict[int, str]:
    """By id: the port that tells each of these flows from the others, or else its id."""
    if len({(flow.src, flow.dst) for flow in flows}) == 1:
        for side in ("dst_port", "src_port"):
            if len({getattr(flow, side) for flow in flows}) == len(flows):
                return {flow.id: f":{getattr(flow, side)}" for flow in flows}
    return {flow.id: f"#{flow.id}" for flow in flows}


def names_in(analysis: Analysis) -> dict[int, str]:
    """For every flow that an analysis draws or compares."""
    sharing = analysis.sharing
    compared = {flow for pair in sharing.pairs for flow in pair.flows}
    compared |= {flow for group in sharing.groups for flow in group.flows}
    compared = compared if len(analysis.main_flows) > 1 or analysis.has_groups else set()
    wanted = (
        compared | {it.id for it in analysis.main_flows} | {it.flow for it in analysis.findings}
    )
    flows = {it.id: it for it in (*analysis.flows, *sharing.flows) if it.id in wanted}
    return {flow: f"#{flow}" for flow in wanted} | flow_names([*flows.values()])


def extent(totals: Totals, noun: str = "flow") -> str:
    moved = counted(totals.flow_count, noun) + f", {size(totals.data_bytes)}" * bool(
        totals.data_bytes
    )
    if not totals.goodput_mbps:
        return moved
    return f"{moved} in {duration(totals.duration_s)}, {rate(totals.goodput_mbps)}"


def hosts(transfer: TransferTotals) -> str:
    return harmless(f"{transfer.src} -> {transfer.dst}")


def streams(transfer: TransferTotals) -> str:
    kinds = {"tcp": "stream", "iperf3": "iperf3 UDP stream", "quic": "QUIC flow"}
    return extent(
        transfer, kinds.get(transfer.protocol, f"{protocol_name(transfer.protocol)} stream")
    )


def stragglers(transfer: TransferTotals, names: Mapping[int, str]) -> str:
    late = transfer.stragglers
    if len(late) == 1:
        return f"Stream {names.get(late[0], f'#{late[0]}')} lags far behind the others"
    return f"{len(late):,} of the {transfer.flow_count:,} streams lag far behind the others"


def delay(totals: Totals) -> str:
    parts = [] if totals.base_rtt_ms is None else [f"{number(totals.base_rtt_ms)} ms base"]
    if totals.queue_delay_ms is not None:
        p95_ms = totals.queue_delay_p95_ms
        tail = "" if p95_ms is None else f" (p95 +{number(p95_ms, 2)})"
        parts.append(f"+{number(totals.queue_delay_ms, 2)} ms queueing{tail}")
    elif parts:
        parts.append("or less: queueing could not be timed")
    return ", ".join(parts) or "Unknown: no segment could be timed"


def loss(totals: Totals, reordering: Reordering | None) -> str:
    if totals.lost_segments is None:
        resent = totals.retransmitted_segments
        parts = ["Unknown", *[f"{counted(resent or 0, 'segment')} resent"] * bool(resent)]
    elif totals.lost_segments:
        episodes = counted(totals.loss_episodes or 1, "episode")
        lost = f"{counted(totals.lost_segments, 'segment')} in {episodes}"
        parts = [f"{percent(totals.loss_rate)} ({lost})"]
    else:
        parts = [f"No loss in {counted(totals.data_segments or 0, 'segment')}"]
    if totals.ce_marked_segments:
        parts.append(f"{counted(totals.ce_marked_segments, 'segment')} marked as congested (ECN)")
    if totals.spurious_retransmissions:
        parts.append(counted(totals.spurious_retransmissions, "spurious retransmission"))
    if totals.reordered_segments:
        spraying = reordering and reordering.spraying
        how = (
            f", sprayed over paths {number(spraying.delay_gap_ms, 2)} ms apart" if spraying else ""
        )
        parts.append(f"{totals.reordered_segments:,} reordered{how}")
    return "; ".join(parts)


def sharing(analysis: Analysis, names: Mapping[int, str]) -> str:
    result, flow_count = analysis.sharing, analysis.totals.flow_count
    if not analysis.has_groups:
        if len(analysis.main_flows) < 2:
            return "Does not apply: it takes two sizeable flows"
        reasons = Counter(each.reason for each in result.undecided).most_common(1)
        return f"Not decidable: {reasons[0][0] if reasons else 'too little evidence'}"
    at_first = replace(result, groups=result.timeline[0].groups) if result.timeline else result
    parts = list(_groups(at_first, names))
    if undecided := sum(each.reason != NO_DATA for each in result.undecided):
        parts.append(f"{undecided:,} undecided")
    if changes_s := [period.from_s for period in result.timeline[1:]]:
        parts.append(f"this changes at {' and '.join(map(number, changes_s[:MOST_GROUPS]))} s")
    among = f"of the largest {len(result.flows)}: " if len(result.flows) < flow_count else ""
    return capitalised(among + "; ".join(parts))


def _groups(result: Sharing, names: Mapping[int, str]) -> Iterator[str]:
    def named(flows: Sequence[int]) -> str:
        if len(flows) > MOST_NAMED:
            return counted(len(flows), "flow")
        return " ".join(names[flow] for flow in flows)

    shared = [group.flows for group in result.groups if len(group.flows) > 1]
    alone = [group.flows[0] for group in result.groups if len(group.flows) == 1]
    if len(shared) > MOST_GROUPS:
        yield f"{sum(map(len, shared)):,} flows share {len(shared):,} bottlenecks"
    else:
        for index, flows in enumerate(shared):
            yield f"{named(flows)} share {'another' if index else 'a bottleneck'}"
    if alone:
        own = "has its own" if len(alone) == 1 else "each have their own"
        yield f"{named(alone)} {own}{'' if shared else ' bottleneck'}"
    kinds = {pair.kind for pair in result.pairs}
    if "partial" in kinds:
        yield "some share only part of the path"
    if "rtt-mismatch" in kinds:
        yield "their round trips differ too much to share a window"


def model(analysis: Analysis) -> str:
    path = analysis.main_path
    if path is None:
        return "Withheld: no flow shows its losses"
    limit, lost = analysis.verdict.limit, analysis.totals.lost_segments or 0
    if path.withheld and limit in ("congestion", "policer") and 2 * path.lost_packets < lost:
        most = "most" if path.lost_packets else "the"
        return f"Withheld: {most} losses come from {CAUSE_NAMES[limit]}, not from the path itself"
    if path.model and not analysis.is_own(path):
        return f"{headline(path)}, on another path ({harmless(f'{path.src} -> {path.dst}')})"
    if path.model and (part := part_of_transfer(analysis, path)):
        return f"{headline(path)}, for {part}"
    return headline(path)


def part_of_transfer(analysis: Analysis, path: PathFit) -> str | None:
    """How many of the transfer's streams a fit is of, unless it is of all or of none."""
    streams = set(analysis.transfer.flows if analysis.transfer else ())
    own = streams & set(path.flows)
    return f"{len(own)} of the {len(streams)} streams" if own and own != streams else None


def predicted(effect: Effect) -> str:
    """The figure that a change improves, with its range."""
    if effect.verdict == "less-delay":
        low, high = (number(bound, 2) for bound in effect.queue_delay_range_ms)
        return f"{number(effect.queue_delay_ms, 2)} ms queueing ({low}-{high})"
    low, high = (number(bound, 2) for bound in effect.goodput_range_mbps)
    return f"{number(effect.goodput_mbps, 2)} Mb/s ({low}-{high})"


def selected(selection: Selection) -> str:
    parts = [] if selection.from_s is None else [f"from {selection.from_s:g} s"]
    parts += [] if selection.until_s is None else [f"until {selection.until_s:g} s"]
    parts += [f"flows matching {' or '.join(selection.flows)}"] * bool(selection.flows)
    parts += [f"labelled {' '.join(selection.labels)}"] * bool(selection.labels)
    return harmless(" ".join(parts))


def whatif(analysis: Analysis) -> str:
    """Why there is no prediction."""
    if analysis.transfer and analysis.transfer.protocol == "tcp":
        return f"Withheld: {harmless(analysis.whatif.withheld)}"
    return "Does not apply: it replays only TCP"


def outlook(suggestion: Suggestion) -> str:
    """What a helpful change would give."""
    effect = suggestion.prediction
    assert effect is not None
    if effect.verdict == "less-delay":
        queue, goodput = number(effect.queue_delay_ms, 2), number(effect.goodput_mbps, 2)
        return f"{suggestion.title}: {queue} ms of queueing at {goodput} Mb/s"
    return f"{suggestion.title}: {predicted(effect)}"
