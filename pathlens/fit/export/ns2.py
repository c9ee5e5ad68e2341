"""ns-2: the model itself, and Hacker's MultiState form of it."""

import numpy as np

from pathlens.fit.export.job import Job
from pathlens.fit.models import Hacker
from pathlens.fit.models.machine import Machine


def write(job: Job) -> str:
    machine = job.machine()
    hacker = job.model if isinstance(job.model, Hacker) else job.file.find(Hacker.kind)
    fixed = hacker.process() if isinstance(hacker, Hacker) else _fixed_sojourns(machine)
    form = machine.dwell if machine.bursts() else "independent"
    return job.render("ns2.tcl.j2", form=form, model=machine, fixed=fixed)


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
