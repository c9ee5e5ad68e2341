"""Whether a change helps, and if not, what stands in its way."""

from pathlens.path.change import Change
from pathlens.path.model import DELAY_BASED, Topology
from pathlens.replay.prediction.results import ChangeVerdict, Prediction, Range

#: A change of goodput under this share is no change.
NOTICEABLE = 0.05
#: Queueing delay counts as cut when it falls by this share and by this much.
DELAY_CUT = 0.5
DELAY_CUT_MS = 5.0
#: Less delay is no cure if it costs this share of the goodput.
TOLERABLE_COST = 0.2
#: A transfer with this share of the capacity fills the link.
FULL = 0.9
HELPFUL = ("faster", "uncertain", "less-delay")


def judge(before: Prediction, after: Prediction, gains: Range, gain_range: Range) -> ChangeVerdict:
    """`gains` are over the capture and over the baseline."""
    cut_ms = before.queue_delay_ms - after.queue_delay_ms
    if min(gains) > 1 + NOTICEABLE:
        return "faster" if gain_range[0] > 1 else "uncertain"
    if (
        cut_ms > max(DELAY_CUT_MS, DELAY_CUT * before.queue_delay_ms)
        and gains[0] > 1 - TOLERABLE_COST
    ):
        return "less-delay"
    is_slower = max(gains) < 1 - NOTICEABLE and (
        gain_range[1] < 1 or max(gains) < 1 - TOLERABLE_COST
    )
    return "slower" if is_slower else "no-gain"


def chance(verdict: ChangeVerdict, gain: float, paired_gain: float) -> str | None:
    """Why a figure that differs from the capture's is still not the change's doing."""
    if verdict != "no-gain" or abs(gain - 1) <= NOTICEABLE:
        return None
    is_alike = abs(paired_gain - 1) <= NOTICEABLE
    return "a rerun without it would do about the same" if is_alike else "within chance"


def obstacle(
    change: Change,
    topology: Topology,
    baseline: Prediction,
    base_mbps: float,
    verdict: ChangeVerdict,
) -> str | None:
    """`base_mbps` is the goodput that gains are over."""
    path, streams = topology.main, topology.streams
    is_full = base_mbps > FULL * topology.max_goodput_mbps
    is_pert = change.cc in DELAY_BASED
    has_foreign_delay = (
        path.batch_wait_ms or path.ack_path.extra_delay_ms or topology.competing_flows
    )
    if verdict == "slower" and is_pert and has_foreign_delay:
        return "it yields to delay that is not its own"
    links = path.parallel
    if change.split == "static" and links and links.is_bottleneck and not links.spraying:
        return "the method in use, under a new hash"
    if verdict != "no-gain":
        return None
    if all(stream.app_mbps for stream in streams):
        return "an application sets the rate"
    if all(stream.pacing_mbps for stream in streams) and not change.streams and not is_full:
        return "each stream's pacing sets the rate"
    if is_pert and baseline.queue_delay_ms < DELAY_CUT_MS:
        return "no queue to respond to"
    if change.split and path.parallel and path.parallel.is_bottleneck:
        if is_full:
            return "every link is already full"
        is_few = path.most_streams_at_once <= len(path.parallel.links)
        is_hashed = change.split not in ("nh", "round-robin")
        return "too few flows for a hash to spread" if is_few and is_hashed else None
    if path.policer:
        return "a policer sets the rate"
    if is_full:
        return "the link is already full"
    if all(stream.window_bytes for stream in streams) and not change.streams:
        return "the receive window sets the rate"
    return None
