"""Simulated pairs of flows whose relation is known, over a wide range of paths."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from pathlib import Path

from pathlens.path.simulator import record
from pathlens.path.wiring import (
    CLASSIC,
    LINUX,
    Aqm,
    Capture,
    Connection,
    CrossTraffic,
    Jitter,
    Link,
    LossChain,
    Policer,
    Stack,
    Wiring,
)

#: How often each relation is drawn.
RELATIONS = {
    "shared": 28,
    "rtt-mismatch": 12,
    "disjoint": 28,
    "separate-queues": 8,
    "partial": 20,
    "uncongested": 4,
}
#: The right verdict on each kind of path that loses packets without a queue.
LOSSY = {
    "one policer": "shared",
    "a policer each": "false-shared",
    "common bursts of loss": "inconclusive",
}
AQMS: list[Aqm] = ["droptail", "droptail", "red", "codel"]
PACKET_MBIT = 0.012
#: The rivals that make a link a bottleneck arrive within this time.
ARRIVAL_S = 0.3

Span = tuple[float, float]


@dataclass(frozen=True)
class Setting:
    """The character of a path; the details are drawn from the seed."""

    rate_mbps: float = 10
    rtt_ms: float = 50
    duration_s: float = 20
    aqm: Aqm = "droptail"
    #: The mean of a long-tailed extra delay on each flow's first or last hop.
    jitter_ms: float = 0
    #: The range of the number of unseen bulk flows at each bottleneck.
    rivals: tuple[int, int] = (2, 5)
    #: Both bottlenecks are alike, and the two flows start within a round trip.
    twins: bool = False
    #: Both flows' ACKs wait in one congested queue.
    ack_queue: bool = False
    #: In a partly shared pair, the queue that only one flow passes comes first.
    extra_queue_first: bool = False
    controls: tuple[str, ...] = ("reno", "cubic")
    stack: Stack = LINUX
    capture: Capture = field(default_factory=Capture)


class Network:
    """A scenario under construction."""

    def __init__(self, setting: Setting, seed: int) -> None:
        self.setting, self.seed, self.dice = setting, seed, random.Random(seed)
        self.links: list[Link] = []
        self.captured: list[Connection] = []
        self.unseen: list[Connection] = []
        self.sources: list[CrossTraffic] = []
        self.back = [self.add(Link(delay_ms=setting.rtt_ms / 2))]
        self.ack_path = self.back
        if setting.ack_queue:
            self.ack_path = [self.bottleneck(rivals=2), *self.back]

    def add(self, link: Link) -> int:
        self.links.append(link)
        return len(self.links) - 1

    def bottleneck(
        self, rivals: int | None = None, classes: int = 1, busy_s: Sequence[Span] | None = None
    ) -> int:
        """A link and its unseen traffic, which with `busy_s` comes only in those spans."""
        setting = self.setting
        dice = random.Random(self.seed) if setting.twins else self.dice
        rate_mbps = setting.rate_mbps * dice.uniform(0.7, 1.4)
        bdp_packets = rate_mbps * setting.rtt_ms / 1e3 / PACKET_MBIT
        buffer_packets = max(15, round(bdp_packets * dice.uniform(0.5, 2)))
        if setting.aqm == "codel":
            buffer_packets = max(buffer_packets, 200)
        weights = [dice.uniform(1, 2) for _ in range(classes)]
        link = self.add(Link(rate_mbps, 0, buffer_packets, setting.aqm, class_weights=weights))
        for traffic_class in range(classes):
            count = rivals or dice.randint(*setting.rivals)
            if busy_s is None:
                self._crowd(link, count, traffic_class)
            for from_s, until_s in busy_s or ():
                for _ in range(count):
                    self._rival(link, 0, (from_s, from_s + ARRIVAL_S), until_s)
        return link

    def _crowd(self, link: int, rivals: int, traffic_class: int) -> None:
        setting, dice = self.setting, self.dice
        for _ in range(rivals):
            self._rival(link, traffic_class, (0, setting.duration_s / 20), None)
        if rivals:
            on_s, peak_mbps = setting.rtt_ms / 1e3 * dice.uniform(0.3, 3), setting.rate_mbps / 4
            self.sources.append(
                CrossTraffic([link], peak_mbps, on_s, 3 * on_s, None, 1000, traffic_class)
            )

    def _rival(self, link: int, traffic_class: int, start_s: Span, stop_s: float | None) -> None:
        setting, dice = self.setting, self.dice
        rival = Connection(
            [self._access(setting.rtt_ms * dice.uniform(0.15, 1)), link],
            self.back,
            dice.choice([cc for cc in setting.controls if cc != "bbr"] or ["cubic"]),
            stack=setting.stack,
            start_s=dice.uniform(*start_s),
            stop_s=stop_s,
            traffic_class=traffic_class,
            captured=False,
        )
        self.unseen.append(rival)

    def _access(self, delay_ms: float) -> int:
        """A fast link. Its slight jitter keeps flows from locking into phase."""
        packet_ms = 1e3 * PACKET_MBIT / self.setting.rate_mbps
        rate_mbps = self.setting.rate_mbps * self.dice.uniform(5, 40)
        return self.add(Link(rate_mbps, delay_ms, 100_000, jitter=Jitter(packet_ms / 4)))

    def capture(self, *necks: int, rtt_factor: float = 1, **options: object) -> None:
        """Add a captured flow through these bottlenecks."""
        setting, dice = self.setting, self.dice
        forward_ms = setting.rtt_ms * (rtt_factor * dice.uniform(0.93, 1.07) - 0.5)
        # Half of the seeds put the bottleneck next to the sender, and half anywhere on the path.
        before_ms = forward_ms * dice.choice([1, dice.random()]) * (self.seed % 2)
        hold_ms = dice.choice([0, setting.jitter_ms])
        jitter = Jitter(setting.jitter_ms, True, hold_ms) if setting.jitter_ms else None
        hops = [self._access(before_ms), *necks, self.add(Link(delay_ms=forward_ms - before_ms))]
        hops.insert(dice.choice([1, len(hops)]), self.add(Link(jitter=jitter)))
        latest_start_s = setting.rtt_ms / 1e3 if setting.twins else setting.duration_s / 20
        flow = Connection(
            hops,
            self.ack_path,
            dice.choice(setting.controls),
            stack=setting.stack,
            start_s=dice.uniform(0, latest_start_s),
        )
        self.captured.append(replace(flow, **options))  # type: ignore[arg-type]

    def write(self, path: Path) -> Path:
        flows = self.captured + self.unseen
        scenario = Wiring(self.setting.duration_s, self.links, flows, self.sources, self.seed)
        record(scenario, {path: self.setting.capture})
        return path


def pair(relation: str, setting: Setting, seed: int) -> Network:
    """Two captured flows. In a partly shared pair, the second has the extra queue."""
    network = Network(setting, seed)
    if relation == "uncongested":
        for _ in range(2):
            network.capture(app_mbps=setting.rate_mbps / 8)
        return network
    neck = network.bottleneck(classes=2 if relation == "separate-queues" else 1)
    network.capture(neck)
    if relation == "disjoint":
        network.capture(network.bottleneck())
    elif relation == "partial":
        necks = [neck, network.bottleneck(rivals=network.dice.randint(2, 5))]
        network.capture(*necks[:: -1 if setting.extra_queue_first else 1])
    elif relation == "separate-queues":
        network.capture(neck, traffic_class=1)
    else:
        is_far = relation == "rtt-mismatch"
        network.capture(neck, rtt_factor=network.dice.uniform(2, 4) if is_far else 1)
    return network


def moving(relations: dict[Span, str], setting: Setting, seed: int) -> Network:
    """Two captured flows whose bottleneck moves, as rivals come to one link and leave another.

    Their windows keep the flows from filling any link by themselves.
    """
    network = Network(setting, seed)

    def crowded_while(*kinds: str) -> int:
        spans = [span for span, relation in relations.items() if relation in kinds]
        return network.bottleneck(network.dice.randint(3, 5), busy_s=spans)

    common = crowded_while("shared", "partial")
    window_bytes = round(setting.rate_mbps / 4 * setting.rtt_ms * 125)
    for own in (crowded_while("disjoint"), crowded_while("disjoint", "partial")):
        network.capture(common, own, window_bytes=window_bytes)
    return network


def draw_moving(seed: int) -> tuple[dict[Span, str], Setting]:
    """Two to four stretches of 150 to 600 round trips, of which every other one is shared."""
    dice = random.Random(f"moving {seed}")
    rtt_ms = dice.uniform(20, 100)
    lengths_s = [dice.uniform(150, 600) * rtt_ms / 1e3 for _ in range(dice.randint(2, 4))]
    others, turn = ["disjoint", "disjoint", "partial", "uncongested"], dice.randint(0, 1)
    relations = {
        span: "shared" if index % 2 == turn else dice.choice(others)
        for index, span in enumerate(pairwise(accumulate(lengths_s, initial=0.0)))
    }
    setting = Setting(
        dice.uniform(8, 20) * 60 / rtt_ms,
        rtt_ms,
        sum(lengths_s),
        dice.choice(AQMS),
        jitter_ms=rtt_ms * dice.uniform(0.01, 0.05) if dice.random() < 0.2 else 0,
    )
    return relations, setting


def lossy(kind: str, seed: int) -> Network:
    """Two captured flows that lose packets and meet no queue; `kind` is one of `LOSSY`."""
    dice = random.Random(f"lossy {seed}")
    rate_mbps, rtt_ms = 10 ** dice.uniform(0, 1.2), dice.uniform(15, 120)
    setting = Setting(
        10 * rate_mbps,
        rtt_ms,
        min(40, 8 + 120 / rate_mbps),
        twins=dice.random() < 0.4,
        controls=dice.choice([("cubic",), ("reno",), ("cubic", "bbr")]),
    )
    network = Network(setting, seed)
    link = Link(policer=Policer(rate_mbps, 10 ** dice.uniform(3.9, 5.5)))
    if kind == "common bursts of loss":
        bursts = dice.uniform(0.3, 1.5), dice.uniform(0.02, 0.2), dice.uniform(0.2, 0.9)
        link = Link(loss=LossChain.bursts(*bursts))
    first = network.add(link)
    second = network.add(link) if kind == "a policer each" else first
    window_bytes = round(3 * rate_mbps * rtt_ms * 125)
    network.capture(first, window_bytes=window_bytes)
    network.capture(second, window_bytes=window_bytes, receiver_host=dice.choice([0, 3]))
    return network


def draw(seed: int, max_packets: int = 60_000) -> tuple[str, Setting]:
    """A relation and a path. Half are broadband paths; the rest span 1 Mb/s to 10 Gb/s."""
    dice = random.Random(f"draw {seed}")
    is_broadband = dice.random() < 0.5
    rate_mbps, rtt_ms = dice.uniform(6, 14), dice.uniform(24, 100)
    while not is_broadband:
        rate_mbps, rtt_ms = 10 ** dice.uniform(0, 4), 300 ** dice.random()
        if 8 < rate_mbps * rtt_ms / 1e3 / PACKET_MBIT < math.sqrt(10 * max_packets):
            break
    has_timestamps = is_broadband or dice.random() < 0.85
    at_receiver = has_timestamps and rtt_ms > 10 and dice.random() < 0.15
    setting = Setting(
        rate_mbps,
        rtt_ms,
        duration_s=min(40, max_packets * PACKET_MBIT / rate_mbps, 0.8 * rtt_ms),
        aqm=dice.choice(AQMS),
        jitter_ms=rtt_ms * dice.uniform(0.02, 0.12) if dice.random() < 0.2 else 0,
        rivals=(0, 0) if not is_broadband and dice.random() < 0.3 else (2, 6),
        twins=dice.random() < 0.3,
        ack_queue=has_timestamps and rtt_ms > 10 and dice.random() < 0.1,
        controls=dice.choice([("reno",), ("cubic",), ("reno", "cubic"), ("cubic", "cubic", "bbr")]),
        stack=CLASSIC if dice.random() < 0.3 else LINUX,
        capture=Capture(
            "receiver" if at_receiver else "sender",
            tsval_tick_ms=1.0 if has_timestamps else None,
            receiver_skew_ppm=dice.choice([0, dice.uniform(-100, 100)]),
        ),
    )
    return dice.choices(list(RELATIONS), list(RELATIONS.values()))[0], setting
