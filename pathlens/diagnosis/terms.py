"""The causes, outcomes and sides that a diagnosis speaks of."""

from typing import Literal, cast

from pathlens import _core
from pathlens.store import Limit

Cause = Literal[
    "server-time", "client-time", "round-trips", "nagle", "application", "send-buffer",
    "receive-window", "slow-reader", "slow-start", "congestion", "systemic-loss", "policer",
    "timeouts", "mtu-black-hole", "handshake", "unexplained", "dns", "tls", "fallback",
]  # fmt: skip
Outcome = Literal[
    "completed", "refused", "unanswered", "stalled", "reset", "no-response", "tls-failed"
]
End = Literal["client", "server"]
#: `application` is its design, rather than either end.
Side = Literal["client", "server", "network", "application", "protocol"]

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
    "dns": "looking up names",
    "tls": "TLS handshakes",
    "fallback": "an attempt that failed first",
}
#: The broader limit that each cause falls under, if it can hold a flow back.
LIMITS: dict[Cause, Limit] = {
    cast(Cause, cause): limit
    for cause, limit in zip(_core.CAUSES, _core.CAUSE_LIMITS, strict=True)
    if limit
}
#: These set the rate at which data moved. The others stopped it.
RATE_CAUSES: frozenset[Cause] = frozenset(LIMITS) - {"timeouts"}


def other_end(end: End) -> End:
    return "server" if end == "client" else "client"
