"""How sure a conversation's main cause is, and how long it would have taken without it."""

import math
from typing import Literal

from pathlens.features.conversations import Conversation

Confidence = Literal["high", "medium", "low"]

#: The main cause is clear with this many times the next one's time, and in doubt with under this.
CLEAR_LEAD, NARROW_LEAD = 2.0, 1.25
TOLERABLE_UNEXPLAINED = 0.2
#: With fewer, one misjudged episode can change which cause leads.
ENOUGH_EPISODES = 8
#: Unless some trains passed this much faster than the flow ran, the path's rate is untested.
TESTED_GAIN = 1.25
#: Of an IP packet of 1,500 bytes.
PAYLOAD_SHARE = 0.96
#: Ten segments (RFC 6928).
INITIAL_WINDOW_BYTES = 14_000
#: These set the rate at which data moved. The others stopped it.
RATE_CAUSES = (
    *("application", "send-buffer", "receive-window", "slow-reader"),
    *("slow-start", "congestion", "systemic-loss", "policer"),
)


def confidence(conversation: Conversation) -> Confidence:
    if conversation.outcome in ("refused", "unanswered") and conversation.cause == "handshake":
        return "high"
    main_s, next_s, *_ = [*conversation.seconds.values(), 0.0, 0.0]
    if conversation.cause == "unexplained" or main_s < NARROW_LEAD * next_s:
        return "low"
    clues, unexplained_s = conversation.clues, conversation.seconds.get("unexplained", 0.0)
    if conversation.cause in ("systemic-loss", "policer") and (
        clues.direction(conversation.cause).loss_episodes < ENOUGH_EPISODES
    ):
        return "medium"
    is_seen = clues.handshake_seen and all(it.acks_seen for it in clues.directions.values())
    is_explained = unexplained_s < TOLERABLE_UNEXPLAINED * conversation.duration_s
    return "high" if is_seen and is_explained and main_s >= CLEAR_LEAD * next_s else "medium"


def duration_without_s(conversation: Conversation) -> float | None:
    """None where the capture cannot say: the work was never done, or the path never tested."""
    cause, rtt_s = conversation.cause, (conversation.base_rtt_ms or 0.0) / 1e3
    spent_s = conversation.seconds.get(cause, 0.0)
    if cause in ("unexplained", "congestion") or conversation.outcome != "completed":
        return None
    instead_s = rtt_s if cause == "handshake" else 0.0
    if cause in RATE_CAUSES:
        sent = conversation.clues.direction(cause)
        got_mbps = 8e-6 * sent.data_bytes / conversation.waited_s
        if not got_mbps or (sent.peak_rate_mbps or 0) < TESTED_GAIN * max(
            got_mbps, sent.policer_mbps or 0
        ):
            return None
        assert sent.peak_rate_mbps
        bytes_per_s = PAYLOAD_SHARE * sent.peak_rate_mbps * 1e6 / 8
        flight_bytes = min(bytes_per_s * rtt_s, sent.data_bytes)
        doublings = math.log2(max(flight_bytes / INITIAL_WINDOW_BYTES, 1))
        instead_s = sent.data_bytes / bytes_per_s + rtt_s * doublings * (cause != "slow-start")
    return conversation.duration_s - spent_s + min(instead_s, spent_s)
