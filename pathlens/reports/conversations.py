"""The lines about conversations, which the terminal and the HTML report share."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from pathlens.diagnosis.conversation import Percentiles, Stall, Tier, Turns
from pathlens.diagnosis.diagnosis import Diagnosis
from pathlens.diagnosis.doubts import Confidence
from pathlens.diagnosis.overview import Overview, Server
from pathlens.diagnosis.terms import CAUSE_NAMES, Cause, Side
from pathlens.wording import counted, duration, endpoint, harmless, number, share, size

#: A cause with less of the time is left out of a line.
LEAST_SHOWN_SHARE = 0.01
MOST_SHOWN_CAUSES = 4
#: A smaller gain is within the error of its prediction.
NOTICEABLE = 0.1

_SIDES: dict[Side, str] = {
    "client": "It lies with the client.",
    "server": "It lies with the server.",
    "network": "It lies with the network.",
    "application": "It lies in how the application uses the network.",
    "protocol": "It lies in how TCP starts, and neither end is at fault.",
}


class Finding(NamedTuple):
    """A diagnosis in words."""

    sentence: str
    confidence: Confidence | None
    doubts: str | None = None
    #: Whose fault it is, and what mending it would gain.
    side: str | None = None
    evidence: Sequence[str] = ()
    remedies: Sequence[str] = ()


def finding(talk: Diagnosis) -> Finding:
    doubts = "; ".join(doubt.what for doubt in talk.doubts) or None
    side = " ".join(_blame(talk)) or None
    return Finding(talk.sentence, talk.confidence, doubts, side, talk.evidence, talk.remedies)


def _blame(talk: Diagnosis) -> Iterator[str]:
    if not (talk.faults or talk.has_failed):
        return
    if talk.faults[:1] == ["dns"] or talk.protocol == "dns":
        yield "It lies with the resolver, or the way to it."
    elif talk.later_tiers:
        yield "It lies behind the server."
    else:
        yield _SIDES[talk.side] if talk.side else "The capture does not show whose fault it is."
    for fix in talk.fixes:
        if fix.cause in talk.faults and fix.duration_s < (1 - NOTICEABLE) * talk.duration_s:
            mended = "that" if len(talk.faults) == 1 else f"only {CAUSE_NAMES[fix.cause]}"
            yield f"With {mended} mended, it would take about {duration(fix.duration_s, 2)}."


def server(talk: Diagnosis | Server | Tier) -> str:
    return endpoint(talk.server_name or talk.server, talk.server_port)


def ends(talk: Diagnosis) -> str:
    return f"{harmless(talk.client)} -> {server(talk)}"


def extent(talk: Diagnosis) -> str:
    if talk.protocol == "dns":
        return f"{counted(talk.connections, 'lookup')} that led to no connection"
    parts = [f"at {harmless(talk.server)}"] if talk.server_name else []
    parts += [counted(talk.connections, "connection")]
    if talk.is_multiplexed:
        parts += ["multiplexed"]
    elif talk.turns:
        parts += [counted(talk.turns.count, "turn")]
    parts += [size(talk.data_bytes) if talk.data_bytes else "no data"]
    parts += [f"{number(talk.base_rtt_ms)} ms round trip"] if talk.base_rtt_ms else []
    return ", ".join(parts)


def shares(seconds: Mapping[Cause, float]) -> str:
    whole_s = sum(seconds.values())
    shown = [item for item in seconds.items() if item[1] >= LEAST_SHOWN_SHARE * whole_s]
    return " | ".join(
        f"{cause} {duration(spent_s)}" for cause, spent_s in shown[:MOST_SHOWN_CAUSES]
    )


def turn_times(turns: Turns) -> Iterator[tuple[str, Percentiles]]:
    yield "server", turns.server_time
    yield "client", turns.client_time
    yield "transfer", turns.transfer_time


def percentiles(times: Percentiles) -> str:
    return " / ".join(duration(time_s, 2) for time_s in (times.p50_s, times.p95_s, times.max_s))


def stall(pause: Stall) -> str:
    waiting = "nobody" if pause.is_idle else f"the {pause.waiting}"
    when = f"{pause.start_s:,.3f} s" + (f" ({pause.started})" if pause.started else "")
    return f"{duration(pause.duration_s)} at {when}, {pause.cause}, {waiting} waiting"


def main_cause(talk: Diagnosis) -> str:
    """Its failure, its first fault or else the cause with most time."""
    if talk.has_failed:
        return talk.outcome
    cause = talk.faults[0] if talk.faults else talk.cause
    return f"{cause} {share(talk.seconds[cause] / talk.duration_s)}" if talk.seconds else cause


def brief(talk: Diagnosis) -> str:
    lost = f", {duration(talk.lost_s)} lost" if talk.faults and talk.lost_s else ""
    if talk.later_tiers:
        lost = f", waiting for {server(talk.later_tiers[0])}"
    return f"{ends(talk)}: {main_cause(talk)}{lost}"


def totals(overview: Overview) -> str:
    conversations, servers = (
        counted(overview.conversations, "conversation"),
        counted(overview.servers, "server port"),
    )
    connections = counted(overview.connections, "connection")
    return f"{conversations} with {servers}: {connections}, {size(overview.data_bytes)}"


def leading_servers(overview: Overview, most: int) -> list[Server]:
    """The first few by time lost, by failures and by bytes."""
    rankings = (
        overview.servers_by_time_lost,
        overview.servers_by_failures,
        overview.servers_by_bytes,
    )
    return list(dict.fromkeys(each for ranking in rankings for each in ranking[:most]))


def failures(overview: Overview) -> str:
    worst = overview.servers_by_failures[0]
    most = (
        "all"
        if worst.failed_connections == sum(overview.failed.values())
        else f"{worst.failed_connections:,}"
    )
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in overview.failed.items())
    return f"{outcomes}; {most} with {server(worst)}"
