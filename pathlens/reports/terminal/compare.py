"""Two captures side by side."""

from collections.abc import Callable, Iterator
from pathlib import PurePath

from rich.console import Group, RenderableType
from rich.text import Text

from pathlens.analysis.compare import Comparison, Difference, Side
from pathlens.diagnosis.terms import CAUSE_NAMES
from pathlens.reports import summary
from pathlens.reports.conversations import LEAST_SHOWN_SHARE
from pathlens.reports.terminal.console import table
from pathlens.wording import (
    UNKNOWN,
    capitalised,
    duration,
    harmless,
    number,
    percent,
    rate,
    share,
    size,
)

#: A label, the figure before and after, the change, and its outcome.
Row = tuple[str, str, str, str, str]


def render(result: Comparison) -> RenderableType:
    grid = table("", "Before", "After", "Change (95% interval)")
    for part in (rows(result), cause_rows(result)):
        for label, before, after, change, outcome in part:
            style = {"better": "green", "worse": "red"}.get(outcome, "dim")
            grid.add_row(label, before, after, Text.assemble((outcome, style), f" {change}"))
    return Group(Text(result.sentence, "bold"), "", grid, "", *result.caveats)


def rows(result: Comparison) -> Iterator[Row]:
    def both(label: str, describe: Callable[[Side], str | None]) -> Row:
        before, after = (describe(side) or UNKNOWN for side in (result.before, result.after))
        return label, before, after, "", ""

    def of_transfer(label: str, name: str, show: Callable[[float], str] = number) -> Row:
        def describe(side: Side) -> str | None:
            value = getattr(side.transfer, name, None)
            return None if value is None else show(value)

        return both(label, describe)

    yield "Capture", *names(result), "", ""
    yield both("Hosts", lambda side: summary.hosts(side.transfer) if side.transfer else None)
    yield of_transfer("Streams", "flow_count")
    yield of_transfer("Data", "data_bytes", size)
    yield of_transfer("Time", "duration_s", duration)
    yield _judged("Goodput", result.goodput_mbps, rate)
    yield of_transfer("Base RTT", "base_rtt_ms", _ms)
    yield _judged("Queueing", result.queue_delay_ms, _ms)
    yield of_transfer("Queueing, p95", "queue_delay_p95_ms", _ms)
    yield _judged("Loss", result.loss_rate, percent)
    yield of_transfer("Spurious retransmissions", "spurious_retransmissions")
    yield of_transfer("Reordered", "reordered_segments")
    yield both("Limit (inferred)", _limit)
    if result.before.failed_connections or result.after.failed_connections:
        yield both("Failed connections", lambda side: number(side.failed_connections))


def cause_rows(result: Comparison) -> Iterator[Row]:
    """One run of each cannot say how much a cause's time varies, so there is no interval."""
    longest_s = max(sum(side.seconds.values()) for side in (result.before, result.after))
    for it in result.causes:
        if max(it.before_s, it.after_s) >= LEAST_SHOWN_SHARE * longest_s:
            before, after = (duration(each) if each else "0" for each in (it.before_s, it.after_s))
            sign, change_s = "+-"[it.after_s < it.before_s], abs(it.after_s - it.before_s)
            yield capitalised(CAUSE_NAMES[it.cause]), before, after, sign + duration(change_s), ""


def names(result: Comparison) -> tuple[str, str]:
    """Each side's first file, with as many of its folders as tell it from the other."""
    files = [side.capture.files or [UNKNOWN] for side in (result.before, result.after)]
    old, new = (PurePath(each[0]).parts for each in files)
    depths = range(1, max(len(old), len(new)) + 1)
    depth = next((it for it in depths if old[-it:] != new[-it:]), 1)
    before, after = (
        harmless(PurePath(*parts[-depth:])) + f" and {len(each) - 1:,} more" * (len(each) > 1)
        for parts, each in zip((old, new), files, strict=True)
    )
    return before, after


def _limit(side: Side) -> str | None:
    return side.verdict.limit and f"{side.verdict.limit}, {share(side.verdict.limit_share)}"


def _ms(value: float) -> str:
    return f"{number(value)} ms"


def _judged(label: str, difference: Difference, show: Callable[[float], str]) -> Row:
    old, new = difference.before, difference.after
    change = ""
    if difference.range and old and new is not None:
        low, high = (round(100 * max(bound / old, -1)) for bound in difference.range)
        change = f"{round(100 * (new / old - 1)):+,}% ({low:+,} to {high:+,})"
    before, after = (UNKNOWN if value is None else show(value) for value in (old, new))
    return label, before, after, change, difference.outcome.replace("-", " ")
