"""Writing a file without harming an input, or the file that was there before."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pathlens.errors import PathlensError, UsageError


def check_output(output: Path | None, inputs: Iterable[object]) -> None:
    """Refuses at once what could not be written, or would overwrite an input."""
    if output is None:
        return
    if not output.parent.is_dir():
        raise UsageError(f"{output} cannot be written: its folder does not exist. Create it first.")
    protect_inputs(output, inputs)


def protect_inputs(output: Path, inputs: Iterable[object]) -> None:
    paths = (Path(each) for each in inputs if isinstance(each, str | os.PathLike))
    if output.exists() and any(path.exists() and output.samefile(path) for path in paths):
        raise UsageError(f"{output} is an input and would be overwritten. Name another file.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write to, which takes the place of `path` only if all goes well."""
    try:
        if path.exists() and not path.is_file():
            yield path  # A pipe or a device cannot be replaced.
            return
        target = path.resolve()
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".pathlens-") as folder:
            draft = Path(folder, path.name)
            yield draft
            draft.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise PathlensError(f"cannot write {path}: {error.strerror}; choose another path") from None


def write_whole(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
