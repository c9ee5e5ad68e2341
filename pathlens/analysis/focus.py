"""Which of many flows, and how much of a long one, a report looks at."""

from collections.abc import Sequence

from pathlens.diagnosis.calls import is_harmed
from pathlens.diagnosis.diagnosis import Diagnosis
from pathlens.diagnosis.verdict import LimitVerdict, TransferTotals, transfer_totals, verdict
from pathlens.features import Flow, Totals, Traffic, Transfer

#: As many as the colour-blind palette tells apart.
MOST_MAIN_FLOWS = 5
#: A transfer or flow with this share of the largest's data deserves a look of its own.
RIVAL_SHARE = 0.1
#: The timeline ends at a silence this many times as long as all the traffic.
LONGEST_SILENCE = 3
#: A transfer with this share of all the data is what the capture is about.
DOMINANT_SHARE = 0.8


def subject(traffic: Traffic) -> Transfer | None:
    """The transfer that gets a verdict: a call that the capture is about, or else the largest."""
    largest = next(iter(traffic.transfers), None)
    if largest is None:
        return None
    streams = (each for each in traffic.transfers if each.flows[0].protocol == "rtp")
    calls = [each for each in streams if is_call(each.flows[0], each.totals, traffic.totals)]
    sizeable = [call for call in calls if call.data_bytes >= RIVAL_SHARE * largest.data_bytes]
    return next(iter([*filter(is_harmed, calls), *sizeable]), largest)


def is_call(first: Flow | TransferTotals, own: Totals, everything: Totals) -> bool:
    """Whether these are RTP streams that last for most of the capture."""
    return first.protocol == "rtp" and 2 * own.duration_s >= everything.duration_s


def assess(
    traffic: Traffic, transfer: Transfer, diagnosis: Diagnosis | None
) -> tuple[TransferTotals, LimitVerdict]:
    totals = transfer_totals(traffic, transfer)
    nouns = {"tcp": "transfer", "quic": "transfer", "wireguard": "tunnel", "esp": "tunnel"}
    noun = nouns.get(totals.protocol, "stream")
    name = f"The {noun}" if dominates(totals, traffic.totals) else f"The largest {noun}"
    return totals, verdict(name, transfer, diagnosis)


def dominates(transfer: Totals, everything: Totals) -> bool:
    return transfer.data_bytes >= DOMINANT_SHARE * everything.data_bytes


def rivals(transfer: Transfer, transfers: Sequence[Transfer]) -> list[Transfer]:
    least_bytes = RIVAL_SHARE * transfer.data_bytes
    return [it for it in transfers if it is not transfer and it.data_bytes >= least_bytes]


def main_flows(own: Sequence[Flow], beside: Sequence[Flow]) -> list[Flow]:
    """The few that get a colour: the largest of the transfer's own, then any that rival them."""
    least_bytes = RIVAL_SHARE * max(flow.data_bytes for flow in own)
    others = [flow for flow in beside if flow.data_bytes >= least_bytes]
    ranked = {flow.id: flow for flow in (*largest_first(own), *largest_first(others))}
    return sorted([*ranked.values()][:MOST_MAIN_FLOWS], key=lambda flow: flow.id)


def around(own: Sequence[Flow], flows: Sequence[Flow], open_s: float) -> list[Flow]:
    """The flows that no long silence parts from the transfer. One would flatten every chart."""
    run: list[Flow] = []
    reached_s = 0.0
    for flow in sorted(flows, key=lambda flow: flow.start_s):
        if flow.start_s - reached_s > LONGEST_SILENCE * open_s:
            if flow.start_s > max(each.start_s for each in own):
                break
            if flow.start_s <= min(each.start_s for each in own):
                run = []
        run.append(flow)
        reached_s = max(reached_s, flow.start_s + flow.duration_s)
    return run


def listed(traffic: Traffic) -> list[Flow]:
    """Of too many, a quarter are those that lost the most and the rest are the largest."""
    largest = traffic.leading_flows
    lossy = traffic.largest(len(largest) // 4, "lost_segments > 0", by="lost_segments")
    ranked = {it.id: it for it in (*lossy, *largest)}
    return sorted([*ranked.values()][: len(largest)], key=lambda flow: flow.id)


def time_of_segment(flows: Sequence[Flow], count: int) -> float | None:
    """About when the flows have sent so many between them; None if they never do."""
    whole = Transfer(tuple(flows))
    segments = whole.totals.data_segments or 0
    if segments <= count:
        return None
    return whole.start_s + whole.totals.duration_s * count / segments


def largest_first(flows: Sequence[Flow]) -> list[Flow]:
    return sorted(flows, key=lambda flow: -flow.data_bytes)
