"""The model file: versioned JSON, documented in docs/methods/loss-models.md."""

import json
import math
import sys
from dataclasses import MISSING, asdict, dataclass, fields
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin

from numpy.typing import ArrayLike

from pathlens.errors import PathlensError, UsageError
from pathlens.features.series import Flags
from pathlens.files import write_whole
from pathlens.fit.models import MODELS, LossModel

FORMAT = "pathlens-loss-model"
VERSION = 1
#: Far above any model, and low enough that a capture given by mistake is not read into memory.
_MAX_FILE_BYTES = 1 << 20

Section = TypeVar("Section")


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
        document = {
            "format": FORMAT,
            "version": VERSION,
            "model": _describe(self.model),
            "alternatives": [_describe(model) for model in self.alternatives],
            "source": asdict(self.source),
            "path": self.path and asdict(self.path),
        }
        return json.dumps(document, indent=2, allow_nan=False) + "\n"

    def save(self, file: str | Path) -> None:
        write_whole(Path(file), self.to_json())


def load_model(file: str | Path) -> ModelFile:
    """Read a model file, as `pathlens fit -o` writes it."""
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
        version = _read(document.get("version"), int, "version")
        if version <= VERSION:
            return _read_document(document, version)
    except UsageError as error:
        raise PathlensError(f"{file} is damaged: {error}; mend it, or {remedy}") from None
    raise PathlensError(
        f"{file} is a version {version} model file and this pathlens reads version {VERSION}; "
        "upgrade pathlens"
    )


def _describe(model: Any) -> dict[str, Any]:
    return {"kind": model.kind, **asdict(model)}


def _read_document(document: dict[str, Any], version: int) -> ModelFile:
    if version < 1:
        raise UsageError(f"there is no version {version}")
    alternatives, path = document.get("alternatives") or [], document.get("path")
    if not isinstance(alternatives, list):
        raise UsageError("alternatives must be a list")
    return ModelFile(
        model=_read_model(document.get("model"), "model"),
        alternatives=tuple(_read_model(each, "an alternative") for each in alternatives),
        source=_read_section(document.get("source") or {}, FittedTo, "source"),
        path=None if path is None else _read_section(path, PathSettings, "path"),
    )


def _read_model(value: object, name: str) -> LossModel:
    kind = value.get("kind") if isinstance(value, dict) else None
    if not isinstance(kind, str) or kind not in MODELS:
        raise UsageError(f"{name} needs a kind, one of {', '.join(MODELS)}")
    return _read_section(value, MODELS[kind], f"the {kind} model")


def _read_section(value: object, section: type[Section], name: str) -> Section:
    """Build a dataclass from a JSON object. Unknown keys pass, so that a version can add some."""
    if not isinstance(value, dict):
        raise UsageError(f"{name} must be an object")
    known = {}
    for field in fields(section):  # type: ignore[arg-type]
        if field.name in value:
            known[field.name] = _read(value[field.name], field.type, field.name)
        elif field.default is MISSING:
            raise UsageError(f"{name} lacks {field.name}")
    return section(**known)


def _read(value: object, expected: Any, name: str) -> Any:
    if isinstance(expected, UnionType) and NoneType in get_args(expected):
        return None if value is None else _read(value, get_args(expected)[0], name)
    if get_origin(expected) is tuple and isinstance(value, list):
        return tuple(_read(each, get_args(expected)[0], name) for each in value)
    if expected is str and isinstance(value, str):
        return value
    if isinstance(value, int | float) and not isinstance(value, bool):
        is_finite = abs(value) <= sys.float_info.max
        if is_finite and (expected is float or (expected is int and value == int(value))):
            return expected(value)
    wanted = {float: "a number", int: "a whole number", str: "text"}.get(expected, "a list")
    raise UsageError(f"{name} must be {wanted}, not {json.dumps(value)[:40]}")
