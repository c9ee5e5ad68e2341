"""What harmed a call. Its rate is its own choice, so the questions are its loss and its delay."""

from collections.abc import Iterator, Sequence

from pathlens.detect import Sharing
from pathlens.diagnosis.verdict import LimitVerdict
from pathlens.features import Flow, Transfer
from pathlens.wording import counted, duration, listed, number, percent, protocol_name, rate

#: Codecs conceal less loss than this.
AUDIBLE_LOSS_RATE = 0.01
#: A third of the 150 ms from mouth to ear that a conversation bears (ITU-T G.114).
AUDIBLE_QUEUE_MS = 50.0
#: The jitter that a usual playout buffer absorbs.
AUDIBLE_JITTER_MS = 30.0


def is_harmed(call: Transfer) -> bool:
    return any(_harms(call))


def call_verdict(call: Transfer, sharing: Sharing) -> LimitVerdict:
    totals, harms = call.totals, list(_harms(call))
    ran = f"The call ran for {duration(totals.duration_s)}"
    if totals.loss_rate is None:
        return LimitVerdict(
            f"{ran}; what befell it on its way is not decidable.",
            "it was captured at its sender",
            "Capture at its receiver.",
        )
    measured = f"it lost {totals.lost_segments:,} of {counted(totals.data_segments or 0, 'packet')}"
    if not harms:
        is_timed = totals.queue_delay_ms is not None
        return LimitVerdict(f"{ran} with little loss{' or delay' if is_timed else ''}.", measured)
    causes = dict(_causes(call, sharing)) or {"nothing shows why": "Capture at both ends."}
    evidence, advice = "; ".join([measured, *causes]), " ".join(causes.values())
    return LimitVerdict(f"{ran}, harmed by {listed(harms)}.", evidence, advice)


def _harms(call: Transfer) -> Iterator[str]:
    """Delay and jitter are those of the worst stream, for which the others wait."""
    if (queue_ms := _queue_ms(call)) >= AUDIBLE_QUEUE_MS:
        yield f"{number(queue_ms, 2)} ms of queueing"
    if (call.totals.loss_rate or 0) >= AUDIBLE_LOSS_RATE:
        yield f"{percent(call.totals.loss_rate)} loss"
    if (jitter_ms := max(flow.jitter_ms or 0 for flow in call.flows)) >= AUDIBLE_JITTER_MS:
        yield f"{number(jitter_ms, 2)} ms of jitter"


def _queue_ms(call: Transfer) -> float:
    return max(flow.queue_delay_ms or 0 for flow in call.flows)


def _causes(call: Transfer, sharing: Sharing) -> Iterator[tuple[str, str]]:
    """The evidence for each, and its remedy. The streams may take different paths."""
    manage = "turn on fq_codel or CAKE at the bottleneck"
    shares = {
        flow.id: flow.systemic_share
        for flow in call.flows
        if flow.systemic_share is not None
        and (flow.lost_segments or 0) >= AUDIBLE_LOSS_RATE * (flow.data_segments or 1)
    }
    faulty = [str(flow_id) for flow_id, share in shares.items() if share > 1 / 2]
    if rival := _largest_rival(call.flows, sharing):
        named = f"flow {rival.id} ({protocol_name(rival.protocol)}, {rate(rival.goodput_mbps)})"
        yield f"it shares its queue with {named}", f"Slow that flow, or {manage}."
    elif policed := next((flow for flow in call.flows if flow.policer_mbps), None):
        allowed = rate(policed.policer_mbps)
        yield f"a policer allows it {allowed}", f"Keep the call's rate under {allowed}."
    elif _queue_ms(call) >= AUDIBLE_QUEUE_MS or len(faulty) < len(shares):
        yield "it passes a busy queue", f"Lower the call's rate, or {manage}."
    if faulty:
        yield (
            f"no full queue explains most of the loss of flow {listed(faulty)}",
            "For that loss, mend the link or add forward error correction.",
        )


def _largest_rival(own: Sequence[Flow], sharing: Sharing) -> Flow | None:
    """Of the flows that share a bottleneck with the call, and are no call themselves."""
    ids = {flow.id for flow in own}
    periods = [sharing.groups, *(period.groups for period in sharing.timeline)]
    groups = [group.flows for each in periods for group in each if ids.intersection(group.flows)]
    rivals = (
        flow
        for flow in sharing.flows
        if flow.protocol != "rtp" and any(flow.id in group for group in groups)
    )
    return max(rivals, key=lambda flow: flow.data_bytes, default=None)
