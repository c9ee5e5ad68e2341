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

DNS_PORT = 53  # captured too
KEY_LOG = "keys.log"  # a command that writes /job/keys.log leaves it beside the captures
FIRST_PORT = 5001  # server ports from here are captured
FIRST_CROSS_PORT = 6000  # those from here are unseen cross traffic
RATE_STEP_S = 0.5  # how long each of a link's `rate_factors` holds
SENDERS = ("pert", "fractional")  # the congestion controls of senders/
SHAPER_KEYS = {"qdisc", "burst_bytes", "rate_factors"}
EMULATED_QUEUE_KEYS = {"aqm", "buffer_packets", "class1_share"}
ROUTER_KEYS = {"lanes", "split", "split_policy"}


class Link(TypedDict, total=False):
    delay_ms: float
    jitter_ms: float
    mbps: float
    buffer_packets: int
    aqm: Aqm
    class1_share: float
    qdisc: str
    burst_bytes: int
    rate_factors: list[float]
    mtu_bytes: int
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
    stop: float
    app_mbps: float
    rcvbuf: int
    download: bool
    web_mbps: float
    rtp: int
    mptcp: bool
    subflow: bool
    server: str
    client: str


class Clock(TypedDict):
    offset_s: float
    skew_ppm: float


class SenderSettings(TypedDict, total=False):
    """The variables of senders/Makefile."""

    PERT_MIN_MS: float
    PERT_MAX_MS: float
    PERT_PROBABILITY: float
    PERT_DECREASE: float
    DIVISOR: int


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
    guest: NotRequired[bool]
    programs: NotRequired[list[str]]
    senders: NotRequired[SenderSettings]


def link_name(hop: str) -> str:
    """A hop is a link's name, followed by `:1` if the flow uses the link's second class."""
    return hop.removesuffix(":1")


def forward_routes(flow: Flow) -> list[Route]:
    later = [flow["reroute"]["forward"]] if "reroute" in flow else []
    return flow.get("spray", [flow["forward"]]) + later


def senders_of(scenario: Scenario) -> list[str]:
    return [name for name in SENDERS if any(flow.get("cc") == name for flow in scenario["flows"])]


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
    yield from _guest_faults(scenario)


def _guest_faults(scenario: Scenario) -> Iterator[str]:
    """On this machine a command would run as root, and a sender would enter its kernel."""
    has_commands = any(flow.keys() & {"server", "client"} for flow in scenario["flows"])
    if (has_commands or senders_of(scenario)) and not scenario.get("guest"):
        yield 'commands, PERT and fractional streams run only with "guest": true'
    yield from _key_faults(scenario.get("senders", {}), SenderSettings)
    if not all(isinstance(it, int | float) for it in scenario.get("senders", {}).values()):
        yield "the senders' settings must be numbers"


def _link_faults(link: Link, links: Mapping[str, Link]) -> Iterator[str]:
    yield from _key_faults(link, Link)
    for key, choices in {"aqm": Aqm, "split": SplitMethod, "split_policy": SplitPolicy}.items():
        if key in link and link.get(key) not in get_args(choices):
            yield f"unknown {key} {link.get(key)!r}"
    if link.keys() & SHAPER_KEYS:
        if not link.keys() >= {"qdisc", "mbps"}:
            yield "a queue of the kernel's needs both `qdisc` and `mbps`"
        for key in link.keys() & EMULATED_QUEUE_KEYS:
            yield f"{key!r} does not apply beside `qdisc`"
    if link.keys() & ROUTER_KEYS:
        if len(link.get("lanes", [])) < 2 or link.keys() - ROUTER_KEYS:
            yield "a link that splits needs two or more lanes, and has no features of its own"
        for lane in link.get("lanes", []):
            if not links.get(lane, {}).get("mbps") or "qdisc" in links[lane]:
                yield f"lane {lane!r} is not a link with a rate and an emulated queue"


def _key_faults(given: Mapping[str, object], shape: Any) -> Iterator[str]:
    yield from (f"unknown key {key!r}" for key in given if key not in shape.__annotations__)
    yield from (f"missing key {key!r}" for key in sorted(shape.__required_keys__ - given.keys()))
