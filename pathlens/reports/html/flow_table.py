"""The flow table as data. static/page.js sorts, filters and pages it."""

from collections.abc import Callable, Sequence
from typing import Any

from pathlens.features import Flow
from pathlens.wording import endpoint


def _loss_percent(flow: Flow) -> float | None:
    if flow.lost_segments is None or not flow.data_segments:
        return None
    return 100 * flow.lost_segments / flow.data_segments


#: Each column's heading, its format in page.js, and its value.
COLUMNS: tuple[tuple[str, str, Callable[[Flow], object]], ...] = (
    ("Flow", "text", lambda flow: f"#{flow.id}"),
    ("From", "text", lambda flow: endpoint(flow.src, flow.src_port)),
    ("To", "text", lambda flow: endpoint(flow.dst, flow.dst_port)),
    ("Data", "bytes", lambda flow: flow.data_bytes or None),
    ("Mb/s", "number", lambda flow: flow.goodput_mbps),
    ("Limit", "text", lambda flow: flow.limit),
    ("Lost", "count", lambda flow: flow.lost_segments),
    ("Lost %", "number", _loss_percent),
    ("RTT ms", "number", lambda flow: flow.base_rtt_ms),
    ("Queue ms", "number", lambda flow: flow.queue_delay_ms),
    ("Resent", "count", lambda flow: flow.retransmitted_segments),
    ("Spurious", "count", lambda flow: flow.spurious_retransmissions),
    ("Reordered", "count", lambda flow: flow.reordered_segments),
    ("Kind", "text", lambda flow: "mptcp" if flow.mptcp_token is not None else flow.protocol),
    ("Start s", "number", lambda flow: flow.start_s),
    ("For s", "number", lambda flow: flow.duration_s),
)
#: The column by which the table comes sorted.
SORTED_BY = "Data"


def data(flows: Sequence[Flow]) -> dict[str, Any]:
    rows = [
        [_rounded(value(flow)) for *_, value in COLUMNS]
        for flow in sorted(flows, key=lambda flow: -flow.data_bytes)
    ]
    return {"formats": [column[1] for column in COLUMNS], "rows": rows}


def _rounded(value: object) -> object:
    return round(value, 6 if value < 1 else 3) if isinstance(value, float) else value
