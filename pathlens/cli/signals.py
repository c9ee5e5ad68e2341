"""Ends a command promptly and tidily when a signal asks it to."""

import os
import signal
import sys
import threading
import time
from collections.abc import Container, Iterator
from contextlib import contextmanager
from typing import NoReturn

from pathlens.interrupts import interrupt_queries

INSIST_EVERY_S = 0.5


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Drafts are removed, and then the signal ends the process, whatever a library made of it."""
    received = []

    def unwind(number: int, _: object) -> None:
        received.append(signal.Signals(number))
        signal.signal(number, signal.SIG_DFL)  # A second one does not wait.
        signal.signal(signal.SIGALRM, insist)
        signal.setitimer(signal.ITIMER_REAL, INSIST_EVERY_S, INSIST_EVERY_S)
        raise KeyboardInterrupt

    def insist(*_: object) -> None:
        if sys.exception() is None:  # A library has swallowed it.
            raise KeyboardInterrupt

    endings = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
    _interrupt_queries_on(endings)
    for number in endings:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, unwind)
    try:
        yield
    finally:
        if received:
            die_of(received[0])


def _interrupt_queries_on(numbers: Container[int]) -> None:
    """From a thread of its own, because a handler cannot.

    DuckDB runs handlers only between its tasks, and then waits for its workers to finish theirs.
    One task can take hours.
    """
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    signal.set_wakeup_fd(writing)

    def listen() -> NoReturn:
        while ord(os.read(reading, 1)) not in numbers:
            pass
        while True:  # A query that is just starting forgets an interrupt.
            interrupt_queries()
            time.sleep(INSIST_EVERY_S)

    threading.Thread(target=listen, daemon=True).start()


def die_of(number: signal.Signals) -> NoReturn:
    """Ends as the signal would have, quietly, so that a shell's loop stops too."""
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    raise SystemExit(128 + number)
