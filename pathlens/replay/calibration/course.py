"""A transfer's rate, queueing delay and losses over time, from a capture or from a replay's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from pathlens.features.series import MARKS, Flags, Floats, FlowSeries, Integers
from pathlens.path.scaling import Plan
from pathlens.path.simulator import Tracked

#: A course is followed at instants a round trip apart, but at no more than so many.
MOST_INSTANTS = 1000
LEAST_INSTANTS = 16


@dataclass(frozen=True)
class View:
    """What holds for a capture and for all its replays."""

    at_receiver: bool
    base_rtt_ms: float
    #: All streams have that round trip.
    has_one_rtt: bool


@dataclass(frozen=True)
class Course:
    """One element for each transmission of any of the flows, in order of sending."""

    #: From the transfer's start.
    sent_s: Floats
    #: Above the base round trip, as far as the round trips show. NaN where it is unknown.
    queue_ms: Floats
    #: When it left the bottleneck, by the capture's own clock and plus a constant. NaN likewise.
    left_s: Floats
    marks: Integers
    #: What each known round trip spent beyond the least, apart from the forward queue.
    return_queue_ms: Floats
    #: Under the capture's base round trip only in a replay whose standing queue has drained.
    least_rtt_ms: float
    #: The goodput that each transmission stands for, and the real segments.
    megabits: float
    scale: float
    base_rtt_ms: float

    @classmethod
    def captured(
        cls, excerpts: Sequence[Sequence[FlowSeries]], goodput_mbps: float, view: View
    ) -> Self:
        """Excerpts are joined end to end. The flows that were read stand for all."""
        parts: list[Floats] = []
        elapsed_s = 0.0
        for excerpt in sorted(excerpts, key=lambda flows: flows[0].time_s[0]):
            start_s = min(series.time_s[0] for series in excerpt)
            for series in excerpt:
                marks = sum(bit * getattr(series, name) for name, bit in MARKS.items())
                time_s, flow = (
                    series.time_s - start_s + elapsed_s,
                    np.full(len(series.lost), len(parts)),
                )
                parts.append(np.array([flow, time_s, series.queue_delay_ms, series.rtt_ms, marks]))
            elapsed_s += max(series.time_s[-1] for series in excerpt) - start_s
        flow, time_s, delay_ms, rtt_ms, marks = np.hstack(parts)
        rows = Tracked(flow.astype(int), time_s, delay_ms, rtt_ms, marks.astype(int))
        megabits = goodput_mbps * max(elapsed_s, 1e-9) / max(int(_is_new(rows.marks).sum()), 1)
        return cls._of(rows, view, megabits, scale=1)

    @classmethod
    def replayed(cls, rows: Tracked, plan: Plan, mss_bytes: int, view: View) -> Self:
        if plan.warmup_s:
            rows = Tracked(
                *(column[rows.time_s >= plan.warmup_s] for column in vars(rows).values())
            )
        return cls._of(rows, view, 8e-6 * mss_bytes * plan.scale, plan.scale)

    @classmethod
    def _of(cls, rows: Tracked, view: View, megabits: float, scale: float) -> Self:
        # An overtaken segment's delay is a detour's, and not the queue's.
        delay_ms = np.where(rows.marks & MARKS["reordered"], np.nan, rows.forward_delay_ms)
        queue_ms = delay_ms - _lowest_of_flow(delay_ms, rows.flow)
        if view.has_one_rtt:
            # Even a flow's lowest delay may have been in a queue.
            queued_ms = _lowest_of_flow(rows.rtt_ms, rows.flow) - view.base_rtt_ms
            queue_ms += np.where(np.isfinite(queued_ms), queued_ms.clip(min=0), 0)
        time_s = rows.time_s
        if view.at_receiver and (known := np.isfinite(queue_ms)).any():
            order = np.argsort(time_s[known], kind="stable")
            time_s = time_s - np.interp(time_s, time_s[known][order], queue_ms[known][order]) / 1e3
        order = np.argsort(time_s, kind="stable")
        back_ms = rows.rtt_ms - queue_ms
        back_ms -= _lowest_of_flow(back_ms, rows.flow)
        return cls(
            time_s[order] - time_s.min(initial=np.inf),
            queue_ms[order],
            (rows.time_s if view.at_receiver else rows.time_s + rows.rtt_ms / 1e3)[order],
            rows.marks[order],
            back_ms[np.isfinite(back_ms)],
            float(np.fmin.reduce(rows.rtt_ms, initial=view.base_rtt_ms)),
            megabits,
            scale,
            view.base_rtt_ms,
        )

    def are(self, mark: str) -> Flags:
        return self.marks & MARKS[mark] > 0

    @property
    def duration_s(self) -> float:
        return max(float(self.sent_s[-1]) if len(self.sent_s) else 0.0, self.base_rtt_ms / 1e3)

    @cached_property
    def timed(self) -> tuple[Floats, Floats]:
        """When the segments with a known queueing delay were sent, and those delays."""
        known = np.isfinite(self.queue_ms)
        return self.sent_s[known], self.queue_ms[known]

    def queue_ms_at(self, time_s: Floats) -> Floats:
        sent_s, queue_ms = self.timed
        return np.interp(time_s, sent_s, queue_ms) if len(sent_s) else np.zeros(len(time_s))

    def rtt_s_at(self, time_s: Floats) -> Floats:
        return (self.base_rtt_ms + self.queue_ms_at(time_s)) / 1e3

    def flight_at(self, time_s: Floats) -> Floats:
        """The real segments that were sent in the round trip before each time, and arrived."""
        first, last = np.searchsorted(self.arrivals_s, [time_s - self.rtt_s_at(time_s), time_s])
        return np.asarray((last - first) * self.scale, dtype=float)

    @cached_property
    def arrivals_s(self) -> Floats:
        """When the segments that brought new data were sent."""
        return self.sent_s[_is_new(self.marks)]

    @cached_property
    def instants_s(self) -> Floats:
        count = min(round(1e3 * self.duration_s / self.base_rtt_ms), MOST_INSTANTS)
        return np.linspace(0, self.duration_s, max(count, LEAST_INSTANTS) + 1)[1:]

    @cached_property
    def mbps(self) -> Floats:
        """The goodput over the round trip before each instant."""
        segments = self.flight_at(self.instants_s) / self.scale
        return segments * self.megabits / self.rtt_s_at(self.instants_s)

    @cached_property
    def episodes_s(self) -> Floats:
        """When each loss episode began."""
        lost_s = self.sent_s[self.are("lost")]
        return lost_s[np.diff(lost_s, prepend=-np.inf) > self.rtt_s_at(lost_s)]


def _is_new(marks: Integers) -> Flags:
    return np.asarray(marks & (MARKS["lost"] | MARKS["spurious"]) == 0)


def _lowest_of_flow(values: Floats, flow: Integers) -> Floats:
    """For each row. Infinite where a flow has no value."""
    lowest = np.full(flow.max(initial=0) + 1, np.inf)
    known = np.isfinite(values)
    np.minimum.at(lowest, flow[known], values[known])
    return lowest[flow]
