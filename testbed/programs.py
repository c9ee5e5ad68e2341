"""Running other programs, and the one error that the testbed reports."""

import shutil
import subprocess
import sys
from pathlib import Path

import click

ROOT = Path(__file__).resolve().parent.parent
PATHLENS = Path(sys.executable).with_name("pathlens")


class LabError(click.ClickException):
    """Printed as one line, without a traceback."""


def require(*programs: str) -> None:
    if missing := [program for program in programs if not shutil.which(program)]:
        raise LabError(f"install these programs first: {', '.join(missing)}")


def output_of(*command: object, feed: bytes = b"") -> bytes:
    words = [str(word) for word in command]
    done = subprocess.run(words, input=feed, capture_output=True, check=False)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise LabError(f"`{' '.join(words)}` failed: {reason or f'status {done.returncode}'}")
    return done.stdout
