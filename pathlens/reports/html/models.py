"""A loss model as a state diagram, and as text to copy."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from pathlens.errors import PathlensError
from pathlens.exports import Export, export
from pathlens.fit import Machine, ModelFile, PathFit, Poisson
from pathlens.wording import duration, number, percent

#: The other targets' files are schedules of thousands of lines.
COPIED_TARGETS = ("netem", "ns3", "ns2")
#: Of the diagram, in its own units.
STATE_SPACING = 200
HALF_STATE_HEIGHT, LANE_HEIGHT, PORT_SPACING = 36, 22, 7


@dataclass(frozen=True)
class State:
    x: float
    title: str
    lines: tuple[str, ...]
    is_burst: bool = False


@dataclass(frozen=True)
class Jump:
    """An arrow from one state to another: above the row if it leads right, or else below.

    It runs in a lane of its own, and its label lies between two states, where no arrow turns.
    """

    source: int
    target: int
    from_x: float
    to_x: float
    #: Of its lane. Above the row it is negative.
    y: float
    label_x: float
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
    jumps: list[Jump] = []
    pairs = np.argwhere(process.jumps > 0.01).tolist()
    for source, target in sorted(pairs, key=lambda pair: abs(pair[1] - pair[0])):
        label = f"{number(float(process.flows[source, target]), 2)}{unit}"
        jumps.append(_jump(states, source, target, label, jumps))
    return states, jumps


def _jump(states: list[State], source: int, target: int, label: str, others: list[Jump]) -> Jump:
    """In the nearest lane that is free. A longer arrow leaves nearer its state's middle."""
    way = 1 if target > source else -1
    low, high = sorted((source, target))
    taken = {
        it.y
        for it in others
        if min(it.source, it.target) < high and max(it.source, it.target) > low
    }
    lanes = (-way * (HALF_STATE_HEIGHT + LANE_HEIGHT * lane) for lane in count(1))
    port = way * PORT_SPACING * (len(states) - (high - low))
    from_x, to_x = states[source].x, states[target].x
    y = next(y for y in lanes if y not in taken)
    return Jump(
        source, target, from_x + port, to_x - port, y, from_x + way * STATE_SPACING / 2, label
    )


def _state(machine: Machine, index: int) -> State:
    sojourn, is_burst = float(machine.mean_sojourns[index]), bool(machine.in_burst[index])
    lines = [f"loses {percent(float(machine.loss_probabilities[index]))}"]
    if not math.isfinite(sojourn):
        return State(STATE_SPACING * (index + 0.5), "Always", tuple(lines))
    lasts = f"{number(sojourn, 2)} packets" if machine.dwell == "packets" else duration(sojourn, 2)
    title = "Burst" if is_burst else "Quiet"
    return State(STATE_SPACING * (index + 0.5), title, (*lines, f"for {lasts}"), is_burst)


def exports(fit: PathFit, calibrated: ModelFile | None) -> Iterator[Export]:
    """Those that can express the model, with the calibrated path if that is the same one."""
    model_file = calibrated if calibrated and calibrated.model == fit.model else fit.model_file()
    assert model_file is not None
    for target in COPIED_TARGETS:
        try:
            yield export(model_file, target, path=model_file.path)
        except PathlensError:
            continue
