"""The errors that a user can mend. Each message names the cause and the remedy."""

import os


class PathlensError(Exception):
    """Bad input: a file, a store or a model that cannot be used. The command line exits 1."""


class UsageError(PathlensError):
    """Settings that are impossible or contradict each other. The command line exits 2."""


class PathlensWarning(UserWarning):
    """The answer stands, but something about the input limits it."""


def from_os_error(error: OSError) -> PathlensError:
    place = f"{error.filename}: " if error.filename else ""
    return PathlensError(
        f"{place}{error.strerror}. Check the path, its permissions and free space."
    )


def require_utf8(text: str) -> str:
    """A shell can pass any bytes, but DuckDB and libpcap take only text."""
    try:
        text.encode()
    except UnicodeEncodeError:
        shown = os.fsencode(text).decode(errors="backslashreplace")
        raise UsageError(f"{shown} is not UTF-8. Rename or retype it.") from None
    return text
