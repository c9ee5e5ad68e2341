"""The two ways in: into a store that is kept, or into one for the question at hand."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from pathlens.errors import PathlensError, UsageError, warn
from pathlens.ingest.inputs import Input, classify
from pathlens.ingest.join import awaits_join
from pathlens.ingest.parallel import add_in_parallel, survey_all
from pathlens.ingest.sets import Ingested, add_sources
from pathlens.ingest.source import Keep, ReadOptions, Source
from pathlens.ingest.workers import start_workers
from pathlens.store import Dataset, Store, queries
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
    by_label = by_key(labels)
    to_dataset = os.fspath(path).endswith((".parquet", os.sep)) or Path(path).is_dir()
    as_tasks = to_dataset or jobs is not None or scheduler is not None
    path = Path(path)
    found = classify(inputs, filter, keep_going=as_tasks)
    options = ReadOptions(filter, labels=by_label, key_log=found.key_log)
    if path.exists() and any(map(path.samefile, found.paths)):
        raise UsageError(
            "$path is an input and would be overwritten. Name another store.", path=path
        )
    if not found.paths and not found.others:
        return found.failures
    if not as_tasks:
        with _updating(path) as store:
            sources = found.sources(store, options)
            return add_sources(store, sources, _reporting(options, sources, progress))
    staging = path / ".staging" if to_dataset else path.with_name(f".{path.name}.staging")
    with (
        start_workers(jobs, scheduler) as workers,
        Dataset.updating(path) if to_dataset else _updating(path) as store,
    ):
        sources = found.sources(store, options, partial(survey_all, workers))
        options = _reporting(options, sources, progress)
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
    if len(found.stores) == len(found.paths) == 1 and not found.others:
        store = Store.open(found.stores[0])
        if not awaits_join(store):
            return store
        store.close()
        warn(
            "An ingest into $path was interrupted, so its captures are joined afresh for each "
            "question. Run the ingest again to finish it.",
            path=store.path,
        )
    store = Store.temporary()
    try:
        sources = found.sources(store, ReadOptions(filter))
        store.may_spool = keep == "some segments" and len(sources) == 1 and not found.tcptrace
        is_whole = len(sources) > 1 or keep == "some segments"
        options = ReadOptions(filter, "segments" if is_whole else keep, key_log=found.key_log)
        for result in add_sources(store, sources, _reporting(options, sources, progress)):
            if result.outcome == "already stored":
                warn(
                    "$path holds the same packets as another input, and counts once.",
                    path=result.name,
                )
    except BaseException:
        store.close()
        raise
    return store


def _reporting(
    options: ReadOptions, sources: Sequence[Source], progress: Progress | None
) -> ReadOptions:
    total_bytes = sum(path.stat().st_size for source in sources for path in source.paths)
    read_bytes = 0

    def advance(more_bytes: int) -> None:
        nonlocal read_bytes
        read_bytes += more_bytes
        if progress:
            progress(read_bytes, total_bytes or None)

    return replace(options, advance=advance)
