"""How long a conversation would take with one cause removed."""

from dataclasses import dataclass

from pathlens.diagnosis.conversation import Conversation
from pathlens.diagnosis.terms import RATE_CAUSES, Cause


@dataclass(frozen=True)
class Fix:
    cause: Cause
    #: Predicted, were that cause removed.
    duration_s: float
    #: Holds 90%, where it comes from a replay.
    duration_range_s: tuple[float, float] | None = None


def fix(talk: Conversation, cause: Cause) -> Fix | None:
    """By subtraction, for a cause that stopped the data. One that set a rate needs a replay."""
    if cause in RATE_CAUSES or cause == "unexplained" or talk.has_failed:
        return None
    spent_s = talk.seconds.get(cause, 0.0)
    instead_s = (talk.base_rtt_ms or 0.0) / 1e3 if cause == "handshake" else 0.0
    return Fix(cause, talk.duration_s - spent_s + min(instead_s, spent_s))
