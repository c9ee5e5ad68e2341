"""Fits the two regressions in pathlens/detect/odds.py to simulated captures.

python -m benchmarks.calibrate_sharing
"""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import click
import numpy as np
from statsmodels.discrete.discrete_model import Logit

from benchmarks.sharing_cases import draw, pair
from pathlens.detect.curve import delay_curve
from pathlens.detect.odds import IN_COMMON, MAX_POINTS, NO_OTHER, measure
from pathlens.features import open_traffic

#: Each capture is cut to these shares of its length, so that thin evidence is well represented.
LENGTHS = (1 / 14, 1 / 8, 1)

Example = tuple[str, dict[str, float]]


def examples(seed: int, folder: Path) -> Iterator[Example]:
    relation, setting = draw(seed)
    with open_traffic([pair(relation, setting, seed).write(folder / "case.pcap")]) as traffic:
        for length in LENGTHS:
            part = traffic.between(None, length * setting.duration_s)
            curves = [curve for curve in map(delay_curve, part.series_of(part.flows)) if curve]
            has_queue = len(curves) == 2 and any(curve.has_queue for curve in curves)
            if has_queue and (found := measure(curves[0], curves[1], MAX_POINTS)):
                yield relation, found[1]


def fitted(names: Sequence[str], rows: Sequence[Example], yes: set[str], no: set[str]) -> str:
    rows = [row for row in rows if row[0] in yes | no]
    inputs = np.array([[measures[name] for name in names] for _, measures in rows])
    weights = Logit([int(relation in yes) for relation, _ in rows], inputs).fit(disp=False).params
    lines = (f'    "{name}": {weight:.2f},' for name, weight in zip(names, weights, strict=True))
    return "\n".join(["{", *lines, "}"])


@click.command(help=__doc__)
@click.option("--cases", default=1500, show_default=True)
def main(cases: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for seed in range(cases) for row in examples(seed, Path(folder))]
    one_queue, apart = {"shared", "rtt-mismatch"}, {"disjoint", "separate-queues"}
    print("IN_COMMON =", fitted(list(IN_COMMON), rows, one_queue | {"partial"}, apart))
    print("NO_OTHER =", fitted(list(NO_OTHER), rows, one_queue, {"partial"}))


if __name__ == "__main__":
    main()
