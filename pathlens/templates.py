"""Keeps compiled templates, since compiling takes longer than all else in a small report."""

from contextlib import suppress
from pathlib import Path

import jinja2


class CompiledTemplates(jinja2.FileSystemBytecodeCache):
    """Beside Python's own bytecode and, like it, only where that folder can be written."""

    def __init__(self) -> None:
        super().__init__(str(Path(__file__).with_name("__pycache__")))

    def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)
