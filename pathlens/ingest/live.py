"""A pipe from a running capture, which Ctrl-C ends in place of the program."""

import select
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from math import inf

from pathlens.errors import warn

#: The same Ctrl-C reaches the writer, which has this long to hand over what it holds.
GRACE_S = 1.0
POLL_S = 0.1


class LivePipe:
    def __init__(self, stream: BufferedReader) -> None:
        """`stream` has been peeked at, so its first read does not wait."""
        self._stream = stream
        self._is_buffered = True
        self._ends_at_s = inf

    def read(self, size: int, /) -> bytes:
        while time.monotonic() < self._ends_at_s:
            if self._is_buffered or select.select([self._stream], [], [], POLL_S)[0]:
                chunk = self._stream.read1(size)
                self._is_buffered = self._is_buffered and len(chunk) == size
                return chunk
        return b""

    @contextmanager
    def ending_on_interrupt(self) -> Iterator[None]:
        """Only the first Ctrl-C. A second does what it always does."""
        usual = signal.getsignal(signal.SIGINT)
        if threading.current_thread() is not threading.main_thread() or not callable(usual):
            yield
            return
        # Whoever listens on the wakeup descriptor would take the signal for the program's end.
        wakeup = signal.set_wakeup_fd(-1)

        def restore() -> None:
            signal.signal(signal.SIGINT, usual)
            signal.set_wakeup_fd(wakeup)

        def end(*_: object) -> None:
            self._ends_at_s = time.monotonic() + GRACE_S
            restore()

        signal.signal(signal.SIGINT, end)
        try:
            yield
        finally:
            restore()
        if self._ends_at_s < inf:
            warn("Interrupted. The answer is for what had been read; Ctrl-C again gives it up.")
