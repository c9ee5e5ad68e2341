"""The lines of a text file, however it was saved."""

import codecs
import gzip
import io
import lzma
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, cast

from pathlens.errors import PathlensError

#: tcptrace's longest line, the header of `-lrW --csv`, has about 3,000 characters.
MAX_LINE_CHARACTERS = 65_536


class FormatError(Exception):
    """A fault in tcptrace text. Whoever knows the file and the line adds them."""


class Lines:
    """Stripped lines, numbered as they are read. Faults within `with` name the file and line."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.number = 0
        #: The last line had no line end, so it may be cut short.
        self.is_cut = False
        self._files = ExitStack()

    def __enter__(self) -> "Lines":
        return self

    def __exit__(self, kind: object, fault: BaseException | None, traceback: object) -> None:
        self._files.close()
        if isinstance(fault, FormatError):
            raise PathlensError(f"{self.path}, line {self.number}: {fault}") from None
        if isinstance(fault, OSError | EOFError | UnicodeError | lzma.LZMAError | zlib.error):
            raise PathlensError(f"{self.path} cannot be read: {fault}; copy it again") from None

    def __iter__(self) -> Iterator[str]:
        text = self._open()
        while line := text.readline(MAX_LINE_CHARACTERS + 1):
            self.number += 1
            if len(line) > MAX_LINE_CHARACTERS:
                raise FormatError(
                    f"over {MAX_LINE_CHARACTERS:,} characters, the limit; save tcptrace's "
                    "output again without joining its lines"
                )
            self.is_cut = not line.endswith("\n")
            yield line.strip(" \r\n\x1a\ufeff\xa0")

    def _open(self) -> IO[str]:
        stream: IO[bytes] = self._files.enter_context(self.path.open("rb"))
        start = _start_of(stream)
        if start.startswith(b"\x1f\x8b"):
            stream = cast("IO[bytes]", gzip.GzipFile(fileobj=stream))
        elif start.startswith(b"\xfd7zXZ"):
            stream = lzma.LZMAFile(stream)  # noqa: SIM115 - closed with the wrapper below
        text = io.TextIOWrapper(stream, _encoding(_start_of(stream)), errors="replace")
        return self._files.enter_context(text)


def _start_of(stream: IO[bytes]) -> bytes:
    start = stream.read(8)
    stream.seek(0)
    return start


def _encoding(start: bytes) -> str:
    """PowerShell's `>` and a spreadsheet's "Unicode text" both write UTF-16."""
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if start[1::2] == bytes(4):
        return "utf-16-le"
    return "utf-16-be" if start[::2] == bytes(4) else "utf-8"
