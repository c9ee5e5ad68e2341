"""What calibration found, how it knows, and what the capture cannot reveal."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

import numpy as np

from pathlens.fit import PathSettings
from pathlens.replay.calibration.capacity import Capacity
from pathlens.replay.calibration.measurement import Measurement
from pathlens.replay.calibration.selection import Hypothesis
from pathlens.replay.simulation.path import PathModel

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
        unknowns=[],
    )
    estimates.unknowns.extend(_unknowns(estimates, capacity))
    return estimates


def _source(override: object, otherwise: Provenance = "inferred") -> Provenance:
    return otherwise if override is None else "given"


def _unknowns(estimates: PathEstimates, capacity: Capacity) -> Iterator[str]:
    if estimates.capacity_mbps.source == "assumed":
        yield (
            f"No segments queued behind each other, so the capacity is only known to be at least"
            f" {capacity.mbps:,.4g} Mb/s. If you know it, add --assume capacity-mbps=RATE."
        )
    if estimates.buffer_packets.source == "assumed":
        yield "The buffer never overflowed, so its size is a usual one for such a path."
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
        yield (
            "The application is taken to offer the same total rate over any number of streams. If"
            " a send buffer held it back, give that size with --assume window-bytes=SIZE."
        )
