"""Adds capture sets to a store: one transaction each, and none twice."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal

from pathlens import _core
from pathlens.errors import PathlensWarning
from pathlens.ingest.join import join_capture_points
from pathlens.ingest.source import ReadOptions, Source, fingerprint
from pathlens.ingest.streams import store_transfers
from pathlens.store import CaptureSet, SetWriter, Store, label_set, queries, remove_set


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


class _AlreadyStoredError(Exception):
    """Rolls back a set whose packets turn out to be in the store."""


def add_sources(store: Store, sources: Iterable[Source], options: ReadOptions) -> list[Ingested]:
    stored = queries.capture_sets(store)
    results = [add_set(store, stored, source, options) for source in sources]
    if len(stored) > 1:
        join_capture_points(store)
    return results


def add_set(
    store: Store, stored: dict[int, CaptureSet], source: Source, options: ReadOptions
) -> Ingested:
    """Also brings `stored`, the store's sets by id, up to date."""
    current = current_sets(stored, options.filter)
    twin = holding_files(current, source)
    try:
        if twin is None:
            with store.transaction():
                writer = SetWriter(store)
                new = source.read(writer, options)
                _warn_of_damage(new)
                twin = next((key for key, it in current.items() if it.digest == new.digest), None)
                if twin is not None:
                    raise _AlreadyStoredError
                outdated = [key for key, old in stored.items() if _supersedes(new, old)]
                kept = {key: it for old in outdated for key, it in stored[old].labels.items()}
                new = replace(new, labels={**kept, **new.labels, **options.labels})
                writer.finish(new)
                if options.keep_segments:
                    store_transfers(store, writer.set_id)
                for set_id in outdated:
                    remove_set(store, set_id)
                    del stored[set_id]
            stored[writer.set_id] = new
            outcome: Literal["added", "replaced"] = "replaced" if outdated else "added"
            return Ingested(source.name, outcome, writer.set_id, new.frames)
    except _AlreadyStoredError:
        assert twin is not None
    if not options.labels.items() <= stored[twin].labels.items():
        with store.transaction():
            label_set(store, twin, options.labels)
    return Ingested(source.name, "already stored", twin, stored[twin].frames)


def current_sets(
    stored: Mapping[int, CaptureSet], packet_filter: str | None
) -> dict[int, CaptureSet]:
    """The sets that reading their files again would not change."""
    return {
        set_id: known
        for set_id, known in stored.items()
        if known.tracker_version >= _core.TRACKER_VERSION and known.filter == packet_filter
    }


def _warn_of_damage(capture_set: CaptureSet) -> None:
    for file in capture_set.files:
        if file.damage and capture_set.kind == "capture":
            message = f"{file.path}: {file.damage}. The {file.frames:,} frames before it were read."
            warnings.warn(message, PathlensWarning, stacklevel=1)


def holding_files(stored: Mapping[int, CaptureSet], source: Source) -> int | None:
    """The set that holds all of the source's files, if one does."""
    wanted = {fingerprint(path) for path in source.paths} if stored else set()
    for set_id, known in stored.items():
        if wanted and wanted <= {file.fingerprint for file in known.files}:
            return set_id
    return None


def _supersedes(new: CaptureSet, old: CaptureSet) -> bool:
    """Whether `new` is `old` read again: by a newer tracker, or with more packets or files."""
    if (new.kind, new.filter) != (old.kind, old.filter):
        return False
    fingerprints = {file.fingerprint for file in new.files} - {None}
    *earlier, last = old.files
    last_grew = new.first_ns == old.first_ns and any(
        file.fingerprint and file.path == last.path and (file.frames or 0) > (last.frames or 0)
        for file in new.files
    )
    return new.digest == old.digest or (
        all(file.fingerprint in fingerprints for file in earlier)
        and (last.fingerprint in fingerprints or last_grew)
    )
