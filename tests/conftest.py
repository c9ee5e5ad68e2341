import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parent.parent / "sample_traces"


@pytest.fixture(scope="session", autouse=True)
def _unwrapped_output():
    """COLUMNS would wrap the lines that tests look for. readline sets it behind `os.environ`."""
    os.environ.pop("COLUMNS", None)
    os.unsetenv("COLUMNS")


@pytest.fixture(scope="session", autouse=True)
def _interruptible():
    """A shell starts a background job with Ctrl-C ignored, and some tests wait for it to work."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def samples():
    """The folder of bundled captures."""
    return SAMPLES


@pytest.fixture(scope="session")
def program():
    """Finds a system program. A test skips without it, except in CI."""

    def find(name):
        if path := shutil.which(name):
            return path
        return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")

    return find


@pytest.fixture(scope="session")
def run():
    """Runs the installed `pathlens` command and checks its exit status."""
    command = Path(sys.executable).with_name("pathlens")

    def run(*arguments, status=0, **options):
        options.setdefault("text", "input" not in options)
        done = subprocess.run([command, *map(str, arguments)], capture_output=True, **options)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in str(done.stderr)
        return done

    return run


@pytest.fixture(scope="session")
def ask(run):
    """The JSON answer of a command."""
    return lambda *arguments, **options: json.loads(run(*arguments, "--json", **options).stdout)
