"""The two ways in: into a store that is kept, or into one for the question at hand."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from pathlens.errors import PathlensError, PathlensWarning, UsageError
from pathlens.ingest.catalogue import current_sets
from pathlens.ingest.inputs import Input, classify
from pathlens.ingest.parallel import add_in_parallel, survey_all
from pathlens.ingest.sets import Ingested, add_sources
from pathlens.ingest.source import Keep, ReadOptions, Source
from pathlens.ingest.workers import start_workers
from pathlens.store import CaptureSet, Dataset, Store, queries
from pathlens.store.labels import Labels, by_key

#: Called with the bytes read so far, and the bytes in all where that is known.
Progress = Callable[[int, int | None], None]


def ingest(
    inputs: Iterable[Input],
    path: str | os.PathLike[str],
    *,
    filter: str | None = None,
    labels: Labels = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> list[Ingested]:
    """Adds the inputs to the store at `path`. A new store that got no set is not left behind.

    A folder, or a path that ends in `.parquet` or `/`, is a Parquet dataset. With a dataset, with
    `jobs` or with the address of a Dask `scheduler`, each capture set is a task, and one that fails
    is reported in the result rather than raised.
    """
    if jobs is not None and (jobs < 1 or scheduler is not None):
        raise UsageError("Give --jobs a number from 1, or give --scheduler, but not both.")
    labelled = by_key(labels)
    to_dataset = os.fspath(path).endswith((".parquet", os.sep)) or Path(path).is_dir()
    as_tasks = to_dataset or jobs is not None or scheduler is not None
    path = Path(path)
    found = classify(inputs, filter, keep_going=as_tasks)
    if path.exists() and any(map(path.samefile, found.paths)):
        raise UsageError(f"{path} is an input and would be overwritten. Name another store.")
    if not found.paths and not found.others:
        return found.failures
    if not as_tasks:
        with _updating(path) as store:
            sources = found.sources(_current(store, filter))
            return add_sources(store, sources, _options(sources, filter, progress, labelled))
    staging = path / ".staging" if to_dataset else path.with_name(f".{path.name}.staging")
    with (
        start_workers(jobs, scheduler) as workers,
        Dataset.updating(path) if to_dataset else _updating(path) as store,
    ):
        sources = found.sources(_current(store, filter), partial(survey_all, workers))
        options = _options(sources, filter, progress, labelled)
        return add_in_parallel(store, sources, options, workers, staging) + found.failures


@contextmanager
def _updating(path: Path) -> Iterator[Store]:
    is_new = not path.exists()
    with Store.open_for_writing(path) as store:
        try:
            yield store
        finally:
            # While it is still locked, so that no other process has begun to write to it.
            with suppress(PathlensError), store.explaining_failures():
                if is_new and not queries.capture_sets(store):
                    Path(f"{path}.wal").unlink(missing_ok=True)
                    path.unlink()


def _current(store: Store, packet_filter: str | None) -> list[CaptureSet]:
    return list(current_sets(queries.capture_sets(store), packet_filter).values())


def open_store(
    inputs: Iterable[Input],
    *,
    filter: str | None = None,
    keep: Keep = "segments",
    progress: Progress | None = None,
) -> Store:
    """A store of the inputs: the one that was named, or else a temporary one.

    Whatever `keep` says, segments are kept if two capture points may have to be joined.
    """
    found = classify(inputs, filter)
    if len(found.stores) == 1 and not (found.captures or found.tcptrace or found.others):
        return Store.open(found.stores[0])
    sources = found.sources()
    options = _options(sources, filter, progress, {}, keep="segments" if len(sources) > 1 else keep)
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
    labels: Mapping[str, str],
    *,
    keep: Keep = "segments",
) -> ReadOptions:
    total_bytes = sum(path.stat().st_size for source in sources for path in source.paths)
    read_bytes = 0

    def advance(more_bytes: int) -> None:
        nonlocal read_bytes
        read_bytes += more_bytes
        if progress:
            progress(read_bytes, total_bytes or None)

    return ReadOptions(packet_filter, keep, advance, labels)
