"""Dataclasses from JSON, by their type hints. A fault raises `UsageError` and names its key."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from pathlens.errors import UsageError

Section = TypeVar("Section")

_WANTED = {float: "a number", int: "a whole number", str: "text", bool: "true or false"}


def read_section(value: object, section: type[Section], name: str) -> Section:
    """Unknown keys pass, so that a release can add some."""
    if not isinstance(value, dict):
        raise UsageError(f"{name} must be an object")
    known, hints = {}, get_type_hints(section)
    for field in fields(section):  # type: ignore[arg-type]
        if field.name in value:
            known[field.name] = read(value[field.name], hints[field.name], field.name)
        elif field.default is field.default_factory is MISSING:
            raise UsageError(f"{name} lacks {field.name}")
    return section(**known)


def read(value: object, expected: Any, name: str) -> Any:
    origin, arguments = get_origin(expected), get_args(expected)
    if origin in (Union, UnionType) and NoneType in arguments:
        return None if value is None else read(value, arguments[0], name)
    if isinstance(expected, type) and is_dataclass(expected):
        return read_section(value, expected, name)
    if choices := _choices(expected):
        if value in choices:
            return value
        wanted = f"one of {', '.join(choices)}"
    elif origin is Mapping:
        if isinstance(value, dict):
            return {key: read(each, arguments[1], name) for key, each in value.items()}
        wanted = "an object"
    elif origin:
        if isinstance(value, list):
            collection = list if origin is Sequence else origin
            return collection(read(each, arguments[0], name) for each in value)
        wanted = "a list"
    elif _is_a(value, expected):
        return expected(value)
    else:
        wanted = _WANTED[expected]
    raise UsageError(f"{name} must be {wanted}, not {json.dumps(value)[:40]}")


def _choices(expected: Any) -> list[str]:
    """The names that a literal allows, or a union of literals."""
    if get_origin(expected) is Union:
        return [choice for each in get_args(expected) for choice in _choices(each)]
    return list(get_args(expected)) if get_origin(expected) is Literal else []


def _is_a(value: object, expected: type) -> bool:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return isinstance(value, expected) and expected is not int
    is_finite = abs(value) <= sys.float_info.max
    return is_finite and (expected is float or (expected is int and value == int(value)))
