"""Export a capture of each path, run the exports, and compare them with reruns on the path.

    python -m benchmarks.exports loop/ --update docs/evidence/exports.md

The original paths need what the testbed does. `netns` runs in its guest.
Whatever the folder already holds is not run again.
"""

import argparse
import json
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from statistics import fmean, stdev

import pathlens
from benchmarks.exports.paths import PATHS, SAMPLE, capture_all, exported_capture
from benchmarks.exports.scoring import Score, score
from benchmarks.exports.targets import CAPTURE, RUNNERS
from testbed.tables import percent, table, update_page

HEADER = (
    "path, and where it ran",
    "goodput, Mb/s",
    "against reruns",
    "loss",
    "queueing, ms",
    "same limit",
    "intervals that hold the exported value",
)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=lambda name: Path(name).absolute())
    parser.add_argument("--path", action="append", choices=PATHS)
    parser.add_argument("--target", action="append", choices=RUNNERS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--guest-seeds", type=int, default=5, help="for netns, which is slow")
    parser.add_argument("--reruns", type=int, default=10)
    parser.add_argument("--update", type=Path, metavar="PAGE")
    given = parser.parse_args()
    names, chosen = given.path or list(PATHS), given.target or RUNNERS

    capture_all(given.folder, names, given.reruns)
    rows = []
    for folder in (given.folder / name for name in names):
        scenario = _calibrated(folder)
        reruns = _scores(folder / "original", scenario)
        rows.append(_row(f"**{folder.name}**, reruns", reruns, reruns))
        for target in chosen:
            if (folder.name, target) == (SAMPLE, "netns"):
                continue  # Its packets would double the guest's time.
            count = given.guest_seeds if target == "netns" else given.seeds
            runs = (folder / target / str(seed) for seed in range(1, count + 1))
            if seeds := [int(run.name) for run in runs if not (run / CAPTURE).exists()]:
                RUNNERS[target](scenario, folder / target, seeds)
            rows.append(_row(target, _scores(folder / target, scenario), reruns))
    print(text := table(HEADER, rows))
    if given.update:
        update_page(given.update, "closed-loop", text)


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
