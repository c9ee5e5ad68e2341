"""ns-3: an ErrorModel that runs any of the models exactly, and an example program."""

from pathlens.fit.export.job import Job
from pathlens.fit.models.machine import Machine


def write(job: Job) -> str:
    process = job.model.process()
    if isinstance(process, Machine):
        form = process.dwell if process.bursts() else "independent"
        return job.render("ns3.cc.j2", form=form, model=process)
    return job.render("ns3.cc.j2", form=process.kind, model=process)
