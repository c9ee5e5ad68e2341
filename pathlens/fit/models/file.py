"""The model file: versioned JSON, documented in docs/methods/loss-models.md."""

import json
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

from numpy.typing import ArrayLike

from pathlens.errors import PathlensError, UsageError
from pathlens.features.series import Flags
from pathlens.files import write_whole
from pathlens.fit.models import MODELS, LossModel
from pathlens.fit.models.reading import read, read_section

FORMAT = "pathlens-loss-model"
#: A file is written in the oldest version that can hold it: only a scenario needs the second.
MODEL_VERSION, SCENARIO_VERSION = 1, 2
#: Far above any scenario, and low enough that a capture given by mistake is not read into memory.
_MAX_FILE_BYTES = 1 << 25

Document = dict[str, Any]
Content = TypeVar("Content")


class _Positive:
    """A section whose every known figure is above zero."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, int | float) and not 0 < value < math.inf:
                raise UsageError(f"{name} must be above 0, not {value}")


@dataclass(frozen=True)
class FittedTo(_Positive):
    """What the model was fitted to."""

    #: Converts between time and packets, for a target that counts the other way.
    packet_rate_per_s: float | None = None
    duration_s: float | None = None
    packets: int | None = None
    lost_packets: int | None = None
    #: `systemic` or `all`.
    losses: str | None = None


@dataclass(frozen=True)
class PathSettings(_Positive):
    """The rest of the path, for exports that reproduce it too."""

    rate_mbps: float | None = None
    #: The round trip without queueing.
    rtt_ms: float | None = None
    buffer_packets: int | None = None


@dataclass(frozen=True)
class ModelFile:
    """The chosen model, the others that were fitted to the same losses, and their context."""

    model: LossModel
    alternatives: tuple[LossModel, ...] = ()
    source: FittedTo = FittedTo()
    path: PathSettings | None = None

    def sample(self, send_times_s: ArrayLike, seed: int = 0) -> Flags:
        """Whether each packet is lost under the chosen model."""
        return self.model.sample(send_times_s, seed)

    def find(self, kind: str) -> LossModel | None:
        """The model of one kind, chosen or not."""
        return next((each for each in (self.model, *self.alternatives) if each.kind == kind), None)

    def to_json(self) -> str:
        return document_text(MODEL_VERSION, sections_of(self))

    def save(self, file: str | Path) -> None:
        write_whole(Path(file), self.to_json())


def load_model(file: str | Path) -> ModelFile:
    """Read the loss model in a model file, as `pathlens fit -o` writes it."""
    if model_file := read_file(file, read_models):
        return model_file
    raise PathlensError(f"{file} holds a path without a loss model; read it with load_scenario")


def sections_of(file: ModelFile) -> Document:
    return {
        "model": _describe(file.model),
        "alternatives": [_describe(model) for model in file.alternatives],
        "source": asdict(file.source),
        "path": file.path and asdict(file.path),
    }


def document_text(version: int, sections: Document) -> str:
    document = {"format": FORMAT, "version": version, **sections}
    return json.dumps(document, indent=2, allow_nan=False, default=sorted) + "\n"


def read_file(file: str | Path, reader: Callable[[Document], Content]) -> Content:
    """What `reader` makes of a model file. A `UsageError` from it means damage."""
    try:
        with Path(file).open("rb") as stream:
            content = stream.read(_MAX_FILE_BYTES)
    except OSError as error:
        raise PathlensError(f"cannot read {file}: {error.strerror}") from None
    remedy = "write one with `pathlens fit CAPTURE -o MODEL.json`"
    try:
        document = json.loads(content)
    except json.JSONDecodeError as error:
        where = f"{error.msg} at line {error.lineno}"
        raise PathlensError(f"{file} is not valid JSON ({where}); {remedy}") from None
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise PathlensError(f"{file} is not a pathlens model file; {remedy}")
    try:
        version = read(document.get("version"), int, "version")
        if version < MODEL_VERSION:
            raise UsageError(f"there is no version {version}")
        if version <= SCENARIO_VERSION:
            return reader(document)
    except UsageError as error:
        cause = str(error).removesuffix(".")
        raise PathlensError(f"{file} is damaged: {cause}; mend it, or {remedy}") from None
    raise PathlensError(
        f"{file} is a version {version} model file and this pathlens reads up to version "
        f"{SCENARIO_VERSION}; upgrade pathlens"
    )


def read_models(document: Document) -> ModelFile | None:
    """None for a scenario that was saved without a loss model."""
    if document.get("model") is None and document.get("scenario") is not None:
        return None
    alternatives = document.get("alternatives") or []
    if not isinstance(alternatives, list):
        raise UsageError("alternatives must be a list")
    return ModelFile(
        model=_read_model(document.get("model"), "model"),
        alternatives=tuple(_read_model(each, "an alternative") for each in alternatives),
        source=read_section(document.get("source") or {}, FittedTo, "source"),
        path=read(document.get("path"), PathSettings | None, "path"),
    )


def _describe(model: Any) -> Document:
    return {"kind": model.kind, **asdict(model)}


def _read_model(value: object, name: str) -> LossModel:
    kind = value.get("kind") if isinstance(value, dict) else None
    if not isinstance(kind, str) or kind not in MODELS:
        raise UsageError(f"{name} needs a kind, one of {', '.join(MODELS)}")
    return read_section(value, MODELS[kind], f"the {kind} model")
