"""Export a capture of each path, run the exports, and compare them with reruns on the path.

The original paths need what the testbed does. `netns` runs in its guest.
Whatever ROOT already holds is not run again.
"""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean, stdev

import click

import pathlens
from benchmarks.exports.paths import PATHS, SAMPLE, capture_all, exported_capture
from benchmarks.exports.scoring import Score, score
from benchmarks.exports.targets import CAPTURE, RUNNERS
from testbed.tables import page_option, percent, table, update_page

HEADER = (
    "path, and where it ran",
    "goodput, Mb/s",
    "against reruns",
    "loss",
    "queueing, ms",
    "same limit",
    "intervals that hold the exported value",
)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("root", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
@click.option("--path", "names", type=click.Choice(list(PATHS)), multiple=True, default=list(PATHS))
@click.option(
    "--target", "targets", type=click.Choice(list(RUNNERS)), multiple=True, default=list(RUNNERS)
)
@click.option("--seeds", default=10, help="Runs of each export.")
@click.option("--guest-seeds", default=5, help="The same for netns, which is slow.")
@click.option("--reruns", default=10, help="Runs on each original path.")
@page_option
def main(
    root: Path,
    names: Sequence[str],
    targets: Sequence[str],
    seeds: int,
    guest_seeds: int,
    reruns: int,
    page: Path | None,
) -> None:
    capture_all(root, names, reruns)
    rows, briefs = [], []
    for folder in (root / name for name in names):
        scenario = _calibrated(folder)
        key = _scores(folder / "original", scenario)
        rows.append(_row(f"**{folder.name}**, reruns", key, key))
        goodput, errors = rows[-1][1], {}
        for target in targets:
            if (folder.name, target) == (SAMPLE, "netns"):
                continue  # Its packets would double the guest's time.
            count = guest_seeds if target == "netns" else seeds
            runs = (folder / target / str(seed) for seed in range(1, count + 1))
            if missing := [int(run.name) for run in runs if not (run / CAPTURE).exists()]:
                RUNNERS[target](scenario, folder / target, missing)
            rows.append(_row(target, _scores(folder / target, scenario), key))
            errors[target] = rows[-1][2]
        briefs.append([folder.name, goodput, *(errors.get(target, "") for target in targets)])
    print(table(HEADER, rows))
    if page:
        update_page(page, "closed-loop", table(["path", "reruns, Mb/s", *targets], briefs))


def _calibrated(folder: Path) -> pathlens.Scenario:
    file = folder / "scenario.json"
    if not file.exists():
        with pathlens.load(exported_capture(folder)) as trace:
            trace.scenario().save(file)
    return pathlens.load_scenario(file)


def _scores(folder: Path, exported: pathlens.Scenario) -> list[Score]:
    """Run 0 of the original is the capture that was exported, and no rerun."""
    scores = []
    for capture in sorted(folder.glob("[1-9]*/sender.pcap*")):
        file = capture.with_name("score.json")
        if not file.exists():
            file.write_text(json.dumps(asdict(score(capture, exported))))
        scores.append(Score(**json.loads(file.read_text())))
    return scores


def _row(name: str, scores: list[Score], reruns: list[Score]) -> list[object]:
    goodputs = [it.goodput_mbps for it in scores]
    error = fmean(goodputs) / fmean(it.goodput_mbps for it in reruns) - 1
    ((limit, _),) = Counter(it.limit for it in reruns).most_common(1)
    held = [f"{key} {sum(it.held[key] for it in scores)}" for key in scores[0].held]
    return [
        name,
        f"{fmean(goodputs):.2f} ± {stdev(goodputs) / len(goodputs) ** 0.5:.2f}",
        "" if scores is reruns else f"{error:+.0%}",
        percent(fmean(it.loss_rate for it in scores)),
        f"{fmean(it.queue_delay_ms for it in scores):.1f}",
        f"{sum(it.limit == limit for it in scores)} of {len(scores)}"
        + (f" `{limit}`" if scores is reruns else ""),
        ", ".join(held),
    ]


if __name__ == "__main__":
    main()
