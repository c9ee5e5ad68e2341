"""What a run is made of, in the shape of its JSON file. README.md explains every key."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, NotRequired, Required, TypedDict, get_args

from testbed.programs import LabError

Aqm = Literal["droptail", "red", "codel"]
SplitMethod = Literal["static", "bbh", "dch"]
SplitPolicy = Literal["even", "biased"]
CapturePoint = Literal["sender", "receiver"]
Route = list[str]

FIRST_PORT = 5001  # server ports from here are captured
FIRST_CROSS_PORT = 6000  # those from here are unseen cross traffic
ROUTER_KEYS = {"lanes", "split", "split_policy"}


class Link(TypedDict, total=False):
    delay_ms: float
    jitter_ms: float
    mbps: float
    buffer_packets: int
    aqm: Aqm
    class1_share: float
    loss: float
    gap_s: float
    gap_sd_s: float
    burst_s: float
    burst_loss: float
    police_mbps: float
    police_bytes: int
    hold_probability: float
    hold_ms: float
    lanes: list[str]
    split: SplitMethod
    split_policy: SplitPolicy


class Reroute(TypedDict):
    at_s: float
    forward: Route


class Flow(TypedDict, total=False):
    port: Required[int]
    forward: Required[Route]
    reverse: Required[Route]
    spray: list[Route]
    reroute: Reroute
    cc: str
    count: int
    start: float
    app_mbps: float
    rcvbuf: int
    download: bool
    web_mbps: float
    rtp: int
    mptcp: bool
    subflow: bool


class Clock(TypedDict):
    offset_s: float
    skew_ppm: float


class Scenario(TypedDict):
    seconds: float
    links: dict[str, Link]
    flows: list[Flow]
    seed: NotRequired[int]
    capture: NotRequired[list[CapturePoint]]
    receiver_clock: NotRequired[Clock]
    tso: NotRequired[bool]
    gro: NotRequired[bool]
    ipv6: NotRequired[bool]
    interface: NotRequired[str]
    snaplen: NotRequired[int]
    sysctl: NotRequired[list[str]]


def link_name(hop: str) -> str:
    """A hop is a link's name, followed by `:1` if the flow uses the link's second class."""
    return hop.removesuffix(":1")


def forward_routes(flow: Flow) -> list[Route]:
    later = [flow["reroute"]["forward"]] if "reroute" in flow else []
    return flow.get("spray", [flow["forward"]]) + later


def load(path: Path) -> Scenario:
    """Read a scenario file, or the scenario inside an answer key."""
    try:
        document = json.loads(path.read_bytes())
        scenario: Scenario = document.get("scenario", document)
        fault = next(faults(scenario), None)
    except (OSError, ValueError, TypeError, AttributeError) as error:
        fault = f"not a scenario ({error})"
    if fault:
        raise LabError(f"{path}: {fault}; testbed/README.md describes the format")
    return scenario


def faults(scenario: Scenario) -> Iterator[str]:
    """Mistakes that would otherwise give a run of some other network. Trust only the first."""
    yield from _key_faults(scenario, Scenario)
    if "receiver_clock" in scenario:
        yield from _key_faults(scenario["receiver_clock"], Clock)
    for point in set(scenario.get("capture", [])) - set(get_args(CapturePoint)):
        yield f"cannot capture at {point!r}"
    for setting in scenario.get("sysctl", []):
        if not setting.startswith("net."):
            yield f"sysctl {setting!r} would reach outside the namespaces"
    for link in scenario["links"].values():
        yield from _link_faults(link, scenario["links"])
    for flow in scenario["flows"]:
        yield from _key_faults(flow, Flow)
        if "reroute" in flow:
            yield from _key_faults(flow["reroute"], Reroute)
        for route in [*forward_routes(flow), flow["reverse"]]:
            yield from (f"no link {h!r}" for h in route if link_name(h) not in scenario["links"])


def _link_faults(link: Link, links: Mapping[str, Link]) -> Iterator[str]:
    yield from _key_faults(link, Link)
    for key, choices in {"aqm": Aqm, "split": SplitMethod, "split_policy": SplitPolicy}.items():
        if key in link and link.get(key) not in get_args(choices):
            yield f"unknown {key} {link.get(key)!r}"
    if link.keys() & ROUTER_KEYS:
        if len(link.get("lanes", [])) < 2 or link.keys() - ROUTER_KEYS:
            yield "a link that splits needs two or more lanes, and has no features of its own"
        for lane in link.get("lanes", []):
            if not links.get(lane, {}).get("mbps"):
                yield f"lane {lane!r} is not a link with a rate"


def _key_faults(given: Mapping[str, object], shape: Any) -> Iterator[str]:
    yield from (f"unknown key {key!r}" for key in given if key not in shape.__annotations__)
    yield from (f"missing key {key!r}" for key in sorted(shape.__required_keys__ - given.keys()))
