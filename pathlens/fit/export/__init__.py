"""A loss model in the terms of a simulator or an emulator. Each target is one module."""

from collections.abc import Callable
from dataclasses import dataclass

from pathlens.errors import UsageError
from pathlens.fit.export import inet, mahimahi, netem, ns2, ns3, trace
from pathlens.fit.export.job import Job
from pathlens.fit.models import LossModel
from pathlens.fit.models.file import ModelFile, PathSettings

#: For each target, what writes it and the usual name of its file.
TARGETS: dict[str, tuple[Callable[[Job], str], str]] = {
    "ns3": (ns3.write, "loss-model.cc"),
    "ns2": (ns2.write, "loss-model.tcl"),
    "netem": (netem.write, "netem.sh"),
    "mahimahi": (mahimahi.write, "mahimahi.sh"),
    "inet": (inet.write, "scenario.xml"),
    "trace": (trace.write, "drops.txt"),
}
DEFAULT_DURATION_S = 100.0


@dataclass(frozen=True)
class Export:
    target: str
    #: The kind of model that it was made from.
    kind: str
    file_name: str
    text: str
    #: What the target could not express. Empty when it runs the model as it is.
    caveats: tuple[str, ...]


def export(
    model: ModelFile | LossModel,
    target: str,
    *,
    kind: str | None = None,
    path: PathSettings | None = None,
    packet_rate_per_s: float | None = None,
    duration_s: float = DEFAULT_DURATION_S,
    seed: int = 1,
) -> Export:
    """Write a model for one of `TARGETS`.

    `kind` takes one of the file's alternatives in place of its chosen model. `packet_rate_per_s`
    converts between time and packets where the target counts the other way; by default it is that
    of the capture. `duration_s` and `seed` apply to schedules and to the runnable examples.

    >>> from pathlens.fit import Bernoulli
    >>> export(Bernoulli(0.01), "netem").text.splitlines()[-1]
    'tc qdisc replace dev "$device" root netem loss random 1%'
    """
    if target not in TARGETS:
        raise UsageError(f"there is no target {target!r}; choose from {', '.join(TARGETS)}")
    file = model if isinstance(model, ModelFile) else ModelFile(model)
    chosen = file.find(kind) if kind else file.model
    if chosen is None:
        held = ", ".join(each.kind for each in (file.model, *file.alternatives))
        raise UsageError(f"the file holds no {kind} model; choose from {held}")
    if packet_rate_per_s is None:
        packet_rate_per_s = file.source.packet_rate_per_s
    job = Job(chosen, file, path or PathSettings(), packet_rate_per_s, duration_s, seed)
    if path:
        job.mention_unknown_path()
    write, file_name = TARGETS[target]
    text = write(job)
    return Export(target, chosen.kind, file_name, text, tuple(job.caveats))
