"""OMNeT++ INET: a ScenarioManager script that changes a channel's packet error rate."""

import numpy as np

from pathlens.exports.job import Job
from pathlens.fit.models.schedule import Schedule


def write(job: Job) -> str:
    machine = job.machine_in_time()
    changes = [(0.0, machine.loss_rate)]
    if machine.bursts():
        job.check_schedule_size(machine.expected_visits(Schedule.steady(2, 1 / job.duration_s)))
        states, ends_s = machine.visits(job.duration_s, np.random.default_rng(job.seed))
        starts_s, rates = np.append(0.0, ends_s[:-1]), machine.loss_probabilities[states]
        changed = np.diff(rates, prepend=-1.0) != 0
        changes = list(zip(starts_s[changed].tolist(), rates[changed].tolist(), strict=True))
        job.caveats.append(
            f"This is one run of {job.duration_s:g} s, with seed {job.seed}; the last state holds "
            "after that. Export with other seeds for other runs."
        )
    job.mention_one_link()
    return job.render("inet.xml.j2", changes=changes)
