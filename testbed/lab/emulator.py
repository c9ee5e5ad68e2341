"""Python's side of linkemu: build it, write its configuration, read its log."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, get_args

from testbed.programs import output_of
from testbed.scenario import (
    FIRST_CROSS_PORT,
    Aqm,
    Flow,
    Link,
    Route,
    Scenario,
    SplitMethod,
    link_name,
)

SOURCES = Path(__file__).with_name("linkemu")
C_FLAGS = ("-O1", "-Wall", "-Wextra", "-D_GNU_SOURCE")
DEFAULT_BUFFER_PACKETS = 1000
MTU_BYTES = 1500
AQMS = (*get_args(Aqm), "kernel")  # as in linkemu.h


class Packet(NamedTuple):
    sent_s: float
    ended_s: float
    sequence: int  # the TCP sequence number, or the RTP timestamp
    payload_bytes: int
    waited_s: float
    fate: str  # delivered, congestion, systemic or policer
    lane: int = 0  # the parallel link that it took, counted from the best


class LinkTotals(NamedTuple):
    sent_packets: float
    dropped_packets: float
    waited_s: float
    utilisation: float  # between its first and last transmission


@dataclass(frozen=True)
class Log:
    packets: dict[int, list[Packet]]  # by server port
    links: list[LinkTotals]  # in the scenario's order
    duration_s: float  # of the captured flows together
    late_event_share: float


@cache
def _compiled() -> bytes:
    with TemporaryDirectory() as scratch:
        program = Path(scratch, "linkemu")
        output_of("gcc", *C_FLAGS, "-o", program, *sorted(SOURCES.glob("*.c")), "-lm")
        return program.read_bytes()


def install(program: Path) -> None:
    program.write_bytes(_compiled())
    program.chmod(0o755)


def configuration(scenario: Scenario) -> str:
    links = [_link_words(link) for link in scenario["links"].values()]
    splitters = [_splitter_words(link, scenario["links"]) for link in scenario["links"].values()]
    names = list(scenario["links"])
    routes = [words for flow in scenario["flows"] for words in _route_words(flow, names)]
    lines: list[list[float]] = [[len(links)], *links, *splitters, [len(routes)], *routes]
    return "".join(" ".join(map(str, words)) + "\n" for words in lines)


def _link_words(link: Link) -> list[float]:
    """In the order and units of `read_link` in link.c."""
    return [
        AQMS.index("kernel" if "qdisc" in link else link.get("aqm", "droptail")),
        link.get("buffer_packets", DEFAULT_BUFFER_PACKETS),
        link.get("class1_share", 0.5),
        link.get("mbps", 0) * 1e6,
        link.get("delay_ms", 0) / 1e3,
        link.get("jitter_ms", 0) / 1e3,
        link.get("hold_probability", 0),
        link.get("hold_ms", 0) / 1e3,
        link.get("loss", 0),
        link.get("burst_loss", 0),
        link.get("gap_s", 0),
        link.get("gap_sd_s", 0),
        link.get("burst_s", 0),
        link.get("police_mbps", 0) * 1e6,
        link.get("police_bytes", 0),
        link.get("mtu_bytes", MTU_BYTES),
    ]


def _splitter_words(link: Link, links: dict[str, Link]) -> list[float]:
    """In the order of `read_splitter` in routes.c."""

    def badness(lane: str) -> tuple[float, float]:
        return links[lane].get("loss", 0), links[lane].get("delay_ms", 0)

    lanes = sorted(link.get("lanes", []), key=badness)
    return [
        get_args(SplitMethod).index(link.get("split", "static")),
        int(link.get("split_policy", "biased") == "biased"),
        len(lanes),
        *map(list(links).index, lanes),
    ]


def _route_words(flow: Flow, names: list[str]) -> Iterator[list[float]]:
    """In the order of `read_routes` in routes.c."""

    def words(paths: list[Route], reverse: bool = False, from_s: float = 0) -> list[float]:
        captured = flow["port"] < FIRST_CROSS_PORT
        line = [flow["port"], int(reverse), int(captured), from_s, len(paths)]
        for path in paths:
            line.append(len(path))
            for hop in path:
                line += [names.index(link_name(hop)), int(hop.endswith(":1"))]
        return line

    yield words([flow["reverse"]], reverse=True)
    yield words(flow.get("spray", [flow["forward"]]))
    if reroute := flow.get("reroute"):
        yield words([reroute["forward"]], from_s=reroute["at_s"])


def parse_log(text: str) -> Log:
    packets: dict[int, list[Packet]] = defaultdict(list)
    links, duration_s, late_event_share = [], 0.0, 1.0
    for line in text.splitlines():
        match line.split():
            case ["packet", port, sent, ended, sequence, size, waited, fate, lane]:
                figures = float(sent), float(ended), int(sequence), int(size), float(waited)
                packets[int(port)].append(Packet(*figures, fate, int(lane)))
            case ["link", *totals]:
                links.append(LinkTotals(*map(float, totals)))
            case ["duration", seconds]:
                duration_s = float(seconds)
            case ["late", share]:
                late_event_share = float(share)
    return Log(dict(packets), links, duration_s, late_event_share)
