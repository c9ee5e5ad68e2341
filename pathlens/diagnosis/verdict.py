"""What held a transfer back: its diagnosis, read in the broader terms of limits."""

from collections import defaultdict
from dataclasses import dataclass

from pathlens.diagnosis.diagnosis import Diagnosis
from pathlens.diagnosis.doubts import Confidence
from pathlens.diagnosis.terms import CAUSE_NAMES, LIMITS
from pathlens.features import Capture, Limit, Totals, Traffic, Transfer
from pathlens.features.health import HOW_TO_GET_KEYS
from pathlens.features.transfers import longest_limit
from pathlens.wording import counted, duration, listed, percent, rate, share, size

_SEALED = "QUIC is congestion-controlled, but encrypts the ACKs that would show its limit"
_PACED = ("this is UDP, whose rate its application sets", None)
_TUNNELLED = (
    "a tunnel's counters show its loss, but not what sets the rate inside it",
    "Capture on the tunnel's own interface.",
)
#: Why a flow of each protocol has no limit, and what would show one.
_DATAGRAM_BASES: dict[str, tuple[str, str | None]] = {
    "rtp": _PACED,
    "iperf3": _PACED,
    "quic": (_SEALED, HOW_TO_GET_KEYS),
    "wireguard": _TUNNELLED,
    "esp": _TUNNELLED,
    "udp": ("its protocol is unknown, and only the captures of both ends show its loss", None),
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


def transfer_totals(traffic: Traffic, transfer: Transfer) -> TransferTotals:
    is_all = len(transfer.flows) == traffic.flow_count
    return TransferTotals(
        **vars((traffic if is_all else traffic.only(transfer.flows)).totals),
        protocol=transfer.flows[0].protocol,
        src=transfer.src,
        dst=transfer.dst,
        flows=[flow.id for flow in transfer.flows],
        # Streams that wait for their application lag for no fault of the network.
        stragglers=[
            flow.id for flow in transfer.stragglers if flow.limit not in ("application", None)
        ],
    )


def verdict(name: str, transfer: Transfer, subject: Diagnosis | None) -> LimitVerdict:
    """`name` starts the sentence, as in "The transfer". `subject` is its conversations."""
    if subject is None:
        return _without_waits(name, transfer)
    # The client's pauses are no part of a transfer.
    seconds = {
        cause: spent_s for cause, spent_s in subject.seconds.items() if cause != "client-time"
    }
    shares: defaultdict[Limit, float] = defaultdict(float)
    for cause in seconds.keys() & LIMITS.keys():
        shares[LIMITS[cause]] += seconds[cause] / sum(seconds.values())
    limit = longest_limit(shares)
    if limit is None or subject.clues.is_mostly_missed:
        return _undecided(name, transfer, subject)
    main, *others = (cause for cause in seconds if LIMITS.get(cause) == limit)
    # The limit's own name would hide which of its causes this is.
    held_by = listed(
        CAUSE_NAMES[cause] for cause in (main, *others) if cause in (main, *subject.faults)
    )
    basis = "; ".join(doubt.what for doubt in subject.doubts) or _evidence(transfer.totals)
    return LimitVerdict(
        _held_back(name, transfer, held_by, shares[limit]),
        basis,
        next(iter(subject.remedies), None),
        limit,
        round(shares[limit], 4),
        subject.confidence,
    )


def without_flows(capture: Capture) -> LimitVerdict:
    held = f"it holds {counted(capture.frames, 'frame')}, but " if capture.frames else "it holds "
    return LimitVerdict(
        "No flow in this input carries data.",
        f"{held}no TCP payload and no stream of datagrams in what was selected",
        "Check the interface, the filter and the time of the capture.",
    )


def _held_back(name: str, transfer: Transfer, held_by: str, held: float) -> str:
    mbps = transfer.totals.goodput_mbps
    ran = f"ran at {rate(mbps)}," if mbps else "was"
    return f"{name} {ran} held back by {held_by} for {share(held)} of the time."


def _evidence(totals: Totals) -> str:
    lost = f", {totals.lost_segments:,} of them lost" if totals.lost_segments else ""
    return f"it rests on {counted(totals.data_segments or 0, 'segment')}{lost}"


def _moved(name: str, totals: Totals) -> str:
    moved = f"{name} moved {size(totals.data_bytes) if totals.data_bytes else 'its data'}"
    return f"{moved} in {duration(totals.duration_s)}" if totals.duration_s else moved


def _undecided(name: str, transfer: Transfer, subject: Diagnosis) -> LimitVerdict:
    basis = f"most of its time went to {CAUSE_NAMES[subject.cause]}"
    advice = "Capture a bulk transfer of 10 s or more, at the sender."
    if subject.clues.is_mostly_missed:
        basis, advice = "the capture missed most of the packets", "Capture headers only."
    elif subject.clues.is_sealed:
        basis, advice = _SEALED, HOW_TO_GET_KEYS
    elif transfer.flows[0].acks_seen is False:
        basis, advice = "the capture holds none of its ACKs", "Capture both directions."
    elif not subject.seconds:
        basis = "it is too short"
    sentence = f"{_moved(name, transfer.totals)}; what held it back is not decidable."
    return LimitVerdict(sentence, basis, advice)


def _without_waits(name: str, transfer: Transfer) -> LimitVerdict:
    """For datagrams, tcptrace's totals, and flows whose store holds no connections."""
    first, totals, moved = transfer.flows[0], transfer.totals, _moved(name, transfer.totals)
    if not first.shows_resends:
        if totals.loss_rate is not None:
            moved += (
                f" and lost {percent(totals.loss_rate)}" if totals.loss_rate else ", with no loss"
            )
        return LimitVerdict(f"{moved}.", *_DATAGRAM_BASES[first.protocol])
    if limit := transfer.limit:
        held = transfer.limit_shares[limit]
        sentence = _held_back(name, transfer, CAUSE_NAMES[limit], held)
        basis, advice = "the store holds only its flows' limits", "Ingest its capture again."
        return LimitVerdict(sentence, basis, advice, limit, held, "medium")
    basis, advice = "tcptrace's output shows no segments", "Give the capture, or -nS graphs."
    if not first.is_outline:
        basis, advice = "the store holds none of its waits", "Ingest its capture again."
    return LimitVerdict(f"{moved}; what held it back is not decidable.", basis, advice)
