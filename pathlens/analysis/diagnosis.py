"""Why a conversation took as long as it did, and whose fault that is."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from pathlens.analysis import estimates, remedies
from pathlens.features.conversations import Cause, Conversation, Outcome
from pathlens.wording import capitalised, duration, share

Side = Literal["client", "server", "network", "application", "protocol"]

#: People notice no shorter wait (Miller, 1968).
NOTICEABLE_S = 0.1
#: A cause beside the main one gets its own evidence from this share of the time.
NOTABLE_SHARE = 0.2
#: A handshake, TLS, a request and a short slow start take this many round trips on any path.
USUAL_ROUND_TRIPS = 8
_USUAL_CAUSES: tuple[Cause, ...] = ("handshake", "round-trips", "slow-start")

CAUSE_NAMES: dict[Cause, str] = {
    "server-time": "the server's time to answer",
    "client-time": "the client's pauses",
    "round-trips": "round trips",
    "nagle": "Nagle's algorithm",
    "application": "the sending application",
    "send-buffer": "a small send buffer",
    "receive-window": "the receiver's window",
    "slow-reader": "a slow reader",
    "slow-start": "slow start",
    "congestion": "congestion",
    "systemic-loss": "loss that is not congestion",
    "policer": "a policer",
    "timeouts": "retransmission timeouts",
    "mtu-black-hole": "an MTU black hole",
    "handshake": "opening connections",
    "unexplained": "no known cause",
}
_SIDES: dict[Cause, Side | None] = {
    "server-time": "server",
    "client-time": "client",
    "round-trips": "application",
    "slow-start": "protocol",
    "unexplained": None,
}
_FAILURES: dict[Outcome, str] = {
    "refused": "The server refused to connect",
    "unanswered": "The server never answered",
    "stalled": "It stalled for good",
    "reset": "It was cut off by a reset",
}


@dataclass(frozen=True)
class Diagnosis(Conversation):
    """A conversation, with what is inferred about it."""

    #: Who owns the main cause. `application` is its design, rather than either end.
    side: Side | None
    confidence: estimates.Confidence
    #: Were the main cause removed.
    duration_without_s: float | None
    #: Nothing failed, and no cause but the client's pauses took more than any exchange needs.
    nothing_wrong: bool
    sentence: str
    evidence: list[str]
    remedies: list[str]


def diagnose(conversation: Conversation) -> Diagnosis:
    faults, has_failed = _faults(conversation), conversation.has_failed
    advice = [remedies.for_cause(conversation, cause) for cause in faults]
    if conversation.cause == "client-time" and conversation.duration_s >= NOTICEABLE_S:
        pause = remedies.for_cause(conversation, "client-time")
        advice.append(pause._replace(remedy=None) if faults or has_failed else pause)
    if conversation.outcome != "completed":
        failure = remedies.for_failure(conversation)
        # A black hole is why it stalled, and otherwise the timeouts are only how.
        if conversation.outcome == "stalled" and "mtu-black-hole" in faults:
            failure = failure._replace(remedy=None)
        elif conversation.outcome == "stalled" and "timeouts" in faults:
            place = faults.index("timeouts")
            advice[place] = advice[place]._replace(remedy=None)
        # A reset after a long fault is more often its end than its cause.
        advice.insert(len(faults) if conversation.outcome == "reset" else 0, failure)
    return Diagnosis(
        **vars(conversation),
        side=_side(conversation),
        confidence=estimates.confidence(conversation),
        duration_without_s=estimates.duration_without_s(conversation),
        nothing_wrong=not (faults or has_failed),
        sentence=_sentence(conversation, faults),
        evidence=[capitalised(it.evidence) for it in advice],
        remedies=[it.remedy for it in advice if it.remedy],
    )


def by_urgency(conversations: Iterable[Diagnosis]) -> list[Diagnosis]:
    """Those that kept their client waiting longest. The faultless come last."""
    return sorted(conversations, key=lambda it: (it.nothing_wrong, -it.waited_s))


def by_bytes(conversations: Iterable[Diagnosis]) -> list[Diagnosis]:
    return sorted(conversations, key=lambda it: -it.data_bytes)


def _faults(it: Conversation) -> list[Cause]:
    """The causes worth acting on, longest first."""
    blameless: set[Cause] = {"client-time"}
    usual_s = sum(it.seconds.get(cause, 0.0) for cause in _USUAL_CAUSES)
    is_brief = usual_s <= USUAL_ROUND_TRIPS * (it.base_rtt_ms or 0.0) / 1e3
    # The client pauses between its requests for longer than their answers travel.
    is_unhurried = it.turns and it.turns.client_time.p50_s > it.turns.transfer_time.p50_s
    if is_brief or is_unhurried:
        blameless |= set(_USUAL_CAUSES) - ({"handshake"} if it.clues.count("syn-retry") else set())
    if it.outcome in ("refused", "unanswered"):
        blameless.add("handshake")
    # However long the client idles, the time that it did wait is what it felt.
    least_s = max(NOTICEABLE_S, NOTABLE_SHARE * it.waited_s)
    return [
        cause for cause in it.seconds if it.seconds[cause] >= least_s and cause not in blameless
    ]


def _side(it: Conversation) -> Side | None:
    sent = it.clues.direction(it.cause)
    if it.cause in ("nagle", "application", "send-buffer"):
        return sent.sender
    if it.cause in ("receive-window", "slow-reader"):
        return sent.receiver
    if it.cause == "handshake" and not it.clues.count("syn-retry"):
        return "server" if it.outcome == "refused" else "protocol"
    return _SIDES.get(it.cause, "network")


def _sentence(it: Conversation, faults: list[Cause]) -> str:
    def spent(cause: Cause) -> str:
        return f"{share(it.seconds[cause] / whole_s)} to {CAUSE_NAMES[cause]}"

    whole_s, whole = it.duration_s, duration(it.duration_s)
    causes = list(dict.fromkeys([it.cause, *faults]))[:2] if it.seconds else []
    if it.cause == "client-time" and faults:
        whole_s, causes = it.waited_s, faults[:2]
        whole = f"the {duration(whole_s)} that the client waited between its own pauses"
    went = f"of {whole}, " + " and ".join(map(spent, causes)).replace(" to ", " went to ", 1)
    if it.has_failed:
        failure = _FAILURES[it.outcome]
        if it.failed_connections < it.connections:
            failure = f"{it.failed_connections:,} of {it.connections:,} connections failed"
        if it.outcome in ("refused", "unanswered") and not faults:
            return f"{failure}, in {whole}." if it.duration_s >= NOTICEABLE_S else f"{failure}."
        return f"{failure}: {went}." if causes else f"{failure}."
    if not causes:
        return "The capture shows no time passing in it."
    if faults:
        return f"{capitalised(went)}."
    if it.cause == "client-time":
        return f"Nothing is wrong with the network or the server: {went}."
    if it.cause not in _USUAL_CAUSES and it.seconds[it.cause] < NOTICEABLE_S:
        return f"Nothing is wrong that anyone would notice in so short a time: {went}."
    return f"Nothing is wrong: {went}."
