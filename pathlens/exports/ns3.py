"""ns-3: an ErrorModel that runs any of the models exactly, and a program that builds the path."""

from pathlens.exports import omissions
from pathlens.exports.job import Job
from pathlens.exports.network import Network
from pathlens.fit import LossModel, Machine

_LACKS = (
    *omissions.BEYOND_PROGRAMS,
    omissions.TIMED_BACKGROUND,
    omissions.controls_but("cubic", "reno", "bbr", "fractional", "combined"),
)


def write(job: Job) -> str:
    network = Network.of(job.without(*_LACKS), job)
    losses = [neck.loss for neck in network.bottlenecks]
    names = [_class_name(loss, job.model, place) for place, loss in enumerate(losses)]
    models = {"PathlensErrorModel": job.model} | dict(zip(names, losses, strict=True))
    classes = {name: _form(model) for name, model in models.items() if model}
    return job.render("ns3/program.cc.j2", network=network, classes=classes, loss_classes=names)


def _class_name(loss: LossModel | None, bare: LossModel, place: int) -> str:
    if loss is None:
        return ""
    return "PathlensErrorModel" if loss is bare else f"Bottleneck{place + 1}ErrorModel"


def _form(model: LossModel) -> tuple[str, object]:
    process = model.process()
    if isinstance(process, Machine):
        return process.dwell if process.bursts() else "independent", process
    return process.kind, process
