"""A scenario's sections of a model file, in which each fact stands once.

A bottleneck whose systemic loss is the file's fitted `model` says `"loss": "model"`.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal

import msgspec
import numpy as np

from pathlens.errors import warn
from pathlens.fit import LossModel, ModelFile
from pathlens.fit.models.file import Document, document_text, sections_of
from pathlens.path.chains import to_chain
from pathlens.path.checks import check_topology
from pathlens.path.model import PathModel, Topology
from pathlens.path.simulator import plain
from pathlens.path.wiring import LossChain

#: What a calibration may have had to assume.
Setting = Literal["capacity_mbps", "base_rtt_ms", "buffer_packets", "aqm", "cc"]
FITTED = "model"


@dataclass(frozen=True)
class Origin:
    """How far a scenario rests on a capture."""

    #: What the transfer achieved in the capture; None once the scenario is changed.
    goodput_mbps: float | None = None
    #: The settings of the first bottleneck that are usual values, not findings.
    assumed: tuple[Setting, ...] = ()


def chain_of(model: LossModel, models: ModelFile | None, path: PathModel) -> LossChain | None:
    """The model as this path runs it, at the packet rate that `models` were fitted at."""
    return to_chain(model, (models and models.source.packet_rate_per_s) or path.packets_per_s)


def has_fitted_loss(path: PathModel, models: ModelFile | None) -> bool:
    if models is None:
        return False
    fitted = chain_of(models.model, models, path)
    if fitted is None or path.loss is None:
        return fitted is path.loss
    own, other = (
        np.concatenate([np.ravel(chain.transitions), chain.drop_probabilities])
        for chain in (path.loss, fitted)
    )
    return own.shape == other.shape and np.allclose(own, other, atol=0)


def scenario_text(topology: Topology, origin: Origin, models: ModelFile | None) -> str:
    scenario = msgspec.to_builtins(topology, enc_hook=plain)
    for path, section in zip(topology.paths, scenario["paths"], strict=True):
        if has_fitted_loss(path, models):
            section["loss"] = FITTED
    sections = sections_of(replace(models, path=None)) if models else {}
    return document_text(sections | {"origin": origin, "scenario": scenario})


def read_scenario(document: Document, models: ModelFile | None) -> tuple[Topology, Origin]:
    written = document.convert(document.sections["scenario"], dict[str, Any], "scenario")
    sections = document.convert(written.get("paths"), list[dict[str, Any]], "scenario.paths")
    is_fitted = [bool(models) and section.get("loss") == FITTED for section in sections]
    sections = [
        section | {"loss": None} if fitted else section
        for section, fitted in zip(sections, is_fitted, strict=True)
    ]
    topology = document.convert(written | {"paths": sections}, Topology, "scenario")
    check_topology(topology)
    paths = tuple(
        replace(path, loss=chain_of(models.model, models, path)) if models and fitted else path
        for path, fitted in zip(topology.paths, is_fitted, strict=True)
    )
    if models and document.is_old:
        _warn_of_copies(document, topology, models)
    origin = document.convert(document.sections.get("origin") or {}, Origin, "origin")
    return replace(topology, paths=paths), origin


def _warn_of_copies(document: Document, topology: Topology, models: ModelFile) -> None:
    """Version 2 held the path and its loss twice."""
    path, copies = topology.main, vars(models.path) if models.path else {}
    own = {
        "rate_mbps": path.capacity_mbps,
        "rtt_ms": path.base_rtt_ms,
        "buffer_packets": path.buffer_packets,
    }
    differing = [f"path.{name}" for name, value in copies.items() if value not in (None, own[name])]
    is_copy = len(topology.paths) == 1 and models.source.losses != "all"
    if is_copy and not has_fitted_loss(path, models):
        differing.append("model")
    if differing:
        warn(
            f"In $file, `scenario` disagrees with `{'` and `'.join(differing)}`, and"
            " `scenario` is what runs. Save it again to have each fact once.",
            file=document.file,
        )
