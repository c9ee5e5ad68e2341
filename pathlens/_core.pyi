from os import PathLike
from typing import Any

from numpy.typing import NDArray

VERSION: str

CONGESTION_CONTROLS: list[str]

def simulate(scenarios: str, threads: int) -> str: ...
def simulate_and_record(
    scenario: str, captures: list[tuple[str, str | PathLike[str]]]
) -> tuple[str, dict[str, NDArray[Any]]]: ...
