"""Linux: a script that builds the path between network namespaces, from queueing disciplines."""

from pathlens.exports import netem, omissions
from pathlens.exports.job import Job, number
from pathlens.exports.network import Network
from pathlens.fit import Machine
from pathlens.path.model import PathModel

#: A shell needs about a millisecond to change netem, so it cannot time shorter bursts.
SHORTEST_TIMED_S = 0.005
#: The power of two nearest to the weight of the simulator's RED.
RED_WEIGHT = 1 / 128

_LACKS = (
    *omissions.BEYOND_PROGRAMS,
    omissions.PACING,
    omissions.controls_but("cubic", "reno", "bbr"),
    omissions.JITTER,
    omissions.EXCHANGES,
    omissions.SLEEPING_WRITER,
    omissions.STRETCHED_ACKS,
    omissions.OLDER_RECOVERY,
)


def write(job: Job) -> str:
    network = Network.of(job.without(*_LACKS), job)
    losses = [neck.loss and _loss(job.about_loss(neck.loss)) for neck in network.bottlenecks]
    queues = [_queue(neck.path) for neck in network.bottlenecks]
    if any(neck.path.aqm == "red" for neck in network.bottlenecks):
        job.caveats.append("Linux's RED is not gentle: it drops all above its upper threshold.")
    if any(source.mean_off_s for source, _ in network.sources):
        job.caveats.append("Background traffic has its mean rate throughout, and does not pulse.")
    return job.render("netns/program.sh.j2", network=network, losses=losses, queues=queues)


def _queue(path: PathModel) -> str:
    packets, ecn = path.buffer_packets, "ecn" if path.stack.ecn else "noecn"
    if path.aqm == "droptail":
        return f"pfifo limit {packets}"
    if path.aqm != "red":
        return f"{path.aqm.replace('-', '_')} limit {packets} {ecn}"
    # The simulator's thresholds.
    size = path.packet_bytes
    low, high = max(packets * size // 6, size), max(packets * size // 2, 3 * size)
    return (
        f"red limit {max(packets * size, high)} min {low} max {high} avpkt {size} "
        f"burst {_red_burst(low / size)} probability 0.1 "
        f"bandwidth {number(path.capacity_mbps)}mbit{' ecn' if path.stack.ecn else ''}"
    )


def _red_burst(low_packets: float) -> int:
    """tc takes the average's weight from the longest burst that stays under the lower threshold."""
    burst = low_packets + 1 / RED_WEIGHT
    while burst + 1 - low_packets > (1 - (1 - RED_WEIGHT) ** int(burst)) / RED_WEIGHT:
        burst -= 1
    return int(burst)


def _loss(job: Job) -> Machine | str:
    """A chain for the script to step by the clock, or else settings for netem."""
    process = job.model.process()
    if isinstance(process, Machine) and process.dwell != "packets":
        bursts = process.bursts()
        if bursts and min(bursts.length, bursts.gap) >= SHORTEST_TIMED_S:
            return process
    caveats = len(job.caveats)
    model = netem.nearest_model(job)
    if len(job.caveats) > caveats:
        job.mention_effect_of(model)
    return netem.loss_setting(model)
