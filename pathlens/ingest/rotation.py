"""Sorts capture files into sets, by their contents: which file repeats or continues which."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pathlens import _core

#: A file that starts this soon after another ends continues it, whatever it holds.
SEAMLESS_GAP_NS = 10**9
#: After a longer gap it must carry on a conversation, within TCP's keep-alive time (RFC 1122).
LONGEST_GAP_NS = 7200 * 10**9
#: Timestamps of one capture point can be this far out of order across a rotation.
OVERLAP_NS = 10**7
#: What a time can lose when its file is converted to another format.
ROUNDING_NS = 1000
#: Keep-alives and announcements recur from file to file. Of the first 256, more do not.
MOST_RECURRING_DATAGRAMS = 48


@dataclass(frozen=True)
class Survey:
    path: Path
    frames: int = 0
    #: Of its first frame and its last.
    first_ns: int | None = None
    last_ns: int | None = None
    #: Its earliest time and its latest.
    period_ns: tuple[int, int] | None = None
    port_pairs: Collection[tuple[int, int]] = ()
    opening_conversations: Sequence[int] = ()
    closing_conversations: Sequence[int] = ()
    opening_segments: Sequence[int] = ()
    opening_datagrams: Collection[int] = ()
    #: The frames at its start that an earlier file of its set has too.
    repeated_frames: int = 0


Surveyor = Callable[[Sequence[Path]], Iterable[Survey]]


def survey(path: Path) -> Survey:
    """A file that cannot be read stands alone, so that its error costs no other file."""
    try:
        return Survey(path, **_core.survey(path))
    except _core.CaptureError:
        return Survey(path)


def sort_into_sets(surveys: Iterable[Survey]) -> list[list[Survey]]:
    """Files that overlap form a run, and each run goes after the one that it follows closest."""
    sets: list[list[Survey]] = []
    open_sets: list[list[Survey]] = []
    in_order = sorted(surveys, key=lambda file: (file.first_ns or 0, file.path))
    for run in _overlapping_runs(in_order):
        since_ns = (run[0].first_ns or 0) - LONGEST_GAP_NS
        open_sets = [files for files in open_sets if (_ending(files).last_ns or 0) >= since_ns]
        gaps = [(_gap_ns(_ending(files), run[0]), index) for index, files in enumerate(open_sets)]
        if followed := [(abs(gap_ns), index) for gap_ns, index in gaps if gap_ns is not None]:
            open_sets[min(followed)[1]] += run
        else:
            sets.append(run)
            open_sets.append(run)
    return sets


def _ending(files: Sequence[Survey]) -> Survey:
    """The last file that adds a frame."""
    return next((file for file in reversed(files) if file.repeated_frames < file.frames), files[0])


def _gap_ns(earlier: Survey, later: Survey) -> int | None:
    """The time between two files, if one continues the other."""
    if later.first_ns is None or earlier.first_ns is None or earlier.last_ns is None:
        return None
    gap_ns = later.first_ns - earlier.last_ns
    overlap_ns = min(OVERLAP_NS, (earlier.last_ns - earlier.first_ns) // 2)
    if not -overlap_ns <= gap_ns <= LONGEST_GAP_NS:
        return None
    # The far end's clock may be so far ahead that its capture seems to follow this one.
    if not set(later.opening_segments).isdisjoint(earlier.opening_segments):
        return None
    in_both = set(later.opening_datagrams).intersection(earlier.opening_datagrams)
    if len(in_both) > MOST_RECURRING_DATAGRAMS:
        return None
    carries_on = not set(later.opening_conversations).isdisjoint(earlier.closing_conversations)
    return gap_ns if carries_on or gap_ns <= SEAMLESS_GAP_NS else None


def _overlapping_runs(files: Sequence[Survey]) -> Iterator[list[Survey]]:
    """The files that are cuts of one series of frames, in its order and with their repeats."""
    offsets: defaultdict[int, dict[int, int]] = defaultdict(dict)
    for one, other, frames in _overlaps(files):
        offsets[one][other], offsets[other][one] = frames, -frames
    placed = set[int]()
    for first in range(len(files)):
        if first in placed:
            continue
        starts, waiting = {first: 0}, [first]
        for one in waiting:
            for other in offsets[one].keys() - starts.keys():
                starts[other] = starts[one] + offsets[one][other]
                waiting.append(other)
        placed |= starts.keys()
        run, end = [], min(starts.values())
        for index in sorted(starts, key=lambda index: (starts[index], -files[index].frames, index)):
            file = files[index]
            run.append(replace(file, repeated_frames=min(end - starts[index], file.frames)))
            end = max(end, starts[index] + file.frames)
        yield run


def _overlaps(files: Sequence[Survey]) -> Iterator[tuple[int, int, int]]:
    """The indices of a file and of one that starts within it, and after how many of its frames."""
    starts_ns = [file.first_ns or 0 for file in files]
    for index, file in enumerate(files):
        if file.period_ns is None:
            continue
        low = bisect_left(starts_ns, file.period_ns[0] - ROUNDING_NS)
        high = bisect_right(starts_ns, file.period_ns[1] + ROUNDING_NS)
        others = [other for other in range(low, high) if other != index and files[other].frames]
        with suppress(_core.CaptureError):
            within = [(starts_ns[other], files[other].path) for other in others]
            found = _core.find_overlaps(file.path, within) if others else []
            for other, frames in zip(others, found, strict=True):
                if frames is not None:
                    yield index, other, frames
