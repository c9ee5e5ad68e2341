"""The model file: versioned JSON, documented in docs/methods/loss-models.md."""

import json
import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from numpy.typing import ArrayLike

from pathlens.errors import PathlensError, UsageError, warn
from pathlens.features.series import Flags
from pathlens.files import write_whole
from pathlens.fit.models import MODELS, LossModel
from pathlens.wording import harmless

FORMAT = "pathlens-loss-model"
VERSION = 3
#: Far above any scenario, and low enough that a capture given by mistake is not read into memory.
_MAX_FILE_BYTES = 1 << 25

_KEYS = {
    "format",
    "version",
    "model",
    "alternatives",
    "source",
    "path",
    "scenario",
    "origin",
    "seal",
}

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
    """The rest of the path, for exports that reproduce it too. Whatever is None is unknown.

    Parameters
    ----------
    rate_mbps, rtt_ms, buffer_packets
        The bottleneck's rate in IP bytes, the round trip without queueing, and the queue's size.

    Examples
    --------
    >>> PathSettings(rate_mbps=50, rtt_ms=80)
    PathSettings(rate_mbps=50, rtt_ms=80, buffer_packets=None)
    """

    rate_mbps: float | None = None
    rtt_ms: float | None = None
    buffer_packets: int | None = None


@dataclass(frozen=True)
class ModelFile:
    """The chosen model, the others that were fitted to the same losses, and their context.

    Parameters
    ----------
    model
        A loss model of any kind in `pathlens.fit`, such as `Bernoulli` or `Mmpp`.
    alternatives
        The best fit of each other kind.
    source, path
        What it was fitted to, and what is known of the rest of the path.

    Examples
    --------
    >>> from pathlens.fit import Bernoulli
    >>> ModelFile(Bernoulli(1.0)).sample([0.0, 0.1]).tolist()
    [True, True]
    """

    model: LossModel
    alternatives: tuple[LossModel, ...] = ()
    source: FittedTo = FittedTo()
    path: PathSettings | None = None

    def sample(self, send_times_s: ArrayLike, seed: int = 0) -> Flags:
        """Whether each packet is lost under the chosen model, given its send time in seconds.

        Parameters
        ----------
        send_times_s, seed
            The times rise. The same seed gives the same losses.

        Returns
        -------
        array of bool

        Examples
        --------
        >>> from pathlens.fit import Bernoulli
        >>> ModelFile(Bernoulli(0.0)).sample([0.0, 0.1]).tolist()
        [False, False]
        """
        return self.model.sample(send_times_s, seed)

    def find(self, kind: str) -> LossModel | None:
        """The model of one kind, chosen or not.

        Parameters
        ----------
        kind
            As `fit --model` takes it, such as "mmpp".

        Returns
        -------
        LossModel or None

        Examples
        --------
        >>> from pathlens.fit import Bernoulli
        >>> ModelFile(Bernoulli(0.01)).find("mmpp") is None
        True
        """
        return next((each for each in (self.model, *self.alternatives) if each.kind == kind), None)

    def to_json(self) -> str:
        """The text of its file.

        Returns
        -------
        str

        Examples
        --------
        >>> from pathlens.fit import Bernoulli
        >>> "bernoulli" in ModelFile(Bernoulli(0.01)).to_json()
        True
        """
        return document_text(sections_of(self))

    def save(self, file: str | Path) -> None:
        """Writes a file for `load_model` and `pathlens export`.

        Parameters
        ----------
        file
            New, or a model that nobody has changed since it was saved.

        Examples
        --------
        >>> load_model("model.json").save("copy.json")  # doctest: +SKIP
        """
        write_whole(Path(file), self.to_json(), "model", ".json")


@dataclass(frozen=True)
class Document:
    """A model file's JSON, whose sections are yet to be given their types."""

    file: str | Path
    version: int
    sections: dict[str, Any]

    @property
    def is_old(self) -> bool:
        return self.version < VERSION

    @property
    def has_scenario(self) -> bool:
        return self.sections.get("scenario") is not None

    def convert(self, value: object, expected: type[Content], name: str) -> Content:
        """The value with its type. Raises `UsageError`, which names the key at fault."""
        try:
            typed = msgspec.convert(value, expected, strict=False)
        except msgspec.ValidationError as error:
            fault, _, place = str(error).partition(" - at `$")
            raise UsageError(f"at {name}{place.rstrip('`')}: {fault}") from None
        self.refuse(list(_unknown_keys(value, msgspec.to_builtins(typed), name)))
        return typed

    def refuse(self, unknown_keys: list[str]) -> None:
        """Versions 1 and 2 allowed unknown keys, so their files get only a warning."""
        names = harmless(", ".join(unknown_keys))
        if names and self.is_old:
            warn(f"In $file, {names} is unknown and ignored.", file=self.file)
        elif names:
            raise UsageError(f"there is no key {names}")


def _unknown_keys(written: object, known: Any, name: str) -> Iterator[str]:
    """msgspec passes over the keys that a dataclass lacks, so they are found by their absence."""
    if isinstance(written, dict):
        for key, value in written.items():
            if key in known:
                yield from _unknown_keys(value, known[key], f"{name}.{key}")
            else:
                yield f"{name}.{key}"
    elif isinstance(written, list):
        for place, (value, own) in enumerate(zip(written, known, strict=False)):
            yield from _unknown_keys(value, own, f"{name}[{place}]")


def load_model(file: str | Path) -> ModelFile:
    """Reads the loss model in a model file.

    Parameters
    ----------
    file
        As `pathlens fit -o` or `ModelFile.save` wrote it, in any release.

    Returns
    -------
    ModelFile

    Raises
    ------
    PathlensError
        If the file cannot be read, is damaged, or holds a scenario without a loss model.

    Examples
    --------
    >>> lost = load_model("model.json").sample(send_times_s, seed=1)  # doctest: +SKIP
    """

    def read(document: Document) -> ModelFile | None:
        models = read_models(document)
        if models and document.has_scenario:
            return replace(models, path=_path_of_scenario(document))
        return models

    if model_file := read_file(file, read):
        return model_file
    raise PathlensError(
        "$file holds a path without a loss model; read it with load_scenario", file=file
    )


def _path_of_scenario(document: Document) -> PathSettings:
    """The first bottleneck's settings, but for those that were only assumed."""
    try:
        first = document.sections["scenario"]["paths"][0]
        assumed = (document.sections.get("origin") or {}).get("assumed", ())
        return PathSettings(
            None if "capacity_mbps" in assumed else float(first["capacity_mbps"]),
            min(float(stream["base_rtt_ms"]) for stream in first["streams"]),
            None if "buffer_packets" in assumed else int(first["buffer_packets"]),
        )
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        raise UsageError("scenario lacks a path with its rate, buffer and streams") from None


def sections_of(file: ModelFile) -> dict[str, Any]:
    return {
        "model": _describe(file.model),
        "alternatives": [_describe(model) for model in file.alternatives],
        "source": file.source,
        **({"path": file.path} if file.path else {}),
    }


def document_text(sections: dict[str, Any]) -> str:
    document = {"format": FORMAT, "version": VERSION, **sections}
    return json.dumps(document, indent=2, allow_nan=False, default=asdict) + "\n"


def read_file(file: str | Path, reader: Callable[[Document], Content]) -> Content:
    """What `reader` makes of a model file. A `UsageError` from it means damage."""
    try:
        with Path(file).open("rb") as stream:
            content = stream.read(_MAX_FILE_BYTES)
    except OSError as error:
        raise PathlensError(f"cannot read $file: {error.strerror}", file=file) from None
    remedy = "write one with `pathlens fit CAPTURE -o MODEL.json`"
    try:
        document = json.loads(content)
    except json.JSONDecodeError as error:
        where = f"{error.msg} at line {error.lineno}"
        raise PathlensError(f"$file is not valid JSON ({where}); {remedy}", file=file) from None
    except (ValueError, RecursionError):
        document = None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise PathlensError(f"$file is not a pathlens model file; {remedy}", file=file)
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise PathlensError(
            f"$file is a version {version} model file and this pathlens reads up to version "
            f"{VERSION}; upgrade pathlens",
            file=file,
        )
    try:
        if not isinstance(version, int) or version < 1:
            raise UsageError(f"version must be a whole number from 1 to {VERSION}")
        return reader(Document(file, version, document))
    except UsageError as error:
        cause = str(error).removesuffix(".")
        raise PathlensError(f"$file is damaged: {cause}; mend it, or {remedy}", file=file) from None


def read_models(document: Document) -> ModelFile | None:
    """None for a scenario that was saved without a loss model."""
    sections = document.sections
    document.refuse(sorted(sections.keys() - _KEYS))
    if document.has_scenario and sections.get("path") and not document.is_old:
        raise UsageError("path repeats what scenario says")
    if document.has_scenario and sections.get("model") is None:
        return None
    alternatives = document.convert(sections.get("alternatives") or [], list[Any], "alternatives")
    path = sections.get("path")
    return ModelFile(
        model=_read_model(document, sections.get("model"), "model"),
        alternatives=tuple(_read_model(document, other, "alternatives") for other in alternatives),
        source=document.convert(sections.get("source") or {}, FittedTo, "source"),
        path=None if path is None else document.convert(path, PathSettings, "path"),
    )


def _describe(model: Any) -> dict[str, Any]:
    return {"kind": model.kind, **asdict(model)}


def _read_model(document: Document, value: object, name: str) -> LossModel:
    parameters = dict(value) if isinstance(value, dict) else {}
    kind = parameters.pop("kind", None)
    if not isinstance(kind, str) or kind not in MODELS:
        raise UsageError(f"{name} needs a kind, one of {', '.join(MODELS)}")
    return document.convert(parameters, MODELS[kind], name)
