"""The two ways in: into a store that is kept, or into one for the question at hand."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from pathlens.errors import PathlensWarning, UsageError
from pathlens.ingest.inputs import Input, classify
from pathlens.ingest.sets import Ingested, add_sources
from pathlens.ingest.source import ReadOptions, Source
from pathlens.store import Store, queries

#: Called with the bytes read so far, and the bytes in all where that is known.
Progress = Callable[[int, int | None], None]


def ingest(
    inputs: Iterable[Input],
    path: Path,
    *,
    filter: str | None = None,
    progress: Progress | None = None,
) -> list[Ingested]:
    """Adds the inputs to the store at `path`. A new store that got no set is not left behind."""
    found = classify(inputs, filter)
    if path.exists() and any(
        path.samefile(each) for each in found.captures + found.stores + found.tcptrace
    ):
        raise UsageError(f"{path} is an input and would be overwritten. Name another store.")
    sources = found.sources()
    is_new = not path.exists()
    with Store.open_for_writing(path) as store:
        try:
            return add_sources(store, sources, _options(sources, filter, progress))
        except BaseException:
            if is_new and not queries.capture_sets(store):
                store.close()
                path.unlink()
            raise


def open_store(
    inputs: Iterable[Input],
    *,
    filter: str | None = None,
    totals_only: bool = False,
    progress: Progress | None = None,
) -> Store:
    """A store of the inputs: the one that was named, or else a temporary one.

    With `totals_only`, segments are kept only if two capture points may have to be joined.
    """
    found = classify(inputs, filter)
    if len(found.stores) == 1 and not (found.captures or found.tcptrace or found.others):
        return Store.open(found.stores[0])
    sources = found.sources()
    options = _options(sources, filter, progress, keep_segments=not totals_only or len(sources) > 1)
    store = Store.temporary()
    try:
        for result in add_sources(store, sources, options):
            if result.outcome == "already stored":
                message = f"{result.name} holds the same packets as another input, and counts once."
                warnings.warn(message, PathlensWarning, stacklevel=1)
    except BaseException:
        store.close()
        raise
    return store


def _options(
    sources: Sequence[Source],
    packet_filter: str | None,
    progress: Progress | None,
    *,
    keep_segments: bool = True,
) -> ReadOptions:
    total_bytes = sum(path.stat().st_size for source in sources for path in source.paths)
    read_bytes = 0

    def advance(more_bytes: int) -> None:
        nonlocal read_bytes
        read_bytes += more_bytes
        if progress:
            progress(read_bytes, total_bytes or None)

    return ReadOptions(packet_filter, keep_segments, advance)
