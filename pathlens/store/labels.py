"""The labels that users give to captures."""

import re
from collections.abc import Iterable, Mapping

from pathlens.errors import UsageError, require_utf8

#: `KEY=VALUE` or `KEY`, several of those, or values by key.
Labels = str | Iterable[str] | Mapping[str, object]

_LABEL = re.compile(r"([\w-]+)(?:=(.+))?")


def as_texts(labels: Labels) -> tuple[str, ...]:
    if isinstance(labels, Mapping):
        labels = [f"{key}={value}" for key, value in labels.items()]
    texts = (labels,) if isinstance(labels, str) else tuple(labels)
    for text in texts:
        if not _LABEL.fullmatch(require_utf8(text)):
            raise UsageError(
                "$label is not a label. Give KEY=VALUE or KEY, with a key of letters, digits, "
                "- and _.",
                label=repr(text),
            )
    return texts


def by_key(labels: Labels) -> dict[str, str]:
    """As a capture holds them."""
    values: dict[str, str] = {}
    for text in as_texts(labels):
        key, _, value = text.partition("=")
        if values.setdefault(key, value) != value:
            raise UsageError(
                "The label $key is given twice. A capture has one value for a key.", key=key
            )
    return values


def matches(held: Mapping[str, str], wanted: Iterable[str]) -> bool:
    """Whether a capture has each wanted key, with one of the values that are wanted for it."""
    is_met: dict[str, bool] = {}
    for key, _, value in (text.partition("=") for text in wanted):
        is_met[key] = is_met.get(key, False) or (key in held and value in ("", held[key]))
    return all(is_met.values())
