"""A change to the transfer or its path."""

import math
from dataclasses import dataclass, fields, replace
from typing import get_args

from pathlens.errors import UsageError
from pathlens.replay.bounds import (
    MAX_BUFFER_PACKETS,
    MAX_STREAMS,
    MAX_WINDOW_BYTES,
    RATE_RANGE_MBPS,
    check_choice,
    check_range,
)
from pathlens.replay.simulation.parallel import Parallel
from pathlens.replay.simulation.path import Control, PathModel, Stream
from pathlens.replay.simulation.scenario import Aqm, SplitMethod, SplitPolicy


@dataclass(frozen=True)
class Change:
    """What to do differently. Whatever is None stays as in the capture."""

    #: This many streams replace the transfer's own.
    streams: int | None = None
    cc: Control | None = None
    #: Hacker's j, for `combined`; 2 unless given.
    combined_j: float | None = None
    buffer_packets: int | None = None
    aqm: Aqm | None = None
    #: Each stream's receive window.
    window_bytes: int | None = None
    capacity_mbps: float | None = None
    #: How packets are spread over parallel links, and for a dynamic method to what end.
    split: SplitMethod | None = None
    split_policy: SplitPolicy | None = None

    def __post_init__(self) -> None:
        check_range("streams", self.streams, 1, MAX_STREAMS)
        check_choice("cc", self.cc, get_args(Control))
        check_range("combined-j", self.combined_j, 1, 1000)
        check_range("buffer-packets", self.buffer_packets, 1, MAX_BUFFER_PACKETS)
        check_choice("aqm", self.aqm, get_args(Aqm))
        check_range("window-bytes", self.window_bytes, 1, MAX_WINDOW_BYTES)
        check_range("capacity-mbps", self.capacity_mbps, *RATE_RANGE_MBPS)
        check_choice("split", self.split, get_args(SplitMethod))
        check_choice("split-policy", self.split_policy, get_args(SplitPolicy))
        if self.split_policy and not self.split:
            raise UsageError("split-policy applies only to a split; add --split dch.")
        if self.combined_j is not None and self.cc != "combined":
            raise UsageError("combined-j applies only to the combined scheme; add --cc combined.")

    @property
    def options(self) -> str:
        """The change as options of `pathlens whatif`."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return " ".join(
            f"--{name.replace('_', '-')} {value if isinstance(value, str) else f'{value:.10g}'}"
            for name, value in values.items()
            if value is not None
        )

    def apply(self, path: PathModel) -> PathModel:
        streams = path.streams if self.streams is None else _restream(path, self.streams)
        if self.window_bytes is not None:
            if self.window_bytes < path.mss_bytes:
                raise UsageError(f"window-bytes must hold a segment of {path.mss_bytes} bytes.")
            streams = tuple(replace(stream, window_bytes=self.window_bytes) for stream in streams)
        return replace(
            path,
            parallel=path.parallel and self._resplit(path.parallel),
            streams=streams,
            cc=self.cc or path.cc,
            combined_j=self.combined_j or path.combined_j,
            buffer_packets=self.buffer_packets or path.buffer_packets,
            aqm=self.aqm or path.aqm,
            capacity_mbps=self.capacity_mbps or path.capacity_mbps,
        )

    def _resplit(self, parallel: Parallel) -> Parallel:
        if parallel.is_bottleneck and (self.buffer_packets or self.aqm or self.capacity_mbps):
            raise UsageError("The links set capacity and queues; change them in the links file.")
        method, policy = self.split or parallel.method, self.split_policy or parallel.policy
        return replace(parallel, method=method, policy=policy)


def _restream(path: PathModel, count: int) -> tuple[Stream, ...]:
    """Streams like the transfer's own that start together, and share what its application has."""
    own = path.streams
    size_bytes = sum(stream.size_bytes or math.inf for stream in own)
    app_mbps = (
        sum(
            (stream.app_mbps or math.inf) * ((stream.stop_s or path.duration_s) - stream.start_s)
            for stream in own
        )
        / path.duration_s
    )
    return tuple(
        Stream(
            own[index % len(own)].base_rtt_ms,
            size_bytes=math.ceil(size_bytes / count) if math.isfinite(size_bytes) else None,
            app_mbps=app_mbps / count if math.isfinite(app_mbps) else None,
            window_bytes=own[index % len(own)].window_bytes,
        )
        for index in range(count)
    )
