"""The lines about conversations, which the terminal and the HTML report share."""

from collections.abc import Iterator, Mapping

from pathlens.analysis.diagnosis import Diagnosis
from pathlens.analysis.estimates import RATE_CAUSES
from pathlens.features.conversations import Cause, Percentiles, Stall, Turns
from pathlens.features.overview import Overview, Server
from pathlens.wording import counted, duration, endpoint, harmless, number, share, size

#: A cause with less of the time is left out of a line.
LEAST_SHOWN_SHARE = 0.01
MOST_SHOWN_CAUSES = 4

_OWNERS = {"application": "the application's design", "protocol": "TCP itself"}


def server(it: Diagnosis | Server) -> str:
    return endpoint(it.server, it.server_port)


def ends(it: Diagnosis) -> str:
    return f"{harmless(it.client)} -> {server(it)}"


def extent(it: Diagnosis) -> str:
    parts = [counted(it.connections, "connection")]
    parts += [counted(it.turns.count, "turn")] if it.turns else []
    parts += [size(it.data_bytes) if it.data_bytes else "no data"]
    parts += [f"{number(it.base_rtt_ms)} ms round trip"] if it.base_rtt_ms else []
    return ", ".join(parts)


def owner(it: Diagnosis) -> str | None:
    """Whose the main cause is, and what removing it would gain."""
    if it.side is None or it.nothing_wrong or it.cause == "client-time":
        return None
    whose = _OWNERS.get(it.side, f"the {it.side}")
    if it.cause == "handshake" and it.side == "network":
        whose += " or the server"
    if it.duration_without_s is None:
        return whose
    # A rate is reckoned as if the link were the conversation's alone.
    about = "at best" if it.cause in RATE_CAUSES else "about"
    return f"{whose}; with that mended, it would take {about} {duration(it.duration_without_s, 2)}"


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
    return " / ".join(duration(it, 2) for it in (times.p50_s, times.p95_s, times.max_s))


def stall(it: Stall) -> str:
    return f"{duration(it.duration_s)} at {it.start_s:,.3f} s, {it.cause}, the {it.waiting} waiting"


def main_cause(it: Diagnosis) -> str:
    if it.outcome != "completed":
        return it.outcome
    return f"{it.cause} {share(it.seconds[it.cause] / it.duration_s)}" if it.seconds else it.cause


def totals(it: Overview) -> str:
    conversations, servers = (
        counted(it.conversations, "conversation"),
        counted(it.servers, "server port"),
    )
    connections = counted(it.connections, "connection")
    return f"{conversations} with {servers}: {connections}, {size(it.data_bytes)}"


def leading_servers(it: Overview, most: int) -> list[Server]:
    """The first few by time lost, by failures and by bytes."""
    rankings = it.servers_by_time_lost, it.servers_by_failures, it.servers_by_bytes
    return list(dict.fromkeys(each for ranking in rankings for each in ranking[:most]))


def failures(it: Overview) -> str:
    if not it.failed:
        return "None"
    worst = it.servers_by_failures[0]
    most = (
        "all"
        if worst.failed_connections == sum(it.failed.values())
        else f"{worst.failed_connections:,}"
    )
    outcomes = ", ".join(f"{count:,} {outcome}" for outcome, count in it.failed.items())
    return f"{outcomes}; {most} with {server(worst)}"
