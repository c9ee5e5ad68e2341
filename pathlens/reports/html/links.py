"""Where a click leads: what static/view.js selects, zooms to and reveals."""

from typing import Any

from pathlens.analysis.findings import TransferFinding
from pathlens.analysis.results import Analysis
from pathlens.analysis.timeline import BRIEF_SHARE
from pathlens.diagnosis.conversation import Stall
from pathlens.diagnosis.diagnosis import Diagnosis
from pathlens.diagnosis.terms import Cause
from pathlens.features import Flow
from pathlens.reports import conversations
from pathlens.wording import endpoint

Link = dict[str, Any]

#: A finding is shown from this many round trips before it until twice as many after.
FINDING_RTTS = 5
USUAL_RTT_MS = 20


def conversation(it: Diagnosis) -> Link:
    client = [it.client, it.client_ports[0]] if it.connections == 1 else [it.client]
    return {
        "name": conversations.ends(it).replace("->", "→"),
        "ends": [client, [it.server, it.server_port]],
        "span": [it.start_s, it.start_s + it.duration_s],
        "reveal": f"conversation-{it.id}",
    }


def is_brief(analysis: Analysis, it: Diagnosis) -> bool:
    """Whether its waterfall is only a sliver of the time that is charted."""
    from_s, until_s = analysis.span_s
    return it.duration_s < BRIEF_SHARE * (until_s - from_s)


def flow(it: Flow) -> Link:
    return {"flows": [it.id], "span": [it.start_s, it.start_s + it.duration_s]}


def stall(it: Diagnosis, stalled: Stall) -> Link:
    return _connection(it, stalled.client_port, stalled.start_s, stalled.duration_s)


def cause(analysis: Analysis, it: Diagnosis | None, wanted: Cause) -> Link | None:
    """Its longest wait: in this conversation, or in the one that it cost most."""
    it = it or max(analysis.conversations, key=lambda each: each.seconds.get(wanted, 0.0))
    if wanted not in it.seconds:
        return None
    waits = analysis.waterfalls[it.id].waits
    lengths_s = (waits["until_s"] - waits["from_s"]) * (waits["cause"] == wanted)
    if not lengths_s.any():
        return conversation(it)
    longest = lengths_s.argmax()
    port, from_s = int(waits["client_port"][longest]), float(waits["from_s"][longest])
    return _connection(it, port, from_s, float(lengths_s[longest]))


def finding(analysis: Analysis, it: TransferFinding) -> Link:
    stalls = analysis.diagnosis.stalls if analysis.diagnosis else []
    reach_s = FINDING_RTTS * (analysis.totals.base_rtt_ms or USUAL_RTT_MS) / 1e3
    length_s = next((each.duration_s for each in stalls if each.start_s == it.time_s), reach_s)
    zoom = [it.time_s - reach_s, it.time_s + length_s + reach_s]
    return {"flows": [it.flow], "zoom": zoom, "reveal": f"sequence-{it.flow}"}


def plotted_first(analysis: Analysis) -> int:
    """The flow of the first finding, or else the largest."""
    found = [finding.flow for finding in analysis.findings[:1]]
    return max(analysis.main_flows, key=lambda flow: (flow.id in found, flow.data_bytes)).id


def selector(analysis: Analysis, it: Diagnosis) -> str:
    """For `--flow`: whichever end it has least in common with the other conversations."""
    server = conversations.server(it)
    own = [each for each in analysis.conversations if each.client == it.client]
    if it.connections == 1 and sum(it.client_ports[0] in each.client_ports for each in own) == 1:
        return endpoint(it.client, it.client_ports[0])
    same_server = sum(conversations.server(each) == server for each in analysis.conversations)
    return server if same_server <= len(own) else it.client


def _connection(it: Diagnosis, port: int, from_s: float, length_s: float) -> Link:
    return {
        "name": f"{endpoint(it.client, port)} → {conversations.server(it)}",
        "ends": [[it.client, port], [it.server, it.server_port]],
        "zoom": [from_s - length_s / 4, from_s + 1.25 * length_s],
        "reveal": f"conversation-{it.id}",
    }
