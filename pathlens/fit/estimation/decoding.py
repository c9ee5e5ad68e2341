"""When the bursts were: a chain's hidden state over time, given all the losses."""

from dataclasses import replace

import numpy as np

from pathlens.fit.estimation.chains import ChainFamily
from pathlens.fit.estimation.family import Model
from pathlens.fit.estimation.trace import Trace
from pathlens.fit.models.machine import Machine
from pathlens.fit.models.schedule import Schedule
from pathlens.fit.results import Burst, LossFit

#: The state is found at each loss, and at these shares of the packets between two losses.
_PROBES = np.array([0.03, 0.1, 0.5, 0.9, 0.97])
#: A burst outlasts a silence of this many mean lengths less than once in twenty times.
_SILENT_LENGTHS = 3


def decode(
    fit: LossFit, family: ChainFamily[Model], model: Model, trace: Trace, sent: Schedule
) -> LossFit:
    """The fit with its bursts: the stretches that are more likely in a burst state than not."""
    machine = model.process()
    assert isinstance(machine, Machine) and fit.burst_length_s
    probes = np.append(0, trace.lost + 1) + (_PROBES[:, None] * trace.gaps_packets).astype(np.int64)
    packets, states = family.states(model, trace, probes.ravel().clip(max=trace.packets - 1))
    time_s, probability = sent.time_of(packets), states[:, machine.in_burst].sum(axis=1)

    inside = np.flatnonzero(probability > 0.5)
    is_silent = (np.diff(packets[inside]) == 1) & (
        np.diff(time_s[inside]) > _SILENT_LENGTHS * fit.burst_length_s.value
    )
    breaks = np.flatnonzero((np.diff(inside) > 1) | is_silent) + 1
    bursts = []
    for rows in np.split(inside, breaks) if len(inside) else ():
        first, last = packets[rows[[0, -1]]].tolist()
        lost = trace.lost.searchsorted(last, "right") - trace.lost.searchsorted(first)
        from_s, until_s = time_s[rows[[0, -1]]].tolist()
        peak = float(probability[rows].max())
        bursts.append(Burst(from_s, until_s, last - first + 1, int(lost), peak))
    return replace(fit, bursts=tuple(bursts), state_time_s=time_s, burst_probability=probability)
