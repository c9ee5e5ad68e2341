"""ns-2: the loss model, Hacker's form of it, and a program that builds the path."""

import numpy as np

from pathlens.exports import omissions
from pathlens.exports.job import Job
from pathlens.exports.network import Network
from pathlens.fit.models import Hacker
from pathlens.fit.models.machine import Machine

_LACKS = (
    *omissions.BEYOND_PROGRAMS,
    omissions.TIMED_BACKGROUND,
    omissions.PACING,
    omissions.controls_but("cubic", "reno", "fractional", "combined"),
    omissions.disciplines_but({"droptail", "red"}, "red", "RED"),
    omissions.VARYING_DELAY,
    omissions.JITTER,
    omissions.BATCHES,
    omissions.SHAPER_BUCKET,
    omissions.SLEEPING_WRITER,
    omissions.STRETCHED_ACKS,
    omissions.OLDER_RECOVERY,
)


def write(job: Job) -> str:
    machine = job.machine()
    hacker = job.model if isinstance(job.model, Hacker) else job.other_model(Hacker.kind)
    fixed = hacker.process() if isinstance(hacker, Hacker) else _fixed_sojourns(machine)
    network = Network.of(job.without(*_LACKS), job)
    machines, forms = {"model": machine}, []
    for place, neck in enumerate(network.bottlenecks, 1):
        forms.append(neck.loss and ("model" if neck.loss is job.model else f"model{place}"))
        if neck.loss and neck.loss is not job.model:
            machines[f"model{place}"] = job.about_loss(neck.loss).machine()
    return job.render(
        "ns2/program.tcl.j2", network=network, machines=machines, forms=forms, fixed=fixed
    )


def _fixed_sojourns(machine: Machine) -> Machine | None:
    """For a file without Hacker's model: the mean burst, and equal shares of exponential gaps."""
    bursts = machine.bursts()
    if bursts is None or machine.dwell == "packets":
        return None
    count = Hacker.PAPERS_STATES - 1
    beyond = np.arange(count, 0, -1) / count
    gaps_s = -np.diff(beyond * (1 - np.log(beyond)), append=0.0) * count * bursts.gap
    loss = min(machine.loss_rate * bursts.interval / bursts.length, 1.0)
    return Hacker(bursts.length, loss, tuple(gaps_s.tolist()), (1 / count,) * count).process()
