"""Results as JSON. A dataclass's fields are its keys, less those that exist only for plots."""

import json
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

import numpy as np

#: Raised only if a key changes its meaning. New keys may appear within a version.
SCHEMA_VERSION = 1
_PLAIN_TYPES = frozenset({type(None), bool, int, str})


def document(result: object) -> str:
    """A dataclass or a mapping as one JSON document."""
    return json.dumps({"schema_version": SCHEMA_VERSION, **plain(result)}, allow_nan=False)


def plain(value: Any) -> Any:
    """Only dicts, lists, strings, finite numbers, booleans and None."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if is_dataclass(value):
        return _object(value)
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, np.generic):
        return plain(value.item())
    if isinstance(value, list | tuple | np.ndarray):
        return [plain(item) for item in value]
    return str(value)


def _object(record: Any) -> dict[str, Any]:
    kind: Any = type(record)
    result = {}
    for name, zero_is_null in _keys(kind):
        item = getattr(record, name)
        # Most values are plain already, and there can be millions.
        if type(item) in _PLAIN_TYPES:
            result[name] = item or None if zero_is_null else item
        elif not isinstance(item, np.ndarray):
            result[name] = plain(item or None if zero_is_null else item)
    return result


@cache
def _keys(kind: Any) -> list[tuple[str, bool]]:
    shown = (field for field in fields(kind) if field.metadata.get("json", True))
    return [(field.name, "zero_is_null" in field.metadata) for field in shown]
