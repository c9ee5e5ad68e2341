"""The cores that this process may use."""

import importlib
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

#: Work that ends sooner than this would only be held up by imports beside it.
IMPORT_AFTER_S = 0.2

Result = TypeVar("Result")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """It gains while the caller waits for DuckDB or the tracker, which release the GIL."""
    thread = ThreadPoolExecutor(1)
    future = thread.submit(work)
    thread.shutdown(wait=False)
    return future


@contextmanager
def importing_meanwhile(*modules: str) -> Iterator[None]:
    """Imports what comes next while the tracker is busy, rather than on one core afterwards."""
    importer = threading.Timer(IMPORT_AFTER_S, lambda: list(map(importlib.import_module, modules)))
    importer.start()
    try:
        yield
    finally:
        importer.cancel()
    importer.join()
