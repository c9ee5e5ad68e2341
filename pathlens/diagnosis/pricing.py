"""Adds to diagnoses the fixes that need a replay."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from pathlens.diagnosis.diagnosis import OUTAGE_S, Diagnosis, diagnose
from pathlens.diagnosis.fixes import Fix
from pathlens.diagnosis.terms import RATE_CAUSES, Cause
from pathlens.features import Flow, Traffic, Transfer
from pathlens.features.transfers import find_transfers

if TYPE_CHECKING:
    from pathlens.replay import Mended

#: Each takes about half a second. Conversations that ran side by side share one.
MOST_REPLAYS = 3
#: The most pressing conversations are priced, up to this many.
MOST_PRICED = 12
#: A cause is priced if it took this share of the waiting.
PRICED_SHARE = 0.05
#: A conversation is replayed from at most so many of the largest flows between its hosts.
MOST_FLOWS = 1000

_Hosts = tuple[str, str]


def causes_to_replay(talk: Diagnosis | None) -> list[Cause]:
    """None unless a fault sets its rate, or delays connections that run side by side."""
    if talk is None or talk.has_failed or talk.waited_s < OUTAGE_S / 2:
        return []
    overlaps = talk.connections > 1 and "server-time" in talk.faults
    if not (overlaps or RATE_CAUSES.intersection(talk.faults) - {"congestion"}):
        return []
    least_s = PRICED_SHARE * talk.waited_s
    return [cause for cause, seconds in talk.seconds.items() if seconds >= least_s]


def priced(
    traffic: Traffic,
    talks: Sequence[Diagnosis],
    known: Mapping[str, Mended],
    most_replays: int = MOST_REPLAYS,
) -> list[Diagnosis]:
    """`talks` come most pressing first. `known` is what a replay of the same traffic has found."""
    replays = [known] if known else []
    found = list(talks)
    wanted = [place for place, talk in enumerate(talks) if causes_to_replay(talk)][:MOST_PRICED]
    between = _flows_between(traffic, {_hosts(talks[place]) for place in wanted})
    for place in wanted:
        talk = talks[place]
        flows, transfer = _flows_of(talk, between[_hosts(talk)])
        ids = {flow.id for flow in flows}
        mended = next((own for own in replays if _covers(own, ids)), None)
        if mended is None and transfer and most_replays:
            causes = {cause for other in wanted for cause in causes_to_replay(talks[other])}
            # Imported here, since most conversations need no replay.
            from pathlens.replay import mend_causes

            mended = mend_causes(traffic, transfer.flows, causes)
            replays.append(mended)
            most_replays -= 1
        fixes = (
            Fix(cause, *mended[cause].duration_of(ids, talk.duration_s))
            for cause in causes_to_replay(talk)
            if mended and cause in mended
        )
        found[place] = diagnose(talk, [_allowing_for_overlap(fix, talk) for fix in fixes])
    return found


def _allowing_for_overlap(fix: Fix, talk: Diagnosis) -> Fix:
    """A replay has a slow server take one request at a time, so all the time saved is gained.

    If it held others while it sent, quicker sending only lengthens its pauses. Headers do not say
    which it did, so the range spans both.
    """
    if not (talk.may_overlap and "server-time" in talk.faults and fix.cause in RATE_CAUSES):
        return fix
    least_s = min(fix.duration_range_s or [fix.duration_s])
    return Fix(fix.cause, (fix.duration_s + talk.duration_s) / 2, (least_s, talk.duration_s))


def _covers(mended: Mapping[str, Mended], ids: set[int]) -> bool:
    return any(ids.intersection(replayed.flows) for replayed in mended.values())


def _is_upward(talk: Diagnosis) -> bool:
    return talk.clues.directions["client"].data_bytes > talk.clues.directions["server"].data_bytes


def _hosts(talk: Diagnosis) -> _Hosts:
    """The sender of most of its data, and the receiver."""
    return (talk.client, talk.server) if _is_upward(talk) else (talk.server, talk.client)


def _flows_between(traffic: Traffic, hosts: Collection[_Hosts]) -> dict[_Hosts, list[Flow]]:
    ranked = f"""SELECT id FROM {traffic.flow_rows}
        WHERE protocol = 'tcp' AND (src, dst) IN (SELECT (unnest(?), unnest(?)))
        QUALIFY row_number() OVER (
            PARTITION BY src, dst ORDER BY data_bytes DESC, id
        ) <= {MOST_FLOWS}"""
    ends = [list(each) for each in zip(*hosts, strict=True)]
    flows = traffic.flows_where(f"id IN ({ranked})", ends) if hosts else []
    return {pair: [flow for flow in flows if (flow.src, flow.dst) == pair] for pair in hosts}


def _flows_of(talk: Diagnosis, between: Sequence[Flow]) -> tuple[list[Flow], Transfer | None]:
    """Its own of the flows between its hosts, and the transfer that the largest is part of."""
    ports, is_upward = set(talk.client_ports), _is_upward(talk)
    own = [it for it in between if (it.src_port if is_upward else it.dst_port) in ports]
    largest = max(own, key=lambda flow: flow.data_bytes, default=None)
    return own, next((each for each in find_transfers(between) if largest in each.flows), None)
