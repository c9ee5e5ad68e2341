"""A dataset's list of its Parquet files. Replacing that one file is what commits an ingest."""

import json
import os
import re
import secrets
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from pathlens.errors import PathlensError

MANIFEST = "pathlens.json"
SEGMENTS = "segment_rows"
#: Each is one file. With SEGMENTS, they are the tables of a store that hold data.
SMALL_TABLES = ("capture_sets", "capture_files", "skipped_packets", "flow_rows", "replacements")
FILE_NAME = re.compile(r"[a-z_]+/[0-9a-f]{16}\.parquet")


def is_dataset(path: Path) -> bool:
    try:
        return (path / MANIFEST).is_file()
    except OSError:
        return False


def new_file_name(table: str) -> str:
    """No name is used twice, so a committed file is never written to."""
    return f"{table}/{secrets.token_hex(8)}.parquet"


@dataclass(frozen=True)
class SegmentFile:
    """The segments of one capture set, or of one flow that was joined from two."""

    name: str
    set_id: int
    joined_flow_id: int | None = None


@dataclass(frozen=True)
class Manifest:
    format_version: int
    tables: dict[str, str] = field(default_factory=dict)
    segments: list[SegmentFile] = field(default_factory=list)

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
            manifest = cls(version, document["tables"], segments)
            if not all(map(FILE_NAME.fullmatch, manifest.file_names)):
                raise ValueError("a file name is malformed")
            if manifest.tables and manifest.tables.keys() != set(SMALL_TABLES):
                raise ValueError("a table is missing")
        except OSError as error:
            raise PathlensError(
                f"{folder / MANIFEST}: {error.strerror}. Name a dataset that you can read."
            ) from error
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise PathlensError(
                f"{folder / MANIFEST} is not a dataset's list of files. It is untouched; "
                "restore it, or name another folder."
            ) from error
        return manifest

    def write(self, folder: Path) -> None:
        draft = folder / f".{MANIFEST}"
        with draft.open("w") as file:
            json.dump(asdict(self), file, indent=1)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(folder / MANIFEST)
