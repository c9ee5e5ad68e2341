"""The calibrated path, the baseline beside the capture, and what each change would do."""

from collections.abc import Callable, Iterator, Sequence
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
from pathlens.reports.terminal.papers import formula_notes, signal_note, split_notes
from pathlens.wording import UNKNOWN, counted, harmless, number, percent, size

VERDICTS = {
    "faster": "faster",
    "less-delay": "less delay",
    "no-gain": "will not help",
    "slower": "slower",
    "uncertain": "may help",
}
_AGREEMENTS = {
    "good": "The replay agrees with the capture.",
    "loose": "The capture lies outside the replay's range, so the other ranges are widened.",
}


def render(result: WhatIf) -> RenderableType:
    parts: list[RenderableType] = []
    if result.flows:
        parts.append(_heading(result))
    if result.path:
        parts += [labelled(*path_rows(result.path)), ""]
    if result.observed and result.baseline:
        parts += [_figures(result, result.observed, result.baseline), ""]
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


def path_rows(path: PathEstimates) -> Iterator[tuple[str, str]]:
    yield "Capacity", _finding(path.capacity_mbps, " Mb/s")
    yield "Base RTT", _finding(path.base_rtt_ms, " ms")
    yield (
        "Queue",
        f"{_finding(path.buffer_packets, ' packets', _count)}; {_finding(path.aqm, show=str)}",
    )
    if path.loss_model.value:
        yield "Loss", f"{path.loss_model.value}, {_finding(path.loss_rate, ' systemic', percent)}"
    if path.policer_mbps.value:
        yield "Policer", _finding(path.policer_mbps, " Mb/s")
    others = [_finding(path.competing_flows, " unseen long flows", _count)]
    if path.background_mbps.value:
        others.append(_finding(path.background_mbps, " Mb/s of background traffic"))
    yield "Others", "; ".join(others)
    sender = [_finding(path.cc, show=str)]
    if path.window_bytes.value:
        sender.append(f"receive window {_finding(path.window_bytes, show=size)}")
    if path.app_mbps.value:
        sender.append(f"application {_finding(path.app_mbps, ' Mb/s')}")
    yield "Sender", "; ".join(sender)


def _figures(result: WhatIf, observed: Observed, baseline: Prediction) -> RenderableType:
    columns = [">Mb/s", "90% range", ">Gain", ">Queue ms", ">Loss", ">Fairness"]
    rows = table("", *columns, *[">Oscillation"] * bool(result.splitting), ">Others lose", "")
    delay, loss = number(observed.queue_delay_ms), percent(observed.loss_rate)
    more = (
        ["", _oscillation(result.splitting.captured_path_oscillation)] if result.splitting else []
    )
    rows.add_row("Captured", number(observed.goodput_mbps), "", "", delay, loss, *more)
    rows.add_row("Replayed", *_simulated(baseline))
    asked = [result.prediction] if result.prediction else result.sweep
    for effect in [] if result.suggestions else asked:
        rows.add_row(effect.change.options, *_changed(effect))
    for suggestion in result.suggestions:
        title = suggestion.title if suggestion.deployable else f"{suggestion.title} *"
        if suggestion.prediction:
            rows.add_row(title, *_changed(suggestion.prediction))
        else:
            rows.add_row(title, *[UNKNOWN, "", *[UNKNOWN] * 5], "does not apply")
    return rows


def _simulated(prediction: Prediction, gain: str = "") -> list[str]:
    return [
        number(prediction.goodput_mbps),
        _span(prediction.goodput_range_mbps),
        gain,
        number(prediction.queue_delay_ms),
        percent(prediction.loss_rate),
        f"{prediction.fairness:.2f}",
        *(
            []
            if prediction.path_oscillation is None
            else [_oscillation(prediction.path_oscillation)]
        ),
    ]


def _oscillation(ratio: float | None) -> str:
    return UNKNOWN if ratio is None else f"{ratio:.3f}"


def _changed(effect: Effect) -> list[str]:
    share = effect.competing_loss_share
    others = UNKNOWN if share is None else f"{round(100 * share)}%"
    verdict = VERDICTS[effect.verdict] + (f": {effect.reason}" if effect.reason else "")
    return [*_simulated(effect, f"{round(100 * (effect.gain - 1)):+,}%"), others, verdict]


def _notes(result: WhatIf) -> Iterator[tuple[str, str]]:
    if result.agreement and result.baseline and result.path:
        yield "Replay", _AGREEMENTS[result.agreement] + _reduction(result.baseline)
        if result.agreement == "loose" and len(result.flows) > 1:
            yield "", "It takes the streams to share one bottleneck; `pathlens detect` tests that."
        if not result.path.competing_flows.value:
            yield (
                "Others",
                "None showed, so 'Others lose' is what one long flow would lose.",
            )
        for unknown in result.path.unknowns:
            yield "Unknown", unknown
    if result.splitting:
        yield from split_notes(result.splitting)
    if result.closed_forms:
        yield from formula_notes(result.closed_forms)
    if result.pert_signal:
        yield signal_note(result.pert_signal)
    yield from _advice(result.suggestions)
    if result.transfers_left_out:
        others = counted(result.transfers_left_out, "smaller transfer")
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
