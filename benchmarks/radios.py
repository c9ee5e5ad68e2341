"""The systemic share of losses on simulated links whose rate varies or that serve in batches."""

import math
from collections.abc import Iterator
from itertools import accumulate, product
from pathlib import Path
from random import Random
from statistics import fmean
from tempfile import TemporaryDirectory

import click

from benchmarks.causes import PACKET_BITS, Case, share_error
from pathlens.features import open_traffic
from pathlens.path.wiring import Batches, Link, LossChain, Steps
from testbed.tables import page_option, table, update_page

SECONDS = 30
LINKS = ("varying rate", "fading rate", "batches")
LOSSES = ("none", "even", "bursts")
#: The step in seconds, the share of its logarithm that the rate keeps, and the noise that it gains.
WANDERING = {"varying rate": (0.5, 0.85, 0.2), "fading rate": (0.1, 0.9, 0.3)}
#: A batch is sent this many times faster than the link's mean rate.
AIR_SPEEDUP = 15


def draw(link: str, loss: str, seed: int) -> Case:
    """A third of the paths have rivals."""
    dice = Random(f"{link} {loss} {seed}")
    mbps, rtt_ms, bdps = dice.uniform(4, 20), dice.uniform(25, 80), dice.uniform(1, 3)
    if link == "batches":
        wait_ms = dice.uniform(2, 8)
        neck = Link(batches=Batches(wait_ms, max(2, round(mbps * 1e3 * wait_ms / PACKET_BITS))))
        mbps, bdps = AIR_SPEEDUP * mbps, bdps / AIR_SPEEDUP
    else:
        step_s, memory, noise = WANDERING[link]
        steps = (dice.gauss(0, noise) for _ in range(round(SECONDS / step_s)))
        logarithms = accumulate(steps, lambda last, step: memory * last + step)
        neck = Link(rate_factors=Steps(step_s, tuple(map(math.exp, logarithms))))
    chains = {
        "even": LossChain.independent(dice.uniform(0.002, 0.015)),
        "bursts": LossChain.bursts(dice.uniform(0.7, 2), dice.uniform(0.04, 0.15), 0.25),
    }
    rivals = dice.choice([0, 0, 0, 0, 1, 3])
    return Case(None, neck, Link(loss=chains.get(loss)), mbps, rtt_ms, bdps, rivals=rivals)


def errors(link: str, loss: str, seeds: range) -> Iterator[float]:
    for seed in seeds:
        with TemporaryDirectory() as folder:
            fates = draw(link, loss, seed).capture(path := Path(folder, "run.pcap"), seed)
            with open_traffic([path], keep="flows") as traffic:
                error = share_error(traffic.transfers[0], fates)
        if error is not None:
            yield error


@click.command(help=__doc__)
@click.option("--runs", default=30, show_default=True, help="For each kind of link and of loss.")
@page_option
def main(runs: int, page: Path | None) -> None:
    cells: dict[str, list[str]] = {link: [] for link in LINKS}
    for link, loss in product(LINKS, LOSSES):
        found = list(errors(link, loss, range(1000, 1000 + runs)))
        cells[link].append(f"{100 * fmean(found):.0f} ({fmean(each <= 0.1 for each in found):.0%})")
    header = ["link", "no systemic loss", "even loss", "bursts"]
    click.echo(text := table(header, ([link, *row] for link, row in cells.items())))
    if page:
        update_page(page, "radios", text)


if __name__ == "__main__":
    main()
