"""The answer to `flows`: the capture, its flows, and the detail that was asked for."""

from collections.abc import MutableSequence
from dataclasses import dataclass, fields
from typing import Self

from pathlens.features.events import Event, events
from pathlens.features.health import Capture, describe_capture
from pathlens.features.reordering import Reordering, reordering
from pathlens.features.traffic import Traffic
from pathlens.features.transfers import Transfer, find_transfers
from pathlens.ingest.streams import BULK_BYTES
from pathlens.store import Flow, Limit


@dataclass(frozen=True)
class ParallelTransfer:
    """A `Transfer` of several streams, with its flows given by id."""

    src: str
    dst: str
    flows: list[int]
    stragglers: list[int]
    control: list[int]
    start_s: float
    duration_s: float
    data_bytes: int
    goodput_mbps: float | None
    lost_segments: int | None
    limit: Limit | None
    limit_shares: dict[Limit, float]
    systemic_share: float | None

    @classmethod
    def of(cls, transfer: Transfer) -> Self:
        totals = vars(transfer.totals)
        values = {
            it.name: totals[it.name] if it.name in totals else getattr(transfer, it.name)
            for it in fields(cls)
        }
        for name in ("flows", "stragglers", "control"):
            values[name] = [flow.id for flow in values[name]]
        return cls(**values)


@dataclass(frozen=True)
class FlowListing:
    capture: Capture
    flows: MutableSequence[Flow]
    #: Those with several streams, one of them bulk, largest first.
    transfers: list[ParallelTransfer]
    #: None unless asked for.
    events: list[Event] | None
    #: For the flows with reordered segments. None unless asked for.
    reordering: list[Reordering] | None


def list_flows(
    traffic: Traffic,
    *,
    most: int | None = None,
    with_events: bool = False,
    with_reordering: bool = False,
) -> FlowListing:
    """With `most`, `flows` holds only so many of the largest."""
    reordered = traffic.flows_where("reordered_segments > 0") if with_reordering else []
    measures = (reordering(traffic, flow) for flow in reordered)
    return FlowListing(
        capture=describe_capture(traffic),
        flows=traffic.flow_table() if most is None else traffic.largest(most),
        transfers=[ParallelTransfer.of(it) for it in _parallel_transfers(traffic)],
        events=events(traffic) if with_events else None,
        reordering=[each for each in measures if each] if with_reordering else None,
    )


def _parallel_transfers(traffic: Traffic) -> list[Transfer]:
    """Only flows between the hosts of a bulk one become objects."""
    hosts = "list_sort([src, dst])"
    near = traffic.flows_where(
        f"""mptcp_token IS NOT NULL OR {hosts} IN (
            SELECT {hosts} FROM {traffic.flow_rows} WHERE data_bytes >= {BULK_BYTES}
        )"""
    )
    return [
        transfer
        for transfer in find_transfers(near)
        if len(transfer.flows) > 1 and any(it.data_bytes >= BULK_BYTES for it in transfer.flows)
    ]
