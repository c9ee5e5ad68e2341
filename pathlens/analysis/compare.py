"""What a change did: two captures' largest transfers, and where their time went."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from pathlens.analysis import focus
from pathlens.diagnosis.critical_path import critical_path
from pathlens.diagnosis.diagnosis import NOTICEABLE_S
from pathlens.diagnosis.explanation import explain
from pathlens.diagnosis.terms import CAUSE_NAMES, RATE_CAUSES, Cause
from pathlens.diagnosis.verdict import (
    LimitVerdict,
    TransferTotals,
    without_flows,
)
from pathlens.features import Capture, Traffic, Transfer, describe_capture
from pathlens.features.series import Floats
from pathlens.wording import capitalised, counted, duration, number, percent, rate

Outcome = Literal["better", "worse", "no-clear-change", "not-decidable"]
Course = dict[str, Floats]

#: Each transfer is cut into this many stretches, whose spread is its noise (batch means).
BATCHES = 10
STEPS_PER_BATCH = 8
#: Student's t for a 95% interval, at the 9 degrees of freedom of the noisier transfer.
T_95 = 2.262
#: Shorter stretches are not independent of each other.
BATCH_RTTS = 4
#: Smaller changes are not worth acting on, even when they are certain.
NOTICEABLE = 0.05
NOTICEABLE_DELAY_MS = 1.0
NOTICEABLE_LOSSES = 5
#: Base round trips that differ by both of these belong to different paths.
OTHER_PATH_RATIO, OTHER_PATH_MS = 1.2, 2.0


@dataclass(frozen=True)
class Side:
    capture: Capture
    verdict: LimitVerdict
    transfer: TransferTotals | None = None
    #: Summed over the conversations, longest first.
    seconds: dict[Cause, float] = field(default_factory=dict)
    failed_connections: int = 0
    #: Equal steps from the transfer's start: `time_s` and each figure that is compared.
    course: Course = field(default_factory=dict, metadata={"json": False})


@dataclass(frozen=True)
class Difference:
    """Measured figures. The outcome is inferred from how much each transfer varies by itself."""

    before: float | None
    after: float | None
    outcome: Outcome
    #: The 95% interval of `after` less `before`.
    range: tuple[float, float] | None = None


@dataclass(frozen=True)
class CauseChange:
    """Inferred, from one run of each."""

    cause: Cause
    before_s: float
    after_s: float


@dataclass(frozen=True)
class Comparison:
    sentence: str
    goodput_mbps: Difference
    queue_delay_ms: Difference
    loss_rate: Difference
    #: Why the two may not be comparable.
    caveats: list[str]
    before: Side
    after: Side
    #: The largest change first.
    causes: list[CauseChange] = field(default_factory=list)


def examine(traffic: Traffic) -> Side:
    capture, transfer = describe_capture(traffic), focus.subject(traffic)
    seconds, failed = _budget(traffic)
    if transfer is None:
        return Side(capture, without_flows(capture), None, seconds, failed)
    totals, verdict = focus.assess(
        traffic, transfer, explain(traffic, 1, transfer.flows, replays=False).subject
    )
    return Side(capture, verdict, totals, seconds, failed, _course(traffic, transfer))


def compare(before: Side, after: Side) -> Comparison:
    segments = min((it.transfer and it.transfer.data_segments) or 1 for it in (before, after))
    goodput = _difference(before, after, "goodput_mbps", 0.0)
    delay = _difference(before, after, "queue_delay_ms", NOTICEABLE_DELAY_MS)
    loss = _difference(before, after, "loss_rate", NOTICEABLE_LOSSES / segments)
    causes = _cause_changes(before, after)
    rates = list(_sentences(before, after, goodput, delay, loss))
    times = list(_time_sentences(before, after, causes))
    # Where requests wait for answers, goodput is only a consequence.
    is_about_rate = all(
        next(iter(it.seconds), "congestion") in RATE_CAUSES for it in (before, after)
    )
    sentence = " ".join(
        [*_failures(before, after), *(rates if is_about_rate or not times else times)]
    )
    caveats = list(_caveats(before, after))
    return Comparison(sentence, goodput, delay, loss, caveats, before, after, causes)


def _budget(traffic: Traffic) -> tuple[dict[Cause, float], int]:
    """The seconds of each cause, and how many connections failed."""
    with critical_path(traffic) as path:
        rows = traffic.store.rows(
            f"""SELECT cause, sum(spent_ns) / 1e9 AS spent_s FROM (
                SELECT cause, spent_ns FROM {path.shares} UNION ALL
                SELECT 'client-time', duration_ns - busy_ns FROM {path.conversations}
            ) GROUP BY cause HAVING spent_s >= 1e-6 ORDER BY spent_s DESC, cause"""
        )
        failed = traffic.store.value(f"SELECT sum(failed_connections) FROM {path.conversations}")
    return {it["cause"]: it["spent_s"] for it in rows}, int(failed or 0)


def _cause_changes(before: Side, after: Side) -> list[CauseChange]:
    if not (before.seconds and after.seconds):
        return []
    changes = (
        CauseChange(cause, before.seconds.get(cause, 0.0), after.seconds.get(cause, 0.0))
        for cause in before.seconds | after.seconds
    )
    return sorted(changes, key=lambda it: -abs(it.after_s - it.before_s))


def _failures(before: Side, after: Side) -> Iterator[str]:
    """Also where as many failed each time: then the change has not mended them."""
    if before.failed_connections or after.failed_connections:
        failed = counted(before.failed_connections, "connection")
        yield f"{failed} failed before, and {after.failed_connections:,} after."


def _time_sentences(before: Side, after: Side, causes: list[CauseChange]) -> Iterator[str]:
    old_s, new_s = (sum(side.seconds.values()) for side in (before, after))
    least_s = max(NOTICEABLE * max(old_s, new_s), NOTICEABLE_S)
    moved = [it for it in causes if abs(it.after_s - it.before_s) >= least_s]
    if moved:
        yield f"It took {duration(old_s)} before, and {duration(new_s)} after:"
        yield (
            ", and ".join(
                f"{duration(abs(it.after_s - it.before_s))}"
                f" {'more' if it.after_s > it.before_s else 'less'} went to {CAUSE_NAMES[it.cause]}"
                for it in moved[:2]
            )
            + "."
        )


def _course(traffic: Traffic, transfer: Transfer) -> Course:
    flows, start_s, steps = transfer.flows, transfer.start_s, BATCHES * STEPS_PER_BATCH
    step_s = (max(flow.start_s + flow.duration_s for flow in flows) - start_s) / steps
    if not step_s or any(flow.lost_segments is None for flow in flows):
        return {}
    rows = traffic.store.columns(
        f"""SELECT
            greatest(0, least({steps - 1}, floor(
                ((time_ns - {traffic.origin_ns}) / 1e9 - {start_s!r}) / {step_s!r}
            )))::INTEGER AS step,
            coalesce(sum(length_bytes) FILTER (NOT resent), 0) * 8e-6 / {step_s!r} AS goodput_mbps,
            avg(queue_delay_ns) / 1e6 AS queue_delay_ms,
            avg((fate IS NOT DISTINCT FROM 'lost')::INTEGER) AS loss_rate
        FROM segments WHERE {traffic.condition(flows)} GROUP BY step"""
    )
    course = {"time_s": step_s * (np.arange(steps) + 0.5)}
    for name, empty in (("goodput_mbps", 0.0), ("queue_delay_ms", np.nan), ("loss_rate", np.nan)):
        course[name] = np.full(steps, empty)
        course[name][rows["step"]] = np.ma.filled(rows[name], empty)
    return course


def _standard_error(side: Side, name: str) -> float | None:
    transfer = side.transfer
    if not side.course or transfer is None:
        return None
    rtt_s = ((transfer.base_rtt_ms or 0.0) + (transfer.queue_delay_ms or 0.0)) / 1e3
    batches = np.ma.masked_invalid(side.course[name]).reshape(BATCHES, -1).mean(axis=1).compressed()
    if len(batches) < BATCHES / 2 or transfer.duration_s < BATCHES * BATCH_RTTS * rtt_s:
        return None
    return float(batches.std(ddof=1) / math.sqrt(len(batches)))


def _difference(before: Side, after: Side, name: str, least_change: float) -> Difference:
    old, new = (getattr(side.transfer, name, None) for side in (before, after))
    old_error, new_error = (_standard_error(side, name) for side in (before, after))
    if old is None or new is None or old_error is None or new_error is None:
        return Difference(old, new, "not-decidable")
    change, margin = new - old, T_95 * math.hypot(old_error, new_error)
    outcome: Outcome = "no-clear-change"
    if abs(change) > max(margin, least_change, NOTICEABLE * max(old, new)):
        outcome = "better" if (change > 0) == (name == "goodput_mbps") else "worse"
    return Difference(old, new, outcome, (change - margin, change + margin))


def _sentences(
    before: Side, after: Side, goodput: Difference, delay: Difference, loss: Difference
) -> Iterator[str]:
    if before.transfer is None or after.transfer is None:
        when = "after" if before.transfer else "before"
        yield f"There is no transfer to compare: no flow carries data {when}."
        return
    old, new = rate(goodput.before), rate(goodput.after)
    yield {
        "better": f"Goodput rose from {old} to {new}.",
        "worse": f"Goodput fell from {old} to {new}.",
        "no-clear-change": f"Goodput did not clearly change: {old} before, {new} after.",
        "not-decidable": f"Goodput was {old} before and {new} after, on too little data to judge.",
    }[goodput.outcome]
    moves = {"better": "fell", "worse": "rose"}
    others = [
        f"{what} {moves[it.outcome]} from {show(it.before)} to {show(it.after)}"
        for what, it, show in (
            ("queueing delay", delay, lambda ms: f"{number(ms, 2)} ms"),
            ("loss", loss, percent),
        )
        if it.outcome in moves
    ]
    if others:
        yield f"{capitalised(', and '.join(others))}."
    old_limit, new_limit = before.verdict.limit, after.verdict.limit
    if old_limit and new_limit and old_limit != new_limit:
        yield f"The limit moved from {CAUSE_NAMES[old_limit]} to {CAUSE_NAMES[new_limit]}."


def _caveats(before: Side, after: Side) -> Iterator[str]:
    old, new = before.transfer, after.transfer
    if old is None or new is None:
        return
    if (old.protocol, old.src, old.dst) != (new.protocol, new.src, new.dst):
        yield "The two transfers differ in sender or receiver. --flow picks another from each."
    if old.base_rtt_ms and new.base_rtt_ms:
        low_ms, high_ms = sorted((old.base_rtt_ms, new.base_rtt_ms))
        if high_ms > max(OTHER_PATH_RATIO * low_ms, low_ms + OTHER_PATH_MS):
            yield "The base round trip differs, so the path or the capture point changed too."
    yield "Each capture is one run. Other traffic may have changed between them, so repeat both."
