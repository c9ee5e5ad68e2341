"""What a scenario holds, and its place in a model file."""

from dataclasses import asdict, dataclass, replace
from typing import Literal, Self

from pathlens.fit import LossModel, ModelFile, PathSettings
from pathlens.fit.models.file import (
    SCENARIO_VERSION,
    Document,
    document_text,
    read_models,
    sections_of,
)
from pathlens.fit.models.reading import read_section
from pathlens.replay.calibration.loss import to_chain
from pathlens.replay.calibration.measurement import MIN_UNSEEN_BUFFER_PACKETS, USUAL_BUFFER_BDPS
from pathlens.replay.simulation.path import PathModel, Stream, Topology
from pathlens.replay.simulation.scenario import LossChain
from pathlens.scenarios.checks import check_topology

#: What a calibration may have had to assume.
Setting = Literal["capacity_mbps", "base_rtt_ms", "buffer_packets", "aqm", "cc"]

#: The path under a loss model that comes without one.
EXAMPLE_MBPS, EXAMPLE_RTT_MS, EXAMPLE_DURATION_S = 100.0, 40.0, 100.0


@dataclass(frozen=True)
class Origin:
    """How far a scenario rests on a capture."""

    #: What the transfer achieved in the capture; None once the scenario is changed.
    goodput_mbps: float | None = None
    #: The settings of the first bottleneck that are usual values, not findings.
    assumed: tuple[Setting, ...] = ()


@dataclass(frozen=True)
class Contents:
    topology: Topology
    origin: Origin = Origin()
    #: The path's loss as it was fitted, for targets that take a loss model alone.
    models: ModelFile | None = None

    @classmethod
    def around(cls, models: ModelFile, known: PathSettings) -> Self:
        """One bulk stream on as much of the path as is known."""
        streams = (Stream(known.rtt_ms or EXAMPLE_RTT_MS),)
        path = PathModel(EXAMPLE_DURATION_S, streams, known.rate_mbps or EXAMPLE_MBPS, 1)
        path = replace(
            path,
            buffer_packets=known.buffer_packets or usual_buffer_packets(path),
            loss=chain_of(models.model, models, path),
        )
        given: dict[Setting, float | None] = {
            "capacity_mbps": known.rate_mbps,
            "base_rtt_ms": known.rtt_ms,
            "buffer_packets": known.buffer_packets,
            "cc": None,
        }
        assumed = tuple(name for name, value in given.items() if value is None)
        return cls(Topology.of(path), Origin(assumed=assumed), models)

    @classmethod
    def read(cls, document: Document) -> "Contents":
        models = read_models(document)
        if models and document.get("scenario") is None:
            return cls.around(models, models.path or PathSettings())
        topology = read_section(document["scenario"], Topology, "scenario")
        check_topology(topology)
        return cls(topology, read_section(document.get("origin") or {}, Origin, "origin"), models)

    def to_json(self) -> str:
        sections = sections_of(self.models) if self.models else {"model": None}
        sections |= {"origin": asdict(self.origin), "scenario": asdict(self.topology)}
        return document_text(SCENARIO_VERSION, sections)

    def with_loss(self, model: LossModel) -> Self:
        """With this in place of the systemic loss of each bottleneck that packets meet first."""
        paths = tuple(
            path
            if place in self.topology.behind_first
            else replace(path, loss=chain_of(model, self.models, path))
            for place, path in enumerate(self.topology.paths)
        )
        return replace(self, topology=replace(self.topology, paths=paths))


def chain_of(model: LossModel, models: ModelFile | None, path: PathModel) -> LossChain | None:
    return to_chain(model, (models and models.source.packet_rate_per_s) or path.packets_per_s)


def usual_buffer_packets(path: PathModel) -> int:
    """As calibration takes a buffer that never overflowed to be."""
    return max(round(USUAL_BUFFER_BDPS * path.bdp_packets), MIN_UNSEEN_BUFFER_PACKETS)
