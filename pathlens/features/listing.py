"""The answer to `flows`: the capture, its flows, and the detail that was asked for."""

from dataclasses import dataclass

from pathlens.features.events import Event, events
from pathlens.features.health import Capture, describe_capture
from pathlens.features.reordering import Reordering, reordering
from pathlens.features.traffic import Traffic
from pathlens.store import Flow


@dataclass(frozen=True)
class FlowListing:
    capture: Capture
    flows: list[Flow]
    #: None unless asked for.
    events: list[Event] | None
    #: For the flows with reordered segments. None unless asked for.
    reordering: list[Reordering] | None


def list_flows(
    traffic: Traffic, *, with_events: bool = False, with_reordering: bool = False
) -> FlowListing:
    measures = (reordering(traffic, flow) for flow in traffic.flows if flow.reordered_segments)
    return FlowListing(
        capture=describe_capture(traffic),
        flows=traffic.flows,
        events=events(traffic) if with_events else None,
        reordering=[each for each in measures if each] if with_reordering else None,
    )
