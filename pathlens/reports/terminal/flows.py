"""The table of flows, their events and reordering, and the capture's health."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType

from pathlens.features import Capture, Flow
from pathlens.features.events import Event
from pathlens.features.listing import FlowListing, ParallelTransfer
from pathlens.features.reordering import Reordering
from pathlens.reports.flow_lines import MOST_NAMED_FLOWS, media, path_delays
from pathlens.reports.terminal.console import labelled, table
from pathlens.wording import (
    UNKNOWN,
    counted,
    endpoint,
    flow_size,
    harmless,
    number,
    percent,
    protocol_name,
    rate,
    share,
    size,
)

#: JSON and tables keep the released value.
#: Addresses up to this long stay whole on a narrow terminal.
IPV4_PAIR_CHARS = 30
_VANTAGES = {
    "sender": "seen at sender",
    "receiver": "seen at receiver",
    "middle": "seen mid-path",
    "both": "seen at both ends",
}


def render(listing: FlowListing, most: int, flow_count: int | None = None) -> RenderableType:
    """Shows the `most` largest flows, of `flow_count` if the listing holds only some."""
    shown = sorted(listing.flows, key=lambda flow: -flow.data_bytes)[:most]
    parts: list[RenderableType] = [_flows(shown) if shown else "No flow carries data."]
    if left_out := (flow_count or len(listing.flows)) - len(shown):
        parts.append(f"... and {counted(left_out, 'smaller flow')}. --top N shows more.")
    if any(flow.limit == "systemic-loss" for flow in shown):
        parts.append("Systemic loss is what neither a full queue nor a policer caused.")
    notes = [(it.id, note([it])) for it in shown for note in (media, path_delays)]
    if rows := [(f"Flow {flow}", text) for flow, text in notes if text]:
        parts += ["", labelled(*rows)]
    if listing.transfers:
        parts += ["", labelled(*(("Transfer", _transfer(it)) for it in listing.transfers[:most]))]
    if listing.events is not None:
        parts += ["", _events(listing.events) if listing.events else "No loss or reordering."]
    if listing.reordering is not None:
        parts += ["", *_reordering(listing.reordering)]
    return Group(*parts, "", labelled(*_capture(listing.capture)))


def _flows(flows: Sequence[Flow]) -> RenderableType:
    """The headings name a flow's first line, and its second names itself."""
    result = table(">id", "from, to", ">data", ">lost", ">resent", ">round trip", "limit")
    if all(len(flow.src + flow.dst) <= IPV4_PAIR_CHARS for flow in flows):
        for column in result.columns[:-1]:
            column.no_wrap = True
    for flow in flows:
        lost, segments = flow.lost_segments, flow.data_segments
        cells = (
            (endpoint(flow.src, flow.src_port), endpoint(flow.dst, flow.dst_port)),
            (flow_size(flow.data_bytes), rate(flow.goodput_mbps) if _has_rate(flow) else ""),
            (number(lost), percent(lost / segments) if lost and segments else ""),
            (number(flow.retransmitted_segments), ""),
            (
                UNKNOWN if flow.rtt_min_ms is None else f"{_ms(flow.rtt_min_ms)} ms",
                "" if flow.queue_delay_ms is None else f"{_ms(flow.queue_delay_ms, '+')} queue",
            ),
            (flow.limit or UNKNOWN, _notes(flow)),
        )
        result.add_row(str(flow.id), *map("\n".join, cells))
    return result


def _has_rate(flow: Flow) -> bool:
    """One segment's bytes over the time to its ACK are no rate."""
    return flow.goodput_mbps is not None and flow.data_segments != 1


def _notes(flow: Flow) -> str:
    kind = "MPTCP" if flow.mptcp_token is not None else protocol_name(flow.protocol)
    notes = (
        kind != "TCP" and kind,
        flow.vantage and _VANTAGES[flow.vantage],
        flow.reordered_segments and f"{flow.reordered_segments:,} reordered",
        flow.spurious_retransmissions and counted(flow.spurious_retransmissions, "spurious resend"),
    )
    return ", ".join(str(note) for note in notes if note)


def _transfer(transfer: ParallelTransfer) -> str:
    def named(ids: list[int]) -> str:
        return ", ".join(map(str, ids[:MOST_NAMED_FLOWS])) + ", ..." * (len(ids) > MOST_NAMED_FLOWS)

    parts = [
        f"{harmless(transfer.src)} -> {harmless(transfer.dst)}",
        f"{counted(len(transfer.flows), 'stream')} ({named(transfer.flows)})",
        f"{size(transfer.data_bytes)} at {rate(transfer.goodput_mbps)}",
    ]
    if transfer.limit:
        parts.append(f"{transfer.limit} {share(transfer.limit_shares[transfer.limit])} of the time")
    if transfer.stragglers:
        parts.append(f"straggling: {named(transfer.stragglers)}")
    if transfer.control:
        parts.append(f"control: {named(transfer.control)}")
    return "; ".join(parts)


def _ms(value: float | None, sign: str = "") -> str:
    return UNKNOWN if value is None else f"{value:{sign}.{1 if value >= 1 else 2}f}"


def _events(events: Sequence[Event]) -> RenderableType:
    """Plain lines: there can be millions, and a table lays out every cell."""
    line = "{:>5} {:>12}  {:<23} {:>9} {:>9} {:>12}  {}".format
    rows = (
        line(
            it.flow,
            f"{it.time_s:.6f}",
            it.event,
            it.frame or UNKNOWN,
            it.resent_in_frame or UNKNOWN,
            it.stream_offset,
            it.rule,
        )
        for it in events
    )
    return "\n".join(
        [line("flow", "time s", "event", "frame", "resent in", "offset", "rule"), *rows]
    )


def _reordering(measures: Sequence[Reordering]) -> Iterator[RenderableType]:
    if not measures:
        yield "No segment was reordered."
        return
    result = table(">flow", ">reordered", ">extent", ">max", ">late ms", ">max", "basis")
    for it in measures:
        result.add_row(
            str(it.flow),
            percent(it.ratio),
            number(it.extent_median, 1),
            number(it.extent_max),
            _ms(it.late_time_median_ms),
            _ms(it.late_time_max_ms),
            it.basis,
        )
    yield result
    for it in measures:
        if spraying := it.spraying:
            yield (
                f"Flow {it.flow} is sprayed over paths {_ms(spraying.delay_gap_ms)} ms apart: "
                f"{percent(spraying.slow_share)} of its segments take the slower, and "
                f"{percent(spraying.switch_share)} switch path."
            )


def _capture(capture: Capture) -> Iterator[tuple[str, str]]:
    frames = f"{number(capture.frames)} frames in {number(capture.duration_s)} s"
    known = capture.tcp_connections
    connections = f", {counted(known, 'TCP connection')}" if known else ""
    filtered = f"; {capture.filtered_frames:,} filtered out" if capture.filtered_frames else ""
    yield "Capture", f"{frames}{connections}{filtered}"
    skips = (f"{packets:,} {harmless(reason)}" for reason, packets in capture.skipped.items())
    yield "Skipped", "; ".join(skips) or "nothing"
    for index, finding in enumerate(capture.health):
        effect = f". {finding.effect} {finding.advice or ''}" if finding.limits_answers else ""
        yield "" if index else "Health", finding.what + effect
