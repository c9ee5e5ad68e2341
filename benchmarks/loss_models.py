"""Measure the loss models on simulated processes: speed, recovery, coverage and choice."""

import platform
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
from scipy.linalg import expm

from pathlens.features import open_traffic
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
    fit,
    fit_losses,
)
from pathlens.path.simulator import record
from pathlens.path.wiring import Capture, Connection, Link, LossChain, Wiring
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
#: Seconds, Mb/s, streams, and whether the loss comes in bursts.
TRANSFERS = {
    "Bursts, one stream for 25 s": (25, 20, 1, True),
    "Bursts, three streams that fill the link": (60, 4, 3, True),
    "Even loss, three streams that fill the link": (60, 4, 3, False),
}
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
                    estimates = [each.parameters[label] for each in fits]
                    ratios = np.quantile(
                        [each.value / truth for each in estimates], [0.5, 0.05, 0.95]
                    )
                    covered = np.mean([each.low <= truth <= each.high for each in estimates])
                    spread = "{:.2f} ({:.2f} to {:.2f})".format(*ratios)
                    yield [f"`{label}` of {states}", f"{truth:g}", spread, f"{covered:.0%}"]


def transfer_row(name: str, runs: int) -> list[object]:
    """Of simulated TCP, whose queue drops segments too, and from a capture at its sender."""
    seconds, rate_mbps, streams, has_bursts = TRANSFERS[name]
    held: list[bool] = []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        gap_s, burst_s, burst_loss, even_loss = rng.uniform(
            (0.7, 0.04, 0.1, 0.002), (2, 0.2, 0.4, 0.01)
        )
        loss = (
            LossChain.bursts(gap_s, burst_s, burst_loss)
            if has_bursts
            else LossChain.independent(even_loss)
        )
        links = [Link(rate_mbps, 20, round(6 * rate_mbps), loss=loss), Link(delay_ms=20)]
        flows = [Connection([0], [1], start_s=0.01 * it, stop_s=seconds) for it in range(streams)]
        with TemporaryDirectory() as folder:
            record(Wiring(seconds + 1, links, flows, seed=seed), {Path(folder, "run"): Capture()})
            with open_traffic([folder]) as traffic:
                model = "mmpp" if has_bursts else "bernoulli"
                options = FitOptions(model=model, states=2, quick=True)
                found = fit(traffic, options).paths[0].parameters
        truths = {"loss_probability": even_loss}
        if has_bursts:
            truths = {"rates_per_s[0][1]": 1 / gap_s, "rates_per_s[1][0]": 1 / burst_s}
            truths |= {"loss_probabilities[0]": 0.0, "loss_probabilities[1]": burst_loss}
        held += [found[key].low <= truths[key] <= found[key].high for key in truths.keys() & found]
    return [name, len(held), f"{np.mean(held):.0%}"]


def choice_row(model: LossModel, runs: int) -> list[object]:
    seen: Counter[str] = Counter()
    for seed in range(runs):
        times = windowed_sender(100, 100_000, seed)
        found = fit_losses(times, model.sample(times, seed), FitOptions(seed=seed), ROUND_TRIP_S)
        seen["chosen"] += found.kind == model.kind
        seen["rejected"] += bool(found.goodness and not found.goodness.acceptable)
        seen["unsteady"] += found.stationary is False
    return [model.title, *(percent(seen[key] / runs) for key in ("chosen", "rejected", "unsteady"))]


@click.command(help=__doc__)
@click.option("--runs", default=100, show_default=True, help="For recovery; the others take fewer.")
@page_option
@click.argument("parts", nargs=-1, type=click.Choice(["speed", "recovery", "transfers", "choice"]))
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
        "transfers": lambda: table(
            [f"path, {runs // 2} runs", "intervals", "that held the truth"],
            (transfer_row(name, runs // 2) for name in TRANSFERS),
        ),
        "choice": lambda: table(
            [f"true model, {choice_runs} runs", "chosen", "fit rejected", "called not stationary"],
            (choice_row(model, choice_runs) for model in EVERY_KIND),
        ),
    }
    for name in parts or sections:
        text = sections[name]()
        click.echo(text + "\n")
        if page and f"<!-- {name} -->" in page.read_text():
            update_page(page, name, text)


if __name__ == "__main__":
    main()
