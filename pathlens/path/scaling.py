"""How a path that is too fast to replay packet for packet is scaled down and shortened.

Scaling divides rates, buffers and windows by one factor and slows window growth to match, so that
delays and the timing of events stay as they are. It holds while windows and the buffer still
count many packets. Where that is not enough, the run is shortened too.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from pathlens.path.effort import Effort
from pathlens.path.model import DELAY_BASED, PathModel, Topology

#: A scaled path keeps at least this many packets in each window and in the buffer...
MIN_WINDOW_PACKETS = 32
MIN_BUFFER_PACKETS = 16
#: ...and this many a second, so that one packet's time stays well under PERT's 5 ms threshold.
#: Under PERT itself that is never loosened.
MIN_PACKETS_PER_S = 1000
#: A smaller window cycles quickly, so a coarse run is shortened rather than scaled into timeouts.
SMALL_WINDOW_PACKETS = 128
#: A shortened run lasts at least this many round trips, window cycles and changes of loss state.
MIN_ROUND_TRIPS = 200
MIN_SAWTEETH = 4
MIN_LOSS_STATES = 200
#: A run that would overrun its budget this many times has those limits loosened, in these steps.
OVERRUN = 4
LOOSENINGS = (1, 2, 4)
#: A transfer that was under way first runs uncounted for up to this many round trips.
WARMUP_RTTS = 100
#: CUBIC regains a window of W segments in the cube root of this times W seconds: (1 - β)/C.
CUBIC_REGROWTH_S3 = 0.75
#: Mathis's constant, doubled to allow for CUBIC and for losses that come in runs.
WINDOW_TIMES_ROOT_LOSS = 2.5


@dataclass(frozen=True)
class Plan:
    #: How many real segments each simulated one stands for.
    scale: float
    duration_s: float
    #: About how many packets the run will send.
    packets: float
    #: Runs before `duration_s`, and is not counted.
    warmup_s: float = 0.0


@dataclass(frozen=True)
class _Needs:
    """What a full replay of one path sends, and how far it can be reduced."""

    packets: float
    most_scale: float
    shortest_s: float


def plan_replay(topology: Topology, effort: Effort) -> Plan:
    """The most faithful replay within the budget, or else the smallest that still holds."""
    needs = [_needs(path) for path in topology.paths]
    packets, duration_s = sum(it.packets for it in needs), topology.main.duration_s
    most_scale = min(it.most_scale for it in needs)
    least_kept = max(it.shortest_s for it in needs) / duration_s
    firm_scale = math.inf
    if topology.main.cc in DELAY_BASED:
        firm_scale = min(path.packets_per_s for path in topology.paths) / MIN_PACKETS_PER_S
    if topology.main.has_own_controller:
        # Only the built-in controls know how to grow at a scaled path's pace.
        firm_scale = 1
    window = min(map(_window_packets, topology.paths))
    window_scale = window / MIN_WINDOW_PACKETS if window < SMALL_WINDOW_PACKETS else math.inf
    for loosening in LOOSENINGS:
        coarseness = loosening * effort.coarseness
        allowed = min(most_scale * coarseness, window_scale * loosening, firm_scale)
        scale = max(1.0, min(packets / effort.packets, allowed))
        kept = min(1.0, max(effort.packets * scale / packets, least_kept / coarseness))
        if kept * packets / scale <= OVERRUN * effort.packets:
            break
    warmup_s = min(_warmup_s(topology), kept * duration_s)
    return Plan(
        scale, kept * duration_s, (kept + warmup_s / duration_s) * packets / scale, warmup_s
    )


def _warmup_s(topology: Topology) -> float:
    is_timed = not any(stream.work_bytes for stream in topology.streams)
    is_needed = is_timed and any(
        path.is_underway or path.others_are_underway for path in topology.paths
    )
    return WARMUP_RTTS * topology.main.base_rtt_ms / 1e3 if is_needed else 0.0


def _needs(path: PathModel) -> _Needs:
    flows = path.most_streams_at_once + path.competing_flows
    window = min(_window_packets(path), _room_packets(path) / flows)
    bucket_packets = path.policer.burst_bytes / path.packet_bytes if path.policer else math.inf
    most_scale = min(
        window / MIN_WINDOW_PACKETS,
        min(path.buffer_packets, bucket_packets) / MIN_BUFFER_PACKETS,
        path.packets_per_s / MIN_PACKETS_PER_S,
        *_link_scales(path),
        *_turn_scales(path),
    )
    has_turns = any(stream.exchanges for stream in path.streams)
    shortest_s = math.inf if has_turns else _shortest_s(path, window)
    return _Needs(_packets(path, flows * window), most_scale, shortest_s)


def _passing_share(path: PathModel) -> float:
    """The share of the capacity that a policer lets through."""
    return min(1.0, path.policer.rate_mbps / path.capacity_mbps) if path.policer else 1.0


def _room_packets(path: PathModel) -> float:
    """What all windows together can hold."""
    return (path.bdp_packets + path.buffer_packets) * _passing_share(path)


def _packets(path: PathModel, in_flight: float) -> float:
    """About how many a full replay would send."""
    unseen_mbps = path.background_mbps + path.short_flows_mbps
    if path.return_flows:
        unseen_mbps += path.return_mbps or path.capacity_mbps
    background_per_s = unseen_mbps / 8e-6 / path.packet_bytes
    offered_per_s = in_flight / (path.base_rtt_ms / 1e3)
    per_s = min(offered_per_s, path.packets_per_s * _passing_share(path))
    size_bytes = sum(stream.work_bytes or math.inf for stream in path.streams)
    most = math.inf if path.competing_flows else size_bytes / path.mss_bytes
    return min(per_s * path.duration_s, most) + background_per_s * path.duration_s


def _link_scales(path: PathModel) -> Iterator[float]:
    """The most that each parallel link can be scaled down by the same rules."""
    for link in path.parallel.links if path.parallel else ():
        if link.capacity_mbps:
            buffer_packets = link.buffer(path.packet_bytes)
            bdp_packets = path.bdp_packets * link.capacity_mbps / path.capacity_mbps
            yield buffer_packets / MIN_BUFFER_PACKETS
            yield (bdp_packets + buffer_packets) / MIN_WINDOW_PACKETS
        if link.loss_rate:
            yield WINDOW_TIMES_ROOT_LOSS / math.sqrt(link.loss_rate) / MIN_WINDOW_PACKETS


def _turn_scales(path: PathModel) -> Iterator[float]:
    """Turns are rounded up to whole segments, so on average they must keep many."""
    for stream in path.streams:
        if stream.exchanges and stream.work_bytes:
            yield stream.work_bytes / len(stream.exchanges) / path.mss_bytes / MIN_WINDOW_PACKETS


def _window_packets(path: PathModel) -> float:
    """What a flow's window can reach, apart from the size of the path."""
    rtt_s = path.base_rtt_ms / 1e3
    own_bytes = max(
        min(
            stream.window_bytes or math.inf,
            stream.send_buffer.size_bytes if stream.send_buffer else math.inf,
            min(stream.app_mbps or math.inf, stream.pacing_mbps or math.inf) / 8e-6 * rtt_s,
        )
        for stream in path.streams
    )
    window = math.inf if path.competing_flows else own_bytes / path.mss_bytes
    if path.loss and path.cc != "bbr":
        # Bursts come by the second, so a slower flow meets more of them for each packet.
        for _ in range(3):
            episodes = path.loss.episode_rate(min(path.packets_per_s, window / rtt_s))
            window = min(window, WINDOW_TIMES_ROOT_LOSS / math.sqrt(max(episodes, 1e-15)))
    return window


def _shortest_s(path: PathModel, window: float) -> float:
    queue_s = min(path.buffer_packets, path.bdp_packets) / path.packets_per_s
    rtt_s = path.base_rtt_ms / 1e3 + queue_s
    changes_per_s = path.loss.changes_per_s if path.loss else 0.0
    return max(
        MIN_ROUND_TRIPS * rtt_s,
        MIN_SAWTEETH * _sawtooth_s(path, window, rtt_s),
        MIN_LOSS_STATES / changes_per_s if changes_per_s else 0.0,
    )


def _sawtooth_s(path: PathModel, window: float, rtt_s: float) -> float:
    """How long a window takes to grow back after a reduction."""
    reno_s = window / 2 * rtt_s
    match path.cc:
        case "bbr":
            return 0.0
        case "cubic":
            return min(reno_s, math.cbrt(CUBIC_REGROWTH_S3 * window))
        case "fractional" | "combined":
            return reno_s * len(path.streams)
    return reno_s
