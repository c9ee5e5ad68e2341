"""For each way in which a connection fails: what happened, the evidence, and what to do."""

from collections.abc import Callable

from pathlens.diagnosis.conversation import Conversation, Failure
from pathlens.diagnosis.remedies import ACCEPT_QUEUE_REMEDY, NO_SUCH_NAME, Advice, dns_error
from pathlens.diagnosis.terms import Outcome
from pathlens.wording import counted, duration, harmless, listed

#: What befell one connection, and several.
_BEFELL: dict[Outcome, tuple[str, str]] = {
    "refused": ("was refused", "were refused"),
    "unanswered": ("could not connect", "could not connect"),
    "stalled": ("stalled for good", "stalled for good"),
    "reset": ("was cut off by a reset", "were cut off by a reset"),
    "no-response": ("got no answer to a request", "got no answer to a request"),
    "tls-failed": ("failed in its TLS handshake", "failed in their TLS handshakes"),
}


def headline(talk: Conversation) -> str:
    """A clause on all of its failures."""
    first, *others = talk.clues.failures
    if talk.protocol == "dns":
        failed, lookups = talk.failed_connections, counted(talk.connections, "lookup")
        part = "" if failed == talk.connections else f"{failed:,} of "
        return f"{part}{lookups} failed"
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
    if first.outcome == "unanswered":
        return f"none of {first.connections:,} attempts could connect"
    return f"all {first.connections:,} connections {_BEFELL[first.outcome][1]}"


def advice(talk: Conversation, failure: Failure) -> Advice:
    if talk.protocol == "dns":
        return _failed_lookup(talk, failure)
    return _ADVICE[failure.outcome](talk, failure, counted(failure.connections, "connection"))


def _failed_lookup(talk: Conversation, failure: Failure) -> Advice:
    lookups, failed = talk.clues.lookups, counted(failure.connections, "lookup")
    if lookups and lookups.name and len(talk.clues.failures) == 1:
        failed += ", such as that" if failure.connections > 1 else ""
        failed += f" of {harmless(lookups.name)}"
    if failure.outcome == "unanswered":
        return Advice(
            f"The resolver sent no response to {failed}.",
            "Check that the client has the right resolver, that it runs, and that UDP reaches it.",
        )
    error = lookups.error_code if lookups else None
    remedy = "Check the name, and the client's search list."
    return Advice(
        f"The resolver answered {dns_error(error)} to {failed}.",
        remedy if error == NO_SUCH_NAME else "Look in the resolver's log.",
    )


def _tls_failed(_: Conversation, failure: Failure, failed: str) -> Advice:
    if failure.side == "client":
        return Advice(
            f"The client broke off the TLS handshake of {failed}, with an alert or a close.",
            "Check that the client trusts the server's certificate, and that it is valid for this"
            " name and date.",
        )
    return Advice(
        f"The server refused or never finished the TLS handshake of {failed}.",
        "Look in the server's log. Check the name that the client asks for, the versions and"
        " ciphers that both allow, and any client certificate.",
    )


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
    "tls-failed": _tls_failed,
}
