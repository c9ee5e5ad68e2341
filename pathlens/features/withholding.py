"""Keeps addresses, file names and paths out of the errors and warnings of an anonymous run."""

import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from pathlens.errors import PathlensError, PathlensWarning, from_os_error
from pathlens.ingest.source import printable

WITHHELD = "[withheld]"
_ID_OR_PORT = re.compile(r":?\d*")
#: What a message may quote from inside an input.
_NAME_LIKE = re.compile(
    r"""(?<![\w/:\]])/[^:\n]+(?=:\ )  # an absolute path that leads a message
    | (?<![\w/:\]])/\S*[^\s.,;:)]     # or stands in one
    | (?<!\w)'[^']*'(?!\w)            # quoted text
    | (?<![\w.])\d+(\.\d+){3}         # IPv4
    | (?<!\w)[\da-f]*:[\da-f]*:[\da-f:]*[\da-f]  # IPv6
    | (?<![\w.-])[a-z\d-]+(\.[a-z\d-]+)*\.[a-z]{2,}(?!\w)  # a host's or a file's name
    """,
    re.VERBOSE,
)


@contextmanager
def withholding(
    inputs: Sequence[object], others: Iterable[object], *, when: bool
) -> Iterator[None]:
    """An input is called by its place in `inputs`. `others` are outputs, selectors and filters."""
    if not when:
        yield
        return
    scrub = partial(_scrubbed, cache(partial(_stand_ins, inputs, others)))
    show = warnings.showwarning

    def show_scrubbed(message: Warning | str, category: type[Warning], *place: Any) -> None:
        show(category(scrub(str(message))), category, *place)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_scrubbed  # type: ignore[assignment]
            yield
    except (PathlensError, PathlensWarning) as error:
        raise type(error)(scrub(str(error))) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise PathlensError(scrub(str(from_os_error(error)))) from None


def _stand_ins(inputs: Sequence[object], others: Iterable[object]) -> dict[str, str]:
    """For each name, the longest first."""
    names = {str(it): WITHHELD for it in others if it and not _ID_OR_PORT.fullmatch(str(it))}
    for number, given in enumerate(inputs, 1):
        if isinstance(given, str | os.PathLike) and given != "-":
            walk = os.walk(Path(given))
            within = (Path(at, it) for at, folders, files in walk for it in folders + files)
            names |= {form: f"[a file in input {number}]" for it in within for form in _forms(it)}
            names |= dict.fromkeys(_forms(Path(given)), f"[input {number}]")
    return dict(sorted(names.items(), key=lambda item: -len(item[0])))


def _forms(path: Path) -> set[str]:
    paths = {path, path.absolute(), Path(os.path.realpath(path))}
    return {form for it in paths for form in (str(it), printable(it))} - {"."}


def _scrubbed(stand_ins: Callable[[], dict[str, str]], text: str) -> str:
    for name, stand_in in stand_ins().items():
        if name in text:
            text = re.sub(rf"(?<![\w./\[-]){re.escape(name)}(?![\w\]-])", stand_in, text)
    return _NAME_LIKE.sub(WITHHELD, text)
