"""What the experiments share: the era's TCP, and running each scenario on several seeds."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np
from scipy import stats

from pathlens.path.simulator import Outcome, simulate_all
from pathlens.path.wiring import CLASSIC, HEADER_BYTES, Jitter, Link, Wiring

Key = TypeVar("Key", bound=Hashable)

#: TCP as ns-2 ran it for these papers: an ACK for every segment, and a small initial window.
NS2 = replace(CLASSIC, ack_every=1, initial_window=2)
NS2_MSS_BYTES = 1000 - HEADER_BYTES
NS2_PACKET_BITS = 8000
SEEDS, CONFIDENCE = 5, 0.95


def way_back(delay_ms: float, bottleneck_mbps: float) -> Link:
    """The ACKs' path. A packet's time of jitter keeps phase from deciding who loses."""
    return Link(delay_ms=delay_ms, jitter=Jitter(NS2_PACKET_BITS / 1e3 / bottleneck_mbps))


def run_each(scenarios: Mapping[Key, Wiring], seeds: int = SEEDS) -> dict[Key, list[Outcome]]:
    runs = [replace(each, seed=seed) for each in scenarios.values() for seed in range(seeds)]
    outcomes = iter(simulate_all(runs))
    return {key: [next(outcomes) for _ in range(seeds)] for key in scenarios}


def estimate(by_seed: Iterable[float], form: str) -> str:
    """The mean, and half the width of Student's interval for it."""
    values = list(by_seed)
    half = stats.sem(values) * stats.t.ppf((1 + CONFIDENCE) / 2, len(values) - 1)
    mean = format(np.mean(values), form).removesuffix("%")
    return f"{mean}±{half:{form.removeprefix('+')}}"


def beside(ours: str, theirs: object) -> str:
    """Our figure, then the paper's in brackets."""
    return f"{ours} [{theirs}]"
