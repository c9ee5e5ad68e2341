"""A dataset's list of its Parquet files. Replacing that one file is what commits an ingest."""

import hashlib
import json
import os
import re
import secrets
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from pathlens.errors import PathlensError
from pathlens.store.failures import LOST_FILE, LOST_FILE_ADVICE
from pathlens.store.older import RETIRED_TABLES
from pathlens.store.schema import DATA_TABLES, SEGMENTS

MANIFEST, LOCK = "pathlens.json", ".lock"
#: Each is one file.
SMALL_TABLES = tuple(table for table in DATA_TABLES if table != SEGMENTS)
#: Every format has these.
FIRST_TABLES = {"capture_sets", "capture_files", "skipped_packets", "flow_rows", "replacements"}
#: About a second of hashing. Past it, only files that changed after their commit are checked.
ALWAYS_VERIFIED_BYTES = 1 << 30
FILE_NAME = re.compile(r"[a-z_]+/[0-9a-f]{16}\.parquet")


def is_dataset(path: Path) -> bool:
    try:
        return (path / MANIFEST).is_file()
    except OSError:
        return False


def belongs_to_dataset(path: Path) -> bool:
    """Also if it is yet to be written: a reader of a table's folder would take it for rows."""
    is_table_file = path.parent.name in DATA_TABLES and is_dataset(path.parent.parent)
    return is_table_file or (path.name in (MANIFEST, LOCK) and is_dataset(path.parent))


def new_file_name(table: str) -> str:
    """No name is used twice, so a committed file is never written to."""
    return f"{table}/{secrets.token_hex(8)}.parquet"


def checksum(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


@dataclass(frozen=True)
class SegmentFile:
    """The segments of one capture set, or of the flows that were joined from two."""

    name: str
    set_id: int
    #: The first of the joined flows. They all go when either of their sets does.
    joined_flow_id: int | None = None


@dataclass(frozen=True)
class Manifest:
    format_version: int
    tables: dict[str, str] = field(default_factory=dict)
    segments: list[SegmentFile] = field(default_factory=list)
    #: By file, since DuckDB neither writes nor checks Parquet's own. Format 1 has none.
    sha256: dict[str, str] = field(default_factory=dict)

    @property
    def file_names(self) -> set[str]:
        return {*self.tables.values(), *(file.name for file in self.segments)}

    @classmethod
    def read(cls, folder: Path, newest_version: int) -> Self:
        """Of a format newer than `newest_version`, only the number is read."""
        try:
            document = json.loads((folder / MANIFEST).read_bytes())
            if (version := document["format_version"]) > newest_version:
                return cls(version)
            segments = [SegmentFile(**file) for file in document["segments"]]
            manifest = cls(version, document["tables"], segments, dict(document.get("sha256", {})))
            if not all(map(FILE_NAME.fullmatch, manifest.file_names)):
                raise ValueError("a file name is malformed")
            known = {*SMALL_TABLES, *RETIRED_TABLES}
            if manifest.tables and not FIRST_TABLES <= manifest.tables.keys() <= known:
                raise ValueError("a table is missing or unknown")
        except OSError as error:
            raise PathlensError(
                f"$path: {error.strerror}. Name a dataset that you can read.",
                path=folder / MANIFEST,
            ) from error
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise PathlensError(
                "$path is not a dataset's list of files. It is untouched; "
                "restore it, or name another folder.",
                path=folder / MANIFEST,
            ) from error
        return manifest

    def verify(self, folder: Path) -> None:
        committed_ns, seen_bytes = (folder / MANIFEST).stat().st_mtime_ns, 0
        for name in sorted(self.file_names & self.sha256.keys()):
            try:
                status = (folder / name).stat()
                seen_bytes += status.st_size
                is_due = seen_bytes <= ALWAYS_VERIFIED_BYTES or status.st_ctime_ns > committed_ns
                if not is_due or checksum(folder / name) == self.sha256[name]:
                    continue
                cause = "its checksum differs"
            except OSError as error:
                cause = str(error.strerror)
            raise PathlensError(
                f"$folder {LOST_FILE} ({name}: {cause}). {LOST_FILE_ADVICE}", folder=folder
            )

    def write(self, folder: Path) -> None:
        draft = folder / f".{MANIFEST}"
        with draft.open("w") as file:
            json.dump(asdict(self), file, indent=1)
            file.flush()
            os.fsync(file.fileno())
        if is_dataset(folder):
            shutil.copymode(folder / MANIFEST, draft)
        draft.replace(folder / MANIFEST)
