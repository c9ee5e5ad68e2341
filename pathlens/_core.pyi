from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, final

import numpy as np
from numpy.typing import NDArray

__all__ = [
    "CAUSES",
    "CAUSE_LIMITS",
    "RULES",
    "TRACKER_VERSION",
    "TRIGGERS",
    "VERSION",
    "Ack",
    "CaptureError",
    "InvalidWiringError",
    "Loss",
    "LossSequence",
    "Summarising",
    "Text",
    "Tracking",
    "check_capture",
    "check_filter",
    "find_overlaps",
    "is_qlog",
    "join",
    "longest_limit",
    "renumber_segments",
    "schedule_knots",
    "simulate",
    "simulate_and_record",
    "simulate_and_track",
    "survey",
]

VERSION: str
TRACKER_VERSION: int
CAUSES: list[str]
CAUSE_LIMITS: list[Any]
TRIGGERS: list[str]
RULES: list[tuple[int, str, str]]

class _Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...

class CaptureError(Exception): ...

@final
class Text:
    def __new__(cls, path: Path) -> Text: ...
    def read(self) -> bytes: ...

@final
class Tracking:
    def __new__(
        cls,
        sources: Sequence[tuple[Path, int] | Path | _Readable],
        filter: str | None,
        keep_connections: bool,
        keep_segments: bool,
        segment_file: Path | None,
        key_log: bytes,
    ) -> Tracking: ...
    @property
    def bytes_read(self) -> int: ...
    def poll(self) -> tuple[str, dict[str, Any]] | None: ...

@final
class Summarising:
    COLUMNS: str
    def __new__(
        cls, flows: Sequence[Mapping[str, Any]], in_detail: bool = False
    ) -> Summarising: ...
    def add(self, rows: Mapping[str, NDArray[Any]]) -> None: ...
    def finish(self) -> dict[str, Mapping[str, NDArray[Any]]]: ...

def is_qlog(path: Path) -> bool: ...
def check_capture(path: Path) -> None: ...
def check_filter(expression: str) -> None: ...
def longest_limit(shares: Sequence[float]) -> Any: ...
def renumber_segments(source: Path, target: Path, first_flow: int) -> None: ...
def find_overlaps(path: Path, others: Sequence[tuple[int, Path]]) -> list[int | None]: ...
def survey(path: Path) -> dict[str, Any]: ...
def join(
    pairs: Sequence[tuple[str, int, int, int]], segments: Mapping[str, NDArray[Any]]
) -> tuple[dict[str, NDArray[Any]], dict[str, NDArray[Any]]]: ...

class InvalidWiringError(ValueError): ...

@final
class Ack:
    time_s: float
    segments: int
    lost_segments: int
    in_flight_segments: int
    rtt_ms: float | None
    smoothed_rtt_ms: float
    min_rtt_ms: float
    delivery_mbps: float | None
    is_marked: bool
    is_recovering: bool

@final
class Loss:
    time_s: float
    cause: str

_Controllers = list[tuple[int, int, Any]]

def simulate(wirings: str, controllers: _Controllers, threads: int) -> str: ...
def simulate_and_track(
    wirings: str, controllers: _Controllers, capture: str, threads: int
) -> list[dict[str, NDArray[Any]]]: ...
def simulate_and_record(
    wirings: str, controllers: _Controllers, captures: list[tuple[str, str | PathLike[str]]]
) -> tuple[str, dict[str, NDArray[Any]]]: ...

@final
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
    def states(
        self, start: NDArray[np.float64], table: NDArray[np.float64]
    ) -> NDArray[np.float64]: ...

def schedule_knots(
    time_s: NDArray[np.float64], pinned: list[int], budget: int
) -> NDArray[np.uint64]: ...
