"""A loss model as a state diagram, and as text to copy."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pathlens.errors import PathlensError
from pathlens.exports import Export, export
from pathlens.fit import Machine, PathFit, Poisson
from pathlens.wording import duration, number, percent

#: The other targets' files are schedules of thousands of lines.
COPIED_TARGETS = ("netem", "ns3", "ns2")
#: Of the diagram, in its own units.
STATE_SPACING = 190


@dataclass(frozen=True)
class State:
    x: float
    title: str
    lines: tuple[str, ...]
    is_burst: bool = False


@dataclass(frozen=True)
class Jump:
    """An arc from one state to another: above the row if it leads right, or else below."""

    from_x: float
    to_x: float
    label: str


def diagram(fit: PathFit) -> tuple[list[State], list[Jump]]:
    assert fit.model is not None
    process = fit.model.process()
    if not isinstance(process, Machine):
        rule = (
            f"{number(process.rate_per_s)} faults/s"
            if isinstance(process, Poisson)
            else "Pareto gaps"
        )
        return [State(STATE_SPACING / 2, "Always", (rule, f"loses {percent(fit.loss_rate)}"))], []
    states = [_state(process, index) for index in range(len(process.jumps))]
    unit = " a packet" if process.dwell == "packets" else "/s"
    jumps = [
        Jump(states[a].x, states[b].x, f"{number(float(process.flows[a, b]), 2)}{unit}")
        for a, b in np.argwhere(process.jumps > 0.01)
    ]
    return states, jumps


def _state(machine: Machine, index: int) -> State:
    sojourn, is_burst = float(machine.mean_sojourns[index]), bool(machine.in_burst[index])
    lines = [f"loses {percent(float(machine.loss_probabilities[index]))}"]
    if not math.isfinite(sojourn):
        return State(STATE_SPACING * (index + 0.5), "Always", tuple(lines))
    lasts = f"{number(sojourn, 2)} packets" if machine.dwell == "packets" else duration(sojourn, 2)
    title = "Burst" if is_burst else "Quiet"
    return State(STATE_SPACING * (index + 0.5), title, (*lines, f"for {lasts}"), is_burst)


def exports(fit: PathFit) -> Iterator[Export]:
    """Those that can express the model."""
    model_file = fit.model_file()
    assert model_file is not None
    for target in COPIED_TARGETS:
        try:
            yield export(model_file, target)
        except PathlensError:
            continue
