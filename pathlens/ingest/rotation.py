"""Sorts capture files into sets, by their contents: which file continues which."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pathlens import _core
from pathlens.store import CaptureSet

#: A file that starts this soon after another ends continues it, whatever it holds.
SEAMLESS_GAP_NS = 10**9
#: After a longer gap it must carry on a conversation, within TCP's keep-alive time (RFC 1122).
LONGEST_GAP_NS = 7200 * 10**9
#: Timestamps of one capture point can be this far out of order across a rotation.
OVERLAP_NS = 10**7


@dataclass(frozen=True)
class Survey:
    path: Path
    first_ns: int | None = None
    last_ns: int | None = None
    opening_conversations: Sequence[int] = ()
    closing_conversations: Sequence[int] = ()
    opening_segments: Sequence[int] = ()

    def gap_after(self, earlier: "Survey") -> int | None:
        """The time since `earlier` ended, if this file continues it."""
        if self.first_ns is None or earlier.first_ns is None or earlier.last_ns is None:
            return None
        gap_ns = self.first_ns - earlier.last_ns
        overlap_ns = min(OVERLAP_NS, (earlier.last_ns - earlier.first_ns) // 2)
        if not -overlap_ns <= gap_ns <= LONGEST_GAP_NS:
            return None
        # The far end's clock may be so far ahead that its capture seems to follow this one.
        if not set(self.opening_segments).isdisjoint(earlier.opening_segments):
            return None
        carries_on = not set(self.opening_conversations).isdisjoint(earlier.closing_conversations)
        return gap_ns if carries_on or gap_ns <= SEAMLESS_GAP_NS else None


def survey(path: Path) -> Survey:
    """A file that cannot be read stands alone, so that its error costs no other file."""
    try:
        return Survey(path, **_core.survey(path))
    except _core.CaptureError:
        return Survey(path)


Surveyor = Callable[[Sequence[Path]], Iterable[Survey]]


def sort_into_sets(
    by_fingerprint: Mapping[str | None, Path], stored: Collection[CaptureSet], surveyor: Surveyor
) -> list[list[Path]]:
    """A survey reads a file through, so a stored set is spared unless another file may join it."""
    given = [it for it in stored if all(file.fingerprint in by_fingerprint for file in it.files)]
    known = {file.fingerprint for it in given for file in it.files}
    surveys = list(surveyor([path for key, path in by_fingerprint.items() if key not in known]))
    settled, unsettled = [], []
    for it in given:
        paths = [by_fingerprint[file.fingerprint] for file in it.files]
        if _adjoins(it, surveys, LONGEST_GAP_NS) or _adjoins(it, given, SEAMLESS_GAP_NS):
            unsettled += paths
        else:
            settled.append(paths)
    return settled + chain([*surveys, *surveyor(unsettled)])


def _adjoins(known: CaptureSet, others: Iterable[Survey | CaptureSet], within_ns: int) -> bool:
    first_ns, last_ns = known.first_ns or 0, known.last_ns or 0
    return any(
        -OVERLAP_NS <= max((it.first_ns or 0) - last_ns, first_ns - (it.last_ns or 0)) <= within_ns
        for it in others
        if it is not known
    )


def chain(surveys: Iterable[Survey]) -> list[list[Path]]:
    """Each file goes after the one that it follows most closely."""
    sets: list[list[Survey]] = []
    open_sets: list[list[Survey]] = []
    for file in sorted(surveys, key=lambda each: (each.first_ns or 0, each.path)):
        since_ns = (file.first_ns or 0) - LONGEST_GAP_NS
        open_sets = [files for files in open_sets if (files[-1].last_ns or 0) >= since_ns]
        gaps = [(file.gap_after(files[-1]), index) for index, files in enumerate(open_sets)]
        if followed := [(abs(gap_ns), index) for gap_ns, index in gaps if gap_ns is not None]:
            open_sets[min(followed)[1]].append(file)
        else:
            sets.append([file])
            open_sets.append(sets[-1])
    return [[file.path for file in files] for files in sets]
