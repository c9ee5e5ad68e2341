"""Results as pandas and Polars data frames. Columns are named by their JSON keys."""

import importlib
import types
import typing
from collections.abc import Iterator, MutableSequence, Sequence
from dataclasses import dataclass, fields, is_dataclass
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pathlens.errors import PathlensError, UsageError
from pathlens.path.controller import name_of
from pathlens.store.flow_table import arrays_of, field_values

if TYPE_CHECKING:
    import pandas
    import polars

#: Those that hold nulls. A float's null is NaN, which plots and statistics expect.
_PANDAS_TYPES = {bool: "boolean", int: "Int64", float: "float64", str: "string"}
_LISTS = (list, tuple, MutableSequence)


@dataclass(frozen=True)
class Column:
    #: A list, an array, or a masked array.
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
    records: Sequence[Any] = [result]
    #: For each listing on the path, the place in it of each record or its parent.
    places: dict[str, NDArray[np.int64]] = {}
    #: Of a listing that is a mapping, its keys.
    named: Columns = {}
    for name in path.split(".") if path else []:
        hints = _keys(kind)
        listings = {key: it for key, hint in hints.items() if (it := _record_kind(hint))}
        if name not in listings:
            known = f"Use {', '.join(listings)}." if listings else "Leave that part out."
            raise UsageError(f"There is no listing {name!r} here. {known}")
        kind, held = listings[name], [getattr(record, name) for record in records]
        inner = [_listed(each) for each in held]
        names = [key for each in held if isinstance(each, dict) for key in each]
        named = {"name": Column(names, str)} if typing.get_origin(hints[name]) is dict else {}
        counts = np.array([len(listing) for listing in inner], np.int64)
        records = inner[0] if len(inner) == 1 else list(chain.from_iterable(inner))
        places = {outer: place.repeat(counts) for outer, place in places.items()}
        places[name] = np.arange(len(records)) - (counts.cumsum() - counts).repeat(counts)
    parents = {f"{name}.index": Column(places[name].tolist(), int) for name in list(places)[:-1]}
    return parents | named | dict(_flattened(kind, "", records))


def to_pandas(columns: Columns) -> "pandas.DataFrame":
    library = _library("pandas")

    def series(column: Column) -> object:
        kind = column.kind and ("object" if column.holds_lists else _PANDAS_TYPES[column.kind])
        if np.ma.isMaskedArray(column.values):
            return library.Series(column.values.data, dtype=kind).mask(
                np.ma.getmaskarray(column.values)
            )
        return library.Series(column.values, dtype=kind)

    frame: pandas.DataFrame = library.DataFrame({name: series(it) for name, it in columns.items()})
    return frame


def to_polars(columns: Columns) -> "polars.DataFrame":
    library = _library("polars")

    def series(name: str, it: Column) -> object:
        kind = library.List(it.kind) if it.holds_lists else it.kind
        values = it.values.tolist() if np.ma.isMaskedArray(it.values) else it.values
        return library.Series(name, values, kind, strict=False, nan_to_null=True)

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
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is dict:
        return arguments[1] if arguments[0] is str and is_dataclass(arguments[1]) else None
    item = arguments[0] if origin in _LISTS else hint
    return item if is_dataclass(item) else None


def _listed(value: Any) -> Sequence[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, _LISTS) else [] if value is None else [value]


def _flattened(hint: Any, name: str, values: Sequence[Any]) -> Iterator[tuple[str, Column]]:
    """A column for each value that every record has a place for. Nested listings have none."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    prefix = f"{name}." if name else ""
    if name.endswith("cc") and hint is str:
        yield name, Column([cc and name_of(cc) for cc in values], str)
    elif hint in _PANDAS_TYPES:
        yield name, Column(values, hint)
    elif is_dataclass(hint):
        zero_is_null = {field.name for field in fields(hint) if "zero_is_null" in field.metadata}
        if arrays := arrays_of(values):
            for key, column in _flattened(hint, "", []):
                array = np.ma.masked_equal(arrays[key], 0) if key in zero_is_null else arrays[key]
                yield prefix + key, Column(np.ma.asarray(array), column.kind)
            return
        for key, inner_hint in _keys(hint).items():
            inner = field_values(values, key)
            if key in zero_is_null:
                inner = [value or None for value in inner]
            yield from _flattened(inner_hint, prefix + key, inner)
    elif origin is dict:
        for key in typing.get_args(arguments[0]):
            # Times and shares by cause leave out the causes that had none.
            inner = [by_cause.get(key, 0.0) if by_cause else None for by_cause in values]
            yield from _flattened(arguments[1], prefix + key, inner)
    elif origin is tuple and "range" in name.rpartition(".")[2]:
        for place, key in enumerate(("low", "high")):
            inner = [None if ends is None else ends[place] for ends in values]
            yield from _flattened(arguments[0], prefix + key, inner)
    elif origin in (list, tuple) and (item := _known(arguments[0])) in _PANDAS_TYPES:
        lists = [None if items is None else list(items) for items in values]
        yield name, Column(lists, item, holds_lists=True)
