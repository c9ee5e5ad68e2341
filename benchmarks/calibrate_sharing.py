"""Fits the regression in pathlens/detect/odds.py, and prints its table.

It learns from simulated captures, and from the testbed's sharing cases in FOLDER if one is given.
"""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import click
import numpy as np
from statsmodels.discrete.discrete_model import MNLogit

from benchmarks.sharing_cases import draw, pair
from pathlens.detect.curve import delay_curve
from pathlens.detect.odds import MAX_POINTS, WEIGHTS, measure
from pathlens.features import open_traffic
from testbed.scoring.cases import recorded_in

#: A real kernel's capture counts for this many simulated ones.
TESTBED_WEIGHT = 10
CLASSES = {"disjoint": 0, "separate-queues": 0, "shared": 1, "rtt-mismatch": 1, "partial": 2}

Example = tuple[str, dict[str, float]]


def examples(path: Path, early_s: float, pairs: list[tuple[str, list[int]]]) -> Iterator[Example]:
    """Each pair twice: over the whole capture, and over its start, where evidence is thin."""
    with open_traffic([path]) as whole:
        for traffic in (whole, whole.between(None, early_s)):
            flows = sorted(traffic.flows, key=lambda flow: flow.data_bytes)
            curves = {each.flow.dst_port: delay_curve(each) for each in traffic.series_of(flows)}
            for relation, ports in pairs:
                a, b = map(curves.get, ports)
                if a and b and relation in CLASSES and (found := measure(a, b, MAX_POINTS)):
                    yield relation, found[1]


def simulated(seeds: Iterable[int]) -> Iterator[Example]:
    with tempfile.TemporaryDirectory() as folder:
        for seed in seeds:
            relation, setting = draw(seed)
            path = pair(relation, setting, seed).write(Path(folder) / "case.pcap")
            early_s = setting.duration_s / (8 if seed % 3 else 14)
            yield from examples(path, early_s, [(relation, [5001, 5002])])


def recorded(folder: Path) -> Iterator[Example]:
    for case in recorded_in(folder):
        # The pairs of one capture are far from independent, so a third of them is enough.
        pairs = [(each["relation"], each["ports"]) for each in case.truth["pairs"][::3]]
        yield from examples(case.capture(), 5, pairs)


@click.command(help=__doc__)
@click.argument("folder", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--cases", default=660, show_default=True, help="Simulated captures.")
def main(folder: Path | None, cases: int) -> None:
    rows = (
        list(simulated(range(cases))) + (list(recorded(folder)) if folder else []) * TESTBED_WEIGHT
    )
    inputs = np.array([[measures[name] for name in WEIGHTS] for _, measures in rows])
    weights = MNLogit([CLASSES[relation] for relation, _ in rows], inputs).fit(disp=False).params
    for name, (one_queue, partial) in zip(WEIGHTS, weights, strict=True):
        print(f'    "{name}": ({one_queue:.2f}, {partial:.2f}),')


if __name__ == "__main__":
    main()
