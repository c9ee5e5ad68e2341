"""Results as JSON. A dataclass's fields are its keys, less those that exist only for plots."""

import json
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from itertools import chain
from typing import Any

import msgspec
import numpy as np

from pathlens.features import Flow, FlowTable, chunks, field_values

#: Raised only if a key changes its meaning. New keys may appear within a version.
SCHEMA_VERSION = 1
#: msgspec writes these as they are, and a number that is not finite as null.
_SCALARS = frozenset({type(None), bool, int, float})


def document(result: object) -> str:
    """A dataclass or a dict as one JSON document, on one line of ASCII."""
    keys = _plain(result) if isinstance(result, dict) else msgspec.structs.asdict(_plain(result))
    return msgspec.json.encode({"schema_version": SCHEMA_VERSION, **keys}).decode()


def _plain(value: Any) -> Any:
    """In types that msgspec encodes. `UNSET` leaves a key out."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, FlowTable):
        return _objects(Flow, value)
    if isinstance(value, list | tuple | np.ndarray):
        return _all_plain(list(value)) if len(value) else ()
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, type):
        return _plain(value.__name__)
    if is_dataclass(value):
        return _objects(type(value), [value])[0]
    if isinstance(value, np.generic):
        return _plain(value.item())
    text = str(value)
    # msgspec would let controls above ASCII through, and refuse the bytes of an odd file name.
    return text if _is_printable_ascii(text) else msgspec.Raw(json.dumps(text))


def _all_plain(values: list[Any]) -> list[Any]:
    """As `_plain`, without a call for each of a million values that are all of one kind."""
    kinds = set(map(type, values))
    if kinds <= _SCALARS:
        return values
    if kinds <= {str, type(None)} and _is_printable_ascii("".join(filter(None, values))):
        return values
    if kinds == {tuple} and not any(values):
        return values
    if kinds == {dict} and _are_plain(values):
        return values
    if len(kinds) == 1 and is_dataclass(type(values[0])):
        return _objects(type(values[0]), values)
    return list(map(_plain, values))


def _are_plain(dicts: list[dict[Any, Any]]) -> bool:
    keys, items = set().union(*dicts), chain.from_iterable(map(dict.values, dicts))
    return all(type(_plain(key)) is str for key in keys) and set(map(type, items)) <= _SCALARS


def _objects(kind: Any, records: Sequence[Any]) -> list[Any]:
    """Instances of one dataclass, a field at a time. Their arrays are only for plots."""
    row, zero_is_null = _row_of(kind)

    def column(chunk: Sequence[Any], name: str) -> list[Any]:
        values = field_values(chunk, name)
        if isinstance(values[0], np.ndarray):
            return [msgspec.UNSET] * len(values)
        return _all_plain([value or None for value in values] if name in zero_is_null else values)

    rows: list[Any] = []
    for chunk in chunks(records):
        rows += map(row, *(column(chunk, name) for name in row.__struct_fields__))
    return rows


@cache
def _row_of(kind: Any) -> tuple[Any, set[str]]:
    """A struct with the dataclass's keys, and those of them in which 0 means unknown."""
    shown = [field for field in fields(kind) if field.metadata.get("json", True)]
    row = msgspec.defstruct(kind.__name__, [field.name for field in shown], gc=False)
    return row, {field.name for field in shown if "zero_is_null" in field.metadata}


def _is_printable_ascii(text: str) -> bool:
    return text.isascii() and text.isprintable()
