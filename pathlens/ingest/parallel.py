"""Ingest with a capture set to a task.

Workers track the sets into parts, in a staging folder that outlives an interrupted run. This
process takes the parts in the order of a plain ingest, so ids and answers are the same. For a
dataset, the workers then write each part's segments under their final ids.
"""

import hashlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pathlens import _core
from pathlens.ingest.captures import CaptureFiles
from pathlens.ingest.catalogue import Catalogue
from pathlens.ingest.join import join_capture_points
from pathlens.ingest.rotation import Survey, survey
from pathlens.ingest.sets import Ingested, add_set
from pathlens.ingest.source import ReadOptions, Source
from pathlens.ingest.workers import TaskFailedError, Workers
from pathlens.store import CaptureSet, Dataset, Part, RowWriter, SetWriter, Store
from pathlens.store.manifest import SegmentFile, new_file_name
from pathlens.store.schema import ROW_TABLES, SEGMENTS, STAMP


@dataclass
class _Tracked:
    """A source whose packets a worker has read."""

    name: str
    paths: Sequence[Path]
    part: Part
    #: False for a dataset, whose segments the workers write.
    copies_segments: bool
    #: The ids that reading gave it.
    set_id: int = 0
    first_flow_id: int = 0

    def read(self, writer: SetWriter, options: ReadOptions) -> CaptureSet:
        self.set_id, self.first_flow_id = writer.set_id, writer.first_ids["flow_rows"]
        for table in ROW_TABLES:
            if table != SEGMENTS or self.copies_segments:
                self.part.copy(table, writer)
        options.advance(sum(path.stat().st_size for path in self.paths))
        return self.part.capture_set()


def survey_all(workers: Workers, paths: Sequence[Path]) -> Iterator[Survey]:
    tasks = [workers.start(survey, path.absolute()) for path in paths]
    for path, task in zip(paths, tasks, strict=True):
        try:
            yield replace(task(), path=path)
        except TaskFailedError:
            yield Survey(path)


def add_in_parallel(
    store: Store, sources: Sequence[Source], options: ReadOptions, workers: Workers, staging: Path
) -> list[Ingested]:
    """A capture set that fails is reported as such, and costs no other."""
    staging.mkdir(exist_ok=True)
    stored = Catalogue(store)
    tasks = [_start(source, stored, options, workers, staging) for source in sources]
    results, added = [], []
    for source, task in zip(sources, tasks, strict=True):
        try:
            if task:
                part = task()
                source = _Tracked(source.name, source.paths, part, not isinstance(store, Dataset))
        except TaskFailedError as error:
            results.append(Ingested.failed(source.name, error))
            continue
        results.append(add_set(store, stored, source, options))
        if isinstance(source, _Tracked) and results[-1].outcome != "already stored":
            added.append(source)
    if not isinstance(store, Dataset):
        join_capture_points(store)
    elif options.labels or any(result.outcome in ("added", "replaced") for result in results):
        _export_segments(store, added, workers)
        join_capture_points(store)
        store.publish()
    shutil.rmtree(staging, ignore_errors=True)
    return results


def _start(
    source: Source,
    stored: Catalogue,
    options: ReadOptions,
    workers: Workers,
    staging: Path,
) -> Callable[[], Part] | None:
    """None for what is stored already, and for streams, text and stores, which are read here."""
    if not isinstance(source, CaptureFiles) or stored.holding_files(source, options):
        return None
    paths = [path.absolute() for path in source.paths]
    files = CaptureFiles(paths, {path.absolute(): n for path, n in source.repeated_frames.items()})
    identity = repr((files, source.fingerprints, options.filter, _core.TRACKER_VERSION, STAMP))
    name = hashlib.blake2b(identity.encode() + options.key_log, digest_size=16).hexdigest()
    own_options = ReadOptions(options.filter, key_log=options.key_log)
    return workers.start(_track, files, own_options, Part(staging.absolute() / name))


def _track(files: CaptureFiles, options: ReadOptions, part: Part) -> Part:
    def read(writer: RowWriter, segment_file: Path) -> CaptureSet:
        return files.read(writer, replace(options, segment_file=segment_file))

    if not part.folder.exists():
        part.write(read)
    return part


def _export_segments(dataset: Dataset, sets: Sequence[_Tracked], workers: Workers) -> None:
    tasks = {}
    for tracked in sets:
        file = SegmentFile(new_file_name(SEGMENTS), tracked.set_id)
        path = dataset.folder.absolute() / file.name
        tasks[file] = workers.start(tracked.part.export_segments, tracked.first_flow_id, path)
    dataset.add_segment_files([file for file, task in tasks.items() if task()])
