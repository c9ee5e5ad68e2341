"""The scenario: a topology, with where it came from and the loss models fitted to it."""

import json
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pathlens.errors import UsageError
from pathlens.files import write_whole
from pathlens.fit import Bernoulli, LossModel, ModelFile, PathSettings
from pathlens.fit.models.file import Document, read_file, read_models
from pathlens.path import running
from pathlens.path.bounds import checked
from pathlens.path.change import Change
from pathlens.path.checks import check_topology
from pathlens.path.description import describe
from pathlens.path.file import Origin, Setting, chain_of, read_scenario, scenario_text
from pathlens.path.model import PathModel, Stream, Topology
from pathlens.path.running import Run
from pathlens.path.wiring import Capture

File = str | os.PathLike[str]
#: The path under a loss model that comes without one.
EXAMPLE_MBPS, EXAMPLE_RTT_MS, EXAMPLE_DURATION_S = 100.0, 40.0, 100.0


class Scenario:
    """A transfer, the path under it and the traffic that it meets. It never changes.

    Parameters
    ----------
    capacity_mbps, rtt_ms
        The bottleneck's rate in IP bytes, and the round trip without queueing.
    loss
        Systemic loss: a probability, a loss model, or a `ModelFile`.
    app_mbps
        What the application offers over all streams; by default all that they can send.
    duration_s
        How long it sends.
    **settings
        Any setting of a `Change`, such as `streams`, `cc`, `buffer_packets`, `aqm`, `pacing`,
        `ecn`, `mtu_bytes` or `competing_flows`. Without any, one CUBIC stream is alone at a
        drop-tail queue of a usual size.

    Examples
    --------
    >>> Scenario(capacity_mbps=20, rtt_ms=40, loss=0.01, streams=2)
    2 streams of cubic for 30.0 s.
    Bottleneck: 20.0 Mb/s, 40.0 ms round trip, droptail queue of 83 packets, 1.0% independent loss.
    """

    def __init__(
        self,
        *,
        capacity_mbps: float,
        rtt_ms: float,
        loss: float | LossModel | ModelFile = 0.0,
        app_mbps: float | None = None,
        duration_s: float = 30.0,
        **settings: Any,
    ) -> None:
        if unknown := settings.keys() - vars(Change()).keys():
            raise UsageError(f"A scenario has no setting {', '.join(sorted(unknown))}.")
        if not isinstance(loss, LossModel | ModelFile):
            loss = Bernoulli(checked("loss", loss))
        models, rest = loss if isinstance(loss, ModelFile) else ModelFile(loss), Change(**settings)
        app_mbps = None if app_mbps is None else checked("app_mbps", app_mbps)
        streams = (Stream(checked("rtt_ms", rtt_ms), app_mbps=app_mbps),)
        duration_s = checked("duration_s", duration_s)
        bare = PathModel(duration_s, streams, checked("capacity_mbps", capacity_mbps), 1)
        bare = Change(mtu_bytes=rest.mtu_bytes).apply(Topology.of(bare)).main
        path = replace(
            bare,
            buffer_packets=bare.usual_buffer_packets,
            loss=chain_of(models.model, models, bare),
        )
        self.topology: Topology = rest.apply(Topology.of(path))
        self.origin = Origin()
        #: The loss as it was fitted, for targets that take a loss model alone.
        self.models: ModelFile | None = models
        check_topology(self.topology)

    @classmethod
    def _of(
        cls, topology: Topology, origin: Origin | None = None, models: ModelFile | None = None
    ) -> "Scenario":
        scenario = cls.__new__(cls)
        scenario.topology, scenario.origin, scenario.models = topology, origin or Origin(), models
        return scenario

    @classmethod
    def _around(cls, models: ModelFile, known: PathSettings) -> "Scenario":
        """One bulk stream on as much of the path as is known."""
        streams = (Stream(known.rtt_ms or EXAMPLE_RTT_MS),)
        path = PathModel(EXAMPLE_DURATION_S, streams, known.rate_mbps or EXAMPLE_MBPS, 1)
        path = replace(
            path,
            buffer_packets=known.buffer_packets or path.usual_buffer_packets,
            loss=chain_of(models.model, models, path),
        )
        given: dict[Setting, float | None] = {
            "capacity_mbps": known.rate_mbps,
            "base_rtt_ms": known.rtt_ms,
            "buffer_packets": known.buffer_packets,
            "cc": None,
        }
        assumed = tuple(name for name, value in given.items() if value is None)
        return cls._of(Topology.of(path), Origin(assumed=assumed), models)

    def _with_loss(self, model: LossModel) -> "Scenario":
        """With this in place of the systemic loss of each bottleneck that packets meet first."""
        paths = tuple(
            path
            if place in self.topology.behind_first
            else replace(path, loss=chain_of(model, self.models, path))
            for place, path in enumerate(self.topology.paths)
        )
        return self._of(replace(self.topology, paths=paths), self.origin, self.models)

    def __repr__(self) -> str:
        return "\n".join(describe(self.topology))

    def __eq__(self, other: object) -> bool:
        """Compared as data, where a list is a tuple and 1 is 1.0."""
        if not isinstance(other, Scenario):
            return NotImplemented
        if self.topology.main.has_own_controller or other.topology.main.has_own_controller:
            return self.topology == other.topology
        return bool(json.loads(self.to_json()) == json.loads(other.to_json()))

    def __hash__(self) -> int:
        return hash(repr(self))

    def changed(self, change: Change) -> "Scenario":
        """The scenario that `whatif` would replay for this change.

        Parameters
        ----------
        change
            Whatever it leaves as None stays.

        Returns
        -------
        Scenario

        Examples
        --------
        >>> path = Scenario(capacity_mbps=20, rtt_ms=40, duration_s=5)
        >>> print(str(path.changed(Change(cc="bbr"))).splitlines()[0])
        1 stream of bbr for 5.00 s.
        """
        # What the capture showed no longer holds, and what was set is no longer assumed.
        given = vars(change) | {"base_rtt_ms": change.rtt_ms}
        origin = Origin(assumed=tuple(name for name in self.origin.assumed if given[name] is None))
        models = self.models if change.loss_rate is None else None
        return self._of(change.apply(self.topology), origin, models)

    def beside(self, other: "Scenario") -> "Scenario":
        """Both at once between the same hosts, each through its own bottlenecks.

        Parameters
        ----------
        other
            It runs for as long as this one.

        Returns
        -------
        Scenario

        Examples
        --------
        >>> path = Scenario(capacity_mbps=20, rtt_ms=40, duration_s=5)
        >>> len(path.beside(path).run().stream_goodputs_mbps)
        2
        """
        first, second = self.topology, other.topology
        if second.behind_first or any(path.parallel for path in second.paths):
            raise UsageError("The second scenario cannot have bottlenecks in a row or in parallel.")
        added = (replace(path, duration_s=first.main.duration_s) for path in second.paths)
        return self._of(replace(first, paths=(*first.paths, *added)))

    def run(self, *, seed: int = 0) -> Run:
        """Simulates it, packet for packet. The same seed gives the same run.

        Parameters
        ----------
        seed
            Of the losses, the jitter and the streams' starts.

        Returns
        -------
        Run

        Examples
        --------
        >>> path = Scenario(capacity_mbps=20, rtt_ms=40, duration_s=5)
        >>> path.run().goodput_mbps > 15
        True
        """
        return running.run_all([(self.topology, Change(), seed)])[0]

    def sweep(self, changes: Iterable[Change], *, runs: int = 5, seed: int = 0) -> list[Run]:
        """Runs each change on the same seeds, using every core.

        Parameters
        ----------
        changes
            Each is made to this scenario; `Change()` leaves it as it is.
        runs, seed
            The seeds are `seed` and those after it, `runs` in all.

        Returns
        -------
        list of Run
            Change by change, and seed by seed.

        Examples
        --------
        >>> path = Scenario(capacity_mbps=20, rtt_ms=40, duration_s=2)
        >>> [run.change.cc for run in path.sweep([Change(cc="bbr"), Change(cc="pert")], runs=1)]
        ['bbr', 'pert']
        """
        seeds = [checked("seed", seed) + run for run in range(checked("runs", runs))]
        changed = [(change.apply(self.topology), change) for change in changes]
        return running.run_all([(*case, own_seed) for case in changed for own_seed in seeds])

    def record(
        self, file: File, *, at: Literal["sender", "receiver"] = "sender", seed: int = 0
    ) -> Run:
        """Runs it and writes a pcap, in which stream i goes to port 5001 + i.

        Parameters
        ----------
        file, at, seed
            Where to write, the host at which the capture is taken, and the seed as for `run`.

        Returns
        -------
        Run

        Examples
        --------
        >>> Scenario(capacity_mbps=20, rtt_ms=40).record("path.pcap")  # doctest: +SKIP
        """
        return running.record(self.topology, seed, Path(file), Capture(checked("at", at)))

    def to_json(self) -> str:
        """The text of its model file.

        Returns
        -------
        str

        Examples
        --------
        >>> path = Scenario(capacity_mbps=20, rtt_ms=40, duration_s=5)
        >>> "scenario" in json.loads(path.to_json())
        True
        """
        if any(path.has_own_controller for path in self.topology.paths):
            raise UsageError(
                "A file cannot hold a Controller. Save the scenario without it, and give it again"
                " with Change(cc=...)."
            )
        return scenario_text(self.topology, self.origin, self.models)

    def save(self, file: File) -> None:
        """Writes a model file, for `load_scenario`, `pathlens whatif` and `pathlens export`.

        Parameters
        ----------
        file
            New, or a scenario that nobody has changed since it was saved.

        Examples
        --------
        >>> path = Scenario(capacity_mbps=20, rtt_ms=40, duration_s=5)
        >>> path.save("path.json")  # doctest: +SKIP
        """
        write_whole(Path(file), self.to_json(), "scenario", ".json")


def load_scenario(file: File) -> Scenario:
    """Reads a model file.

    Parameters
    ----------
    file
        As `Scenario.save` or `pathlens fit -o` wrote it, in any release.

    Returns
    -------
    Scenario
        If the file holds only a loss model, one bulk stream on what it knows of the path.

    Examples
    --------
    >>> load_scenario("path.json").run().goodput_mbps  # doctest: +SKIP
    """
    saved = load_saved(file)
    if isinstance(saved, Scenario):
        return saved
    return Scenario._around(saved, saved.path or PathSettings())


def load_saved(file: File) -> Scenario | ModelFile:
    """A model file's scenario, or its loss models if it has none."""

    def read(document: Document) -> Scenario | ModelFile:
        models = read_models(document)
        if models and not document.has_scenario:
            return models
        return Scenario._of(*read_scenario(document, models), models)

    return read_file(Path(file), read)
