"""The public scenario: the topology that `whatif` replays, behind a few methods."""

import json
import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, get_args

from pathlens import detect
from pathlens.errors import PathlensError, PathlensWarning, UsageError
from pathlens.features import Flow, Traffic
from pathlens.files import write_whole
from pathlens.fit import (
    Bernoulli,
    FitOptions,
    LossModel,
    ModelFile,
    PathFit,
    PathSettings,
    fit_path,
)
from pathlens.fit.models.file import read_file
from pathlens.replay import Assumptions, Change, Observed, PathEstimates, Withheld
from pathlens.replay.bounds import MAX_LOSS_RATE, check_choice, check_range
from pathlens.replay.calibration import calibrate
from pathlens.replay.prediction import agreement
from pathlens.replay.prediction.ensemble import Ensemble
from pathlens.replay.simulation.effort import BROAD
from pathlens.replay.simulation.path import Control, Discipline, Stream, Topology
from pathlens.replay.simulation.scenario import Capture, Policer
from pathlens.scenarios import running
from pathlens.scenarios.checks import check_topology
from pathlens.scenarios.contents import Contents, Origin, Setting
from pathlens.scenarios.description import describe
from pathlens.scenarios.running import Run

File = str | os.PathLike[str]
MAX_RUNS = 10_000


class Scenario:
    """A transfer, the path under it and the traffic that it meets. It never changes.

    >>> Scenario(capacity_mbps=20, rtt_ms=40, loss=0.01, streams=2)
    2 streams of cubic for 30.0 s.
    Bottleneck: 20.0 Mb/s, 40 ms round trip, droptail queue of 83 packets, 1.0% independent loss.
    """

    def __init__(
        self,
        *,
        capacity_mbps: float,
        rtt_ms: float,
        buffer_packets: int | None = None,
        aqm: Discipline = "droptail",
        loss: float | LossModel | ModelFile = 0.0,
        policer_mbps: float | None = None,
        policer_burst_bytes: int = 100_000,
        competing_flows: int = 0,
        background_mbps: float = 0.0,
        streams: int = 1,
        cc: Control = "cubic",
        window_bytes: int | None = None,
        app_mbps: float | None = None,
        duration_s: float = 30.0,
    ) -> None:
        """One bottleneck. `loss` is a probability or a model; `app_mbps` is for all streams."""
        if not isinstance(loss, LossModel | ModelFile):
            check_range("loss", loss, 0, MAX_LOSS_RATE)
            loss = Bernoulli(loss)
        known = PathSettings(capacity_mbps, rtt_ms, buffer_packets)
        models = replace(loss if isinstance(loss, ModelFile) else ModelFile(loss), path=known)
        path = replace(
            Contents.around(models, known).topology.main,
            duration_s=duration_s,
            streams=(Stream(rtt_ms, app_mbps=app_mbps),),
            policer=None if policer_mbps is None else Policer(policer_mbps, policer_burst_bytes),
            competing_flows=competing_flows,
            background_mbps=background_mbps,
        )
        check_topology(Topology.of(path))
        rest = Change(streams=streams, cc=cc, aqm=aqm, window_bytes=window_bytes)
        self._contents = Contents(rest.apply(Topology.of(path)), models=models)

    def __repr__(self) -> str:
        return "\n".join(describe(self._contents.topology))

    def __eq__(self, other: object) -> bool:
        """Compared as data, where a list is a tuple and 1 is 1.0."""
        if not isinstance(other, Scenario):
            return NotImplemented
        return bool(json.loads(self.to_json()) == json.loads(other.to_json()))

    def __hash__(self) -> int:
        return hash(repr(self))

    def changed(self, change: Change) -> "Scenario":
        """The scenario that `whatif` would replay for this change."""
        return scenario_of(apply(change, self._contents))

    def beside(self, other: "Scenario") -> "Scenario":
        """Both at once between the same hosts, each through its own bottlenecks."""
        first, second = self._contents.topology, other._contents.topology
        if second.behind_first or any(path.parallel for path in second.paths):
            raise UsageError("The second scenario cannot have bottlenecks in a row or in parallel.")
        added = (replace(path, duration_s=first.main.duration_s) for path in second.paths)
        return scenario_of(Contents(replace(first, paths=(*first.paths, *added))))

    def run(self, *, seed: int = 0) -> Run:
        """Simulates it, packet for packet. The same seed gives the same run."""
        return running.run_all([(self._contents.topology, Change(), seed)])[0]

    def sweep(self, changes: Iterable[Change], *, runs: int = 5, seed: int = 0) -> list[Run]:
        """Runs each change on the same seeds, `seed` and those after it, using every core."""
        check_range("runs", runs, 1, MAX_RUNS)
        changed = [(change.apply(self._contents.topology), change) for change in changes]
        return running.run_all([(*each, seed + run) for each in changed for run in range(runs)])

    def record(
        self, file: File, *, at: Literal["sender", "receiver"] = "sender", seed: int = 0
    ) -> Run:
        """Runs it and writes a pcap, in which stream i goes to port 5001 + i."""
        check_choice("at", at, ("sender", "receiver"))
        return running.record(self._contents.topology, seed, Path(file), Capture(at))

    def to_json(self) -> str:
        """The text of its model file."""
        return self._contents.to_json()

    def save(self, file: File) -> None:
        """Writes a model file, for `load_scenario` and `pathlens export`."""
        write_whole(Path(file), self.to_json())


def scenario_of(contents: Contents) -> Scenario:
    scenario = Scenario.__new__(Scenario)
    scenario._contents = contents
    return scenario


def contents_of(scenario: Scenario) -> Contents:
    return scenario._contents


def apply(change: Change, contents: Contents) -> Contents:
    """What the capture showed no longer holds, and what was set is no longer assumed."""
    given = vars(change) | {"base_rtt_ms": change.rtt_ms}
    origin = Origin(assumed=tuple(it for it in contents.origin.assumed if given[it] is None))
    models = contents.models if change.loss_rate is None else None
    return Contents(change.apply(contents.topology), origin, models and replace(models, path=None))


def load_scenario(file: File) -> Scenario:
    """Reads a model file. One without a scenario gives one bulk stream on what it knows."""
    return scenario_of(read_file(Path(file), Contents.read))


def calibrate_scenario(
    traffic: Traffic,
    fitted: PathFit | None = None,
    *,
    assume: Assumptions | None = None,
    seed: int = 0,
) -> Scenario:
    """The likeliest path under the largest TCP transfer, or the largest among the fitted flows."""
    flows = _largest_transfer(traffic, fitted)
    sharing = detect.detect(traffic.only(flows), detect.QUICK, tests=()) if flows[1:] else None
    try:
        found = calibrate(traffic, flows, assume or Assumptions(), BROAD, seed, sharing)
    except Withheld as reason:
        raise PathlensError(f"The path cannot be inferred: {reason}.") from None
    if assume and assume.loss:
        models: ModelFile | None = ModelFile(assume.loss)
    else:
        models = (fitted or fit_path(traffic, flows, FitOptions())).model_file()
    baseline = Ensemble(found.members, BROAD, seed, found.observed).baseline
    if (match := agreement.compare(found.observed, baseline)).grade == "poor":
        message = f"The scenario misses the capture: it gives {', and '.join(match.misses)}."
        warnings.warn(message, PathlensWarning, 1)
    return calibrated(found.topology, found.estimates[0], found.observed, models)


def _largest_transfer(traffic: Traffic, fitted: PathFit | None) -> Sequence[Flow]:
    transfers = [
        each
        for each in traffic.transfers
        if each.flows[0].protocol == "tcp"
        and (fitted is None or any(flow.id in fitted.flows for flow in each.flows))
    ]
    if not transfers:
        raise PathlensError(
            "The path cannot be inferred without a TCP transfer. Capture one of 10 s or more."
        )
    return max(transfers, key=lambda each: each.data_bytes).flows


def calibrated(
    topology: Topology, first: PathEstimates, observed: Observed, models: ModelFile | None
) -> Scenario:
    """A calibration's result, with a fit to the same path."""
    assumed = tuple(it for it in get_args(Setting) if getattr(first, it).source == "assumed")
    models = models and replace(models, path=first.path_settings())
    contents = Contents(topology, Origin(observed.goodput_mbps, assumed), models)
    # Calibration makes do with a quick fit. Losses of full queues must not be counted twice.
    is_own_loss = len(topology.paths) == 1 and topology.main.loss
    if models and models.source.losses == "systemic" and is_own_loss:
        contents = contents.with_loss(models.model)
    return scenario_of(contents)
