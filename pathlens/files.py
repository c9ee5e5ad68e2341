"""The one rule for outputs: each replaces only what pathlens wrote for the same purpose, and
nobody has changed since.

A file is judged by what it holds, so its name, a link or a shell's wildcard changes nothing. It
ends in a seal: a comment that gives its purpose and a digest of the rest. A store keeps its seal in
its catalogue. Tables and recordings have no room for one, and are known by their first bytes.
"""

import csv
import hashlib
import os
import re
import shutil
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pathlens.errors import PathlensError, UsageError
from pathlens.scratch import scratch_folder

#: Endings that promise a picture or a document, which only `plot` writes.
PICTURE_FORMATS = {
    *(".pdf", ".ps", ".eps", ".png", ".jpg", ".jpeg", ".gif", ".svg"),
    *(".docx", ".xlsx"),
}
#: A comment in each language of text, by a file's usual ending.
_COMMENTS = {
    **dict.fromkeys((".html", ".svg", ".xml"), b"<!-- %s -->\n"),
    **dict.fromkeys((".sh", ".tcl", ".txt"), b"# %s\n"),
    ".cc": b"// %s\n",
}
_SEAL = re.compile(rb"pathlens ([\w ]+) sha256:([0-9a-f]{32})")
#: A seal starts within this of a file's end.
_TAIL_BYTES = 200
#: A recording's first frame: its time, 1 January 2026, and the MAC addresses of its two ends.
_RECORDING = re.compile(rb".{24}\x00\xb9\x55\x69.{12}(\x02\0\0\0\0[\x01\x02]){2}", re.DOTALL)


def check_output(output: Path | None, purpose: str, inputs: Iterable[object] = ()) -> None:
    """Refuses what could not or must not be written. Call it before any long work."""
    if output is None:
        return
    if not output.parent.is_dir():
        raise UsageError(
            "$path cannot be written: its folder does not exist. Create it first.", path=output
        )
    if output.suffix.lower() in PICTURE_FORMATS and purpose != "figure":
        raise UsageError(
            "$path would not be what its ending says. Name it for its contents, such as "
            ".html for a report, which a browser can print to PDF. `pathlens plot` draws figures.",
            path=output,
        )
    paths = (Path(each) for each in inputs if isinstance(each, str | os.PathLike))
    if output.exists() and any(path.exists() and output.samefile(path) for path in paths):
        raise UsageError(
            "$path is an input and would be overwritten. Name another file.", path=output
        )
    if is_vacant(output):
        return
    earlier = (purpose_of(output) or "").partition(" of ")[0]
    # A scenario holds the model that it replaces.
    if earlier != purpose and (earlier, purpose) != ("model", "scenario"):
        raise UsageError(
            f"$path would be overwritten, and is no {purpose} just as pathlens wrote it. "
            "Remove it, or name another file.",
            path=output,
        )


def is_vacant(path: Path) -> bool:
    """Whether a file could be written there, and nothing be lost."""
    return not (_belongs_to_dataset(path) or (path.is_file() and path.stat().st_size))


def _belongs_to_dataset(path: Path) -> bool:
    # Imported here, so that `--help` loads neither DuckDB nor the native core.
    from pathlens.store.manifest import belongs_to_dataset

    return belongs_to_dataset(Path(os.path.realpath(path)))


def purpose_of(path: Path) -> str | None:
    """What pathlens wrote a file for, as "report" or "report of SUBJECT".

    None if it did not write it, or if the file has changed since.
    """
    from pathlens.store import is_duckdb_file, seals

    if _belongs_to_dataset(path) or not path.is_file():
        return None
    if is_duckdb_file(path):
        return seals.purpose_of(path)
    with path.open("rb") as file:
        head = file.read(_TAIL_BYTES)
        file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
        found = _SEAL.search(tail := file.read())
    if found:
        content = path.read_bytes()
        before = content[: len(content) - len(tail) + found.start()]
        is_intact = found[0] == _seal(found[1].decode(), before, len(tail) - found.end())
        return found[1].decode() if is_intact else None
    if _RECORDING.match(head):
        return "recording"
    return "table" if _columns(path) else None


def _columns(path: Path) -> list[str]:
    """Of a Parquet file, or of a CSV file that a spreadsheet has not saved. None of any other."""
    import duckdb

    from pathlens.store import parquet

    with suppress(duckdb.Error, UnicodeError, csv.Error), path.open("rb") as file:
        line = file.readline(csv.field_size_limit())
        if line.startswith(b"PAR1"):
            with duckdb.connect() as connection:
                return list(connection.sql(f"FROM {parquet.scan([path])}").columns)
        if line.endswith(b"\n") and not line.endswith(b"\r\n"):
            return next(csv.reader([line.decode()]))
    return []


def _seal(purpose: str, before: bytes, bytes_after: int) -> bytes:
    digest = hashlib.sha256(before + f"{purpose} {bytes_after}".encode()).hexdigest()
    return f"pathlens {purpose} sha256:{digest[:32]}".encode()


def sealed(content: bytes, purpose: str, ending: str) -> bytes:
    """With a seal, in the form that a file with this usual ending has for a remark."""
    blank = _seal(purpose, b"", 0)
    before, after = _around_seal(content, blank, ending)
    seal = _seal(purpose, before, len(after))
    return seal.join(_around_seal(content, seal, ending))


def _around_seal(content: bytes, seal: bytes, ending: str) -> tuple[bytes, bytes]:
    if ending == ".json":
        return content.rstrip().removesuffix(b"}").rstrip() + b',\n  "seal": "', b'"\n}\n'
    if ending == ".pdf":
        at = content.rindex(b"startxref")
        return content[:at] + b"% ", b"\n" + content[at:]
    if ending == ".png":  # A text chunk, before the twelve bytes of the last.
        chunk = b"tEXtComment\0"
        length, check = len(chunk + seal) - 4, zlib.crc32(chunk + seal)
        before = content[:-12] + struct.pack(">I", length) + chunk
        return before, struct.pack(">I", check) + content[-12:]
    opening, closing = _COMMENTS[ending].split(b"%s")
    return content.rstrip(b"\n") + b"\n" + opening, closing


def write_whole(path: Path, content: str | bytes, purpose: str, ending: str) -> None:
    """Seals it, and puts it in the place of `path` all at once."""
    if isinstance(content, str):
        content = content.encode(errors="backslashreplace")
    with replacing(path, purpose) as draft:
        draft.write_bytes(sealed(content, purpose, ending))


@contextmanager
def replacing(path: Path, purpose: str) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` only if all goes well."""
    try:
        check_output(path, purpose)
        if path.exists() and not path.is_file():
            yield path  # A pipe or a device cannot be replaced.
            return
        target = Path(os.path.realpath(path))
        with scratch_folder(target.parent) as folder:
            yield folder / "draft"
            check_output(path, purpose)
            if purpose == "table":
                _check_columns(path, _columns(folder / "draft"))
            keep_access(target, folder / "draft")
            (folder / "draft").replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise PathlensError(
            f"cannot write $path: {error.strerror}; choose another path", path=path
        ) from None


def _check_columns(path: Path, columns: Sequence[str]) -> None:
    if path.exists() and path.stat().st_size and _columns(path) != columns:
        raise UsageError(
            "$path would be overwritten, and has other columns than this table. "
            "Remove it, or name another file.",
            path=path,
        )


def keep_access(path: Path, draft: Path) -> None:
    """Gives a draft the mode, group and owner of the file that it will replace."""
    if path.exists():
        status = path.stat()
        for owner, group in (-1, status.st_gid), (status.st_uid, -1):
            with suppress(PermissionError):
                os.chown(draft, owner, group)
        shutil.copymode(path, draft)
