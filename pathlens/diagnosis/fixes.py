"""How long a conversation would take with one cause removed."""

import math
from dataclasses import dataclass

from pathlens.diagnosis.conversation import Conversation
from pathlens.diagnosis.terms import RATE_CAUSES, Cause

#: Unless some trains passed this much faster than the flow ran, the path's rate is untested.
TESTED_GAIN = 1.25
#: Of an IP packet of 1,500 bytes.
PAYLOAD_SHARE = 0.96
#: Ten segments (RFC 6928).
INITIAL_WINDOW_BYTES = 14_000


@dataclass(frozen=True)
class Fix:
    cause: Cause
    #: Predicted, were that cause removed.
    duration_s: float


def fix(talk: Conversation, cause: Cause) -> Fix | None:
    """None where the capture cannot say: the work was never done, or the path never tested."""
    rtt_s, spent_s = (talk.base_rtt_ms or 0.0) / 1e3, talk.seconds.get(cause, 0.0)
    if cause in ("unexplained", "congestion") or talk.has_failed:
        return None
    instead_s = rtt_s if cause == "handshake" else 0.0
    if cause in RATE_CAUSES:
        sent = talk.clues.direction(cause)
        got_mbps = 8e-6 * sent.data_bytes / max(talk.waited_s, spent_s)
        least_mbps = TESTED_GAIN * max(got_mbps, sent.policer_mbps or 0)
        if not (got_mbps and sent.peak_rate_mbps and sent.peak_rate_mbps >= least_mbps):
            return None
        bytes_per_s = PAYLOAD_SHARE * sent.peak_rate_mbps * 1e6 / 8
        flight_bytes = min(bytes_per_s * rtt_s, sent.data_bytes)
        doublings = math.log2(max(flight_bytes / INITIAL_WINDOW_BYTES, 1))
        instead_s = sent.data_bytes / bytes_per_s + rtt_s * doublings * (cause != "slow-start")
    return Fix(cause, talk.duration_s - spent_s + min(instead_s, spent_s))
