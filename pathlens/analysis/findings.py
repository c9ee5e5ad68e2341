"""Where to look in Wireshark: the frames behind a transfer's figures."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Literal

import numpy as np

from pathlens.diagnosis.conversation import Conversation, Stall
from pathlens.diagnosis.terms import CAUSE_NAMES
from pathlens.features import Flow, Losses, Traffic
from pathlens.features.series import MARKS, Flags
from pathlens.store import Row
from pathlens.wording import counted, duration, number

#: Enough to see the pattern, in a filter that still fits a line.
MOST_FRAMES = 8
#: A shorter wait is within the noise of hosts and clocks.
NOTABLE_DELAY_MS = 5.0

CAUSES = {
    "congestion": "to a full queue",
    "systemic": "to neither a full queue nor a policer",
    "policer": "to a policer",
}
_MARKED = {
    "resent": ("retransmitted_segments", "resent"),
    "spurious": ("spurious_retransmissions", "retransmitted spuriously"),
    "reordered": ("reordered_segments", "reordered"),
    "ce_marked": ("ce_marked_segments", "marked as congested (ECN)"),
}


@dataclass(frozen=True)
class TransferFinding:
    """A fact about the transfer, with the first examples in the flow that has the most."""

    what: str
    source: Literal["measured", "inferred"]
    flow: int
    #: Of the first example.
    time_s: float
    #: Empty where the segments never reached the capture point.
    frames: list[int]
    #: The file that the frames are counted in: the first, if the capture is split over several.
    file: str
    wireshark_filter: str | None


def likeliest_causes(losses: Losses) -> dict[str, Flags]:
    """For each cause, the losses that it more probably explains than the others do."""
    chances = np.array([getattr(losses, cause) for cause in CAUSES])
    decided = chances.max(axis=0) > 0.5
    return {cause: decided & (chances.argmax(axis=0) == it) for it, cause in enumerate(CAUSES)}


def find(
    traffic: Traffic, flows: Sequence[Flow], losses: Mapping[int, Losses], lead: Conversation | None
) -> list[TransferFinding]:
    """`losses` is by flow id, and may lack the smaller flows."""
    phrases = CAUSES
    if lead and "mtu-black-hole" in lead.seconds:
        phrases = CAUSES | {"systemic": "to an MTU black hole, or otherwise not to a full queue"}
    return [
        *_longest_stall(traffic, flows, lead.stalls if lead else []),
        *_losses(traffic, flows, losses, phrases),
        *_marked(traffic, flows),
        *_longest_wait(traffic, flows),
    ]


def _longest_stall(
    traffic: Traffic, flows: Sequence[Flow], stalls: Sequence[Stall]
) -> Iterator[TransferFinding]:
    for stall in (stall for stall in stalls if not stall.is_idle):
        if own := [flow for flow in flows if stall.client_port in (flow.src_port, flow.dst_port)]:
            flow = max(own, key=lambda flow: flow.data_bytes)
            examples = [
                {"flow_id": flow.id, "time_s": stall.start_s, "frame": frame}
                for frame in (stall.first_frame, stall.last_frame)
            ]
            what = f"A stall of {duration(stall.duration_s)}, due to {CAUSE_NAMES[stall.cause]}"
            found = _finding(traffic, what, "inferred", examples)
            yield replace(found, wireshark_filter=stall.wireshark_filter)
            return


def _losses(
    traffic: Traffic,
    flows: Sequence[Flow],
    losses: Mapping[int, Losses],
    phrases: Mapping[str, str],
) -> Iterator[TransferFinding]:
    examined = {it.id: likeliest_causes(losses[it.id]) for it in flows if it.id in losses}
    is_partial = any(
        (flow.lost_segments or 0) > (len(losses[flow.id].time_s) if flow.id in losses else 0)
        for flow in flows
    )
    for cause, phrase in phrases.items():
        counts = {flow: int(causes[cause].sum()) for flow, causes in examined.items()}
        if total := sum(counts.values()):
            worst = max(counts, key=lambda flow: counts[flow])
            lost, chosen = losses[worst], examined[worst][cause]
            examples = [
                {"flow_id": worst, "time_s": float(time_s), "frame": int(frame)}
                for time_s, frame, _ in zip(
                    lost.time_s[chosen], lost.frame[chosen], range(MOST_FRAMES), strict=False
                )
            ]
            what = f"{'At least ' * is_partial}{counted(total, 'segment')} lost {phrase}"
            yield _finding(traffic, what, "inferred", examples)


def _marked(traffic: Traffic, flows: Sequence[Flow]) -> Iterator[TransferFinding]:
    for mark, (counter, phrase) in _MARKED.items():
        counts = [getattr(flow, counter) or 0 for flow in flows]
        if total := sum(counts):
            worst = flows[counts.index(max(counts))]
            examples = traffic.store.rows(
                f"""SELECT flow_id, (time_ns - {traffic.origin_ns}) / 1e9 AS time_s, frame
                FROM segment_rows WHERE {traffic.condition([worst])} AND marks & {MARKS[mark]} > 0
                ORDER BY time_ns, frame LIMIT {MOST_FRAMES}"""
            )
            if examples:
                what = f"{counted(total, 'segment')} {phrase}"
                yield _finding(traffic, what, "measured", examples)


def _longest_wait(traffic: Traffic, flows: Sequence[Flow]) -> Iterator[TransferFinding]:
    examples = traffic.store.rows(
        f"""SELECT flow_id, (time_ns - {traffic.origin_ns}) / 1e9 AS time_s, frame,
            queue_delay_ns / 1e6 AS delay_ms
        FROM segments WHERE {traffic.condition(flows)} AND delay_ms >= {NOTABLE_DELAY_MS}
        ORDER BY delay_ms DESC, time_ns, flow_id LIMIT 1"""
    )
    if examples:
        what = f"The longest queueing delay, {number(examples[0]['delay_ms'])} ms"
        yield _finding(traffic, what, "measured", examples)


def _finding(
    traffic: Traffic, what: str, source: Literal["measured", "inferred"], examples: Sequence[Row]
) -> TransferFinding:
    flow, time_s = examples[0]["flow_id"], examples[0]["time_s"]
    frames = sorted({example["frame"] for example in examples} - {0, None})
    path, kind = traffic.store.value(
        """SELECT (path, kind) FROM capture_files JOIN flow_rows flow USING (set_id)
        JOIN capture_sets ON capture_sets.id = set_id WHERE flow.id = ? ORDER BY position""",
        [flow],
    ) or ("", None)
    frames = [] if kind == "qlog" else frames
    wanted = f"frame.number in {{{', '.join(map(str, frames))}}}" if frames else None
    return TransferFinding(what, source, flow, time_s, frames, PurePath(path).name, wanted)
