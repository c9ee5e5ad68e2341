"""Adds capture sets to a store: each whole or not at all, and none twice."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Literal

from pathlens.errors import PathlensError, warn
from pathlens.ingest.captures import CaptureFiles
from pathlens.ingest.catalogue import Catalogue, current_sets, is_among, marks_of
from pathlens.ingest.join import expect_join, join_capture_points
from pathlens.ingest.preludes import join_preludes
from pathlens.ingest.source import ReadOptions, Source
from pathlens.ingest.streams import store_transfers
from pathlens.store import CaptureSet, SetWriter, Store, label_set, remove_set
from pathlens.store.backlog import Backlog, HeldRows, TooLargeToHoldError

#: Storing a set takes longer than reading one of this size.
SMALL_SET_BYTES = 1 << 19


@dataclass(frozen=True)
class Ingested:
    """What became of one capture set."""

    name: str
    #: `replaced`: the store held an earlier state of these files, or an older tracker's rows.
    outcome: Literal["added", "replaced", "already stored", "failed"]
    set_id: int | None = None
    frames: int | None = None
    #: Why it failed.
    problem: str | None = None
    error: PathlensError | None = field(default=None, compare=False, metadata={"json": False})

    @classmethod
    def failed(cls, name: str, error: PathlensError) -> "Ingested":
        return cls(name, "failed", problem=str(error), error=error)


class _AlreadyStoredError(Exception):
    """Rolls back a set whose packets turn out to be in the store."""


def add_sources(store: Store, sources: Iterable[Source], options: ReadOptions) -> list[Ingested]:
    stored, results = Catalogue(store), list[Ingested]()
    for is_small, run in groupby(sources, _is_small):
        if is_small:
            results += _add_small_sets(store, stored, deque(run), options)
        else:
            results += [add_set(store, stored, source, options) for source in run]
    join_capture_points(store)
    return results


def _is_small(source: Source) -> bool:
    return (
        isinstance(source, CaptureFiles)
        and sum(path.stat().st_size for path in source.paths) <= SMALL_SET_BYTES
    )


def _add_small_sets(
    store: Store, stored: Catalogue, sources: deque[Source], options: ReadOptions
) -> Iterator[Ingested]:
    """Many to a transaction. One that the store may hold in part takes its own."""
    while sources:
        with _filling_backlog(store, options) as backlog:
            while (
                sources and not backlog.is_full and (read := _read_new(stored, sources[0], options))
            ):
                new, rows = read
                stored.add(set_id := backlog.hold(new, rows), new)
                yield Ingested(sources.popleft().name, "added", set_id, new.frames)
        if sources and not backlog.is_full:
            yield add_set(store, stored, sources.popleft(), options)


@contextmanager
def _filling_backlog(store: Store, options: ReadOptions) -> Iterator[Backlog]:
    """A bad file costs none that came before it."""
    backlog = Backlog(store)
    try:
        yield backlog
    finally:
        if backlog.sets:
            with store.transaction():
                backlog.write()
                _relate(store, min(backlog.sets), max(backlog.sets), options)


def _relate(store: Store, first_set_id: int, last_set_id: int, options: ReadOptions) -> None:
    """Ties the rows of new sets to each other."""
    expect_join(store)
    if options.keep != "flows":
        join_preludes(store, first_set_id, last_set_id)
    if options.keep == "segments":
        store_transfers(store, first_set_id, last_set_id)


def _read_new(
    stored: Catalogue, source: Source, options: ReadOptions
) -> tuple[CaptureSet, HeldRows] | None:
    assert isinstance(source, CaptureFiles)
    if stored.marked(source.fingerprints):
        return None
    try:
        new = source.read(rows := HeldRows(), replace(options, advance=lambda _: None))
    except TooLargeToHoldError:
        return None
    if stored.marked(marks_of(new)):
        return None
    _warn_of_damage(new)
    options.advance(sum(path.stat().st_size for path in source.paths))
    return replace(new, labels=dict(options.labels)), rows


def add_set(store: Store, catalogue: Catalogue, source: Source, options: ReadOptions) -> Ingested:
    """In a transaction of its own. Also brings the catalogue up to date."""
    stored, twin = catalogue.sets, catalogue.holding_files(source, options)
    try:
        if twin is None:
            with store.transaction():
                writer = SetWriter(store)
                new = source.read(writer, options)
                _warn_of_damage(new)
                related = catalogue.marked(marks_of(new))
                current = current_sets(related, options.filter)
                twin = next((key for key, it in current.items() if _is_as_good(it, new)), None)
                if twin is not None:
                    raise _AlreadyStoredError
                outdated = [key for key, old in related.items() if _supersedes(new, old)]
                kept = {key: it for old in outdated for key, it in stored[old].labels.items()}
                new = replace(new, labels={**kept, **new.labels, **options.labels})
                writer.finish(new)
                _relate(store, writer.set_id, writer.set_id, options)
                for set_id in outdated:
                    remove_set(store, set_id)
                    del stored[set_id]
            catalogue.add(writer.set_id, new)
            outcome: Literal["added", "replaced"] = "replaced" if outdated else "added"
            return Ingested(source.name, outcome, writer.set_id, new.frames)
    except _AlreadyStoredError:
        assert twin is not None
    if not options.labels.items() <= stored[twin].labels.items():
        with store.transaction():
            label_set(store, twin, options.labels)
    return Ingested(source.name, "already stored", twin, stored[twin].frames)


def _warn_of_damage(capture_set: CaptureSet) -> None:
    for file in capture_set.files:
        if file.damage and capture_set.kind != "tcptrace":
            warn(
                f"$path: {file.damage}. The {file.frames:,} frames before it were read.",
                path=file.path,
            )


def _is_as_good(old: CaptureSet, new: CaptureSet) -> bool:
    """Whether it has the same packets, and no fewer of them opened."""
    is_as_open = (old.sealed_connections or 0) <= (new.sealed_connections or 0)
    return old.digest == new.digest and is_as_open


def _supersedes(new: CaptureSet, old: CaptureSet) -> bool:
    """Whether `new` is `old` read again: by a newer tracker, or with more packets or keys."""
    if (new.kind, new.filter) != (old.kind, old.filter):
        return False
    # A set that leaves the first frames of its file to the store does not hold them.
    starts_later = new.files[0].repeated_frames and (new.first_ns or 0) > (old.first_ns or 0)
    return not starts_later and is_among(old, [new])
