"""A change to the transfer or its path."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import cycle, islice

from pathlens.errors import UsageError
from pathlens.path.bounds import check_fields
from pathlens.path.controller import Controller, name_of
from pathlens.path.model import Control, Discipline, PathModel, Stream, Topology
from pathlens.path.parallel import Parallel, ParallelLink
from pathlens.path.wiring import (
    HEADER_BYTES,
    LossChain,
    Policer,
    Reordering,
    SendBuffer,
    SplitMethod,
    SplitPolicy,
)

#: Linux wakes a writer once a third of its buffer is free.
WAKE_SHARE = 2 / 3
#: DCTCP keeps a link full if marks begin above a seventh of a bandwidth-delay product (Alizadeh et
#: al. 2010), and above one offloaded burst at its rate of 1 Gb/s, for which the paper takes 20.
DCTCP_MARK_BDPS = 1 / 7
DCTCP_MIN_MARK_PACKETS = 20
USUAL_POLICER_BURST_BYTES = 100_000
USUAL_REORDER_RTTS = 0.25
#: The settings that a path holds under the same name and with the same meaning.
_AS_GIVEN = (
    *("cc", "combined_j", "capacity_mbps", "buffer_packets", "aqm"),
    *("competing_flows", "competing_cc", "competing_rtt_ms", "others_from_s", "others_until_s"),
    *("background_mbps", "background_pulses", "short_flows_mbps", "return_flows", "return_mbps"),
)
#: Each of PERT's settings: its name in the simulator, and its value in the paper.
PERT_SETTINGS = {
    "pert_min_ms": ("min_threshold_ms", 5.0),
    "pert_max_ms": ("max_threshold_ms", 10.0),
    "pert_probability": ("max_probability", 0.05),
    "pert_decrease": ("decrease", 0.35),
}


@dataclass(frozen=True)
class Change:
    """What to do differently. Whatever is None stays as in the capture.

    Parameters
    ----------
    streams, cc
        How many streams replace the transfer's own, and their congestion control: a name, or a
        subclass of `Controller`.
    **settings
        Every other option of `pathlens whatif` that changes something, with underscores for its
        hyphens: `buffer_packets`, `aqm`, `rtt_ms`, `window_bytes`, `competing_flows`, `split`...

    Raises
    ------
    UsageError
        If a value is out of range, or two settings contradict each other.

    Examples
    --------
    >>> Change(streams=4, cc="bbr").options
    '--streams 4 --cc bbr'
    """

    #: This many streams replace the transfer's own.
    streams: int | None = None
    cc: Control | None = None
    #: Hacker's j, for `combined`; 2 unless given.
    combined_j: float | None = None
    buffer_packets: int | None = None
    aqm: Discipline | None = None
    #: Each stream's receive window.
    window_bytes: int | None = None
    capacity_mbps: float | None = None
    #: How packets are spread over parallel links, and for a dynamic method to what end.
    split: SplitMethod | None = None
    split_policy: SplitPolicy | None = None
    #: The base round trip of the nearest stream. The others keep their distance from it.
    rtt_ms: float | None = None
    #: The data that each stream's send buffer holds.
    send_buffer_bytes: int | None = None
    #: Independent loss in place of the path's systemic loss; 0 repairs the path.
    loss_rate: float | None = None
    #: For `pert`: the queueing delays at which its response begins and reaches `pert_probability`,
    #: and the share of the window that it gives up.
    pert_min_ms: float | None = None
    pert_max_ms: float | None = None
    pert_probability: float | None = None
    pert_decrease: float | None = None
    #: Whether a sender paces that would not by itself, and a cap on each stream; 0 lifts the cap.
    pacing: bool | None = None
    pacing_mbps: float | None = None
    #: Whether hosts and queue use ECN, and the queue's length from which it marks; 0 for none.
    ecn: bool | None = None
    mark_packets: int | None = None
    mtu_bytes: int | None = None
    #: A token bucket before the queue; a rate of 0 removes it.
    policer_mbps: float | None = None
    policer_burst_bytes: int | None = None
    #: Unseen long flows, and traffic that ignores loss, and when both are there.
    competing_flows: int | None = None
    competing_cc: Control | None = None
    competing_rtt_ms: float | None = None
    background_mbps: float | None = None
    background_pulses: bool | None = None
    others_from_s: float | None = None
    others_until_s: float | None = None
    short_flows_mbps: float | None = None
    #: Long flows that go the other way, and the rate of the link that they share with the ACKs.
    return_flows: int | None = None
    return_mbps: float | None = None
    #: The share of packets that are held back, and for how long.
    reorder_rate: float | None = None
    reorder_ms: float | None = None

    def __post_init__(self) -> None:
        check_fields(self)
        self._check_pert()
        if self.ecn is False and (self.mark_packets or self.cc == "dctcp"):
            raise UsageError("Marks need ECN; leave out --ecn off.")
        if self.split_policy and not self.split:
            raise UsageError("split-policy applies only to a split; add --split dch.")
        if self.combined_j is not None and self.cc != "combined":
            raise UsageError("combined-j applies only to the combined scheme; add --cc combined.")

    def _check_pert(self) -> None:
        for field in PERT_SETTINGS:
            name = field.replace("_", "-")
            if getattr(self, field) is not None and self.cc != "pert":
                raise UsageError(f"{name} applies only to PERT; add --cc pert.")
        low_ms, high_ms, *_ = self._pert_options.values()
        if low_ms >= high_ms:
            raise UsageError(f"pert-min-ms ({low_ms:g}) must be under pert-max-ms ({high_ms:g}).")

    @property
    def _pert_options(self) -> dict[str, float]:
        settings = PERT_SETTINGS.items()
        return {name: getattr(self, field) or default for field, (name, default) in settings}

    @property
    def options(self) -> str:
        """The change as options of `pathlens whatif`."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return " ".join(
            f"--{name.replace('_', '-')} {_typed(value)}"
            for name, value in values.items()
            if value is not None
        )

    def apply(self, topology: Topology) -> Topology:
        """A change to the bottleneck is made to each of them."""
        if self.split and topology.is_side_by_side:
            topology = Topology.of(as_parallel_links(topology))
        if self.streams is not None:
            topology = _restream(topology, self.streams)
        least_ms = min(path.base_rtt_ms for path in topology.paths)
        further_ms = (self.rtt_ms or least_ms) - least_ms
        return replace(
            topology, paths=tuple(self._on_path(it, further_ms) for it in topology.paths)
        )

    def _on_path(self, path: PathModel, further_ms: float) -> PathModel:
        given = {name: value for name in _AS_GIVEN if (value := getattr(self, name)) is not None}
        path = self._on_link(self._on_hosts(replace(path, **given)))
        if path.others_from_s >= (path.others_until_s or math.inf):
            raise UsageError("others-until-s must come after others-from-s.")
        for name in ("window_bytes", "send_buffer_bytes"):
            if (getattr(self, name) or math.inf) < path.mss_bytes:
                raise UsageError(
                    f"{name.replace('_', '-')} must hold a segment of {path.mss_bytes} bytes."
                )
        streams = tuple(self._on_stream(stream, further_ms) for stream in path.streams)
        return replace(path, streams=streams)

    def _on_stream(self, stream: Stream, further_ms: float) -> Stream:
        if size := self.send_buffer_bytes:
            stream = replace(stream, send_buffer=SendBuffer(size, int(WAKE_SHARE * size)))
        if self.pacing_mbps is not None or self.pacing is False:
            stream = replace(stream, pacing_mbps=self.pacing_mbps or None)
        return replace(
            stream,
            base_rtt_ms=stream.base_rtt_ms + further_ms,
            window_bytes=self.window_bytes or stream.window_bytes,
        )

    def _on_hosts(self, path: PathModel) -> PathModel:
        stack = path.stack
        if self.pacing is not None:
            stack = replace(stack, pacing=self.pacing)
        if self.ecn is not None or self.mark_packets or self.cc == "dctcp":
            stack = replace(stack, ecn=self.ecn is not False)
        return replace(
            path,
            stack=stack,
            mss_bytes=self.mtu_bytes - HEADER_BYTES if self.mtu_bytes else path.mss_bytes,
            pert_options=self._pert_options if self.cc == "pert" else path.pert_options,
        )

    def _on_link(self, path: PathModel) -> PathModel:
        if self.loss_rate is not None:
            loss = LossChain.independent(self.loss_rate) if self.loss_rate else None
            path = replace(path, loss=loss)
        if self.capacity_mbps:
            path = replace(path, tested_mbps=None)
        if self.mark_packets is not None:
            path = replace(path, mark_packets=self.mark_packets or None)
        elif self.cc == "dctcp" and path.aqm == "droptail" and not path.mark_packets:
            packets = max(math.ceil(DCTCP_MARK_BDPS * path.bdp_packets), DCTCP_MIN_MARK_PACKETS)
            path = replace(path, mark_packets=packets)
        return replace(
            path,
            policer=self._policer(path.policer),
            reordering=self._reordering(path),
            parallel=path.parallel and self._resplit(path.parallel),
        )

    def _policer(self, before: Policer | None) -> Policer | None:
        before = before or Policer(0, USUAL_POLICER_BURST_BYTES)
        rate_mbps = before.rate_mbps if self.policer_mbps is None else self.policer_mbps
        burst_bytes = self.policer_burst_bytes or before.burst_bytes
        return Policer(rate_mbps, burst_bytes) if rate_mbps else None

    def _reordering(self, path: PathModel) -> Reordering | None:
        before = path.reordering or Reordering(0, USUAL_REORDER_RTTS * path.base_rtt_ms)
        rate = before.probability if self.reorder_rate is None else self.reorder_rate
        return Reordering(rate, self.reorder_ms or before.delay_ms) if rate else None

    def _resplit(self, parallel: Parallel) -> Parallel:
        if parallel.is_bottleneck and (self.buffer_packets or self.aqm or self.capacity_mbps):
            raise UsageError("The links set capacity and queues; change them in the links file.")
        method, policy = self.split or parallel.method, self.split_policy or parallel.policy
        return replace(parallel, method=method, policy=policy)


def _typed(value: str | type[Controller] | float) -> str:
    """As it is written on the command line."""
    if isinstance(value, bool):
        return "on" if value else "off"
    return name_of(value) if isinstance(value, str | type) else f"{value:.10g}"


def as_parallel_links(topology: Topology) -> PathModel:
    """Bottlenecks side by side, taken as a router's links. Unseen flows are spread too."""
    paths, least_ms = topology.paths, min(path.base_rtt_ms for path in topology.paths)
    links = tuple(
        ParallelLink(
            str(place),
            path.capacity_mbps,
            path.base_rtt_ms - least_ms,
            path.systemic_loss_rate,
            path.buffer_packets,
        )
        for place, path in enumerate(paths, 1)
    )
    capacity_mbps = sum(path.capacity_mbps for path in paths)
    return PathModel(
        duration_s=topology.main.duration_s,
        streams=tuple(replace(stream, base_rtt_ms=least_ms) for stream in topology.streams),
        capacity_mbps=capacity_mbps,
        buffer_packets=sum(path.buffer_packets for path in paths),
        competing_flows=topology.competing_flows,
        competing_cc=topology.main.competing_cc,
        background_mbps=sum(path.background_mbps for path in paths),
        cc=topology.main.cc,
        stack=topology.main.stack,
        mss_bytes=topology.main.mss_bytes,
        jitter_ms=topology.main.jitter_ms,
        detour_ms=topology.main.detour_ms,
        ack_path=topology.main.ack_path,
        is_underway=topology.main.is_underway,
        parallel=Parallel(links, "static", losses=tuple(path.loss for path in paths)),
        tested_mbps=capacity_mbps * topology.tested_goodput_mbps / topology.max_goodput_mbps,
    )


def _deal_out(streams: Sequence[Stream], count: int) -> tuple[Stream, ...]:
    """The exchanges in turn over so many lasting connections, as if none depended on another."""
    exchanges = [exchange for stream in streams for exchange in stream.exchanges]
    like = replace(max(streams, key=lambda it: it.work_bytes or 0), start_s=0.0, after=None)
    hands = (tuple(exchanges[place::count]) for place in range(count))
    return tuple(replace(like, exchanges=hand) for hand in hands if hand)


def _restream(topology: Topology, count: int) -> Topology:
    """Each path gets one new stream while they last, and more by its share of the old."""
    paths = topology.paths[:count]
    counts = [1] * len(paths)
    for _ in range(count - len(paths)):
        counts[min(range(len(paths)), key=lambda it: counts[it] / len(paths[it].streams))] += 1
    own = topology.streams
    if topology.exchanges:
        return Topology.of(replace(topology.main, streams=_deal_out(own, count)))
    duration_s = topology.main.duration_s
    size_bytes = sum(stream.work_bytes or math.inf for stream in own) / count
    app_megabits = sum(
        (it.app_mbps or math.inf) * ((it.stop_s or duration_s) - it.start_s) for it in own
    )

    def like(stream: Stream) -> Stream:
        """They start together, and share what the application has."""
        return Stream(
            stream.base_rtt_ms,
            size_bytes=math.ceil(size_bytes) if math.isfinite(size_bytes) else None,
            app_mbps=app_megabits / duration_s / count if math.isfinite(app_megabits) else None,
            window_bytes=stream.window_bytes,
            send_buffer=stream.send_buffer,
            pacing_mbps=stream.pacing_mbps,
        )

    return Topology(
        tuple(
            replace(path, streams=tuple(map(like, islice(cycle(path.streams), own_count))))
            for path, own_count in zip(paths, counts, strict=True)
        ),
        frozenset(place for place in topology.behind_first if place < count),
    )
