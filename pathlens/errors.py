"""The errors that a user can mend. Each message names the cause and the remedy."""

import os
import re
import warnings
from collections.abc import Callable
from typing import Self


class Message(Exception):  # noqa: N818 - a warning is one too
    """Text in which `$path` stands for the field `path`.

    Whatever may name a file, a host or a label is a field, so that an anonymous run can show
    something else in its place. A field may be another message.
    """

    def __init__(self, template: object = "", /, **names: object) -> None:
        self.template, self.names = str(template), names
        super().__init__(self._filled(str))

    def with_names(self, stand_in: Callable[[object], str]) -> Self:
        """The same message, with what `stand_in` gives for each name."""

        def shown(name: object) -> str:
            return str(name.with_names(stand_in)) if isinstance(name, Message) else stand_in(name)

        return type(self)(self._filled(shown))

    def _filled(self, shown: Callable[[object], str]) -> str:
        return re.sub(
            r"\$([a-z_]+)",
            lambda field: shown(self.names[field[1]]) if field[1] in self.names else field[0],
            self.template,
        )


class PathlensError(Message):
    """Bad input: a file, a store or a model that cannot be used. The command line exits 1.

    Examples
    --------
    >>> try:
    ...     pathlens.load("missing.pcap")
    ... except pathlens.PathlensError as error:
    ...     "missing.pcap" in str(error)
    True
    """


class UsageError(PathlensError):
    """Settings that are impossible or contradict each other. The command line exits 2.

    Examples
    --------
    >>> pathlens.load()
    Traceback (most recent call last):
    pathlens.errors.UsageError: Give at least one input: a capture, a folder, a store or packets.
    """


class PathlensWarning(Message, UserWarning):
    """The answer stands, but something about the input limits it.

    Examples
    --------
    >>> import warnings
    >>> warnings.simplefilter("error", pathlens.PathlensWarning)
    """


def warn(template: str, /, **names: object) -> None:
    warnings.warn(PathlensWarning(template, **names), stacklevel=2)


def from_os_error(error: OSError) -> PathlensError:
    place = "$path: " if error.filename else ""
    return PathlensError(
        f"{place}{error.strerror}. Check the path, its permissions and free space.",
        path=error.filename,
    )


def require_utf8(text: str) -> str:
    """A shell can pass any bytes, but DuckDB and libpcap take only text."""
    try:
        text.encode()
    except UnicodeEncodeError:
        shown = os.fsencode(text).decode(errors="backslashreplace")
        raise UsageError("$text is not UTF-8. Rename or retype it.", text=shown) from None
    return text
