"""Files the captures that were given with those that a store holds, so that many ingests give
what one would.

A stored set that new files may continue is read again with them. If one of its files has gone, as
from a ring buffer, its rows stay, and only the frames that it lacks are read.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from pathlens.errors import warn
from pathlens.ingest.captures import CaptureFiles
from pathlens.ingest.catalogue import current_sets
from pathlens.ingest.rotation import (
    LONGEST_GAP_NS,
    OVERLAP_NS,
    SEAMLESS_GAP_NS,
    Survey,
    Surveyor,
    sort_into_sets,
)
from pathlens.ingest.source import ReadOptions, fingerprint, is_in_place, printable
from pathlens.store import CaptureFile, CaptureSet, Store, queries

#: The files that were given, by fingerprint.
Given = Mapping[str | None, Path]

_SETS_WITH_PORTS = """
SELECT DISTINCT set_id FROM (
    SELECT set_id, src_port AS one, dst_port AS other FROM flow_rows
    UNION ALL SELECT set_id, client_port, server_port FROM connection_rows
) JOIN batch ON low = least(one, other) AND high = greatest(one, other)"""


def file_captures(
    paths: Sequence[Path], store: Store, options: ReadOptions, surveyor: Surveyor
) -> list[CaptureFiles]:
    """A survey reads a file through, so a stored set is spared unless another file may join it."""
    stored = {
        set_id: known
        for set_id, known in queries.capture_sets(store).items()
        if known.kind == "capture" and known.filter == options.filter
    }
    if len(paths) < 2 and not stored:
        return [CaptureFiles([path]) for path in paths]
    given = _without_repeats(paths)
    current = current_sets(stored, options.filter)
    held = {file.fingerprint for known in current.values() for file in known.files}
    new = list(surveyor([path for key, path in given.items() if key not in held]))
    named = {path.resolve() for path in given.values()} if new else set()
    again: dict[int, list[Path]] = {}
    for set_id in _neighbours(store, stored, new):
        known = stored[set_id]
        places = [place for file in known.files if (place := _place(file, given))]
        # Files that were not named must not get other labels.
        is_wanted = known.labels == options.labels or {it.resolve() for it in places} <= named
        if is_wanted and len(places) == len(known.files):
            again[set_id] = places
    surveyed = {file.path.resolve() for file in new}
    further = {path for places in again.values() for path in places}
    surveys = [*new, *surveyor(sorted(path for path in further if path.resolve() not in surveyed))]
    staying = [known for set_id, known in current.items() if set_id not in again]
    stored_frames = _stored_frames(staying, surveys, given)
    fingerprints = {path: key for key, path in given.items()}
    sources = [
        CaptureFiles(own, known_fingerprints=fingerprints)
        for known in staying
        if (own := [given[file.fingerprint] for file in known.files if file.fingerprint in given])
    ]
    for files in sort_into_sets(surveys):
        repeated = {it.path: max(it.repeated_frames, stored_frames[it.path]) for it in files}
        if any(path.resolve() in named for path in repeated):
            sources.append(CaptureFiles([*repeated], repeated, fingerprints))
    return sources


def _without_repeats(paths: Sequence[Path]) -> Given:
    first_with: dict[str | None, Path] = {}
    for path in paths:
        if (first := first_with.get(key := fingerprint(path))) is None:
            first_with[key] = path
        else:
            same = "was given twice" if first == path else "is the same file as $first"
            warn(f"$path {same}, and counts once.", path=path, first=first)
    return first_with


def _place(file: CaptureFile, given: Given) -> Path | None:
    """Where a stored file is now: among those given, or else where it was."""
    if file.fingerprint in given:
        return given[file.fingerprint]
    return Path(file.path) if is_in_place(Path(file.path), file.fingerprint) else None


def _stored_frames(
    sets: Iterable[CaptureSet], surveys: Sequence[Survey], given: Given
) -> Counter[Path]:
    """How many of the first frames of each surveyed file these sets hold."""
    by_place = {file.path.resolve(): file.path for file in surveys}
    frames = Counter[Path]()
    for file in (file for known in sets for file in known.files):
        path = by_place.get(given.get(file.fingerprint, Path(file.path)).resolve())
        if path and _place(file, given):
            frames[path] = max(frames[path], (file.repeated_frames or 0) + (file.frames or 0))
    return frames


def _neighbours(store: Store, stored: Mapping[int, CaptureSet], new: Sequence[Survey]) -> set[int]:
    """The stored sets that have a new file's path, adjoin it, or are near it and have its ports."""
    if not (stored and new):
        return set()
    low, high = np.array([(0, 0), *{pair for file in new for pair in file.port_pairs}]).T
    with store.registered({"low": low, "high": high}):
        with_ports = set(store.columns(_SETS_WITH_PORTS)["set_id"].tolist())
    paths = {printable(file.path.absolute()) for file in new}
    return {
        set_id
        for set_id, known in stored.items()
        if any(file.path in paths for file in known.files)
        or any(
            gap_ns <= LONGEST_GAP_NS
            if set_id in with_ports
            else -OVERLAP_NS <= gap_ns <= SEAMLESS_GAP_NS
            for gap_ns in _gaps_ns(known, new)
        )
    }


def _gaps_ns(known: CaptureSet, files: Iterable[Survey]) -> Iterator[int]:
    """Negative where they overlap."""
    for file in files:
        if file.period_ns and known.first_ns is not None and known.last_ns is not None:
            yield max(file.period_ns[0] - known.last_ns, known.first_ns - file.period_ns[1])
