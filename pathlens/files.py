"""The one rule for outputs: none replaces an input, or anything that could be one.

A file is judged by what it holds, so its name, a link or a shell's wildcard changes nothing.
"""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pathlens.errors import PathlensError, UsageError
from pathlens.scratch import scratch_folder

#: Endings that promise a picture or a document, which only `plot` writes.
PICTURE_FORMATS = {
    ".pdf",
    ".ps",
    ".eps",
    ".png",
    ".jpg",
    ".jpeg",
    ".gif",
    ".svg",
    ".docx",
    ".xlsx",
}


def check_output(
    output: Path | None, inputs: Iterable[object] = (), *, is_picture: bool = False
) -> None:
    """Refuses what could not or must not be written. Call it before any long work."""
    if output is None:
        return
    if not output.parent.is_dir():
        raise UsageError(f"{output} cannot be written: its folder does not exist. Create it first.")
    protect_inputs(output, inputs)
    if kind := _precious(Path(os.path.realpath(output))):
        raise UsageError(f"{output} is {kind}, and would be overwritten. Name another file.")
    if output.suffix.lower() in PICTURE_FORMATS and not is_picture:
        raise UsageError(
            f"{output} would not be what its ending says. Name it for its contents, such as "
            ".html for a report, which a browser can print to PDF. `pathlens plot` draws figures."
        )


def protect_inputs(output: Path, inputs: Iterable[object]) -> None:
    paths = (Path(each) for each in inputs if isinstance(each, str | os.PathLike))
    if output.exists() and any(path.exists() and output.samefile(path) for path in paths):
        raise UsageError(f"{output} is an input and would be overwritten. Name another file.")


def _precious(path: Path) -> str | None:
    # Imported here, so that `--help` loads neither DuckDB nor the native core.
    from pathlens.ingest.inputs import kind_of_file
    from pathlens.store.manifest import belongs_to_dataset

    if belongs_to_dataset(path):
        return "part of a dataset"
    if path.suffix == ".wal" and kind_of_file(path.with_suffix("")) == "a store":
        return "a store's log"
    return kind_of_file(path)


@contextmanager
def replacing(path: Path, *, is_picture: bool = False) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` only if all goes well."""
    try:
        check_output(path, is_picture=is_picture)
        if path.exists() and not path.is_file():
            yield path  # A pipe or a device cannot be replaced.
            return
        target = Path(os.path.realpath(path))
        with scratch_folder(target.parent) as folder:
            yield folder / "draft"
            check_output(path, is_picture=is_picture)
            keep_access(target, folder / "draft")
            (folder / "draft").replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise PathlensError(f"cannot write {path}: {error.strerror}; choose another path") from None


def keep_access(path: Path, draft: Path) -> None:
    """Gives a draft the mode, group and owner of the file that it will replace."""
    if path.exists():
        status = path.stat()
        for owner, group in (-1, status.st_gid), (status.st_uid, -1):
            with suppress(PermissionError):
                os.chown(draft, owner, group)
        shutil.copymode(path, draft)


def write_whole(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
