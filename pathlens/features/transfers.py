"""Parallel streams between two hosts, seen as one transfer."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import get_args

from pathlens import _core
from pathlens.features.totals import Totals, add_up
from pathlens.ingest.streams import BULK_BYTES, end_s, find_streams
from pathlens.store import Flow, Limit

#: A straggler has less than this share of the median stream's goodput...
STRAGGLER_GOODPUT_SHARE = 0.5
#: ...or takes this many times as long, and ends last.
STRAGGLER_DURATION_RATIO = 1.5


@dataclass(frozen=True)
class Transfer:
    """Its figures cover `flows` alone."""

    #: Its streams, in the order of their ids.
    flows: tuple[Flow, ...]
    #: Flows between the same hosts, either way, that lasted about as long but carried little.
    control: tuple[Flow, ...] = ()

    @property
    def src(self) -> str:
        return self.flows[0].src

    @property
    def dst(self) -> str:
        return self.flows[0].dst

    @property
    def start_s(self) -> float:
        return min(flow.start_s for flow in self.flows)

    @property
    def data_bytes(self) -> int:
        return sum(flow.data_bytes for flow in self.flows)

    @cached_property
    def totals(self) -> Totals:
        return add_up(self.flows)

    @property
    def limit_shares(self) -> dict[Limit, float]:
        """The share of all its streams' time under each limit."""
        whole_s = sum(flow.duration_s for flow in self.flows)
        shares: defaultdict[Limit, float] = defaultdict(float)
        for flow in self.flows:
            for limit, share in flow.limit_shares.items():
                shares[limit] += share * flow.duration_s / (whole_s or 1)
        return {limit: round(share, 4) for limit, share in shares.items()}

    @property
    def limit(self) -> Limit | None:
        """What held it back for longest, unless more time than that is unexplained."""
        return longest_limit(self.limit_shares)

    @property
    def systemic_share(self) -> float | None:
        """Of the losses whose cause could be judged."""
        judged = [
            (flow.systemic_share, flow.lost_segments)
            for flow in self.flows
            if flow.systemic_share is not None and flow.lost_segments
        ]
        lost = sum(count for _, count in judged)
        return round(sum(share * count for share, count in judged) / lost, 4) if lost else None

    @property
    def stragglers(self) -> tuple[Flow, ...]:
        """Streams far slower than the rest, or that kept the transfer waiting."""
        if max(flow.data_bytes for flow in self.flows) < BULK_BYTES:
            return ()
        goodputs_mbps = sorted(flow.goodput_mbps or 0 for flow in self.flows)
        # Of two streams, the faster is the yardstick for speed and the shorter for time.
        slow_mbps = STRAGGLER_GOODPUT_SHARE * goodputs_mbps[len(self.flows) // 2]
        durations_s = sorted(flow.duration_s for flow in self.flows)
        long_s = STRAGGLER_DURATION_RATIO * durations_s[(len(self.flows) - 1) // 2]
        usual_end_s = median(map(end_s, self.flows))
        usual_bytes = median(flow.data_bytes for flow in self.flows)

        def straggles(flow: Flow) -> bool:
            is_late = flow.duration_s > long_s and end_s(flow) > usual_end_s
            had_no_more = flow.data_bytes < STRAGGLER_DURATION_RATIO * usual_bytes
            return (flow.goodput_mbps or 0) < slow_mbps or (is_late and had_no_more)

        return tuple(filter(straggles, self.flows))


def longest_limit(shares: Mapping[Limit, float]) -> Limit | None:
    """The limit with the largest share of the time, unless more than that went to none."""
    limit: Limit | None = _core.longest_limit([shares.get(name, 0.0) for name in get_args(Limit)])
    return limit


def find_transfers(flows: Iterable[Flow]) -> list[Transfer]:
    """Largest first. Each flow is in exactly one, as a stream or as its control."""
    transfers = (Transfer(*streams) for streams in find_streams(flows))
    return sorted(transfers, key=lambda transfer: (-transfer.data_bytes, transfer.flows[0].id))
