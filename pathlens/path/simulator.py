"""Running wirings in the native simulator."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Any, TypeVar

import msgspec
import numpy as np

from pathlens import _core
from pathlens.errors import PathlensError, UsageError
from pathlens.features.series import Flags, Floats, Integers
from pathlens.machine import cores
from pathlens.path.controller import Controller
from pathlens.path.wiring import HEADER_BYTES, Capture, Wiring

_Result = TypeVar("_Result")
_Controllers = list[tuple[int, int, Controller]]


@dataclass(frozen=True)
class Sample:
    """A flow's running totals, and its window, at one instant."""

    delivered_bytes: int
    arrived_segments: int
    queued_ms: float
    cwnd_segments: float


@dataclass(frozen=True)
class FlowOutcome:
    """One flow's counts from the end of the warm-up."""

    #: Transmissions, resent ones included.
    sent_segments: int
    retransmitted_segments: int
    #: Transmissions that reached the receiver.
    arrived_segments: int
    #: Arrivals of data that had arrived before.
    duplicate_segments: int
    reordered_segments: int
    #: Transmissions that took another of a router's parallel links than the one before.
    path_switches: int
    ce_marked_segments: int
    congestion_losses: int
    systemic_losses: int
    policer_losses: int
    #: Losses less than a round trip apart form one episode, as in a capture.
    loss_episodes: int
    #: Losses within a round trip of the first form one event (RFC 5348).
    loss_events: int
    #: Window reductions for loss or ECN, apart from timeouts.
    recoveries: int
    timeouts: int
    #: Distinct payload that reached the receiver.
    delivered_bytes: int
    #: The sum of the waits of the segments that arrived.
    queued_ms: float
    #: When the last byte of a finite flow was acknowledged.
    finished_s: float | None
    #: One sample for each of the wiring's `sample_s`.
    timeline: list[Sample]

    @property
    def lost_segments(self) -> int:
        return self.congestion_losses + self.systemic_losses + self.policer_losses


@dataclass(frozen=True)
class LinkOutcome:
    sent_packets: int
    sent_bytes: int
    #: Drops by the queue, not by the loss model or the policer.
    dropped_packets: int
    #: The sum of the waits of the packets sent.
    queued_ms: float


@dataclass(frozen=True)
class Outcome:
    """What one run measured. Figures for several flows take a slice of them, by default all."""

    #: The time counted: the run without its warm-up.
    duration_s: float
    flows: list[FlowOutcome]
    links: list[LinkOutcome]

    def goodput_mbps(self, flows: slice = slice(None)) -> float:
        return 8e-6 * sum(flow.delivered_bytes for flow in self.flows[flows]) / self.duration_s

    def queue_delay_ms(self, flows: slice = slice(None)) -> float:
        arrived = sum(flow.arrived_segments for flow in self.flows[flows])
        return sum(flow.queued_ms for flow in self.flows[flows]) / max(arrived, 1)

    def loss_rate(self, flows: slice = slice(None)) -> float:
        sent = sum(flow.sent_segments for flow in self.flows[flows])
        return sum(flow.lost_segments for flow in self.flows[flows]) / max(sent, 1)

    def path_oscillation(self, flows: slice = slice(None)) -> float:
        """Ji's ratio: the share of segments that took another link than the one before."""
        sent = sum(flow.sent_segments for flow in self.flows[flows])
        return sum(flow.path_switches for flow in self.flows[flows]) / max(sent, 1)

    def fairness(self, flows: slice = slice(None)) -> float:
        """Jain's index of the flows' goodputs: 1 when equal, 1/n when one takes all."""
        shares = [flow.delivered_bytes for flow in self.flows[flows]]
        squares = sum(share**2 for share in shares)
        return sum(shares) ** 2 / (len(shares) * squares) if squares else 1.0


@dataclass(frozen=True)
class Fates:
    """Every transmission of the captured flows that arrived or was dropped, in order of sending."""

    flow: Integers
    #: Its place in the stream, in segments.
    segment: Integers
    resent: Flags
    sent_s: Floats
    #: NaN for a lost segment, as is its queueing delay.
    arrived_s: Floats
    queue_delay_ms: Floats
    lost_to_congestion: Flags
    lost_to_systemic: Flags
    lost_to_policer: Flags

    @property
    def lost(self) -> Flags:
        return np.isnan(self.arrived_s)


@dataclass(frozen=True)
class Tracked:
    """What the tracker makes of each transmission in a capture. Unknown is NaN."""

    flow: Integers
    time_s: Floats
    #: Above a constant of each flow's own.
    forward_delay_ms: Floats
    rtt_ms: Floats
    #: The bits of `features.series.MARKS`.
    marks: Integers


@dataclass(frozen=True)
class _Counts:
    flows: list[FlowOutcome]
    links: list[LinkOutcome]


def simulate(wiring: Wiring) -> Outcome:
    """Run one wiring. Raises `UsageError` if it is impossible."""
    return simulate_all([wiring])[0]


def simulate_all(wirings: Sequence[Wiring]) -> list[Outcome]:
    """Run wirings side by side, one on each core."""

    def run(text: str, controllers: _Controllers) -> list[_Counts]:
        return msgspec.json.decode(_core.simulate(text, controllers, cores()), type=list[_Counts])

    return list(map(_outcome, wirings, _each(wirings, run)))


def track_all(wirings: Sequence[Wiring], capture: Capture) -> list[Tracked]:
    """Run wirings side by side, and read a capture of each as a real one is read."""
    place = _to_json(capture)
    tracked = _each(wirings, lambda text, own: _core.simulate_and_track(text, own, place, cores()))
    return [Tracked(**columns) for columns in tracked]


def record(wiring: Wiring, captures: Mapping[Path, Capture] | None = None) -> tuple[Outcome, Fates]:
    """Run one wiring, write each capture to its path as a pcap, and tell what really happened."""
    files = [(_to_json(capture), path) for path, capture in (captures or {}).items()]
    try:
        with _refusals():
            counts, columns = _core.simulate_and_record(*_prepared([wiring]), list(files))
    except OSError as error:
        names = ", ".join(str(path) for _, path in files)
        raise PathlensError(f"Cannot write $files: {error}.", files=names) from None
    return _outcome(wiring, msgspec.json.decode(counts, type=_Counts)), Fates(**columns)


def _each(
    wirings: Sequence[Wiring], run: Callable[[str, _Controllers], list[_Result]]
) -> list[_Result]:
    """Controllers in Python run on one core, so the other wirings do not wait with them."""
    results: dict[int, _Result] = {}
    is_native = [all(isinstance(flow.cc, str) for flow in wiring.flows) for wiring in wirings]
    for kind in sorted(set(is_native)):
        places = [place for place, own in enumerate(is_native) if own == kind]
        with _refusals():
            found = run(*_prepared([wirings[place] for place in places]))
        results.update(zip(places, found, strict=True))
    return [results[place] for place in range(len(wirings))]


def _prepared(wirings: Sequence[Wiring]) -> tuple[str, _Controllers]:
    """The wirings as JSON, and an instance for each flow whose control is a class."""
    controllers, named = [], list(wirings)
    for place, wiring in enumerate(wirings):
        for index, flow in enumerate(wiring.flows):
            if not isinstance(flow.cc, str):
                controller = flow.cc()
                controller.packet_bytes = flow.mss_bytes + HEADER_BYTES
                controller.random = Random(f"{wiring.seed} {index}")
                controllers.append((place, index, controller))
                flows = list(named[place].flows)
                flows[index] = replace(flow, cc="")
                named[place] = replace(wiring, flows=flows)
    return _to_json(named), controllers


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except _core.InvalidWiringError as error:
        raise UsageError(f"Cannot simulate this: {error}.") from None


def plain(value: np.generic | Floats) -> Any:
    """A NumPy number or array as Python's own, for msgspec."""
    return value.tolist()


def _to_json(value: object) -> str:
    return msgspec.json.encode(value, enc_hook=plain).decode()


def _outcome(wiring: Wiring, counts: _Counts) -> Outcome:
    return Outcome(wiring.duration_s - wiring.warmup_s, counts.flows, counts.links)
