"""Run drawn cases side by side, each into a folder with its captures and `truth.json`."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from statistics import fmean

from testbed.draws.parts import Case
from testbed.lab.answers import Json
from testbed.lab.play import OverloadError
from testbed.lab.runs import run
from testbed.programs import LabError
from testbed.scenario import Scenario

ANSWER_KEY = "truth.json"
RUNS_ALONE_FROM_MBPS = 50


def run_case(case: Case, folder: Path) -> None:
    """The answer key is written last, so a folder that has one is complete."""
    truth = run(case.scenario, folder, case.bottlenecks) | dict(case.labels)
    if case.changes:
        truth["outcomes"] = [_outcome(*it, case.runs_per_change) for it in case.changes.items()]
    folder.mkdir(parents=True, exist_ok=True)
    unfinished = folder / f"{ANSWER_KEY}.part"
    unfinished.write_text(json.dumps(truth))
    unfinished.replace(folder / ANSWER_KEY)


def run_cases(cases: dict[Path, Case], root: Path, jobs: int) -> None:
    """Run those that `root` does not hold yet."""
    wanted = {name: case for name, case in cases.items() if not _is_done(case, root / name)}
    fast = {name: case for name, case in wanted.items() if _is_fast(case)}
    slow = {name: case for name, case in wanted.items() if name not in fast}
    if overloaded := _run_side_by_side(fast, root, jobs=1) + _run_side_by_side(slow, root, jobs):
        raise LabError(f"{overloaded} cases overloaded this machine; run again with fewer --jobs")


def _run_side_by_side(cases: dict[Path, Case], root: Path, jobs: int) -> int:
    """Returns how many the machine could not keep up with."""
    overloaded = 0
    pool = ThreadPoolExecutor(jobs)
    try:
        names = {pool.submit(run_case, case, root / name): name for name, case in cases.items()}
        for count, future in enumerate(as_completed(names), start=1):
            try:
                future.result()
                print(f"{count}/{len(names)} {names[future]}", file=sys.stderr)
            except OverloadError as overload:
                overloaded += 1
                print(f"{count}/{len(names)} {names[future]}: {overload}", file=sys.stderr)
    finally:
        pool.shutdown(cancel_futures=True)
    return overloaded


def _is_fast(case: Case) -> bool:
    mbps = sum(case.scenario["links"][name]["mbps"] for name in case.bottlenecks)
    return mbps >= RUNS_ALONE_FROM_MBPS and not case.scenario.get("guest")


def _is_done(case: Case, folder: Path) -> bool:
    if not (folder / ANSWER_KEY).exists():
        return False
    if json.loads((folder / ANSWER_KEY).read_text())["scenario"] != case.scenario:
        raise LabError(f"{folder} holds another draw; give its --seed, or use a new folder")
    return True


def _outcome(options: str, scenario: Scenario, count: int) -> Json:
    """The mean result of a change, over all captured flows and several runs, and each run's."""
    runs = [run({**scenario, "seed": scenario.get("seed", 0) + n}) for n in range(count)]
    runs_s = [it["duration_s"] for it in runs]
    outcome = {"args": options.split(), "duration_s": fmean(runs_s), "runs_s": runs_s}
    flows = [flow for answers in runs for flow in answers["flows"].values()]
    if not flows:
        return outcome
    segments = [flow["data_segments"] for flow in flows]
    delays_ms = [flow["queue_delay_ms"] for flow in flows]
    runs_mbps = [sum(flow["goodput_mbps"] for flow in it["flows"].values()) for it in runs]
    return outcome | {
        "goodput_mbps": round(fmean(runs_mbps), 4),
        "runs_mbps": runs_mbps,
        "queue_delay_ms": round(fmean(delays_ms, segments), 3),
        "path_oscillation": round(sum(flow["path_switches"] for flow in flows) / sum(segments), 5),
    }
