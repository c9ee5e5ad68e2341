"""What could overturn a diagnosis, and so how far to trust it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from pathlens.diagnosis.conversation import Conversation
from pathlens.diagnosis.terms import CAUSE_NAMES, Cause
from pathlens.wording import counted, duration, percent

Confidence = Literal["high", "medium", "low"]

#: High confidence means being right 49 times in 50, so a risk above this is a doubt.
TOLERABLE_RISK = 0.02
#: With fewer, one misjudged episode can change which cause leads.
ENOUGH_EPISODES = 8

_HOLDS: tuple[Cause, ...] = ("server-time", "client-time", "round-trips")
_OPENINGS: tuple[Cause, ...] = ("dns", "handshake", "tls", "round-trips", "client-time")
_CAPS: tuple[Cause, ...] = ("application", "send-buffer", "receive-window", "unexplained")
_LOSSES: tuple[Cause, ...] = ("systemic-loss", "policer")


@dataclass(frozen=True)
class Doubt:
    code: str
    #: As a clause.
    what: str


def confidence(doubts: Sequence[Doubt]) -> Confidence:
    if len(doubts) > 1 or any(doubt.code == "unexplained" for doubt in doubts):
        return "low"
    return "medium" if doubts else "high"


def doubts(talk: Conversation, cause: Cause) -> Iterator[Doubt]:
    """About naming this cause, or the failure of a conversation that has one."""
    clues, sent = talk.clues, talk.clues.direction(cause)
    if talk.outcome in ("refused", "unanswered", "tls-failed") and cause in _OPENINGS:
        return
    if clues.is_sealed:
        yield Doubt("no-keys", "without keys, QUIC hides what each packet had waited for")
    if clues.count("tls-unused") == talk.connections and talk.is_mostly_waiting:
        yield Doubt(
            "tls-unused",
            "the client left as soon as TLS was set up, as a probe does, and as one does that"
            " rejects the certificate's name",
        )
    if cause == "unexplained":
        yield Doubt("unexplained", "nothing in the packets explains most of the time")
    elif rival := _rival(talk, cause):
        took = duration(talk.seconds[rival])
        yield Doubt("rival", f"a similar time, {took}, went to {CAUSE_NAMES[rival]}")
    if clues.is_one_way:
        yield Doubt("one-way", "the capture holds no ACKs for one direction")
    if clues.missed_share > TOLERABLE_RISK:
        yield Doubt("missed", f"the capture missed {percent(clues.missed_share)} of the packets")
    if cause in _HOLDS and clues.role_probability < 1 - TOLERABLE_RISK:
        yield Doubt(
            "roles",
            "without the handshake, a slow server looks like a client that pauses"
            " (--server says which end is which)",
        )
    if cause in _HOLDS and clues.is_rtt_a_bound:
        yield Doubt("round-trip", "without the handshake, distance looks like time to answer")
    if cause in (*_HOLDS, "application") and talk.may_overlap:
        yield Doubt("multiplexed", "its requests may overlap, so single ones cannot be timed")
    if cause in _CAPS and not (clues.handshake_seen or clues.is_sealed):
        yield Doubt(
            "window-scale",
            "without the handshake, a full receive window looks like a limit of the sender's",
        )
    rests_on_losses = cause == "congestion" and talk.overflows_short_queue(sent)
    if (cause in _LOSSES or rests_on_losses) and sent.loss_episodes < ENOUGH_EPISODES:
        yield Doubt("few-losses", f"it rests on {counted(sent.loss_episodes, 'loss episode')}")
    if cause in (*_LOSSES, "congestion") and not sent.has_loss_causes:
        yield Doubt("no-delays", "without delays, a full queue looks like other loss")


def _rival(talk: Conversation, cause: Cause) -> Cause | None:
    """Another cause that took within a factor of two of this one's time."""
    own_s = talk.seconds.get(cause, 0.0)
    rivals = (name for name, spent_s in talk.seconds.items() if own_s / 2 < spent_s < 2 * own_s)
    return next((name for name in rivals if name != cause), None)
