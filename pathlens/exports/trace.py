"""A plain drop schedule: the packets that one run of the model loses from a steady stream."""

import numpy as np

from pathlens.errors import UsageError
from pathlens.exports.job import MOST_SCHEDULE_LINES, Job, number
from pathlens.fit.models.schedule import Schedule

#: Keeps even a model that loses everything within memory.
_MOST_PACKETS = 50 * MOST_SCHEDULE_LINES


def write(job: Job) -> str:
    packets = job.duration_s * job.packet_rate_per_s
    if packets > _MOST_PACKETS:
        raise UsageError(f"{packets:.2g} packets are too many; give a shorter --duration")
    schedule = Schedule.steady(max(round(packets), 1), job.packet_rate_per_s)
    lost = job.model.draw(schedule, np.random.default_rng(job.seed))
    job.check_schedule_size(len(lost))
    job.caveats.append(
        f"This is one run, with seed {job.seed}, over {schedule.packets} packets at a steady "
        f"{number(job.packet_rate_per_s)} a second. It does not follow the sender."
    )
    return job.render("trace.txt.j2", drops=zip(lost.tolist(), schedule.time_of(lost), strict=True))
