"""What a target may be unable to express, what stands in for it, and what that costs."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from statistics import fmean

from pathlens.path.effort import Effort
from pathlens.path.model import AckPath, Discipline, PathModel, Stream, Topology
from pathlens.path.runs import TooLargeError, replay
from pathlens.path.wiring import LINUX, SendBuffer
from pathlens.wording import number, rate

#: Both sides run on the same seeds, so that few runs show the difference.
_EFFORT = Effort(members=8, packets=60_000)


@dataclass(frozen=True)
class Omission:
    sentence: str
    #: Returns an equal path if there is nothing to leave out.
    from_path: Callable[[PathModel], PathModel]

    def apply(self, topology: Topology) -> Topology:
        return replace(topology, paths=tuple(map(self.from_path, topology.paths)))


def effect(whole: Topology, reduced: Topology) -> str:
    """A sentence on how differently the two behave."""
    try:
        groups = replay([[whole] * _EFFORT.members, [reduced] * _EFFORT.members], _EFFORT, seed=0)
    except TooLargeError:
        return "The path is too large to simulate what that changes."
    before, after = (rate(fmean(run.goodput_mbps for run in runs)) for runs in groups)
    wait, new_wait = (number(fmean(run.queue_delay_ms for run in runs), 2) for runs in groups)
    return (
        f"Simulated, that takes goodput from {before} to {after}, and queueing delay from {wait} "
        f"to {new_wait} ms."
    )


def simulated_mbps(topology: Topology) -> float:
    return fmean(run.goodput_mbps for run in replay([[topology] * 2], _EFFORT, seed=0)[0])


def _each_stream(change: Callable[[Stream], Stream]) -> Callable[[PathModel], PathModel]:
    return lambda path: replace(path, streams=tuple(map(change, path.streams)))


def _lengthened(path: PathModel, by_ms: float) -> PathModel:
    return _each_stream(lambda it: replace(it, base_rtt_ms=it.base_rtt_ms + by_ms))(path)


def _steady_delay(path: PathModel) -> PathModel:
    mean_ms = sum(fmean(it.values) for it in (path.ack_path.extra_delay_ms, path.detour_ms) if it)
    ack_path = replace(path.ack_path, extra_delay_ms=None)
    return replace(_lengthened(path, mean_ms), ack_path=ack_path, detour_ms=None)


def _without_batches(path: PathModel) -> PathModel:
    path = _lengthened(path, path.batch_wait_ms + path.ack_path.batch_wait_ms)
    return replace(path, batch_wait_ms=0.0, ack_path=AckPath(0.0, path.ack_path.extra_delay_ms))


def _in_one_write(stream: Stream) -> Stream:
    return replace(stream, exchanges=(), size_bytes=stream.work_bytes)


def _steady_writers(path: PathModel) -> PathModel:
    def steady(stream: Stream) -> Stream:
        buffer = stream.send_buffer
        if not buffer or buffer.size_bytes - buffer.wake_bytes <= path.mss_bytes:
            return stream
        mean_bytes = (buffer.size_bytes + buffer.wake_bytes) // 2
        return replace(stream, send_buffer=SendBuffer(mean_bytes, mean_bytes - 1))

    return _each_stream(steady)(path)


def _without_small_bucket(path: PathModel) -> PathModel:
    return replace(path, burst_bytes=0.0) if path.burst_bytes > 2 * path.packet_bytes else path


def _without_short_flows(path: PathModel) -> PathModel:
    load_mbps = path.background_mbps + path.short_flows_mbps
    return replace(path, short_flows_mbps=0.0, background_mbps=load_mbps)


def _lasting_background(path: PathModel) -> PathModel:
    """At its mean over the run. The competing flows stay as long as it does."""
    until_s = min(path.others_until_s or path.duration_s, path.duration_s)
    share = max(until_s - path.others_from_s, 0) / path.duration_s
    if not path.background_mbps or share == 1:
        return path
    mbps = share * path.background_mbps
    return replace(path, background_mbps=mbps, others_from_s=0.0, others_until_s=None)


def _capped_by_writer(stream: Stream) -> Stream:
    if not stream.pacing_mbps:
        return stream
    mbps = min(stream.pacing_mbps, stream.app_mbps or stream.pacing_mbps)
    return replace(stream, pacing_mbps=None, app_mbps=mbps)


def controls_but(*known: str) -> Omission:
    """Reno stands in for the schemes built on it, and CUBIC for BBR."""

    def nearest(path: PathModel) -> PathModel:
        if path.competing_cc not in known:
            path = replace(path, competing_cc="cubic")
        if path.cc in known:
            return path
        return replace(path, cc="cubic" if path.cc == "bbr" else "reno")

    stand_in = "Reno stands in" if "bbr" in known else "CUBIC stands in for BBR, Reno for any other"
    return Omission(f"The senders' congestion control is not there, so {stand_in}.", nearest)


def disciplines_but(known: Collection[str], stand_in: Discipline, name: str) -> Omission:
    def nearest(path: PathModel) -> PathModel:
        return path if path.aqm in known else replace(path, aqm=stand_in)

    return Omission(f"The queue discipline is not there, so {name} stands in for it.", nearest)


PARALLEL_LINKS = Omission(
    "Parallel links became one, which does not reorder.", lambda it: replace(it, parallel=None)
)
VARYING_RATE = Omission(
    "The link's varying rate became its mean.", lambda it: replace(it, rate_factors=None)
)
VARYING_DELAY = Omission("The varying delay of ACKs or routes became its mean.", _steady_delay)
JITTER = Omission(
    "Jitter became its mean.", lambda it: replace(_lengthened(it, it.jitter_ms), jitter_ms=0.0)
)
UNDERWAY = Omission(
    "Flows that were already running begin with slow start here.",
    lambda it: replace(it, is_underway=False, others_are_underway=False),
)
BATCHES = Omission("Waits for batches became a fixed delay.", _without_batches)
SHAPER_BUCKET = Omission("The shaper's bucket is left out.", _without_small_bucket)
POLICER = Omission("The policer is left out.", lambda it: replace(it, policer=None))
OTHER_TRAFFIC = Omission(
    "Competing traffic is left out.",
    lambda it: replace(it, competing_flows=0, background_mbps=0.0, short_flows_mbps=0.0),
)
SHORT_FLOWS = Omission(
    "Short flows became background traffic of the same load.", _without_short_flows
)
TIMED_BACKGROUND = Omission("Background traffic is there throughout.", _lasting_background)
RETURN_FLOWS = Omission(
    "The flows that go the other way are left out.", lambda it: replace(it, return_flows=0)
)
REORDERING = Omission("Reordering is left out.", lambda it: replace(it, reordering=None))
MARKING = Omission(
    "The queue's marking threshold is left out.", lambda it: replace(it, mark_packets=None)
)
PACING = Omission(
    "The senders do not pace.", lambda it: replace(it, stack=replace(it.stack, pacing=False))
)
PACING_CAP = Omission(
    "Each stream's cap on pacing became a limit of its application.",
    _each_stream(_capped_by_writer),
)
EXCHANGES = Omission("Requests and answers became one write.", _each_stream(_in_one_write))
SLEEPING_WRITER = Omission(
    "A send buffer that drains before it is refilled became one of its mean size.", _steady_writers
)
STRETCHED_ACKS = Omission(
    "The receiver acknowledges more often than it did.",
    lambda it: replace(it, stack=replace(it.stack, ack_every=min(it.stack.ack_every, 2))),
)
OLDER_RECOVERY = Omission(
    "The senders recover from loss as Linux does, which they did not.",
    lambda it: (
        it
        if it.stack.recovery == LINUX.recovery
        else replace(it, stack=replace(LINUX, ecn=it.stack.ecn, ack_every=it.stack.ack_every))
    ),
)
#: What none of the programs builds.
BEYOND_PROGRAMS = (
    PARALLEL_LINKS,
    UNDERWAY,
    SHORT_FLOWS,
    RETURN_FLOWS,
    REORDERING,
    MARKING,
    PACING_CAP,
)
#: All that one lossy link with a drop-tail queue lacks.
BEYOND_ONE_LINK = (
    PARALLEL_LINKS,
    POLICER,
    OTHER_TRAFFIC,
    RETURN_FLOWS,
    REORDERING,
    MARKING,
    disciplines_but({"droptail"}, "droptail", "drop-tail"),
    VARYING_RATE,
    VARYING_DELAY,
    JITTER,
    BATCHES,
    SHAPER_BUCKET,
)
