"""The lines of a text file, which the core decompresses and turns into UTF-8."""

import io
from collections.abc import Iterator
from pathlib import Path

from pathlens import _core
from pathlens.errors import Message, PathlensError

#: tcptrace's longest line, the header of `-lrW --csv`, has about 3,000 characters.
MAX_LINE_CHARACTERS = 65_536


class FormatError(Message):
    """A fault in tcptrace text. Whoever knows the file and the line adds them."""


class Lines:
    """Stripped lines, numbered as they are read. Faults within `with` name the file and line."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.number = 0
        #: The last line had no line end, so it may be cut short.
        self.is_cut = False

    def __enter__(self) -> "Lines":
        return self

    def __exit__(self, kind: object, fault: BaseException | None, traceback: object) -> None:
        if isinstance(fault, FormatError):
            raise PathlensError(
                f"$path, line {self.number}: $fault", path=self.path, fault=fault
            ) from None
        if isinstance(fault, OSError):
            cause = fault.strerror or fault
            raise PathlensError(
                f"$path cannot be read: {cause}; copy it again", path=self.path
            ) from None

    def __iter__(self) -> Iterator[str]:
        text = io.TextIOWrapper(_Bytes(self.path), "utf-8", errors="replace")
        while line := text.readline(MAX_LINE_CHARACTERS + 1):
            self.number += 1
            if len(line) > MAX_LINE_CHARACTERS:
                raise FormatError(
                    f"over {MAX_LINE_CHARACTERS:,} characters, the limit; save tcptrace's "
                    "output again without joining its lines"
                )
            self.is_cut = not line.endswith("\n")
            yield line.strip(" \r\n\x1a\ufeff\xa0")


class _Bytes(io.BytesIO):
    """As much of a file's text as is asked for, so that telling its kind reads little of it."""

    def __init__(self, path: Path) -> None:
        self._text = _core.Text(path)

    def read1(self, size: int | None = None, /) -> bytes:
        return self._text.read()
