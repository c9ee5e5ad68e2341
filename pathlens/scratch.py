"""Temporary folders that a killed process does not leave behind for long."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

PREFIX, SUFFIX = ".pathlens-", ".tmp"


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Private and hidden, in `parent` or the system's folder. Abandoned ones there are removed."""
    parent = (parent or Path(tempfile.gettempdir())).absolute()
    _sweep(parent)
    while True:
        with tempfile.TemporaryDirectory(SUFFIX, PREFIX, parent) as name, ExitStack() as held:
            # Where folders cannot be locked, as on NFS, none is swept either.
            with suppress(OSError):
                held.enter_context(_locked(Path(name), fcntl.LOCK_EX))
            if Path(name).exists():  # Another process may have swept it before it was locked.
                yield Path(name)
                return


def _sweep(parent: Path) -> None:
    with suppress(OSError):
        for folder in parent.glob(f"{PREFIX}*{SUFFIX}"):
            with suppress(OSError), _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
                shutil.rmtree(folder)


@contextmanager
def _locked(folder: Path, mode: int) -> Iterator[None]:
    """The kernel lets go of the lock however the process ends."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)
