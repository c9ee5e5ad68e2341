"""Play a scenario in the guest."""

import os
import shlex
import sys
from functools import cache
from pathlib import Path

from testbed.guest.machine import run_in_guest
from testbed.lab.play import PROGRAMS
from testbed.programs import ROOT, output_of, require
from testbed.scenario import Scenario, senders_of

LIST_MODULES = """
import encodings.idna, locale, runpy, sys, testbed.lab.hosts, testbed.lab.peer, testbed.lab.play
for module in list(sys.modules.values()):
    print(getattr(module, "__file__", ""), getattr(module, "__cached__", ""), sep="\\n")
"""


def play_in_guest(scenario: Scenario, work: Path) -> None:
    """As `lab.play.play`, with the senders that the scenario names loaded first."""
    programs = [*PROGRAMS, *scenario.get("programs", [])]
    peer = f"{sys.executable} -S -m testbed.lab.peer"
    lines = [shlex.join(["export", f"PYTHONPATH={ROOT}", f"PEER={peer}"])]
    if senders := senders_of(scenario):
        _build(senders, scenario, work)
        programs.append("bpftool")
        unload = "; ".join(f"bpftool struct_ops unregister name {name}" for name in senders)
        lines += [*(f"bpftool struct_ops register {it}.o" for it in senders), f"trap '{unload}' 0"]
    # The flows' commands start in /run, so that their files stay in the guest.
    lines += ["cd /run", shlex.join([sys.executable, "-m", "testbed.lab.play", "/job"])]
    run_in_guest("\n".join(lines), work, [*require(*programs), *_python_files()])


def _build(senders: list[str], scenario: Scenario, work: Path) -> None:
    require("make", "clang")
    settings = (f"{key}={value}" for key, value in scenario.get("senders", {}).items())
    objects = (f"{name}.o" for name in senders)
    output_of("make", "--file", ROOT / "senders/Makefile", *settings, *objects, cwd=work)


@cache
def _python_files() -> list[Path]:
    """This Python, with just the modules that playing a scenario imports."""
    names = output_of(sys.executable, "-c", LIST_MODULES, cwd=ROOT).decode().splitlines()
    # glibc loads this one by itself, to end a thread.
    unwinder = output_of("gcc", "-print-file-name=libgcc_s.so.1").decode().strip()
    names += [sys.executable, f"{sys.prefix}/pyvenv.cfg", os.path.realpath(unwinder)]
    return [path for path in map(Path, names) if path.is_file()]
