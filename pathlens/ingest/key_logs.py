"""TLS key logs, which open QUIC's packets. Their secrets go to the native core and nowhere else."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pathlens import _core
from pathlens.errors import PathlensError

#: The secrets of 300,000 connections.
MAX_KEY_LOG_BYTES = 256 << 20
#: Its first entry lies within this.
_HEAD_BYTES = 1024
#: A label, the ClientHello's random and a secret (RFC 9850).
_ENTRY = re.compile(rb"[A-Z][A-Z_0-9]{2,63}[ \t]+[0-9a-fA-F]{64}[ \t]+[0-9a-fA-F]")
_NO_ENTRY = re.compile(rb"(?:\s|#[^\n]*+)*+")

File = str | os.PathLike[str]
KeyLogs = File | Iterable[File]


@dataclass(frozen=True)
class KeyLog:
    """An input that holds no packets, but the keys to those of the others."""

    path: File

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    def read(self) -> bytes:
        """One that is empty so far is no error: its keys are then reported as missing."""
        path = Path(self.path)
        try:
            lines = _start(path, MAX_KEY_LOG_BYTES)
        except OSError:
            raise PathlensError(
                "--keylog: $path cannot be read. Check its path and permissions.", path=path
            ) from None
        if len(lines) > MAX_KEY_LOG_BYTES:
            raise PathlensError(
                f"--keylog: $path is over {MAX_KEY_LOG_BYTES >> 20} MB, the limit. "
                "Keep the lines from the time of the capture.",
                path=path,
            )
        if not (_ENTRY.search(lines) or _NO_ENTRY.fullmatch(lines)):
            raise PathlensError(
                "--keylog: $path is no TLS key log. Give the file that an endpoint wrote "
                "while SSLKEYLOGFILE named it.",
                path=path,
            )
        return bytes(lines) + b"\n"


def key_logs(files: KeyLogs | None) -> list[KeyLog]:
    return [*map(KeyLog, [files] if isinstance(files, str | os.PathLike) else files or ())]


def is_key_log(path: Path) -> bool:
    try:
        return bool(_ENTRY.search(_start(path, _HEAD_BYTES), endpos=_HEAD_BYTES))
    except OSError:
        return False


def _start(path: Path, least_bytes: int) -> bytearray:
    """More than so many bytes of a file's text, or all of it."""
    text, start = _core.Text(path), bytearray()
    while len(start) <= least_bytes and (chunk := text.read()):
        start += chunk
    return start
