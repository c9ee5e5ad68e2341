"""A workload, a queue, a sender and one or two faults, each drawn on its own.

The key is a rerun without each fault.
"""

from collections.abc import Callable, Collection
from functools import partial
from typing import NamedTuple

from testbed.draws import queues
from testbed.draws.parts import Case, Dice, Family
from testbed.draws.programs import Service, calls, curl, proxied, scenario_of, stack
from testbed.scenario import Scenario

QUEUES = ("fifo", "fifo", "fq-codel", "pie", "shaper")
RUNS_PER_CHANGE = 2
#: A buffer is sized for at least this round trip.
SMALLEST_BUFFER_MS = 50
#: The causes that count as naming each fault.
FAULTS = {
    "server-time": "server-time",
    "distance": "round-trips slow-start handshake",
    "loss": "systemic-loss timeouts",
    "narrow-link": "congestion",
    "policer": "policer",
    "receive-window": "receive-window",
    "send-buffer": "send-buffer",
}
#: These also slow work that moves little data.
LIGHT_FAULTS = ("server-time", "distance", "loss")


class Workload(NamedTuple):
    #: Given the server's mean time for a request.
    service: Callable[[float], Service]
    requests_in_turn: float = 1
    is_heavy: bool = True
    uploads: bool = False


def _fetches(sizes_bytes: list[int], options: str) -> Callable[[float], Service]:
    sizes = ",".join(map(str, sizes_bytes))
    return partial(proxied, curl(options, f"https://$SERVER:$PORT/{{{sizes}}}"))


def _download(dice: Dice) -> Workload:
    return Workload(_fetches([dice.randint(2_000_000, 4_000_000)], "--http1.1"))


def _upload(dice: Dice) -> Workload:
    turns, size_bytes = dice.randint(1, 4), dice.randint(2_000_000, 4_000_000)
    return Workload(
        lambda think_s: calls(turns, size_bytes // turns, 100, f"--think-s {think_s}"),
        turns,
        uploads=True,
    )


def _queries(dice: Dice) -> Workload:
    sizes = [round(10 ** dice.uniform(2.5, 4.7)) for _ in range(dice.randint(20, 35))]
    return Workload(_fetches(sizes, dice.choice(["--http1.1", "--http2"])), len(sizes), False)


def _page(version: str, dice: Dice) -> Workload:
    sizes = [round(10 ** dice.uniform(3.7, 5.6)) for _ in range(dice.randint(20, 30))]
    at_once = dice.randint(4, 8)
    options = f"{version} --parallel --parallel-max {at_once}"
    return Workload(_fetches(sizes, options), len(sizes) / at_once)


WORKLOADS: dict[str, Callable[[Dice], Workload]] = {
    "download": _download,
    "upload": _upload,
    "queries": _queries,
    "page": partial(_page, "--http1.1"),
    "page-http2": partial(_page, "--http2"),
}


def _case(draw: Callable[[Dice], Workload], dice: Dice) -> Case:
    work, sysctl, kind = draw(dice), stack(dice), queues.QUEUES[dice.choice(QUEUES)]
    faults = dice.sample(list(FAULTS if work.is_heavy else LIGHT_FAULTS), dice.choice([1, 2, 2]))
    near_ms, far_ms = dice.between(15, 45), dice.between(120, 250)
    wide_mbps, narrow_mbps = dice.between(40, 80), dice.between(2.5, 6)
    think_s = round(dice.uniform(3, 8) / work.requests_in_turn, 3)
    loss = dice.between(0.01, 0.03) if work.is_heavy else dice.between(0.04, 0.07)
    police_mbps, police_bytes = dice.between(2, 5), dice.randint(30_000, 300_000)
    buffer_bytes, queue_seed = dice.randint(30_000, 60_000), dice.random()

    def with_faults(present: Collection[str]) -> Scenario:
        service = work.service(think_s if "server-time" in present else 0)
        for fault, setting, at_server in (
            ("receive-window", "tcp_rmem", work.uploads),
            ("send-buffer", "tcp_wmem", not work.uploads),
        ):
            if fault in present:
                small = f"{setting}=4096 {buffer_bytes} {buffer_bytes}"
                service = service.tuned(server=small) if at_server else service.tuned(client=small)
        delay_ms = (far_ms if "distance" in present else near_ms) / 2
        scenario = scenario_of(service, {"delay_ms": delay_ms}, sysctl)
        mbps = narrow_mbps if "narrow-link" in present else wide_mbps
        link = kind(Dice(queue_seed), mbps, far_ms if "distance" in faults else SMALLEST_BUFFER_MS)
        link["delay_ms"] = delay_ms
        if "loss" in present:
            link["loss"] = loss
        if "policer" in present:
            link |= {"police_mbps": police_mbps, "police_bytes": police_bytes}
        scenario["links"]["up" if work.uploads else "down"] = link
        return scenario

    # No capture tells how far a user will move a server, or which link they will buy.
    asked = {"distance": f"--rtt-ms {near_ms}", "narrow-link": f"--capacity-mbps {wide_mbps}"}
    changes = {asked.get(it, FAULTS[it]): with_faults(set(faults) - {it}) for it in faults}
    labels = {"faults": [FAULTS[it].split() for it in faults], "outcome": "completed"}
    return Case(with_faults(faults), labels, changes, runs_per_change=RUNS_PER_CHANGE)


#: Each family is one kind of workload.
FAMILIES: dict[str, Family] = {name: partial(_case, draw) for name, draw in WORKLOADS.items()}
