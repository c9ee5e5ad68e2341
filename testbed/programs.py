"""Running other programs, and the one error that the testbed reports."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import click

ROOT = Path(__file__).resolve().parent.parent
PATHLENS = Path(sys.executable).with_name("pathlens")
# The guest needs no root, but runs programs that Debian keeps off other users' PATH.
SEARCH_PATH = os.pathsep.join([*os.get_exec_path(), "/usr/sbin"])


class LabError(click.ClickException):
    """Printed as one line, without a traceback."""


def require(*programs: str) -> list[Path]:
    """Where they are."""
    found = {program: shutil.which(program, path=SEARCH_PATH) for program in programs}
    if missing := [program for program, path in found.items() if not path]:
        raise LabError(f"install these programs first: {', '.join(missing)}")
    return [Path(path) for path in found.values() if path]


def output_of(*command: object, feed: bytes = b"", cwd: Path | None = None) -> bytes:
    words = [str(word) for word in command]
    done = subprocess.run(words, input=feed, capture_output=True, check=False, cwd=cwd)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise LabError(f"`{' '.join(words)}` failed: {reason or f'status {done.returncode}'}")
    return done.stdout
