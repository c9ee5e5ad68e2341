"""The calibrated path, the baseline beside the capture, and what each change would do."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from rich.console import Group, RenderableType

from pathlens.replay import (
    Effect,
    Estimate,
    Observed,
    PathEstimates,
    Prediction,
    Suggestion,
    WhatIf,
)
from pathlens.reports.terminal.console import labelled, table
from pathlens.reports.terminal.papers import (
    cost,
    formula_notes,
    hash_note,
    signal_note,
    sparing_note,
    split_notes,
)
from pathlens.wording import UNKNOWN, counted, harmless, number, percent, size

VERDICTS = {
    "faster": "faster",
    "less-delay": "less delay",
    "no-gain": "will not help",
    "slower": "slower",
    "uncertain": "may help",
}
MOST_NAMED_FLOWS = 12
_COLUMNS = (
    *(">Mb/s", "90% range", ">Gain", ">Seconds", ">Queue ms", ">Loss"),
    *(">Fairness", ">Oscillation", ">Others lose", ""),
)


def render(result: WhatIf) -> RenderableType:
    parts: list[RenderableType] = []
    if result.flows:
        parts.append(_heading(result))
    if result.scenario:
        parts += [result.scenario, ""]
    for rows in bottlenecks(result):
        parts += [labelled(*rows), ""]
    if result.baseline:
        parts += [_figures(result, result.baseline), ""]
    if result.withheld:
        parts.append(f"No prediction: {result.withheld}.")
    else:
        parts.append(labelled(*_notes(result)))
    return Group(*parts)


def _heading(result: WhatIf) -> str:
    first = result.flows[0]
    streams = counted(len(result.flows), "stream")
    total = size(sum(flow.data_bytes for flow in result.flows))
    if any((flow.src, flow.dst) != (first.src, first.dst) for flow in result.flows):
        return f"{streams}, {total}"
    return f"{harmless(first.src)} -> {harmless(first.dst)}   {streams}, {total}"


def _span(bounds: tuple[float, float], show: Callable[[float], str] = number) -> str:
    return f"({show(bounds[0])}-{show(bounds[1])})"


def _finding(finding: Estimate[Any], unit: str = "", show: Callable[[Any], str] = number) -> str:
    spread = f" {_span(finding.range, show)}" if finding.range else ""
    return f"{show(finding.value)}{unit}{spread}, {finding.source}"


def _count(value: float) -> str:
    return number(round(value))


def bottlenecks(result: WhatIf) -> Iterator[list[tuple[str, str]]]:
    """The rows for each, headed by its flows if there are several."""
    for place, path in enumerate(filter(None, [result.path, *result.other_paths]), 1):
        ids = ", ".join(map(str, path.flows[:MOST_NAMED_FLOWS])) + "..." * (
            len(path.flows) > MOST_NAMED_FLOWS
        )
        behind = ", after bottleneck 1" if path.flows[0] in result.behind_first else ""
        heading = (
            f"Bottleneck {place}",
            f"{'flows' if len(path.flows) > 1 else 'flow'} {ids}{behind}",
        )
        yield [*[heading] * bool(result.other_paths), *path_rows(path)]


def _capacity(path: PathEstimates) -> str:
    text = _finding(path.capacity_mbps, " Mb/s")
    if path.capacity_at_least_mbps:
        text = f"at least {number(path.capacity_at_least_mbps)} Mb/s; perhaps {text}"
    if path.capacity_varies_mbps:
        text += "; it varied from {} to {}".format(*map(number, path.capacity_varies_mbps))
    if path.shaper_burst_bytes:
        text += f"; a shaper with a burst of {size(path.shaper_burst_bytes)}"
    if path.batch_wait_ms:
        text += f"; sends in batches after a wait of {number(path.batch_wait_ms, 2)} ms"
    return text


def path_rows(path: PathEstimates) -> Iterator[tuple[str, str]]:
    yield "Capacity", _capacity(path)
    jitter = f"; jitter adds {number(path.link_jitter_ms, 2)} ms" if path.link_jitter_ms else ""
    yield "Base RTT", _finding(path.base_rtt_ms, " ms") + jitter
    if wait_ms := path.ack_queue_ms or path.ack_batch_wait_ms:
        yield (
            "ACKs",
            f"wait {number(wait_ms, 2)} ms {'in a queue' if path.ack_queue_ms else 'for a batch'}",
        )
    marks = f"; marks from {path.mark_packets:,} packets" if path.mark_packets else ""
    buffer = _finding(path.buffer_packets, " packets", _count)
    yield (
        "Queue",
        f"{buffer}; {_finding(path.aqm, show=str)}{marks}",
    )
    if path.loss_model.value:
        yield "Loss", f"{path.loss_model.value}, {_finding(path.loss_rate, ' systemic', percent)}"
    if path.policer_mbps.value:
        yield "Policer", _finding(path.policer_mbps, " Mb/s")
    if path.reorder_rate:
        yield "Reordering", f"{percent(path.reorder_rate)} of packets are late, inferred"
    yield "Others", "; ".join(_others(path))
    sender = [_finding(path.cc, show=str)]
    if path.window_bytes.value:
        sender.append(f"receive window {_finding(path.window_bytes, show=size)}")
    if path.send_buffer_bytes.value:
        sender.append(f"send buffer {_finding(path.send_buffer_bytes, show=size)}")
    if path.app_mbps.value:
        sender.append(f"application {_finding(path.app_mbps, ' Mb/s')}")
    if path.pacing_mbps:
        sender.append(f"each stream paced at {number(path.pacing_mbps)} Mb/s, inferred")
    yield "Sender", "; ".join(sender)


def _others(path: PathEstimates) -> Iterator[str]:
    kind = " unseen BBR flows" if path.competing_cc == "bbr" else " unseen long flows"
    yield _finding(path.competing_flows, kind, _count)
    if path.background_mbps.value:
        yield _finding(path.background_mbps, " Mb/s of background traffic")
    if path.others_s:
        yield "from {} to {} s".format(*(number(time_s, 2) for time_s in path.others_s))
    if path.short_flows_mbps:
        yield f"{number(path.short_flows_mbps, 2)} Mb/s of short flows, inferred"


def _figures(result: WhatIf, baseline: Prediction) -> RenderableType:
    """A column is left out where no row has a figure for it."""
    asked = [result.prediction] if result.prediction else result.sweep
    rows = [("As it is", _simulated(baseline))]
    if result.observed:
        rows = [("Captured", _captured(result, result.observed)), ("Replayed", rows[0][1])]
    rows += [
        (effect.change.options, _changed(effect)) for effect in asked if not result.suggestions
    ]
    for suggestion in result.suggestions:
        title = suggestion.title if suggestion.deployable else f"{suggestion.title} *"
        effect = suggestion.prediction
        rows.append(
            (title, _changed(effect) if effect else {">Mb/s": UNKNOWN, "": "does not apply"})
        )
    is_timed = result.turns or any(effect.change.rtt_ms for effect in asked)
    columns = [
        column
        for column in _COLUMNS
        if any(column in cells for _, cells in rows) and (is_timed or column != ">Seconds")
    ]
    figures = table("", *columns)
    for title, cells in rows:
        figures.add_row(title, *(cells.get(column, "") for column in columns))
    return figures


def _captured(result: WhatIf, observed: Observed) -> dict[str, str]:
    cells = {
        ">Mb/s": number(observed.goodput_mbps),
        ">Seconds": number(observed.duration_s),
        ">Queue ms": number(observed.queue_delay_ms),
        ">Loss": percent(observed.loss_rate),
    }
    if result.splitting and result.splitting.captured_path_oscillation is not None:
        cells[">Oscillation"] = f"{result.splitting.captured_path_oscillation:.3f}"
    return cells


def _simulated(prediction: Prediction) -> dict[str, str]:
    cells = {
        ">Mb/s": number(prediction.goodput_mbps),
        "90% range": _span(prediction.goodput_range_mbps),
        ">Seconds": number(prediction.duration_s),
        ">Queue ms": number(prediction.queue_delay_ms),
        ">Loss": percent(prediction.loss_rate),
        ">Fairness": f"{prediction.fairness:.2f}",
    }
    if prediction.path_oscillation is not None:
        cells[">Oscillation"] = f"{prediction.path_oscillation:.3f}"
    return cells


def _changed(effect: Effect) -> dict[str, str]:
    cells = _simulated(effect) | {
        ">Gain": f"{round(100 * (effect.gain - 1)):+,}%",
        "": VERDICTS[effect.verdict] + (f": {effect.reason}" if effect.reason else ""),
    }
    if effect.competing_loss_share is not None and effect.competing_loss_range:
        cells[">Others lose"] = cost(effect.competing_loss_share, effect.competing_loss_range)
    return cells


def agreement(result: WhatIf) -> str:
    if not result.disagreements:
        return "Unchanged, the replay agrees with the capture in goodput, loss and delay."
    return (
        f"Unchanged, the replay gives {', and '.join(result.disagreements)}. So ranges are widened."
    )


def unknowns(result: WhatIf) -> list[str]:
    paths = filter(None, [result.path, *result.other_paths])
    return list(dict.fromkeys(unknown for path in paths for unknown in path.unknowns))


def _notes(result: WhatIf) -> Iterator[tuple[str, str]]:
    if result.baseline and result.path:
        yield (
            "Replay",
            f"{agreement(result)} Gains are over the capture.{_reduction(result.baseline)}",
        )
        if result.baseline.competing_goodput_mbps is None and not result.turns:
            yield "Others", "None showed, so 'Others lose' is what one long flow would lose."
        for unknown in unknowns(result):
            yield "Unknown", unknown
    if result.splitting:
        yield from split_notes(result.splitting)
    effects = [result.prediction, *result.sweep, *(each.prediction for each in result.suggestions)]
    yield from islice(filter(None, map(hash_note, filter(None, (result.baseline, *effects)))), 1)
    yield from filter(None, map(sparing_note, filter(None, effects)))
    if result.other_paths:
        yield "Papers", "The formulas and the signal below are for bottleneck 1 alone."
    if result.closed_forms and result.baseline:
        yield from formula_notes(result.closed_forms, result.baseline)
    if result.pert_signal:
        yield signal_note(result.pert_signal)
    yield from _advice(result.suggestions)
    if result.until_s:
        yield (
            "Left out",
            f"All after {number(result.until_s)} s; choose another stretch with --from.",
        )
    if result.transfers_left_out:
        others = counted(result.transfers_left_out, "other transfer")
        yield "Left out", f"{others}; choose one with --flow."


def _reduction(baseline: Prediction) -> str:
    if baseline.scale == 1:
        return ""
    times, seconds = number(baseline.scale, 2), number(baseline.simulated_s)
    return f" It was scaled down {times} times and ran for {seconds} s."


def _advice(suggestions: Sequence[Suggestion]) -> Iterator[tuple[str, str]]:
    for suggestion in suggestions:
        effect = suggestion.prediction
        if effect is None:
            yield "Skipped", f"{suggestion.title}: {suggestion.reason}."
        elif effect.verdict in ("faster", "uncertain", "less-delay"):
            for place, step in enumerate(suggestion.confirm_steps):
                label, lead = ("", "then") if place else ("Confirm", suggestion.title)
                yield label, f"{lead}, {step.where}:"
                yield "", f"  {harmless(step.command)}"
    if not all(suggestion.deployable for suggestion in suggestions):
        yield (
            "*",
            "A research scheme, in no stock kernel or router. The rest can be deployed today.",
        )
