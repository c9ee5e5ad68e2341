"""What held a transfer back, in a sentence, and how far to trust it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

from pathlens.analysis import focus, remedies
from pathlens.analysis.diagnosis import CAUSE_NAMES
from pathlens.analysis.estimates import ENOUGH_EPISODES, Confidence
from pathlens.features import Capture, Limit, Totals, Traffic, Transfer
from pathlens.wording import counted, duration, percent, rate, share, size

#: A limit that holds for less of the time than this is one of several.
CLEAR_SHARE = 0.6
#: A congestion control takes tens of round trips to settle.
ENOUGH_ROUND_TRIPS = 50
#: About what slow start sends in its first three round trips.
ENOUGH_SEGMENTS = 100
#: The share of the segments that a capture may miss before its counts are in doubt.
TOLERABLE_MISSED = 0.01

LIMIT_NAMES: dict[Limit, str] = {limit: CAUSE_NAMES[limit] for limit in get_args(Limit)}
_ADVICE: dict[Limit, str] = {
    "application": "Look at the sender's disk, CPU, send buffer and rate limits, not the network.",
    "receive-window": "Enlarge the receiver's socket buffer, and check that it reads promptly.",
    "congestion": "The bottleneck is full: more speed takes more capacity, or others' share.",
    "systemic-loss": "Look for a faulty or wireless link, or an overloaded host, along the path.",
    "slow-start": "It ended before it found the path's rate. Reuse connections, or send more.",
}


@dataclass(frozen=True)
class TransferTotals(Totals):
    """Of the streams that run together from one host to another."""

    protocol: str
    src: str
    dst: str
    flows: list[int]
    #: Streams far slower than the rest, or that kept the transfer waiting.
    stragglers: list[int]


@dataclass(frozen=True)
class LimitVerdict:
    """Inferred. Without a `limit` there is no confidence, and `basis` says why."""

    sentence: str
    basis: str
    advice: str | None = None
    limit: Limit | None = None
    #: The share of the transfer's time under that limit.
    limit_share: float | None = None
    confidence: Confidence | None = None


def assess(
    traffic: Traffic, transfer: Transfer, capture: Capture
) -> tuple[TransferTotals, LimitVerdict]:
    is_all = len(transfer.flows) == traffic.flow_count
    protocol = transfer.flows[0].protocol
    totals = TransferTotals(
        **vars((traffic if is_all else traffic.only(transfer.flows)).totals),
        protocol=protocol,
        src=transfer.src,
        dst=transfer.dst,
        flows=[flow.id for flow in transfer.flows],
        # Streams that wait for their application lag for no fault of the network.
        stragglers=[it.id for it in transfer.stragglers if it.limit not in ("application", None)],
    )
    noun = "transfer" if protocol in ("tcp", "quic") else "stream"
    subject = f"The {noun}" if focus.dominates(totals, traffic.totals) else f"The largest {noun}"
    return totals, _judge(transfer, totals, capture, subject)


def _judge(transfer: Transfer, totals: Totals, capture: Capture, subject: str) -> LimitVerdict:
    """`subject` starts the sentence, as in "The transfer"."""
    limit = transfer.limit
    if limit is None or transfer.flows[0].protocol != "tcp" or _is_mostly_missed(capture):
        return _undecided(transfer, totals, capture, subject)
    held = transfer.limit_shares.get(limit, 0.0)
    doubts = list(_doubts(transfer, totals, capture, held))
    sentence = (
        f"{subject} ran at {rate(totals.goodput_mbps)}, held back by {_name(transfer, limit)}"
        f" for {share(held)} of the time."
    )
    basis = "; ".join(doubts) or f"it rests on {_evidence(totals)}"
    policed_mbps = max(flow.policer_mbps or 0 for flow in transfer.flows)
    advice = remedies.pacing(policed_mbps) if limit == "policer" else _ADVICE[limit]
    levels: tuple[Confidence, ...] = ("high", "medium", "low")
    return LimitVerdict(sentence, basis, advice, limit, held, levels[min(len(doubts), 2)])


def without_flows(capture: Capture) -> LimitVerdict:
    held = f"it holds {counted(capture.frames, 'frame')}, but " if capture.frames else "it holds "
    return LimitVerdict(
        "No flow in this input carries data.",
        f"{held}no TCP payload and no RTP, iperf3 or QUIC stream in what was selected",
        "Check the interface, the filter and the time of the capture.",
    )


def _undecided(transfer: Transfer, totals: Totals, capture: Capture, subject: str) -> LimitVerdict:
    first = transfer.flows[0]
    moved = f"{subject} moved {size(totals.data_bytes) if totals.data_bytes else 'its data'}"
    if totals.duration_s:
        moved += f" in {duration(totals.duration_s)}"
    if first.protocol != "tcp":
        if totals.loss_rate is not None:
            moved += (
                f" and lost {percent(totals.loss_rate)}" if totals.loss_rate else ", with no loss"
            )
        basis = "this is UDP, whose rate its application sets"
        if first.protocol == "quic":
            basis = "QUIC is congestion-controlled, but encrypts the ACKs that would show its limit"
        return LimitVerdict(f"{moved}.", basis)
    if untimed := next((it for it in capture.health if it.code == "no-timestamps"), None):
        basis, advice = f"the capture has {untimed.what}", untimed.advice
    elif first.is_outline:
        basis, advice = "tcptrace's output shows no segments", "Give the capture, or -nS graphs."
    elif _is_mostly_missed(capture):
        basis, advice = "the capture missed most of the packets", "Capture headers only."
    elif first.acks_seen is False:
        basis, advice = "the capture holds none of its ACKs", "Capture both directions."
    else:
        basis = "it is too short, is made of requests and answers, or shows no one limit"
        advice = "Capture a bulk transfer of 10 s or more, at the sender."
    return LimitVerdict(f"{moved}; what held it back is not decidable.", basis, advice)


def _name(transfer: Transfer, limit: Limit) -> str:
    policed_mbps = transfer.flows[0].policer_mbps
    if limit == "policer" and policed_mbps and len(transfer.flows) == 1:
        return f"a policer set to about {rate(policed_mbps)}"
    return LIMIT_NAMES[limit]


def _round_trips(totals: Totals) -> int | None:
    if totals.base_rtt_ms is None:
        return None
    return round(1e3 * totals.duration_s / (totals.base_rtt_ms + (totals.queue_delay_ms or 0)))


def _evidence(totals: Totals) -> str:
    segments = counted(totals.data_segments or 0, "segment")
    losses = f", {totals.lost_segments:,} of them lost," if totals.lost_segments else ""
    return f"{segments}{losses} over {counted(_round_trips(totals) or 0, 'round trip')}"


def _doubts(transfer: Transfer, totals: Totals, capture: Capture, held: float) -> Iterator[str]:
    flows, limit = transfer.flows, transfer.limit
    if held < CLEAR_SHARE:
        rivals = {name: it for name, it in transfer.limit_shares.items() if name != limit}
        rival = max(rivals, key=lambda name: rivals[name], default=None)
        if rival and rivals[rival] > (1 - held) / 2:
            yield f"{LIMIT_NAMES[rival]} held it back for another {share(rivals[rival])}"
        else:
            yield "no one limit explains the rest of the time"
    round_trips = _round_trips(totals)
    if round_trips is None:
        yield "no round trip could be measured"
    elif round_trips < ENOUGH_ROUND_TRIPS and limit != "slow-start":
        yield f"it lasted only {counted(round_trips, 'round trip')}"
    if (totals.data_segments or 0) < ENOUGH_SEGMENTS and limit != "slow-start":
        yield f"it has only {counted(totals.data_segments or 0, 'segment')}"
    episodes = totals.loss_episodes or 0
    if limit in ("systemic-loss", "policer") and episodes < ENOUGH_EPISODES:
        yield f"it met only {counted(episodes, 'loss episode')}"
    if flows[0].vantage in ("receiver", "middle"):
        yield "the capture was not taken at the sender"
    if limit == "application" and not all(flow.handshake_seen for flow in flows):
        yield "without the handshake, a receive-window limit would look the same"
    missed = _missed_packets(capture)
    if missed > TOLERABLE_MISSED * (capture.frames or missed):
        yield f"the capture missed {counted(missed, 'packet')}"


def _is_mostly_missed(capture: Capture) -> bool:
    return _missed_packets(capture) > (capture.frames or 0)


def _missed_packets(capture: Capture) -> int:
    return sum(it.count for it in capture.health if it.code in ("capture-drops", "recorded-drops"))
