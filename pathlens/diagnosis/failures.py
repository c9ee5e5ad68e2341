"""For each way in which a connection fails: what happened, the evidence, and what to do."""

from collections.abc import Callable

from pathlens.diagnosis.conversation import Conversation, Failure
from pathlens.diagnosis.remedies import ACCEPT_QUEUE_REMEDY, Advice
from pathlens.diagnosis.terms import Outcome
from pathlens.wording import counted, duration, listed

#: What befell one connection, and several.
_BEFELL: dict[Outcome, tuple[str, str]] = {
    "refused": ("was refused", "were refused"),
    "unanswered": ("could not connect", "could not connect"),
    "stalled": ("stalled for good", "stalled for good"),
    "reset": ("was cut off by a reset", "were cut off by a reset"),
    "no-response": ("got no answer to a request", "got no answer to a request"),
}


def headline(talk: Conversation) -> str:
    """A clause on all of its failures."""
    first, *others = talk.clues.failures
    if others or first.connections < talk.connections:
        fates = (
            f"{failure.connections:,} {_BEFELL[failure.outcome][failure.connections > 1]}"
            for failure in talk.clues.failures
        )
        return f"of {counted(talk.connections, 'connection')}, {listed(fates)}"
    if first.outcome == "no-response":
        requests = "a request" if first.connections == 1 else f"{first.connections:,} requests"
        return f"the server took {requests} and never answered"
    if first.connections == 1:
        return f"the connection {_BEFELL[first.outcome][0]}"
    return f"all {first.connections:,} connections {_BEFELL[first.outcome][1]}"


def advice(talk: Conversation, failure: Failure) -> Advice:
    return _ADVICE[failure.outcome](talk, failure, counted(failure.connections, "connection"))


def _refused(talk: Conversation, failure: Failure, failed: str) -> Advice:
    if failure.side == "network":
        return Advice(
            f"ICMP answered the SYN of {failed} with unreachable.",
            f"Check the route to the server, and firewalls that reject port {talk.server_port}.",
        )
    return Advice(
        f"A reset answered the SYN of {failed}.",
        f"Check that the service listens on port {talk.server_port},"
        " and that no firewall rejects it.",
    )


def _unanswered(talk: Conversation, _: Failure, failed: str) -> Advice:
    retries = talk.clues.count("syn-retry")
    again = f", with {counted(retries, 'SYN')} sent again in all" if retries else ""
    return Advice(
        f"The handshake of {failed} got no reply{again}. A server that is down looks the same as"
        " a network that drops.",
        "Check the address, the route there and back, and firewalls that drop silently.",
    )


def _stalled(talk: Conversation, failure: Failure, failed: str) -> Advice:
    if failure.side == "server":
        return Advice(
            f"The server never accepted {failed}, and the client resent in vain.",
            ACCEPT_QUEUE_REMEDY,
        )
    sent = max(talk.clues.directions.values(), key=lambda each: (each.timeouts, each.data_bytes))
    return Advice(
        f"On {failed}, the {sent.receiver} stopped acknowledging,"
        f" and the {sent.sender} resent in vain.",
        f"Check that the {sent.receiver} stayed up,"
        " and that no NAT or firewall forgot the connection.",
    )


def _reset(_: Conversation, failure: Failure, failed: str) -> Advice:
    if failure.side == "network":
        return Advice(
            f"A middlebox reset {failed}: the reset came sooner, or from another distance,"
            " than one from the end that it names could.",
            "Look for a firewall, NAT or load balancer on the path. If the connection had been"
            " idle, send keep-alives more often than it forgets.",
        )
    resetter = f"the {failure.side}" if failure.side else "one end"
    return Advice(
        f"With data or a request outstanding, {resetter} reset {failed}.",
        f"Look in the log of {resetter} for a crash, a limit or an idle timeout.",
    )


def _no_response(talk: Conversation, _: Failure, __: str) -> Advice:
    held = talk.clues.waiting.get("server-time")
    waited = f" in {duration(held.longest_s)}" if held else ""
    return Advice(
        f"The server's host acknowledged the request, and sent no answer{waited}.",
        "Look for a hung or overloaded process at the server, or behind it.",
    )


_ADVICE: dict[Outcome, Callable[[Conversation, Failure, str], Advice]] = {
    "refused": _refused,
    "unanswered": _unanswered,
    "stalled": _stalled,
    "reset": _reset,
    "no-response": _no_response,
}
