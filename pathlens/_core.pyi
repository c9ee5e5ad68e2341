from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

VERSION: str

CONGESTION_CONTROLS: list[str]

def simulate(scenarios: str, threads: int) -> str: ...
def simulate_and_record(
    scenario: str, captures: list[tuple[str, str | PathLike[str]]]
) -> tuple[str, dict[str, NDArray[Any]]]: ...

class LossSequence:
    def __new__(
        cls,
        packets: NDArray[np.uint64],
        steps_before_each: NDArray[np.uint64],
        lost: NDArray[np.bool_],
    ) -> LossSequence: ...
    def expect(
        self, start: NDArray[np.float64], table: NDArray[np.float64]
    ) -> tuple[float, NDArray[np.float64]]: ...
    def run_log_likelihoods(
        self, start: NDArray[np.float64], table: NDArray[np.float64]
    ) -> NDArray[np.float64]: ...

def schedule_knots(
    time_s: NDArray[np.float64], pinned: list[int], budget: int
) -> NDArray[np.uint64]: ...
