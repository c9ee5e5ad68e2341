"""For each cause: the evidence, in figures, and what to do about it."""

import math
from collections.abc import Callable
from typing import NamedTuple

from pathlens.diagnosis.conversation import Conversation, Direction
from pathlens.diagnosis.terms import Cause
from pathlens.wording import (
    counted,
    duration,
    endpoint,
    harmless,
    listed,
    number,
    percent,
    rate,
    size,
)

#: Of a policer's rate. A pacer may leave out the headers, which are 4% of a full packet.
PACED_SHARE = 0.9
#: Linux keeps up to half of a socket's buffer for its own bookkeeping (socket(7)).
BUFFER_BDPS = 2
#: Without a rate for the path, a buffer this many times larger is a step that shows.
BUFFER_STEP = 4
UNSCALED_WINDOW_BYTES = 65_535
NO_SUCH_NAME = 3
#: By response code (RFC 1035, section 4.1.1).
_DNS_ERRORS = {1: "FORMERR", 2: "SERVFAIL", NO_SUCH_NAME: "NXDOMAIN", 4: "NOTIMP", 5: "REFUSED"}
_FALLBACKS = {
    "ipv6": ("over IPv6", "Mend IPv6 on this path, or take the server's AAAA record out."),
    "ipv4": ("over IPv4", "Mend IPv4 on this path, or take the server's A record out."),
    "quic": ("over QUIC", "Let UDP through to the server, or turn QUIC off at the client."),
    "address": ("at another address", "Bring that address back, or take it out of DNS."),
}
ACCEPT_QUEUE_REMEDY = (
    "Have the server accept connections sooner, or lengthen its listen queue"
    " (the backlog of listen(), and net.core.somaxconn on Linux)."
)


class Advice(NamedTuple):
    evidence: str
    remedy: str | None = None


def for_cause(talk: Conversation, cause: Cause) -> Advice:
    spent = duration(talk.clues.waiting[cause].seconds)
    sent = talk.clues.direction(cause)
    advice = _CAUSES[cause](talk, sent, spent)
    if cause in ("congestion", "systemic-loss", "policer", "timeouts"):
        return advice._replace(evidence=advice.evidence + _place_of_loss(sent))
    return advice


def for_tiers(talk: Conversation) -> Advice:
    names = [endpoint(it.server_name or it.server, it.server_port) for it in talk.tiers]
    chain = " -> ".join(
        f"{name} ({duration(tier.lost_s)})" for name, tier in zip(names, talk.tiers, strict=True)
    )
    holder = max(zip(talk.tiers, names, strict=True), key=lambda pair: pair[0].lost_s)[1]
    return Advice(
        f"Each tier waited for the next, and {holder} held the time: {chain}.",
        f"Look at {holder} first." if talk.later_tiers else None,
    )


def _place_of_loss(sent: Direction) -> str:
    before, lost = sent.lost_upstream_segments, sent.lost_segments
    if before is None or not lost:
        return ""
    if before in (0, lost):
        end = sent.sender if before else sent.receiver
        return f" The loss lies between the {end} and the capture point."
    return (
        f" Of {lost:,} lost segments, {before:,} vanished between the {sent.sender} and the"
        f" capture point, and {lost - before:,} beyond it."
    )


def dns_error(code: int | None) -> str:
    return _DNS_ERRORS.get(code or 0, "an error")


def _dns(talk: Conversation, _: Direction, spent: str) -> Advice:
    lookups = talk.clues.lookups
    assert lookups, "a wait for DNS comes from a lookup"
    resolver, name = harmless(lookups.resolver), harmless(lookups.name or "names")
    took = f"Looking up {name} took {spent}"
    if lookups.lost_queries:
        queries = "1 query" if lookups.lost_queries == 1 else f"{lookups.lost_queries:,} queries"
        return Advice(
            f"{took}: {queries} to {resolver} got no response.",
            f"Look for loss on the way to {resolver}, or for overload there. Meanwhile, a local"
            " cache or `options timeout:1` in resolv.conf shortens the wait.",
        )
    if lookups.error_code:
        return Advice(
            f"{took}, and {resolver} first answered {dns_error(lookups.error_code)}.",
            "Check the client's list of resolvers, and its search list.",
        )
    longest = duration(talk.clues.waiting["dns"].longest_s)
    return Advice(
        f"{took}: {resolver} answered every query, after up to {longest}.",
        f"Find out what {resolver} waits for, or cache its answers at the client.",
    )


def _tls(_: Conversation, sent: Direction, spent: str) -> Advice:
    checks = "checks of certificates" if sent.sender == "client" else "access to its key"
    return Advice(
        f"Beyond the round trips, the {sent.sender} held its part of the handshake for {spent}.",
        f"Look at the {sent.sender}'s CPU and its {checks}; reuse connections, or resume sessions.",
    )


def _fallback(talk: Conversation, _: Direction, spent: str) -> Advice:
    way, remedy = _FALLBACKS[talk.clues.fell_back_from or "address"]
    return Advice(f"For {spent} the client tried in vain to connect {way}.", remedy)


def for_idling(talk: Conversation) -> Advice:
    """Where most of the time held nobody up."""
    idle = duration(talk.duration_s - talk.waited_s)
    if talk.cause == "application" and (sender := talk.clues.streamer):
        return Advice(f"For {idle} the {sender} wrote by its own clock, and nothing held it back.")
    return Advice(
        f"For {idle} the client had all that it had asked for, and sent nothing.",
        "If the client was not meant to pause, profile it.",
    )


def _server_time(talk: Conversation, _: Direction, spent: str) -> Advice:
    turns = talk.turns
    remedy = "Profile the server and what it calls; no faster network shortens this wait."
    if turns is None or turns.count == 1:
        return Advice(f"The server took {spent} to answer.", remedy)
    if talk.is_multiplexed:
        return Advice(f"For {spent} the server had requests, and sent nothing.", remedy)
    usual, longest = duration(turns.server_time.p50_s), duration(turns.server_time.max_s)
    if turns.slow_count:
        return Advice(
            f"The server held {turns.slow_count:,} of {turns.count:,} requests for"
            f" {duration(turns.slow_s)}"
            f" in all, and up to {longest}; the median is {usual}.",
            "Look up the slow requests in the server's log, by the times of their stalls.",
        )
    held = f"{usual} at the median, and up to {longest}"
    return Advice(f"The server held each of {turns.count:,} requests for {held}.", remedy)


def _round_trips(talk: Conversation, _: Direction, spent: str) -> Advice:
    remedy = (
        "Batch or pipeline requests, widen the application's own window, or move the ends closer."
    )
    waited = f"For {spent} one end waited to hear from the other before it sent more"
    if talk.is_multiplexed:
        remedy = "Have more requests under way at once, or widen the windows of their streams."
    if not talk.base_rtt_ms:
        return Advice(f"{waited}.", remedy)
    trips = max(round(1e3 * talk.waited_s / talk.base_rtt_ms), 1)
    each_bytes = max(sent.data_bytes for sent in talk.clues.directions.values()) / trips
    most = rate(8e-3 * each_bytes / talk.base_rtt_ms)
    return Advice(
        f"{waited}. A round trip takes {number(talk.base_rtt_ms)} ms, and about"
        f" {size(each_bytes)} moved in each, which allows {most}.",
        remedy,
    )


def _nagle(talk: Conversation, sent: Direction, spent: str) -> Advice:
    writes = counted(talk.clues.waiting["nagle"].count, "small write")
    return Advice(
        f"{writes} of the {sent.sender} waited {spent} for delayed ACKs.",
        f"Set TCP_NODELAY at the {sent.sender}, or write each message in one call.",
    )


def _application(_: Conversation, sent: Direction, spent: str) -> Advice:
    return Advice(
        f"For {spent} the {sent.sender} could have sent more,"
        " but its application supplied no more.",
        f"Unless it is paced on purpose, look at the {sent.sender}'s disk, CPU and rate limits.",
    )


def _against_the_path(
    talk: Conversation, sent: Direction, cap_bytes: int | None
) -> tuple[str, str]:
    """What a cap on the data in flight allows, and the buffer that would lift it."""
    if not (cap_bytes and talk.base_rtt_ms):
        return "", "a larger buffer"
    rtt_s = talk.base_rtt_ms / 1e3
    most = rate(8e-6 * cap_bytes / rtt_s)
    allows = f" At {number(talk.base_rtt_ms)} ms, {size(cap_bytes)} allows {most}"
    bdp_bytes = (sent.peak_rate_mbps or 0) * 1e6 / 8 * rtt_s
    if bdp_bytes > cap_bytes:
        allows += f"; bursts passed at {rate(sent.peak_rate_mbps)}, which takes {size(bdp_bytes)}"
    power = math.ceil(math.log2(max(BUFFER_BDPS * bdp_bytes, BUFFER_STEP * cap_bytes, 1024)))
    buffer = f"{2 ** (power - 20):,} MiB" if power >= 20 else f"{2 ** (power - 10)} KiB"
    return f"{allows}.", f"a buffer of {buffer}"


def _send_buffer(talk: Conversation, sent: Direction, spent: str) -> Advice:
    allows, buffer = _against_the_path(talk, sent, sent.max_flight_bytes)
    return Advice(
        f"For {spent} the {sent.sender}'s data in flight was capped below both windows.{allows}",
        f"Give the {sent.sender} {buffer} to send from: SO_SNDBUF, or net.ipv4.tcp_wmem on Linux.",
    )


def _receive_window(talk: Conversation, sent: Direction, spent: str) -> Advice:
    allows, buffer = _against_the_path(talk, sent, sent.max_window_bytes)
    evidence = f"The {sent.receiver}'s window was full for {spent}.{allows}"
    if talk.clues.unscaled and 2 * (sent.max_window_bytes or 0) > UNSCALED_WINDOW_BYTES:
        end = talk.clues.unscaled[0]
        return Advice(
            f"{evidence} The {end} offered no window scaling, so it cannot pass 64 KiB.",
            f"Turn window scaling on at the {end} (Linux:"
            " `sysctl -w net.ipv4.tcp_window_scaling=1`),"
            " or find the middlebox that strips it.",
        )
    return Advice(
        evidence,
        f"Give the {sent.receiver} {buffer} to receive into: SO_RCVBUF,"
        " or net.ipv4.tcp_rmem on Linux.",
    )


def _slow_reader(talk: Conversation, sent: Direction, spent: str) -> Advice:
    zeros, probes = talk.clues.count("zero-window"), talk.clues.count("window-probe")
    counts = [counted(n, noun) for n, noun in ((zeros, "zero window"), (probes, "probe")) if n]
    seen = f": {' and '.join(counts)}" if counts else ""
    return Advice(
        f"The {sent.receiver} left its window shrunk or closed for {spent}{seen}.",
        f"Find out why the {sent.receiver}'s application reads slowly."
        " A larger buffer only delays this.",
    )


def _slow_start(_: Conversation, sent: Direction, spent: str) -> Advice:
    return Advice(
        f"The {sent.sender}'s congestion window spent {spent} growing,"
        f" for {size(sent.data_bytes)}.",
        f"Reuse connections, and keep their windows (at a Linux {sent.sender}:"
        " `sysctl -w net.ipv4.tcp_slow_start_after_idle=0`).",
    )


def _losses(sent: Direction) -> str:
    if not sent.lost_segments:
        return "no loss"
    share = percent(sent.lost_segments / sent.data_segments)
    return f"{share} loss in {counted(sent.loss_episodes, 'episode')}"


def _congestion(talk: Conversation, sent: Direction, spent: str) -> Advice:
    signs = [f"{number(sent.queue_delay_ms, 2)} ms of queueing"] if sent.queue_delay_ms else []
    if sent.ce_marked_segments:
        signs.append(f"{percent(sent.ce_marked_segments / sent.data_segments)} ECN marks")
    # Most of the loss may belong to another cause's evidence.
    if not (signs and {"systemic-loss", "policer"} & talk.clues.waiting.keys()):
        signs.append(_losses(sent))
    if talk.overflows_short_queue(sent):
        return Advice(
            f"The {sent.sender} was slowed for {spent} by a short queue that overflowed,"
            f" with {listed(signs)}.",
            f"The link may have room: pace the {sent.sender}, or give the bottleneck more buffer.",
        )
    return Advice(
        f"The path to the {sent.receiver} was full for {spent}, with {listed(signs)}.",
        "Only a faster link, or a larger share of this one, shortens the time on a full link.",
    )


def _systemic_loss(talk: Conversation, sent: Direction, spent: str) -> Advice:
    mtu_bytes = talk.clues.icmp_mtu_bytes
    if mtu_bytes and 2 * talk.clues.count("icmp-too-big") >= sent.lost_segments:
        return Advice(
            f"The {sent.sender} was slowed for {spent} by {_losses(sent)}, mostly of packets"
            f" that ICMP called too big for an MTU of {mtu_bytes:,}.",
            "Clamp the MSS where the MTU narrows, as at a tunnel's entry.",
        )
    return Advice(
        f"The {sent.sender} was slowed for {spent} by {_losses(sent)},"
        " which no full queue explains.",
        "Look for a faulty or wireless link, or an overloaded host, along the path.",
    )


def _policer(_: Conversation, sent: Direction, spent: str) -> Advice:
    policer, pace = "A policer", "under the policed rate"
    if sent.policer_mbps:
        policer = f"A policer of about {rate(sent.policer_mbps)}"
        pace = f"at {rate(PACED_SHARE * sent.policer_mbps)}"
    return Advice(
        f"{policer} held the {sent.sender} back for {spent}, with {_losses(sent)}.",
        f"Pace the sender {pace}, or have the rate raised.",
    )


def _timeouts(talk: Conversation, _: Direction, spent: str) -> Advice:
    both = talk.clues.directions.values()
    timers = (
        (sum(each.timeouts for each in both), "retransmission timeout"),
        (sum(each.loss_probes for each in both), "tail-loss probe"),
    )
    longest = duration(talk.clues.waiting["timeouts"].longest_s)
    fired = " and ".join(counted(count, noun) for count, noun in timers if count)
    return Advice(
        f"{fired or 'Retransmission timers'} cost {spent}; the longest stall took {longest}.",
        "Look for outages, or loss at the ends of messages, at the times of the stalls.",
    )


def _black_hole(talk: Conversation, sent: Direction, spent: str) -> Advice:
    passes = sent.black_hole_passes_bytes
    largest = f"; those with up to {passes:,} bytes of data were seen to pass" if passes else ""
    mtu = talk.clues.icmp_mtu_bytes
    told = f" ICMP gave an MTU of {mtu:,}." if mtu else ""
    remedy = f"Let ICMP too-big reach the {sent.sender}, or clamp the MSS at the narrow link."
    if talk.has_failed:  # One that completed has probed already.
        remedy += f" Meanwhile, at a Linux {sent.sender}: `sysctl -w net.ipv4.tcp_mtu_probing=1`."
    return Advice(
        f"The {sent.sender}'s full-size segments vanished for {spent}{largest}.{told}", remedy
    )


def _handshake(talk: Conversation, _: Direction, spent: str) -> Advice:
    opening = f"Opening {counted(talk.connections, 'connection')} took {spent}"
    if talk.clues.count("handshake-ignored"):
        return Advice(
            f"{opening}: the server had the client's packets and ignored them,"
            " as it does when its accept queue is full, or an old connection holds the ports.",
            ACCEPT_QUEUE_REMEDY,
        )
    if retries := talk.clues.count("syn-retry"):
        return Advice(
            f"{opening}, with {counted(retries, 'SYN')} sent again."
            " From here, a lost SYN looks like one that a busy server ignored.",
            "Look for loss on the path, or a full listen queue at the server.",
        )
    return Advice(f"{opening}.", "Keep connections open, and reuse them.")


def _unexplained(talk: Conversation, _: Direction, spent: str) -> Advice:
    if talk.clues.is_one_way:
        return Advice(f"Without its ACKs, {spent} has no known cause.", "Capture both directions.")
    return Advice(
        f"Nothing in the packets explains {spent}.",
        "Capture at the sender, from before the connection opens.",
    )


_CAUSES: dict[Cause, Callable[[Conversation, Direction, str], Advice]] = {
    "server-time": _server_time,
    "round-trips": _round_trips,
    "nagle": _nagle,
    "application": _application,
    "send-buffer": _send_buffer,
    "receive-window": _receive_window,
    "slow-reader": _slow_reader,
    "slow-start": _slow_start,
    "congestion": _congestion,
    "systemic-loss": _systemic_loss,
    "policer": _policer,
    "timeouts": _timeouts,
    "mtu-black-hole": _black_hole,
    "handshake": _handshake,
    "unexplained": _unexplained,
    "dns": _dns,
    "tls": _tls,
    "fallback": _fallback,
}
