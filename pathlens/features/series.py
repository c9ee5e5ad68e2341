"""A flow's segments as NumPy arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pathlens.store.records import Flow

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class FlowSeries:
    """One element for each transmission of a wire segment, in time order. Unknown is NaN."""

    flow: Flow
    #: When it passed the capture point (or would have), in seconds from the input's first packet.
    time_s: Floats
    #: Its frame number; 0 for a segment that was inferred and never seen.
    frame: Integers
    #: Its place in the stream: bytes for TCP, datagrams otherwise.
    offset: Integers
    length_bytes: Integers
    delivered: Flags
    lost: Flags
    resent: Flags
    spurious: Flags
    reordered: Flags
    ce_marked: Flags
    pushed: Flags
    #: Captured in one offloaded frame with the segment before it.
    coalesced: Flags
    #: Known for the segment that triggered an ACK, which passed at `time_s` plus this.
    rtt_ms: Floats
    #: Forward delay above the flow's lowest, with clock drift removed.
    queue_delay_ms: Floats
    in_flight_bytes: Floats
    window_free_bytes: Floats
