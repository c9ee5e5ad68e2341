"""Linux: a script that builds the path between network namespaces, from queueing disciplines."""

from pathlens.exports import netem, omissions
from pathlens.exports.job import Job, number
from pathlens.exports.network import Network
from pathlens.fit import Machine
from pathlens.path.model import PathModel

#: A shell needs about a millisecond to change netem, so it cannot time shorter bursts.
SHORTEST_TIMED_S = 0.005

_LACKS = (
    omissions.PARALLEL_LINKS,
    omissions.UNDERWAY,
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
    if network.sources:
        job.caveats.append("Background traffic has its mean rate throughout, and does not pulse.")
    return job.render("netns/program.sh.j2", network=network, losses=losses, queues=queues)


def _queue(path: PathModel) -> str:
    packets, ecn = path.buffer_packets, "ecn" if path.stack.ecn else "noecn"
    if path.aqm == "droptail":
        return f"pfifo limit {packets}"
    if path.aqm != "red":
        return f"{path.aqm.replace('-', '_')} limit {packets} {ecn}"
    # The simulator's thresholds. tc derives the average's weight from `burst`.
    size = path.packet_bytes
    low, high = max(packets * size // 6, size), max(packets * size // 2, 3 * size)
    return (
        f"red limit {max(packets * size, high)} min {low} max {high} avpkt {size} "
        f"burst {(2 * low + high) // (3 * size) + 1} probability 0.1 "
        f"bandwidth {number(path.capacity_mbps)}mbit{' ecn' if path.stack.ecn else ''}"
    )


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
