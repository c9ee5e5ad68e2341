"""The simulator when it is told the true path. No prediction can be expected to beat it."""

from dataclasses import replace
from statistics import fmean

from pathlens import Change
from pathlens.path.model import Discipline, PathModel, Stream, Topology
from pathlens.path.running import run_all
from pathlens.path.wiring import LossChain, Policer, Reordering, Steps
from pathlens.replay.calibration.links import WAIT_OVER_GAP
from testbed.draws.parts import PACKET_BITS
from testbed.draws.queues import SLOT_MS
from testbed.draws.whatif import RTP_PACKET_BITS
from testbed.lab.answers import Json
from testbed.scenario import RATE_STEP_S

RUNS = 8
#: HTB counts Ethernet's header, and pathlens does not.
IP_SHARE = 1500 / 1514
#: By qdisc: the simulator's nearest discipline, and Linux's default limit.
QUEUES: dict[str, tuple[Discipline, int]] = {
    "pie": ("pie", 1000),
    "codel": ("codel", 1000),
    "fq_codel": ("fq-codel", 10_240),
    "cake": ("fq-codel", 10_240),
}


def simulated_mbps(scenario: Json, options: list[str]) -> float:
    """The goodput of a composed transfer, with the change that these options of `whatif` name."""
    given = dict(zip(options[::2], options[1::2], strict=True))
    settings: Json = {"cc": given.get("--cc"), "streams": int(given.get("--streams", 0)) or None}
    changed = Change(**settings).apply(Topology.of(_path(scenario)))
    return fmean(it.goodput_mbps for it in run_all([(changed, Change(), n) for n in range(RUNS)]))


def _path(scenario: Json) -> PathModel:
    links, (own, *others) = scenario["links"], scenario["flows"]
    rtt_ms = sum(link["delay_ms"] for link in links.values())
    streams = (Stream(rtt_ms, window_bytes=own.get("rcvbuf")),)
    path = _with_queue(PathModel(scenario["seconds"], streams, 1, 1, cc=own["cc"]), links["neck"])
    for flow in others:
        path = _with_other(path, flow, links["back"])
    return _with_impairment(path, links["access"])


def _with_queue(path: PathModel, neck: Json) -> PathModel:
    if "qdisc" not in neck:
        packets, aqm = neck["buffer_packets"], neck["aqm"]
        return replace(path, capacity_mbps=neck["mbps"], buffer_packets=packets, aqm=aqm)
    kind, *words = neck["qdisc"].split()
    aqm, packets = QUEUES.get(kind) or ("droptail", int(words[-1]))
    path = replace(
        path,
        capacity_mbps=IP_SHARE * neck["mbps"],
        buffer_packets=packets,
        aqm=aqm,
        stack=replace(path.stack, ecn="ecn" in words),
        burst_bytes=neck.get("burst_bytes", 0),
        rate_factors=neck.get("rate_factors") and Steps(RATE_STEP_S, tuple(neck["rate_factors"])),
    )
    if kind != "netem":
        return path
    batch_bits, slot_ms = PACKET_BITS * int(words[words.index("packets") + 1]), fmean(SLOT_MS)
    mbps = batch_bits / slot_ms / 1e3
    return replace(path, capacity_mbps=mbps, batch_wait_ms=WAIT_OVER_GAP * slot_ms)


def _with_other(path: PathModel, flow: Json, back: Json) -> PathModel:
    if flow.get("download"):
        mbps, packets = back["mbps"], back["buffer_packets"]
        return replace(path, return_flows=1, return_mbps=mbps, return_buffer_packets=packets)
    if "rtp" in flow:
        mbps = flow["rtp"] * RTP_PACKET_BITS / 1e6
        return replace(path, background_mbps=mbps, background_pulses=False)
    if "web_mbps" in flow:
        return replace(path, short_flows_mbps=flow["web_mbps"])
    return replace(
        path,
        competing_flows=flow["count"],
        competing_cc=flow["cc"],
        others_from_s=flow.get("start", 0),
        others_until_s=flow.get("stop"),
    )


def _with_impairment(path: PathModel, link: Json) -> PathModel:
    if "loss" in link:
        return replace(path, loss=LossChain.independent(link["loss"]))
    if "gap_s" in link:
        bursts = LossChain.bursts(link["gap_s"], link["burst_s"], link["burst_loss"])
        return replace(path, loss=bursts)
    if "police_mbps" in link:
        return replace(path, policer=Policer(link["police_mbps"], link["police_bytes"]))
    if "hold_ms" in link:
        return replace(path, reordering=Reordering(link["hold_probability"], link["hold_ms"]))
    return path
