"""What calibration found, how it knows, and what the capture cannot reveal."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Generic, Literal, TypeVar

import numpy as np

from pathlens.fit import PathSettings
from pathlens.path.controller import name_of
from pathlens.path.model import PathModel
from pathlens.replay.calibration.measurement import Measurement
from pathlens.replay.calibration.posterior import Posterior
from pathlens.wording import number

T = TypeVar("T")
#: `assumed` is a usual value where the capture is silent; `given` came from the user.
Provenance = Literal["measured", "inferred", "assumed", "given"]

#: The 95th percentile of the standard normal: ranges hold 90%.
Z_90 = 1.645
#: A choice that is less probable than this counts as assumed.
SURE = 0.8
#: So does an amount whose range spans this factor.
VAGUE_FACTOR = 1.3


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
    #: What the competing flows run, and from when to when they and the background are there.
    competing_cc: str | None = None
    others_s: tuple[float, float] | None = None
    short_flows_mbps: float | None = None
    reorder_rate: float | None = None
    #: The queue's length from which it marks, and each stream's cap on pacing.
    mark_packets: int | None = None
    pacing_mbps: float | None = None

    def path_settings(self) -> PathSettings:
        """For a model file, which carries nothing that was only assumed."""
        rate, buffer = self.capacity_mbps, self.buffer_packets
        return PathSettings(
            rate_mbps=None if rate.source == "assumed" else rate.value,
            rtt_ms=self.base_rtt_ms.value,
            buffer_packets=None if buffer.source == "assumed" else buffer.value,
        )


def structure(path: PathModel) -> dict[str, object]:
    """Its kind, apart from amounts."""
    return {
        "cc": name_of(path.cc),
        "aqm": path.aqm,
        "link": (bool(path.batch_wait_ms), bool(path.rate_factors)),
        "others": _kind_of_others(path),
        "passing": bool(path.others_from_s or path.others_until_s),
        "loss": (bool(path.loss), bool(path.policer)),
    }


def _kind_of_others(path: PathModel) -> str:
    if path.competing_flows:
        return "long flows"
    if path.background_mbps:
        return "traffic that ignores loss"
    return "short flows" if path.short_flows_mbps else "an idle path"


def describe(path: PathModel, posterior: Posterior, measured: Measurement) -> PathEstimates:
    """`path` is the one of the posterior's that stands for all."""
    given, paths = measured.given, posterior.paths

    def number(
        value: T, name: str, override: object, source: Provenance = "inferred"
    ) -> Estimate[T]:
        low, high = np.quantile([getattr(other, name) for other in paths], [0.05, 0.95]).tolist()
        low, high = min(low, getattr(path, name)), max(high, getattr(path, name))
        return Estimate(value, _source(override, source), (low, high) if low < high else None)

    def by_vote(name: str, override: object) -> Estimate[str]:
        value = getattr(path, name)
        share = fmean(getattr(other, name) == value for other in paths)
        return Estimate(
            name_of(value), _source(override, "inferred" if share >= SURE else "assumed")
        )

    held_packets = measured.course.timed[1].max(initial=0) / 1e3 * path.packets_per_s
    hidden_packets = path.hidden_queue_ms / 1e3 * path.packets_per_s
    drops = measured.evidence.has_overflowed
    has_filled = drops and path.buffer_packets < VAGUE_FACTOR * (held_packets + hidden_packets)
    windows = [stream.window_bytes for stream in measured.path.streams if stream.window_bytes]
    buffers = [stream.send_buffer.size_bytes for stream in path.streams if stream.send_buffer]
    rates_mbps = [
        path.capacity_mbps * it for it in (path.rate_factors.values if path.rate_factors else ())
    ]
    ack_delays = path.ack_path.extra_delay_ms
    back_ms = float(measured.course.return_queue_ms.mean()) if path.return_flows else None
    app_mbps = sum(stream.app_mbps or 0.0 for stream in path.streams)
    read_from = [
        (link.mbps, link.spread)
        for link in measured.links
        if link.spread and abs(path.capacity_mbps / link.mbps - 1) < 3 * link.spread
    ]
    source: Provenance = "assumed" if path.tested_mbps and not read_from else "inferred"
    capacity = number(path.capacity_mbps, "capacity_mbps", given.capacity_mbps, source)
    if path.tested_mbps and read_from and capacity.range:
        # Replays that never fill a link cannot narrow the doubt of its reading.
        (mbps, spread), (low_mbps, high_mbps) = read_from[0], capacity.range
        low_mbps = max(min(low_mbps, mbps * (1 - Z_90 * spread)), path.tested_mbps)
        capacity = replace(capacity, range=(low_mbps, max(high_mbps, mbps * (1 + Z_90 * spread))))
    least_rtt_ms = min(other.base_rtt_ms for other in paths)
    may_hide_queue = measured.path.base_rtt_ms > VAGUE_FACTOR * least_rtt_ms
    is_fitted = path.loss in (measured.path.loss, *measured.plausible_losses)
    loss_model = None
    if path.loss:
        own_title = "Bernoulli" if len(path.loss.initial) == 1 else "Gilbert"
        loss_model = measured.loss.title if is_fitted else own_title
    cc = by_vote("cc", given.cc)
    if posterior.has_strange_sender and not given.cc:
        cc = Estimate("unknown", "inferred")
    is_passing = path.others_from_s or path.others_until_s
    estimates = PathEstimates(
        capacity_mbps=capacity,
        base_rtt_ms=number(
            path.base_rtt_ms,
            "base_rtt_ms",
            given.base_rtt_ms,
            "assumed" if may_hide_queue else "measured",
        ),
        buffer_packets=number(
            path.buffer_packets,
            "buffer_packets",
            given.buffer_packets,
            "inferred" if has_filled or path.aqm == "red" else "assumed",
        ),
        aqm=by_vote("aqm", given.aqm),
        loss_rate=number(path.systemic_loss_rate, "systemic_loss_rate", given.loss),
        loss_model=Estimate(loss_model, _source(given.loss)),
        policer_mbps=Estimate(
            path.policer.rate_mbps if path.policer else None,
            "assumed" if path.policer and not measured.path.policer else "inferred",
        ),
        competing_flows=number(path.competing_flows, "competing_flows", given.competing_flows),
        background_mbps=number(path.background_mbps, "background_mbps", given.background_mbps),
        cc=cc,
        loss_recovery=Estimate(path.stack.recovery, "inferred"),
        window_bytes=Estimate(max(windows, default=None), _source(given.window_bytes, "measured")),
        app_mbps=Estimate(app_mbps or None, _source(given.app_mbps)),
        send_buffer_bytes=Estimate(max(buffers, default=None), "inferred"),
        capacity_at_least_mbps=path.tested_mbps,
        capacity_varies_mbps=(min(rates_mbps), max(rates_mbps)) if rates_mbps else None,
        shaper_burst_bytes=round(path.burst_bytes)
        if path.burst_bytes > 2 * path.packet_bytes
        else None,
        batch_wait_ms=path.batch_wait_ms or None,
        ack_batch_wait_ms=path.ack_path.batch_wait_ms or None,
        ack_queue_ms=fmean(ack_delays.values) if ack_delays else back_ms,
        link_jitter_ms=path.jitter_ms or None,
        flows=[flow.id for flow in measured.evidence.flows],
        unknowns=[],
        competing_cc=name_of(path.competing_cc) if path.competing_flows else None,
        others_s=(path.others_from_s, path.others_until_s or path.duration_s)
        if is_passing
        else None,
        short_flows_mbps=path.short_flows_mbps or None,
        reorder_rate=path.reordering.probability if path.reordering else None,
        mark_packets=path.mark_packets,
        pacing_mbps=path.streams[0].pacing_mbps,
    )
    estimates.unknowns.extend(_unknowns(estimates, measured))
    estimates.unknowns.extend(_doubts(paths))
    return estimates


def _source(override: object, otherwise: Provenance = "inferred") -> Provenance:
    return otherwise if override is None else "given"


def _unknowns(estimates: PathEstimates, measured: Measurement) -> Iterator[str]:
    if (tested_mbps := estimates.capacity_at_least_mbps) and not estimates.policer_mbps.value:
        basis = (
            "is a guess"
            if estimates.capacity_mbps.source == "assumed"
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
    if estimates.policer_mbps.source == "assumed":
        yield "No policer shows, but one that others share fits the losses as well as a bad link."
    if estimates.cc.source == "assumed":
        yield "More than one congestion control fits the sender; the ranges cover those that do."
    if estimates.cc.value == "unknown":
        yield "The sender is like none that is simulated, so the nearest stands in."
    if estimates.base_rtt_ms.source == "assumed":
        yield (
            "Competing flows may never have let the queue empty, so some of the least round trip"
            " may be their queue. Ping the idle path, and add --assume base-rtt-ms=RTT."
        )
    if estimates.others_s:
        yield "Other traffic is replayed as it came and went. Later it will differ."
    if estimates.app_mbps.value:
        yield "The application is taken to offer the same total rate over any number of streams."
    if measured.path.detour_ms:
        yield "The route changed. The replay changes its delay likewise, but keeps one bottleneck."


def _doubts(paths: Sequence[PathModel]) -> Iterator[str]:
    """Where the capture cannot tell two kinds of path apart, what would settle it."""
    (kind, count), *others = Counter(map(_kind_of_others, paths)).most_common()
    if count < SURE * len(paths):
        yield (
            f"The capture cannot tell {kind} from {others[0][0]}, and the ranges span both."
            " Capture a run with four streams, or add --assume competing-flows=N or"
            " --assume background-mbps=RATE."
        )
    low_mbps, high_mbps = np.quantile([path.capacity_mbps for path in paths], [0.05, 0.95])
    if high_mbps > VAGUE_FACTOR * low_mbps and not any(path.tested_mbps for path in paths):
        yield (
            f"The capture cannot tell a link of {number(low_mbps)} Mb/s from one of"
            f" {number(high_mbps)} Mb/s that others share, and the ranges span both. Capture when"
            " the path is idle, or add --assume capacity-mbps=RATE."
        )
