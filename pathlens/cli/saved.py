"""Commands that take a model file in place of a capture."""

from pathlib import Path

from pathlens.cli.options import Request
from pathlens.errors import UsageError


def model_file_of(request: Request) -> Path | None:
    """The only input, if it holds no packets. A model file may also come through a pipe."""
    from pathlens.ingest.inputs import kind_of_file

    first, *others = request.inputs
    if others or first == "-" or Path(first).is_dir() or kind_of_file(Path(first)):
        return None
    if request.flows or request.filter or (request.from_s, request.until_s) != (None, None):
        raise UsageError("$path is not a capture, so no part of it can be selected.", path=first)
    return Path(first)
