"""What one command costs, as a whole process."""

import os
import platform
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, TemporaryFile

from testbed.programs import LabError


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_s: float
    peak_mb: float


def measure(command: Sequence[object], folder: Path) -> Cost:
    """A child inherits this process's peak memory, so make large inputs in another."""
    words = list(map(str, command))
    with TemporaryFile() as errors:
        start_s = time.perf_counter()
        with subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL, stderr=errors) as child:
            _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start_s
        if status:
            errors.seek(0)
            raise LabError(f"`{' '.join(words)}` failed: {errors.read().decode(errors='replace')}")
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def typical(costs: Sequence[Cost]) -> Cost:
    return Cost(
        median(it.seconds for it in costs),
        median(it.cpu_s for it in costs),
        max(it.peak_mb for it in costs),
    )


def take_turns(commands: dict[str, Sequence[object]], within: Path, runs: int) -> dict[str, Cost]:
    """Each runs in an empty folder. A change in the machine's load meets them all."""

    def run(command: Sequence[object]) -> Cost:
        with TemporaryDirectory(dir=within) as folder:
            return measure(command, Path(folder))

    os.sync()
    turns = [{name: run(command) for name, command in commands.items()} for _ in range(runs)]
    return {name: typical([turn[name] for turn in turns]) for name in commands}


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    return f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else platform.machine()}"
