"""Keeps addresses, file names and paths out of the errors and warnings of an anonymous run."""

import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pathlens.errors import Message, PathlensWarning, from_os_error


@contextmanager
def withholding(inputs: Sequence[object], *, when: bool) -> Iterator[None]:
    """An input is called by its place in `inputs`, and any other name is withheld."""
    if not when:
        yield
        return
    stand_in, show = partial(_stand_in, inputs), warnings.showwarning

    def show_without_names(message: Warning | str, *place: Any) -> None:
        show(
            message.with_names(stand_in) if isinstance(message, PathlensWarning) else message,
            *place,
        )

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_without_names  # type: ignore[assignment]
            yield
    except Message as error:
        raise error.with_names(stand_in) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise from_os_error(error).with_names(stand_in) from None


def _stand_in(inputs: Sequence[object], name: object) -> str:
    path = Path(str(name)).absolute()
    for number, given in enumerate(inputs, 1):
        if isinstance(given, str | os.PathLike):
            if path == Path(given).absolute():
                return f"[input {number}]"
            if path.is_relative_to(Path(given).absolute()) and os.path.lexists(path):
                return f"[a file in input {number}]"
    return "[withheld]"
