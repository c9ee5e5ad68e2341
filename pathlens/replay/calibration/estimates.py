"""What calibration found, how it knows, and what the capture cannot reveal."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Generic, Literal, TypeVar

import numpy as np

from pathlens.fit import PathSettings
from pathlens.path.model import PathModel
from pathlens.replay.calibration.measurement import Measurement
from pathlens.replay.calibration.selection import Hypothesis
from pathlens.wording import number

T = TypeVar("T")
#: `assumed` is a usual value where the capture is silent; `given` came from the user.
Provenance = Literal["measured", "inferred", "assumed", "given"]

#: A choice that is less probable than this counts as assumed.
SURE = 0.8


@dataclass(frozen=True)
class Estimate(Generic[T]):
    value: T
    source: Provenance
    #: Holds 90% of the plausible paths; None for a name, or where they all agree.
    range: tuple[float, float] | None = None


@dataclass(frozen=True)
class PathEstimates:
    """The calibrated path. A limit whose value is None was not in force."""

    capacity_mbps: Estimate[float]
    base_rtt_ms: Estimate[float]
    buffer_packets: Estimate[int]
    aqm: Estimate[str]
    loss_rate: Estimate[float]
    loss_model: Estimate[str | None]
    policer_mbps: Estimate[float | None]
    competing_flows: Estimate[int]
    background_mbps: Estimate[float]
    cc: Estimate[str]
    #: `rack` as in Linux, or `sack` as in ns-3 and older stacks.
    loss_recovery: Estimate[str]
    window_bytes: Estimate[int | None]
    app_mbps: Estimate[float | None]
    send_buffer_bytes: Estimate[int | None]
    #: Where the link was never filled, the most that was sustained. Only this much is tested.
    capacity_at_least_mbps: float | None
    #: The lowest and highest rate, where it varies.
    capacity_varies_mbps: tuple[float, float] | None
    shaper_burst_bytes: int | None
    #: The mean wait for a batch, of data and of ACKs, and that in a queue on the ACKs' path.
    batch_wait_ms: float | None
    ack_batch_wait_ms: float | None
    ack_queue_ms: float | None
    #: The mean of a delay that varies whatever the load.
    link_jitter_ms: float | None
    #: The ids of the flows that it holds back.
    flows: list[int]
    #: What the capture cannot reveal, and what was done about it.
    unknowns: list[str]

    def path_settings(self) -> PathSettings:
        """For a model file, which carries nothing that was only assumed."""
        rate, buffer = self.capacity_mbps, self.buffer_packets
        return PathSettings(
            rate_mbps=None if rate.source == "assumed" else rate.value,
            rtt_ms=self.base_rtt_ms.value,
            buffer_packets=None if buffer.source == "assumed" else buffer.value,
        )


def describe(
    path: PathModel,
    members: Sequence[PathModel],
    measured: Measurement,
    weights: Mapping[Hypothesis, float],
) -> PathEstimates:
    given, capacity = measured.given, measured.capacity

    def number(
        value: T, name: str, override: object, source: Provenance = "inferred"
    ) -> Estimate[T]:
        low, high = np.quantile(
            [getattr(member, name) for member in members], [0.05, 0.95]
        ).tolist()
        return Estimate(value, _source(override, source), (low, high) if low < high else None)

    def by_vote(holds: Callable[[Hypothesis], bool]) -> Provenance:
        return "inferred" if sum(p for r, p in weights.items() if holds(r)) >= SURE else "assumed"

    queue_source = by_vote(lambda hypothesis: not hypothesis.queue.is_lower_bound)
    aqm_source = by_vote(
        lambda r: (
            r.queue.aqm == path.aqm and (r.queue.aqm, r.queue.is_lower_bound) != ("droptail", True)
        )
    )
    windows = [stream.window_bytes for stream in path.streams if stream.window_bytes]
    buffers = [stream.send_buffer.size_bytes for stream in path.streams if stream.send_buffer]
    rates_mbps = [
        path.capacity_mbps * it for it in (path.rate_factors.values if path.rate_factors else ())
    ]
    ack_delays = path.ack_path.extra_delay_ms
    app_mbps = sum(stream.app_mbps or 0.0 for stream in path.streams)
    capacity_source: Provenance = "assumed" if capacity.spread is None else "inferred"
    estimates = PathEstimates(
        capacity_mbps=number(
            path.capacity_mbps, "capacity_mbps", given.capacity_mbps, capacity_source
        ),
        base_rtt_ms=Estimate(path.base_rtt_ms, _source(given.base_rtt_ms, "measured")),
        buffer_packets=number(
            path.buffer_packets, "buffer_packets", given.buffer_packets, queue_source
        ),
        aqm=Estimate(path.aqm, _source(given.aqm, aqm_source)),
        loss_rate=number(path.systemic_loss_rate, "systemic_loss_rate", given.loss),
        loss_model=Estimate(measured.loss.title if path.loss else None, _source(given.loss)),
        policer_mbps=Estimate(path.policer.rate_mbps if path.policer else None, "inferred"),
        competing_flows=number(path.competing_flows, "competing_flows", given.competing_flows),
        background_mbps=number(path.background_mbps, "background_mbps", given.background_mbps),
        cc=Estimate(
            path.cc, _source(given.cc, by_vote(lambda hypothesis: hypothesis.cc == path.cc))
        ),
        loss_recovery=Estimate(path.stack.recovery, "inferred"),
        window_bytes=Estimate(max(windows, default=None), _source(given.window_bytes, "measured")),
        app_mbps=Estimate(app_mbps or None, _source(given.app_mbps)),
        send_buffer_bytes=Estimate(max(buffers, default=None), "inferred"),
        capacity_at_least_mbps=path.tested_mbps,
        capacity_varies_mbps=(min(rates_mbps), max(rates_mbps)) if rates_mbps else None,
        shaper_burst_bytes=round(capacity.burst_bytes) or None,
        batch_wait_ms=path.batch_wait_ms or None,
        ack_batch_wait_ms=path.ack_path.batch_wait_ms or None,
        ack_queue_ms=fmean(ack_delays.values) if ack_delays else None,
        link_jitter_ms=path.jitter_ms or None,
        flows=[flow.id for flow in measured.evidence.flows],
        unknowns=[],
    )
    estimates.unknowns.extend(_unknowns(estimates, measured))
    return estimates


def _source(override: object, otherwise: Provenance = "inferred") -> Provenance:
    return otherwise if override is None else "given"


def _unknowns(estimates: PathEstimates, measured: Measurement) -> Iterator[str]:
    if (tested_mbps := estimates.capacity_at_least_mbps) and not estimates.policer_mbps.value:
        basis = (
            "is a guess"
            if measured.capacity.spread is None
            else "rests on packet spacing, which a shaper can hide behind"
        )
        yield (
            f"The link was never filled, so its capacity is only known to be at least"
            f" {number(tested_mbps)} Mb/s. Any more {basis}, and ranges run down to what was seen."
            " If you know the rate, add --assume capacity-mbps=RATE."
        )
    if estimates.capacity_varies_mbps or estimates.ack_queue_ms:
        what = "link's rate" if estimates.capacity_varies_mbps else "queue on the ACKs' path"
        yield f"The {what} is replayed as it varied during the capture. Later it will differ."
    if estimates.buffer_packets.source == "assumed":
        yield "Too few drops show the buffer's size, so it is a usual one for such a path."
    if estimates.cc.source == "assumed":
        yield "More than one congestion control fits the sender; the ranges cover those that do."
    if estimates.competing_flows.value:
        yield (
            "Competing flows are counted as long flows with this transfer's round trip. If they"
            " never let the queue empty, the base round trip includes some of it."
        )
    if estimates.background_mbps.value:
        yield "The unseen background traffic is taken not to give way, though it may."
    if estimates.app_mbps.value:
        yield "The application is taken to offer the same total rate over any number of streams."
    if measured.path.detour_ms:
        yield "The route changed. The replay changes its delay likewise, but keeps one bottleneck."
