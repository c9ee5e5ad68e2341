"""Loss models for the terminal."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Group, RenderableType
from rich.text import Text

from pathlens.fit import FitResult, LossFit, PathFit
from pathlens.fit.checks.independence import BdsTest
from pathlens.fit.estimation.hacker import HackerAnalysis
from pathlens.fit.results import Estimate
from pathlens.reports.terminal.console import labelled, table
from pathlens.wording import UNKNOWN, counted, duration, harmless, number, percent

MOST_PATHS_IN_FULL, MOST_BURSTS_NAMED = 5, 2

Row = tuple[str, RenderableType]


def render(result: FitResult) -> RenderableType:
    if not result.paths:
        return "No flow carries data, so there is no loss to model."
    if len(result.paths) > MOST_PATHS_IN_FULL:
        parts = [
            _overview(result.paths),
            "",
            "For a path's details and warnings, or to save it, add --path N.",
        ]
    else:
        numbers = range(1, len(result.paths) + 1) if result.paths[1:] else [None]
        parts = [
            part for each in zip(result.paths, numbers, strict=True) for part in ("", *_path(*each))
        ][1:]
    if result.paths_left_out:
        parts += [
            "",
            f"{counted(result.paths_left_out, 'other path')} left out; ask with --flow.",
        ]
    return Group(*parts)


def headline(fit: LossFit) -> str:
    """The model in one line, or why there is none."""
    if fit.withheld:
        capture_s = fit.withheld.capture_s
        advice = f". A capture of about {duration(capture_s, 2)} would do" if capture_s else ""
        return f"Withheld: {fit.withheld.reason}{advice}"
    if fit.burst_length_s and fit.burst_interval_s:
        length, interval = (
            duration(fit.burst_length_s.value, 2),
            duration(fit.burst_interval_s.value, 2),
        )
        return f"{fit.title}, a burst of {length} every {interval}"
    return f"{fit.title}, {fit.process} loss of {percent(fit.loss_rate)}"


def _overview(paths: Sequence[PathFit]) -> RenderableType:
    rows = table(">Path", "Hosts", ">RTT ms", "Captures", ">Loss", "Model")
    for place, path in enumerate(paths, 1):
        more = f" +{len(path.captures) - 1}" if path.captures[1:] else ""
        rows.add_row(
            str(place),
            harmless(f"{path.src} -> {path.dst}"),
            number(path.base_rtt_ms),
            harmless(" ".join([Path(path.captures[0]).name + more, *path.labels])),
            percent(path.loss_rate),
            "Withheld"
            if path.withheld
            else headline(path) + " (see warning)" * bool(path.warnings),
        )
    return rows


def _path(path: PathFit, place: int | None) -> Iterator[RenderableType]:
    route = harmless(" ".join([f"{path.src} -> {path.dst}", *path.labels]))
    if place:
        route = f"Path {place}: {route}, {number(path.base_rtt_ms)} ms"
    extent = f"{counted(len(path.flows), 'flow')}, {counted(path.packets, 'packet')}"
    yield Text.assemble((route, "bold"), f"   {extent} in {duration(path.duration_s)}")
    yield labelled(*_summary(path), *(("Warning", Text(each, "yellow")) for each in path.warnings))
    if path.model:
        yield from ("", _parameters(path), "", _candidates(path))
    if path.model and path.hacker:
        yield from (
            "",
            Text("Hacker's analysis (measured)", "bold"),
            labelled(*_hacker(path.hacker)),
        )


def _summary(fit: LossFit) -> Iterator[Row]:
    if fit.loss_rate_range:
        low, high = map(percent, fit.loss_rate_range)
        which = "systemic" if fit.losses == "systemic" else "of any cause"
        counts = f"{fit.lost_packets:,} {which}, in {counted(fit.clusters, 'cluster')}"
        yield "Loss", f"{percent(fit.loss_rate)} ({low} to {high}): {counts}"
    yield "Model", headline(fit) + " (inferred)" * bool(fit.model)
    if fit.burst_length_s and fit.burst_interval_s and (share := fit.burst_loss_probability):
        losing = f"{percent(share.value)} ({percent(share.low)} to {percent(share.high)})"
        length, interval = _time_range(fit.burst_length_s), _time_range(fit.burst_interval_s)
        yield "Bursts", f"{length} long, {interval} apart, losing {losing}"
    if fit.bursts:
        worst = sorted(fit.bursts, key=lambda burst: -burst.lost_packets)[:MOST_BURSTS_NAMED]
        named = ", ".join(
            f"{it.from_s:.2f} to {it.until_s:.2f} s ({it.lost_packets:,} lost)" for it in worst
        )
        yield "When", f"{counted(len(fit.bursts), 'burst')} met; the worst from {named}"
    if goodness := fit.goodness:
        verdict = "Consistent with the losses" if goodness.acceptable else "Only an approximation"
        test = f"time-rescaled KS distance {goodness.ks_distance:.3f}, {_p(goodness.p_value)}"
        yield "Fit", f"{verdict}: {test}"


def _parameters(fit: LossFit) -> RenderableType:
    rows = table("Parameter", ">Estimate", ">90% from", ">to")
    for name, estimate in fit.parameters.items():
        rows.add_row(name, *(f"{value:.3g}" for value in vars(estimate).values()))
    return rows


def _candidates(fit: LossFit) -> RenderableType:
    rows = table("", "Model", ">Parameters", ">BIC, over the best", ">Held out, under the best")
    scored = [
        (each, each.bic, each.held_out_log_likelihood)
        for each in fit.candidates
        if each.bic is not None and each.held_out_log_likelihood is not None
    ]
    best_bic, best_held_out = min(row[1] for row in scored), max(row[2] for row in scored)
    for each, bic, held_out in scored:
        scores = f"{bic - best_bic:,.1f}", f"{best_held_out - held_out:,.1f}"
        mark, style = ("*", "bold") if each.chosen else ("", "")
        rows.add_row(mark, each.title, number(each.free_parameters), *scores, style=style)
    return rows


def _hacker(analysis: HackerAnalysis) -> Iterator[Row]:
    bursts = f"{counted(analysis.bursts, 'burst')} of {number(analysis.losses_per_burst, 2)} losses"
    yield "Split", f"At {duration(analysis.split_s)}: {bursts} on average"
    if between := analysis.between:
        normal = {True: "passes as normal", False: "not normal", None: "too few to test"}
        spread = f"{duration(between.mean_s)}, deviation {duration(between.sd_s)}"
        yield "Between", f"{spread}; {normal[between.looks_normal]}"
    if within := analysis.within:
        tests = "no burst is large enough to test"
        if within.tested_bursts:
            tests = (
                f"of {counted(within.tested_bursts, 'burst')}, "
                f"{percent(within.exponential_by_anderson_darling)} pass as exponential by "
                f"Anderson-Darling, {percent(within.exponential_by_kolmogorov_smirnov)} by KS"
            )
        yield "Within", f"Median {duration(within.median_gap_s)}; {tests}"
    between_bds = between.bds if between else None
    yield (
        "BDS",
        f"Independence of all gaps {_bds(analysis.bds)}; between bursts {_bds(between_bds)}",
    )
    if model := analysis.model:
        burst = f"{duration(model.burst_s)} losing {percent(model.burst_loss_probability)}"
        gaps = f"{duration(min(model.gaps_s))} to {duration(max(model.gaps_s))}"
        yield "Chain", f"{burst}, then one of {len(model.gaps_s)} quiet states of {gaps}"


def _bds(test: BdsTest | None) -> str:
    return _p(test.p_value) if test else UNKNOWN


def _p(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {number(value, 2)}"


def _time_range(estimate: Estimate) -> str:
    return (
        f"{duration(estimate.value)} ({duration(estimate.low, 2)} to {duration(estimate.high, 2)})"
    )
