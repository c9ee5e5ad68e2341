"""The answer to `explain`: every conversation counted, and those that stand out diagnosed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pathlens.diagnosis.critical_path import CriticalPath, conversations_of, critical_path
from pathlens.diagnosis.diagnosis import Diagnosis, by_urgency, diagnose
from pathlens.diagnosis.overview import Overview, leading, overview
from pathlens.diagnosis.pricing import priced
from pathlens.diagnosis.reading import read_conversations
from pathlens.errors import UsageError
from pathlens.features import Capture, Flow, Traffic, describe_capture
from pathlens.store.older import INFERENCES_SINCE_TRACKER
from pathlens.wording import counted

#: About 5 kB and half a millisecond each.
MOST_CONVERSATIONS = 10_000


@dataclass(frozen=True)
class Explanation:
    capture: Capture
    overview: Overview
    #: Failures and faults first. Of too many: those that lost or carried most, or failed.
    conversations: list[Diagnosis]
    #: What could not be explained, and what to do about that.
    left_out: list[str]
    #: Of the conversations of the flows that were asked about, taken as one.
    subject: Diagnosis | None = field(default=None, metadata={"json": False})


def explain(
    traffic: Traffic,
    most: int = MOST_CONVERSATIONS,
    subject: Sequence[Flow] = (),
    *,
    replays: bool = True,
) -> Explanation:
    """Without `replays`, the causes that set a rate are left for `pricing.priced`."""
    if most < 1:
        raise UsageError("Ask for at least one conversation.")
    capture = describe_capture(traffic)
    with critical_path(traffic) as path:
        everything = overview(traffic.store, path)
        own = conversations_of(traffic, path, [flow.id for flow in subject]) if subject else []
        ids = [*dict.fromkeys([*own[:most], *leading(traffic.store, path, most)])][:most]
        conversations = _diagnosed(traffic, path, ids)
    left_out = list(_left_out(traffic))
    if unlisted := everything.conversations - len(conversations):
        left_out.append(
            f"{counted(unlisted, 'conversation')} counted but not listed; choose with --flow."
        )
    if not subject and (streams := traffic.count("protocol NOT IN ('tcp', 'quic')")):
        left_out.append(
            f"{counted(streams, 'flow')} of calls, tunnels or other UDP; see pathlens analyze."
        )
    together = conversations[0] if own else None
    if len(own) > 1:
        with critical_path(traffic, as_one=own) as path:
            (together,) = _diagnosed(traffic, path, own[:1])
    conversations = by_urgency(conversations)
    if replays:
        conversations = priced(traffic, conversations, {})
    return Explanation(capture, everything, conversations, left_out, together)


def _diagnosed(traffic: Traffic, path: CriticalPath, ids: Sequence[int]) -> list[Diagnosis]:
    return [diagnose(talk) for talk in read_conversations(traffic, path, ids)]


def _left_out(traffic: Traffic) -> Iterator[str]:
    if any(each.tracker_version < INFERENCES_SINCE_TRACKER for each in traffic.capture_sets):
        yield "Captures stored by an older release have no connections. Ingest them again."
    elif outlines := traffic.count("detail IN ('totals', 'round-trips')"):
        yield (
            "tcptrace's totals and round trips do not show where the time of"
            f" {counted(outlines, 'flow')}"
            " went. Give the capture, or the graphs of `tcptrace -nS`."
        )
