"""The figures by name, and the result that each is drawn from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from pathlens.analysis.compare import Comparison
from pathlens.analysis.results import Survey
from pathlens.analysis.sequence import TimeSequence
from pathlens.analysis.timeline import Span, Timeline
from pathlens.detect import Sharing
from pathlens.diagnosis.explanation import Explanation
from pathlens.errors import UsageError
from pathlens.fit import PathFit
from pathlens.replay import WhatIf
from pathlens.reports.charts import changes, models, over_time, sequence, sharing, waiting
from pathlens.reports.charts.chart import Chart
from pathlens.reports.charts.flow_key import FlowKey

Result = TypeVar("Result")

MOST_BUDGETS = 12


@dataclass(frozen=True)
class Panel:
    chart: Chart
    #: What the y axis measures. The report says so in the title, which a paper leaves out.
    quantity: str = ""
    #: The time to show, so that panels of one capture line up. None follows the data.
    span_s: Span | None = None

    @property
    def title(self) -> str:
        return f"{self.chart.title} ({', '.join(self.chart.sources)})"

    @property
    def why_empty(self) -> str:
        return f"{self.chart.title}: {self.chart.why_empty}".removeprefix(": ")


Figures = Mapping[str, Callable[[Result], Panel]]


def choose(figures: Figures[Result], name: str) -> Callable[[Result], Panel]:
    if name not in figures:
        raise UsageError(f"There is no figure {name!r} here. Use {', '.join(figures)}.")
    return figures[name]


def nothing(why: str) -> Panel:
    return Panel(Chart("", (), "", [], why_empty=why))


def _over_time(
    chart: Callable[[Timeline, FlowKey, Survey], Chart], quantity: str = ""
) -> Callable[[Survey], Panel]:
    def panel(found: Survey) -> Panel:
        if found.timeline is None:
            return nothing("The input shows no flow's segments.")
        return Panel(chart(found.timeline, FlowKey.of(found), found), quantity, found.span_s)

    return panel


def _of_largest(chart: Callable[[TimeSequence, str], Chart], quantity: str, found: Survey) -> Panel:
    if found.timeline is None:
        return nothing("The input shows no flow's segments.")
    largest = max(found.timeline.sequences, key=lambda it: it.flow.data_bytes)
    return Panel(chart(largest, FlowKey.of(found).name(largest.flow.id)), quantity)


def _waterfall(found: Survey) -> Panel:
    lead = found.diagnosis or next(iter(found.conversations), None)
    if lead is None or lead.id not in found.waterfalls:
        return nothing("There is no TCP conversation to time.")
    return Panel(waiting.waterfall(found.waterfalls[lead.id]))


def _budget(found: Survey | Explanation) -> Panel:
    named = {
        f"#{it.id} {it.client} → {it.server}:{it.server_port}": it.seconds
        for it in found.conversations[:MOST_BUDGETS]
    }
    return Panel(waiting.budgets(named))


def _compared(column: changes.Compared, quantity: str, result: Comparison) -> Panel:
    return Panel(changes.before_and_after(result, column), quantity)


OF_TRAFFIC: Figures[Survey] = {
    "time-sequence": partial(_of_largest, sequence.time_sequence, "sequence"),
    "flight": partial(_of_largest, sequence.flight, "in flight"),
    "throughput": _over_time(lambda it, key, _: over_time.throughput(it, key), "throughput"),
    "delay": _over_time(lambda it, key, _: over_time.queueing(it, key), "queueing delay"),
    "rtt": _over_time(lambda it, key, _: over_time.round_trips(it, key), "RTT"),
    "losses": _over_time(lambda it, _, of: over_time.losses(it, of.losses, of.totals), "lost"),
    "loss-times": _over_time(lambda it, key, _: over_time.loss_times(it, key)),
    "reordering": _over_time(
        lambda it, key, of: over_time.reordering(it, key, of.totals), "reordered"
    ),
    "limits": _over_time(lambda _, key, of: over_time.limits(of.limits, key)),
    "waterfall": _waterfall,
    "budget": _budget,
}
OF_EXPLANATION: Figures[Explanation] = {"budget": _budget}
OF_SHARING: Figures[Sharing] = {
    "sharing": lambda it: Panel(sharing.overlay(it, FlowKey.of(it)), "queueing delay"),
    "groups": lambda it: Panel(sharing.groups(it, FlowKey.of(it))),
}
OF_PATH: Figures[PathFit] = {
    "gaps": lambda it: Panel(models.survival(it)),
    "goodness": lambda it: Panel(models.probabilities(it)),
    "states": lambda it: Panel(models.states(it)),
}
OF_WHATIF: Figures[WhatIf] = {
    "sweep": lambda it: Panel(changes.sweep(it, "goodput"), "goodput"),
    "sweep-delay": lambda it: Panel(changes.sweep(it, "delay"), "queueing delay"),
    "sweep-cost": lambda it: Panel(changes.sweep(it, "cost"), "others' loss"),
    "changes": lambda it: Panel(changes.ranked(it)),
    "tradeoff": lambda it: Panel(changes.tradeoff(it), "goodput"),
}
OF_COMPARISON: Figures[Comparison] = {
    "throughput": partial(_compared, "goodput_mbps", "throughput"),
    "delay": partial(_compared, "queue_delay_ms", "queueing delay"),
    "losses": partial(_compared, "loss_rate", "loss"),
    "budget": lambda it: Panel(
        waiting.budgets({"before": it.before.seconds, "after": it.after.seconds})
    ),
}
