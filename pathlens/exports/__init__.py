"""A scenario or a loss model in the terms of a simulator or an emulator. A target is a module."""

from collections.abc import Callable
from dataclasses import dataclass

from pathlens.errors import UsageError
from pathlens.exports import inet, mahimahi, netem, netns, ns2, ns3, trace
from pathlens.exports.chains import model_of
from pathlens.exports.job import Job, check_ranges
from pathlens.fit import LossModel, ModelFile, PathSettings
from pathlens.path import Scenario
from pathlens.path.file import has_fitted_loss
from pathlens.replay import Change


@dataclass(frozen=True)
class Target:
    write: Callable[[Job], str]
    file_name: str
    #: It builds a network and sends across it. The others only impair a link of the user's.
    is_program: bool = False


TARGETS = {
    "ns3": Target(ns3.write, "loss-model.cc", is_program=True),
    "ns2": Target(ns2.write, "loss-model.tcl", is_program=True),
    "netns": Target(netns.write, "path.sh", is_program=True),
    "netem": Target(netem.write, "netem.sh"),
    "mahimahi": Target(mahimahi.write, "mahimahi.sh"),
    "inet": Target(inet.write, "scenario.xml"),
    "trace": Target(trace.write, "drops.txt"),
}


@dataclass(frozen=True)
class Export:
    target: str
    #: The kind of loss model that it was made from.
    kind: str
    file_name: str
    text: str
    #: What the target could not express. Empty when it runs everything as it is.
    caveats: tuple[str, ...]


def export(
    model: Scenario | ModelFile | LossModel,
    target: str,
    *,
    kind: str | None = None,
    path: PathSettings | None = None,
    packet_rate_per_s: float | None = None,
    duration_s: float | None = None,
    seed: int = 1,
) -> Export:
    """Writes a scenario, or a loss model, for a simulator or an emulator.

    Parameters
    ----------
    model
        A `Scenario`, a `ModelFile` or one of its models.
    target
        "ns3", "ns2", "netns", "netem", "mahimahi", "inet" or "trace".
    kind
        One of the file's alternatives, in place of its chosen model.
    path
        Adds to a loss model, and overrides a scenario.
    packet_rate_per_s
        Converts between time and packets where the target counts the other way; by default the
        capture's.
    duration_s, seed
        Of a schedule, or of a program's run.

    Returns
    -------
    Export
        Its `text`, a usual `file_name`, and `caveats` on what the target cannot express.

    Examples
    --------
    >>> from pathlens.fit import Bernoulli
    >>> export(Bernoulli(0.01), "netem").text.splitlines()[-1]
    'tc qdisc replace dev "$device" root netem loss random 1%'
    """
    chosen = find_target(target)
    given = path or PathSettings()
    check_ranges(
        **vars(given), packet_rate_per_s=packet_rate_per_s, duration_s=duration_s, seed=seed
    )
    if isinstance(model, Scenario):
        scenario = _overridden(model, given)
        main = scenario.topology.main
        given = PathSettings(main.capacity_mbps, main.base_rtt_ms, main.buffer_packets)
    else:
        models = model if isinstance(model, ModelFile) else ModelFile(model)
        scenario = Scenario._around(models, given)
    if kind:
        loss = _find_model(scenario.models, kind)
        scenario = scenario._with_loss(loss)
    elif scenario.models and has_fitted_loss(scenario.topology.main, scenario.models):
        loss = scenario.models.model
    else:
        loss = model_of(scenario.topology.main.loss)
    job = Job(
        loss,
        scenario,
        is_scenario=isinstance(model, Scenario),
        path=given,
        given_packet_rate_per_s=packet_rate_per_s,
        given_duration_s=duration_s,
        seed=seed,
    )
    if path and not (job.is_scenario or chosen.is_program):
        job.mention_unknown_path()
    text = chosen.write(job)
    return Export(target, loss.kind, chosen.file_name, text, tuple(job.caveats))


def find_target(name: str) -> Target:
    if name not in TARGETS:
        raise UsageError(f"there is no target {name!r}; choose from {', '.join(TARGETS)}")
    return TARGETS[name]


def _overridden(scenario: Scenario, path: PathSettings) -> Scenario:
    change = Change(
        capacity_mbps=path.rate_mbps, rtt_ms=path.rtt_ms, buffer_packets=path.buffer_packets
    )
    return scenario if change == Change() else scenario.changed(change)


def _find_model(file: ModelFile | None, kind: str) -> LossModel:
    if file is None:
        raise UsageError("no loss model was fitted to this path; leave out --model")
    if model := file.find(kind):
        return model
    held = ", ".join(each.kind for each in (file.model, *file.alternatives))
    raise UsageError(f"the file holds no {kind} model; choose from {held}")
