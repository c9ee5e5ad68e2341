"""Why a conversation took as long as it did, and whose fault that is."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields

from pathlens.diagnosis import failures, remedies
from pathlens.diagnosis.conversation import Conversation
from pathlens.diagnosis.doubts import Confidence, Doubt, confidence, doubts
from pathlens.diagnosis.fixes import Fix, fix
from pathlens.diagnosis.remedies import Advice
from pathlens.diagnosis.terms import CAUSE_NAMES, Cause, Side
from pathlens.features.health import HOW_TO_GET_KEYS
from pathlens.wording import capitalised, duration, listed, share

#: People notice a tenth of a second, and lose their train of thought at one (Miller, 1968).
NOTICEABLE_S = 0.1
OUTAGE_S = 1.0
#: In a ranking, a failed connection counts as a wait so long that its user would have given up.
FAILURE_S = 5.0
#: A cause with this share of the waiting is worth acting on, as is waiting this share of the time.
NOTABLE_SHARE = 0.2
#: A lookup, a handshake, TLS, a request and a short slow start take this many round trips anywhere.
USUAL_ROUND_TRIPS = 8
_USUAL_CAUSES: tuple[Cause, ...] = ("handshake", "round-trips", "slow-start")
#: One long wait with any of these causes is an outage, however little of the whole it is.
_OUTAGES: tuple[Cause, ...] = (
    "timeouts",
    "mtu-black-hole",
    "handshake",
    "slow-reader",
    "dns",
    "tls",
)
#: The doubts that forbid an all-clear.
_UNREAD = ("one-way", "missed", "no-keys", "tls-unused")
#: A failure says all that there is to do about these.
_PART_OF: dict[str, tuple[Cause, ...]] = {
    "refused": ("handshake",),
    "unanswered": ("handshake",),
    "tls-failed": ("tls",),
    "stalled": ("timeouts", "handshake"),
    "no-response": ("server-time",),
}
#: The other causes that are not the network's are those of the end that sends or receives.
_SIDES: dict[Cause, Side | None] = {
    "server-time": "server",
    "client-time": "client",
    "round-trips": "application",
    "slow-start": "protocol",
    "unexplained": None,
}


@dataclass(frozen=True)
class Diagnosis(Conversation):
    """A conversation, with what is inferred about it."""

    #: The causes that are worth acting on, the most pressing first.
    faults: list[Cause]
    #: Who made it fail, or else who owns its first fault, or else its main cause.
    side: Side | None
    #: In that same finding: high without doubts, medium with one, and low with more.
    confidence: Confidence
    doubts: list[Doubt]
    #: Best first.
    fixes: list[Fix]
    #: Were the main cause removed.
    duration_without_s: float | None
    #: Nothing failed, it has no fault, and the capture shows enough to be sure of that.
    nothing_wrong: bool
    sentence: str
    evidence: list[str]
    remedies: list[str]


def diagnose(talk: Conversation, replayed: Iterable[Fix] = ()) -> Diagnosis:
    """A fix from a replay takes the place of one by subtraction."""
    faults = _faults(talk)
    fixes = {cause: found for cause in (talk.cause, *faults) if (found := fix(talk, cause))}
    fixes |= {found.cause: found for found in replayed}
    faults = _by_gain(faults, fixes)
    lead = faults[0] if faults else talk.cause
    doubted = list(doubts(talk, lead))
    unread = next((doubt for doubt in doubted if doubt.code in _UNREAD), None)
    advice = _advice(talk, faults)
    return Diagnosis(
        **{field.name: getattr(talk, field.name) for field in fields(Conversation)},
        faults=faults,
        side=(talk.clues.failures[0].side if talk.has_failed else None) or _side(talk, lead),
        confidence=confidence(doubted),
        doubts=doubted,
        fixes=sorted(fixes.values(), key=lambda found: found.duration_s),
        duration_without_s=fixes[talk.cause].duration_s if talk.cause in fixes else None,
        nothing_wrong=not (faults or talk.has_failed or unread),
        sentence=_sentence(talk, faults, unread),
        evidence=[capitalised(each.evidence) for each in advice],
        remedies=[each.remedy for each in advice if each.remedy],
    )


def by_urgency(conversations: Iterable[Diagnosis]) -> list[Diagnosis]:
    """Those with a failure or a fault first, by the time that they cost.

    Of a chain of tiers, the one that held the time comes before those that waited for it.
    """
    by_id = {talk.id: talk for talk in conversations}

    def urgency(talk: Diagnosis) -> tuple[bool, float, float]:
        cost_s = talk.lost_s + FAILURE_S * talk.failed_connections
        return bool(talk.has_failed or talk.faults), cost_s, talk.waited_s

    ids = []
    for talk in sorted(by_id.values(), key=urgency, reverse=True):
        later = sorted(talk.later_tiers, key=lambda tier: -tier.lost_s)
        ids += [*(tier.id for tier in later if tier.lost_s > talk.lost_s), talk.id]
    return [by_id[id] for id in dict.fromkeys(ids) if id in by_id]


def by_bytes(conversations: Iterable[Diagnosis]) -> list[Diagnosis]:
    return sorted(conversations, key=lambda talk: -talk.data_bytes)


def _faults(talk: Conversation) -> list[Cause]:
    """The causes that somebody felt: outages, and then those that took much of the waiting."""
    waiting, rtt_s = talk.clues.waiting, (talk.base_rtt_ms or 0.0) / 1e3
    is_hurried = talk.waited_s >= NOTABLE_SHARE * talk.duration_s
    requests = talk.turns.count if talk.turns else talk.connections
    usual_s = sum(waiting[cause].seconds for cause in _USUAL_CAUSES if cause in waiting)
    is_slowed_by_distance = is_hurried and usual_s > USUAL_ROUND_TRIPS * rtt_s
    is_opening_slow = talk.clues.count("syn-retry") > 0

    def is_outage(cause: Cause) -> bool:
        is_fault = cause in _OUTAGES and (cause != "handshake" or is_opening_slow)
        return is_fault and waiting[cause].longest_s >= OUTAGE_S

    def is_felt(cause: Cause) -> bool:
        spent_s = waiting[cause].seconds
        # Without keys, a connection that idles looks no different from one that waits.
        if cause == "unexplained" and talk.clues.is_sealed:
            return False
        if cause == "fallback":  # Something is broken, however well the client hides it.
            return waiting[cause].longest_s >= NOTICEABLE_S
        if spent_s < max(OUTAGE_S / 2, NOTABLE_SHARE * talk.waited_s):
            return False
        if cause in _USUAL_CAUSES and not (cause == "handshake" and is_opening_slow):
            return is_slowed_by_distance
        return (
            is_hurried or spent_s >= NOTICEABLE_S * requests or waiting[cause].longest_s >= OUTAGE_S
        )

    return [cause for cause in waiting if is_felt(cause) or is_outage(cause)]


def _by_gain(faults: list[Cause], fixes: Mapping[Cause, Fix]) -> list[Cause]:
    """Another fault leads if mending it surely gains more, as where waits overlap."""
    if not faults or faults[0] not in fixes:
        return faults
    best = min((fixes[cause] for cause in faults if cause in fixes), key=lambda it: it.duration_s)
    if max(best.duration_range_s or [best.duration_s]) >= fixes[faults[0]].duration_s:
        return faults
    return [best.cause, *(cause for cause in faults if cause != best.cause)]


def _side(talk: Conversation, cause: Cause) -> Side | None:
    sent = talk.clues.direction(cause)
    if cause in ("nagle", "application", "send-buffer", "tls"):
        return sent.sender
    if cause in ("receive-window", "slow-reader"):
        return sent.receiver
    if cause == "handshake" and talk.clues.count("handshake-ignored"):
        return "server"
    if cause == "handshake" and not talk.clues.count("syn-retry"):
        return "protocol"
    return _SIDES.get(cause, "network")


def _part_of(talk: Conversation, outcome: str) -> tuple[Cause, ...]:
    return ("dns",) if talk.protocol == "dns" else _PART_OF.get(outcome, ())


def _advice(talk: Conversation, faults: list[Cause]) -> list[Advice]:
    advice, told = [], set[Cause]()
    for failure in talk.clues.failures:
        found = failures.advice(talk, failure)
        # A black hole is why it stalled, and has its own remedy.
        is_symptom = failure.outcome == "stalled" and "mtu-black-hole" in faults
        advice.append(Advice(found.evidence) if is_symptom else found)
        told.update(_part_of(talk, failure.outcome))
    advice += [remedies.for_cause(talk, cause) for cause in faults if cause not in told]
    if advice and talk.tiers:
        if talk.later_tiers:  # What there is to do lies there.
            advice[0] = Advice(advice[0].evidence)
        advice.append(remedies.for_tiers(talk))
    if talk.clues.is_sealed and not talk.has_failed:
        advice.append(Advice("Its ACKs, resends and windows are encrypted.", HOW_TO_GET_KEYS))
    if not advice and talk.duration_s - talk.waited_s >= max(OUTAGE_S, talk.waited_s):
        advice.append(remedies.for_idling(talk))
    return advice


def _sentence(talk: Conversation, faults: list[Cause], unread: Doubt | None) -> str:
    if talk.has_failed:
        told = _part_of(talk, talk.outcome)
        failure = capitalised(failures.headline(talk))
        if untold := [cause for cause in faults if cause not in told]:
            return f"{failure}. {capitalised(_went(talk, untold))}."
        return f"{failure}."
    if faults:
        return f"{capitalised(_went(talk, faults))}."
    if unread:
        return f"No fault shows, but that is not decidable: {unread.what}."
    if talk.is_mostly_waiting:
        if not talk.seconds:
            return "Nothing is wrong: it was over at once."
        return f"Nothing is wrong: it took {duration(talk.duration_s)}{_mostly(talk)}."
    whole = duration(talk.duration_s)
    if talk.cause == "application" and talk.clues.streamer:
        return f"Nothing is wrong: for {whole}, the {talk.clues.streamer} sent at its own pace."
    return f"Nothing is wrong with the network or the server: for most of {whole} the client idled."


def _mostly(talk: Conversation) -> str:
    """Beside an all-clear, any other cause would read as a fault."""
    if talk.cause not in (*_USUAL_CAUSES, "server-time"):
        return ", too short a time for any delay in it to be felt"
    part = share(talk.seconds[talk.cause] / talk.duration_s)
    return f", of which {part} went to {CAUSE_NAMES[talk.cause]}"


def _went(talk: Conversation, faults: list[Cause]) -> str:
    """The first two faults, as shares of the whole, or of the waiting if there was much idling."""
    whole_s, whole = talk.duration_s, duration(talk.duration_s)
    if talk.waited_s < (1 - NOTABLE_SHARE) * whole_s:
        whole_s, whole = talk.waited_s, f"the {duration(talk.waited_s)} spent waiting in {whole}"
    parts = [
        f"{share(talk.clues.waiting[cause].seconds / whole_s)}{verb} to {CAUSE_NAMES[cause]}"
        for cause, verb in zip(faults, (" went", ""), strict=False)
    ]
    return f"of {whole}, {listed(parts)}"
