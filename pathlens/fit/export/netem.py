"""Linux netem, whose models all step once a packet."""

import math

from pathlens.fit.export.job import PACKET_BYTES, Job, number
from pathlens.fit.models import Bernoulli, FourState
from pathlens.fit.models.file import PathSettings


def write(job: Job) -> str:
    return job.render("netem.sh.j2", settings=[*_path(job.path), _loss(job)])


def _loss(job: Job) -> str:
    model = job.model if isinstance(job.model, FourState) else job.two_states_in_packets()
    if isinstance(model, Bernoulli):
        name, values = "random", [model.loss_probability]
    elif isinstance(model, FourState):
        name, values = "state", [model.p13, model.p31, model.p32, model.p23, model.p14]
    else:
        losses = model.bad_loss_probability, model.good_loss_probability
        name, values = "gemodel", [model.good_to_bad, model.bad_to_good, *losses]
    return " ".join(["loss", name, *(f"{number(100 * value)}%" for value in values)])


def _path(path: PathSettings) -> list[str]:
    settings = []
    if path.rtt_ms:
        settings.append(f"delay {number(path.rtt_ms)}ms")
    if path.rate_mbps:
        settings.append(f"rate {number(path.rate_mbps)}mbit")
    # netem's limit counts the packets that it is delaying as well as those that are queued.
    delayed = (path.rate_mbps or 0) * (path.rtt_ms or 0) * 1e3 / (8 * PACKET_BYTES)
    if path.buffer_packets or delayed:
        # Without a known buffer, netem's own default stands in for it.
        settings.append(f"limit {math.ceil(delayed) + (path.buffer_packets or 1000)}")
    return settings
