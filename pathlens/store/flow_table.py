"""Flows that stay in columns until one is looked at. JSON and data frames need no objects."""

from collections import UserList
from collections.abc import Iterator, Sequence
from dataclasses import fields, make_dataclass
from functools import cached_property
from itertools import compress, repeat
from typing import Any, Self, get_args

from pathlens.store.columns import Columns
from pathlens.store.records import Flow, Limit, Route

#: The columns that make up `Flow.limit_shares`. They are null for a flow that has none.
SHARES = {limit: f"limit_shares.{limit}" for limit in get_args(Limit)}
#: Records worked on at a time: few enough to stay in the cache.
CHUNK_RECORDS = 4096

_FIELDS = [field.name for field in fields(Flow)]
#: A `Flow` that is not frozen yet. Filling a frozen one takes six times as long.
_Draft = make_dataclass("_Draft", _FIELDS, slots=True, repr=False, eq=False)


class FlowTable(UserList[Flow]):
    """A list of flows. `_arrays` holds them until `data`, the list itself, is first used."""

    _arrays: Columns | None = None

    @classmethod
    def of(cls, arrays: Columns) -> Self:
        """Takes an array for each field of `Flow`, with `SHARES` for `limit_shares`."""
        table = cls.__new__(cls)
        table._arrays = arrays
        return table

    @cached_property
    def data(self) -> list[Flow]:  # type: ignore[override]
        flows: list[Flow] = []
        for chunk in chunks(self):
            flows += map(_Draft, *(field_values(chunk, name) for name in _FIELDS))
        for flow in flows:
            flow.__class__ = Flow
        self._arrays = None
        return flows

    def __len__(self) -> int:
        return len(self.data if self._arrays is None else self._arrays["id"])

    def __iter__(self) -> Iterator[Flow]:
        return iter(self.data)


def chunks(records: Sequence[Any]) -> Iterator[Sequence[Any]]:
    arrays = arrays_of(records)
    for start in range(0, len(records), CHUNK_RECORDS):
        part = slice(start, start + CHUNK_RECORDS)
        if arrays is None:
            yield records[part]
        else:
            yield FlowTable.of({name: array[part] for name, array in arrays.items()})


def field_values(records: Sequence[Any], name: str) -> list[Any]:
    """One field of each of any records. A record that is None gives None."""
    arrays = arrays_of(records)
    if arrays is None:
        return list(map(getattr, records, repeat(name), repeat(None)))
    if name == "limit_shares":
        rows = zip(*(arrays[column].tolist() for column in SHARES.values()), strict=True)
        return [dict(compress(zip(SHARES, row, strict=False), row)) for row in rows]
    values: list[Any] = arrays[name].tolist()
    if name == "routes":
        return [() if rows is None else tuple(Route(*r.tolist()) for r in rows) for rows in values]
    return values


def arrays_of(records: Sequence[Any]) -> Columns | None:
    """Of a `FlowTable` whose objects have not been made, and so cannot have been changed."""
    return records._arrays if isinstance(records, FlowTable) else None
