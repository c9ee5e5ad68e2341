"""Run a scenario, here or in the guest, and keep it only if the machine kept up."""

import json
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from testbed.guest.play import play_in_guest
from testbed.lab import emulator
from testbed.lab.answers import Json, answer_key
from testbed.lab.clock import with_clock
from testbed.lab.play import PROGRAMS, OverloadError, play
from testbed.programs import LabError, output_of, require
from testbed.scenario import KEY_LOG, CapturePoint, Scenario

ATTEMPTS = 3
MOST_LATE_EVENTS = 0.03  # share of the emulator's events that ran over 2 ms late
LEAST_UTILISATION = 0.75  # of a bottleneck; CoDel can hold a congested one at 80%
DEFAULT_CAPTURE: list[CapturePoint] = ["sender"]


def _check_machine(scenario: Scenario) -> None:
    if sys.platform != "linux":
        raise LabError("running scenarios needs Linux")
    if os.geteuid() != 0 and not scenario.get("guest"):
        raise LabError("making network namespaces needs root; without it, give --guest")
    require("gcc", "zstd", *PROGRAMS)


def run(scenario: Scenario, folder: Path | None = None, bottlenecks: Sequence[str] = ()) -> Json:
    """Return the answer key, and write the captures into `folder` if there is one.

    The run counts only if the senders kept the links named in `bottlenecks` busy.
    """
    _check_machine(scenario)
    for _ in range(ATTEMPTS - 1):
        try:
            return _run_once(scenario, folder, bottlenecks)
        except OverloadError as overload:
            print(f"{overload}; running it again", file=sys.stderr)
    return _run_once(scenario, folder, bottlenecks)


def _run_once(scenario: Scenario, folder: Path | None, bottlenecks: Sequence[str]) -> Json:
    points = scenario.get("capture", DEFAULT_CAPTURE) if folder else []
    with TemporaryDirectory() as scratch:
        work = Path(scratch)
        emulator.install(work / "linkemu")
        (work / "config").write_text(emulator.configuration(scenario))
        (work / "scenario").write_text(json.dumps({**scenario, "capture": points}))
        if scenario.get("guest"):
            play_in_guest(scenario, work)
        else:
            play(work)
        truth = answer_key(scenario, emulator.parse_log((work / "log").read_text()))
        check_kept_up(truth, bottlenecks)
        if folder:
            for point in points:
                _save_capture(scenario, point, work, folder)
            for log in *work.glob(KEY_LOG), *work.glob("*.sqlog"):
                shutil.copy(log, folder)
        return truth


def check_kept_up(truth: Json, bottlenecks: Sequence[str]) -> None:
    if (late := truth["late_event_share"]) > MOST_LATE_EVENTS:
        raise OverloadError(f"the emulator ran {late:.0%} of its events late")
    for name in bottlenecks:
        if (used := truth["queues"].get(name, {}).get("utilisation", 0)) < LEAST_UTILISATION:
            raise OverloadError(f"the senders filled only {used:.0%} of link {name}")


def _save_capture(scenario: Scenario, point: CapturePoint, work: Path, folder: Path) -> None:
    pcap = (work / point).read_bytes()
    if point == "receiver" and "receiver_clock" in scenario:
        pcap = with_clock(pcap, scenario["receiver_clock"])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{point}.pcap.zst").write_bytes(output_of("nice", "zstd", "-12", feed=pcap))
