"""Measure the loss models on simulated processes: speed, recovery, coverage and choice."""

import platform
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import click
import numpy as np
from scipy.linalg import expm

from pathlens.features.series import Flags, Floats
from pathlens.fit import (
    Bernoulli,
    FitOptions,
    FourState,
    Gilbert,
    GilbertElliott,
    LossModel,
    Mmpp,
    Pareto,
    Poisson,
    fit_losses,
)
from testbed.tables import page_option, percent, table, update_page

TWO_STATES = Mmpp.two_state(gap_s=1.5, burst_s=0.1, burst_loss=0.25, quiet_loss=0.001)
THREE_STATES = Mmpp(((0, 0.4, 0.3), (1.5, 0, 0.5), (10, 5, 0)), (0.0005, 0.03, 0.5))
#: With these, 60 million packets in two days meet about 10,000 losses, as Hacker's did.
HACKER_SIZE = Mmpp.two_state(gap_s=60.0, burst_s=0.2, burst_loss=0.05)
EVERY_KIND = (
    Bernoulli(0.005),
    Poisson(5.0),
    Gilbert(0.003, 0.5),
    GilbertElliott(0.001, 0.02, 0.0005, 0.2),
    FourState(0.001, 0.1, 0.3, 0.1, 0.002),
    Pareto(1.8, 100.0),
    TWO_STATES,
)
ROUND_TRIP_S = 0.05
#: The packets over which the plain likelihood is timed.
PEER_PACKETS = 20_000


def windowed_sender(seconds: float, packets: int, seed: int) -> Floats:
    """Send times like TCP's: a clump in each round trip, whose size follows a sawtooth."""
    rng = np.random.default_rng(seed)
    rounds = np.arange(round(seconds / ROUND_TRIP_S))
    window = 1 + rounds % 80 / 80
    sizes = rng.multinomial(packets, window / window.sum())
    times = np.repeat(rounds * ROUND_TRIP_S, sizes)
    times += rng.uniform(0, ROUND_TRIP_S / 2, packets)
    times.sort()
    return times


def plain_log_likelihood(model: Mmpp, times: Floats, lost: Flags) -> float:
    """The textbook forward pass, with SciPy's matrix exponential for each packet."""
    rates, losses = np.array(model.rates_per_s), np.array(model.loss_probabilities)
    steps = expm(np.diff(times, prepend=times[0])[:, None, None] * (rates - np.diag(rates.sum(1))))
    state, total = model.process().shares, 0.0
    for step, is_lost in zip(steps, lost, strict=True):
        state = state @ step * (losses if is_lost else 1 - losses)
        total += np.log(state.sum())
        state /= state.sum()
    return float(total)


def cpu_seconds(work: Callable[..., object], *arguments: object) -> float:
    start_s = time.process_time()
    work(*arguments)
    return time.process_time() - start_s


def speed_rows() -> Iterator[list[object]]:
    for name, model, seconds, packets in (
        ("100 s of one flow", TWO_STATES, 100, 60_000),
        ("Two days, as Hacker's", HACKER_SIZE, 172_800, 60_000_000),
    ):
        times = windowed_sender(seconds, packets, seed=0)
        lost = model.sample(times)
        fit_s = cpu_seconds(fit_losses, times, lost, FitOptions(), ROUND_TRIP_S)
        peer_s = cpu_seconds(plain_log_likelihood, model, times[:PEER_PACKETS], lost[:PEER_PACKETS])
        passes = fit_s / (peer_s * packets / PEER_PACKETS)
        yield [name, f"{packets:,}", f"{lost.sum():,}", f"{fit_s:.2f}", f"{passes:.2g}"]


def recovery_rows(runs: int) -> Iterator[list[object]]:
    for model, seconds in ((TWO_STATES, 100), (THREE_STATES, 400)):
        states = len(model.loss_probabilities)
        fits = []
        for seed in range(runs):
            times = windowed_sender(seconds, seconds * 600, seed)
            options = FitOptions(model="mmpp", states=states, seed=seed)
            fits.append(fit_losses(times, model.sample(times, seed), options, ROUND_TRIP_S))
        for name, values in vars(model).items():
            for place, truth in np.ndenumerate(values):
                if truth:
                    label = name + "".join(f"[{index}]" for index in place)
                    estimates = [fit.parameters[label] for fit in fits]
                    ratios = np.quantile(
                        [each.value / truth for each in estimates], [0.5, 0.05, 0.95]
                    )
                    covered = np.mean([each.low <= truth <= each.high for each in estimates])
                    spread = "{:.2f} ({:.2f} to {:.2f})".format(*ratios)
                    yield [f"`{label}` of {states}", f"{truth:g}", spread, f"{covered:.0%}"]


def choice_row(model: LossModel, runs: int) -> list[object]:
    seen: Counter[str] = Counter()
    for seed in range(runs):
        times = windowed_sender(100, 100_000, seed)
        fit = fit_losses(times, model.sample(times, seed), FitOptions(seed=seed), ROUND_TRIP_S)
        seen["chosen"] += fit.kind == model.kind
        seen["rejected"] += bool(fit.goodness and not fit.goodness.acceptable)
        seen["unsteady"] += fit.stationary is False
    return [model.title, *(percent(seen[key] / runs) for key in ("chosen", "rejected", "unsteady"))]


@click.command(help=__doc__)
@click.option("--runs", default=100, show_default=True, help="For recovery; a quarter for choice.")
@page_option
@click.argument("parts", nargs=-1, type=click.Choice(["speed", "recovery", "choice"]))
def main(runs: int, page: Path | None, parts: tuple[str, ...]) -> None:
    choice_runs = max(runs // 4, 1)
    sections: dict[str, Callable[[], str]] = {
        "speed": lambda: (
            table(["data", "packets", "losses", "CPU seconds", "in plain passes"], speed_rows())
            + f"\n\nMeasured on one {platform.machine()} core, Python {platform.python_version()}."
        ),
        "recovery": lambda: table(
            ["parameter, of states", "true", "estimate over true", f"covered in {runs} runs"],
            recovery_rows(runs),
        ),
        "choice": lambda: table(
            [f"true model, {choice_runs} runs", "chosen", "fit rejected", "called not stationary"],
            (choice_row(model, choice_runs) for model in EVERY_KIND),
        ),
    }
    for name in parts or sections:
        text = sections[name]()
        click.echo(text + "\n")
        if page:
            update_page(page, name, text)


if __name__ == "__main__":
    main()
