"""The answer to `explain`: every conversation counted, and those that stand out diagnosed."""

from collections.abc import Iterator
from dataclasses import dataclass

from pathlens.analysis.diagnosis import Diagnosis, diagnose
from pathlens.errors import UsageError
from pathlens.features import Capture, Traffic, describe_capture
from pathlens.features.conversations import read_conversations
from pathlens.features.critical_path import critical_path
from pathlens.features.overview import Overview, leading, overview
from pathlens.wording import counted

#: About 5 kB and half a millisecond each.
MOST_CONVERSATIONS = 10_000
#: The first tracker that recorded connections.
CONNECTIONS_SINCE_TRACKER = 2


@dataclass(frozen=True)
class Explanation:
    capture: Capture
    overview: Overview
    #: Most time lost first. Of too many: those that lost or carried most, or failed.
    conversations: list[Diagnosis]
    #: What could not be explained, and what to do about that.
    left_out: list[str]


def explain(traffic: Traffic, most: int = MOST_CONVERSATIONS) -> Explanation:
    if most < 1:
        raise UsageError("Ask for at least one conversation.")
    capture = describe_capture(traffic)
    with critical_path(traffic) as path:
        everything = overview(traffic.store, path)
        conversations = read_conversations(traffic, path, leading(traffic.store, path, most))
    left_out = list(_left_out(traffic))
    if unlisted := everything.conversations - len(conversations):
        left_out.append(
            f"{counted(unlisted, 'conversation')} counted but not listed; choose with --flow."
        )
    return Explanation(capture, everything, list(map(diagnose, conversations)), left_out)


def _left_out(traffic: Traffic) -> Iterator[str]:
    if any(it.tracker_version < CONNECTIONS_SINCE_TRACKER for it in traffic.capture_sets):
        yield "Captures stored by an older release have no connections. Ingest them again."
    elif outlines := traffic.count("detail IN ('totals', 'round-trips')"):
        yield (
            "tcptrace's totals and round trips do not show where the time of"
            f" {counted(outlines, 'flow')}"
            " went. Give the capture, or the graphs of `tcptrace -nS`."
        )
