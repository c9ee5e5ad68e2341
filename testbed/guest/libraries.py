"""What a program of this machine needs in order to run in the guest."""

import os
import re
import subprocess
from collections.abc import Collection
from pathlib import Path


def with_libraries(files: Collection[Path]) -> set[Path]:
    programs = [file for file in files if os.access(file, os.X_OK) or file.suffix == ".so"]
    # ldd's status is 1 if any of them is a script.
    linked = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=False)
    return {*files, *map(Path, re.findall(r"(/.*) \(0x", linked.stdout))}
