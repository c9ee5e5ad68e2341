"""Results as pandas and Polars data frames. Columns are named by their JSON keys."""

import importlib
import types
import typing
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, is_dataclass
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import numpy as np

from pathlens.errors import PathlensError, UsageError

if TYPE_CHECKING:
    import pandas
    import polars

#: Those that hold nulls. A float's null is NaN, which plots and statistics expect.
_PANDAS_TYPES = {bool: "boolean", int: "Int64", float: "float64", str: "string"}

Getter = Callable[[Any], Any]


@dataclass(frozen=True)
class Column:
    values: Any
    #: None for an array, which knows its own.
    kind: type | None = None
    holds_lists: bool = False


Columns = dict[str, Column]


def of_arrays(series: object) -> Columns:
    return {name: Column(it) for name, it in vars(series).items() if isinstance(it, np.ndarray)}


def of_listing(result: object, path: str) -> Columns:
    """The records at a path of keys, such as `pairs.stretches`. An empty path is the result."""
    kind: Any = type(result)
    records: list[tuple[tuple[int, ...], Any]] = [((), result)]
    names = path.split(".") if path else []
    for name in names:
        listings = {key: it for key, hint in _keys(kind).items() if (it := _record_kind(hint))}
        if name not in listings:
            known = f"Use {', '.join(listings)}." if listings else "Leave that part out."
            raise UsageError(f"There is no listing {name!r} here. {known}")
        kind = listings[name]
        records = [
            ((*places, place), item)
            for places, record in records
            for place, item in enumerate(_listed(getattr(record, name)))
        ]
    columns = {
        f"{name}.index": Column([places[depth] for places, _ in records], int)
        for depth, name in enumerate(names[:-1])
    }
    for name, get, column in _flattened(kind, "", lambda it: it):
        values = [get(record) for _, record in records]
        columns[name] = Column(values, column.kind, column.holds_lists)
    return columns


def to_pandas(columns: Columns) -> "pandas.DataFrame":
    library = _library("pandas")

    def series(it: Column) -> object:
        kind = it.kind and ("object" if it.holds_lists else _PANDAS_TYPES[it.kind])
        return library.Series(it.values, dtype=kind)

    frame: pandas.DataFrame = library.DataFrame({name: series(it) for name, it in columns.items()})
    return frame


def to_polars(columns: Columns) -> "polars.DataFrame":
    library = _library("polars")

    def series(name: str, it: Column) -> object:
        kind = library.List(it.kind) if it.holds_lists else it.kind
        return library.Series(name, it.values, kind, strict=False, nan_to_null=True)

    frame: polars.DataFrame = library.DataFrame([series(*item) for item in columns.items()])
    return frame


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError:
        raise PathlensError(f"This needs {name}. Install it: pip install {name}") from None


def _keys(kind: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(kind)
    return {it.name: _known(hints[it.name]) for it in fields(kind) if it.metadata.get("json", True)}


def _known(hint: Any) -> Any:
    """Without None, and a literal as its type."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return _known(arguments[0])
    return type(arguments[0]) if origin is typing.Literal else hint


def _record_kind(hint: Any) -> Any:
    item = typing.get_args(hint)[0] if typing.get_origin(hint) in (list, tuple) else hint
    return item if is_dataclass(item) else None


def _listed(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


def _flattened(hint: Any, name: str, get: Getter) -> Iterator[tuple[str, Getter, Column]]:
    """A column for each value that every record has a place for. Nested listings have none."""

    def within(key: str, inner_hint: Any, inner: Getter) -> Iterator[tuple[str, Getter, Column]]:
        def value(record: object) -> Any:
            return None if (outer := get(record)) is None else inner(outer)

        return _flattened(inner_hint, f"{name}.{key}".lstrip("."), value)

    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if hint in _PANDAS_TYPES:
        yield name, get, Column(None, hint)
    elif is_dataclass(hint):
        zero_is_null = {it.name for it in fields(hint) if "zero_is_null" in it.metadata}
        for key, inner_hint in _keys(hint).items():
            own = _unless_zero(key) if key in zero_is_null else attrgetter(key)
            yield from within(key, inner_hint, own)
    elif origin is dict:
        for key in typing.get_args(arguments[0]):
            yield from within(key, arguments[1], _entry(key))
    elif origin is tuple and "range" in name.rpartition(".")[2]:
        yield from within("low", arguments[0], lambda it: it[0])
        yield from within("high", arguments[0], lambda it: it[1])
    elif origin in (list, tuple) and (item := _known(arguments[0])) in _PANDAS_TYPES:
        yield name, lambda it: None if get(it) is None else list(get(it)), Column(None, item, True)


def _unless_zero(key: str) -> Getter:
    return lambda record: getattr(record, key) or None


def _entry(key: str) -> Getter:
    """Times and shares by cause leave out the causes that had none."""
    return lambda by_cause: by_cause.get(key, 0.0) if by_cause else None
