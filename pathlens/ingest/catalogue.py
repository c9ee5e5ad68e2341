"""What a store holds already."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from pathlens import _core
from pathlens.ingest.captures import CaptureFiles
from pathlens.ingest.source import ReadOptions, Source, fingerprint, is_in_place
from pathlens.store import CaptureSet, Store, queries


class Catalogue:
    """A store's sets. Of thousands, it finds the few that another could repeat or replace."""

    def __init__(self, store: Store) -> None:
        self.sets: dict[int, CaptureSet] = {}
        self._ids: defaultdict[str | None, set[int]] = defaultdict(set)
        for set_id, known in queries.capture_sets(store).items():
            self.add(set_id, known)

    def add(self, set_id: int, known: CaptureSet) -> None:
        self.sets[set_id] = known
        for mark in marks_of(known):
            self._ids[mark].add(set_id)

    def marked(self, marks: Iterable[str | None]) -> dict[int, CaptureSet]:
        """Those with one of these digests, paths or fingerprints."""
        ids = sorted({it for mark in marks for it in self._ids.get(mark, ())})
        return {it: self.sets[it] for it in ids if it in self.sets}

    def holding_files(self, source: Source, options: ReadOptions) -> int | None:
        """The current set that holds all of the source's files, unless new keys may open more."""
        if not self.sets:
            return None
        if isinstance(source, CaptureFiles):
            wanted = set(source.fingerprints)
        else:
            wanted = {fingerprint(path) for path in source.paths}
        for set_id, known in current_sets(self.marked(wanted), options.filter).items():
            may_open_more = options.key_log and known.sealed_connections
            if wanted <= {file.fingerprint for file in known.files} and not may_open_more:
                return set_id
        return None


def marks_of(known: CaptureSet) -> list[str | None]:
    return [known.digest, *(it for file in known.files for it in (file.path, file.fingerprint))]


def is_among(old: CaptureSet, sets: Sequence[CaptureSet]) -> bool:
    """Whether these sets were read from the same packets, or from all its files, perhaps grown."""
    marks = {mark for each in sets for mark in marks_of(each)} - {None}
    return old.digest in marks or all(
        file.fingerprint in marks
        or (file.path in marks and is_in_place(Path(file.path), file.fingerprint))
        for file in old.files
    )


def current_sets(
    stored: Mapping[int, CaptureSet], packet_filter: str | None
) -> dict[int, CaptureSet]:
    """The sets that reading their files again would not change."""
    return {
        set_id: known
        for set_id, known in stored.items()
        if known.tracker_version >= _core.TRACKER_VERSION and known.filter == packet_filter
    }
