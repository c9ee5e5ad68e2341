"""Parallel streams between two hosts, seen as one transfer."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from pathlens.store import Flow

#: A connection with less than this share of the largest stream's data only controls the transfer.
CONTROL_SHARE = 0.01


@dataclass(frozen=True)
class Transfer:
    flows: tuple[Flow, ...]

    @property
    def data_bytes(self) -> int:
        return sum(flow.data_bytes for flow in self.flows)


def find_transfers(flows: Iterable[Flow]) -> list[Transfer]:
    """Largest first."""
    between = defaultdict(list)
    for flow in flows:
        between[flow.protocol, flow.src, flow.dst].append(flow)
    transfers = []
    for group in between.values():
        least_bytes = CONTROL_SHARE * max(flow.data_bytes for flow in group)
        transfers.append(Transfer(tuple(flow for flow in group if flow.data_bytes >= least_bytes)))
    return sorted(transfers, key=lambda transfer: -transfer.data_bytes)
