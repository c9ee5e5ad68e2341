"""One line of Linux netem, whose models all step once a packet."""

import math

from pathlens.exports.job import PACKET_BYTES, Job, number
from pathlens.fit.models import Bernoulli, FourState, GilbertElliott

ETHERNET_HEADER_BYTES = 14

NetemModel = Bernoulli | FourState | GilbertElliott


def write(job: Job) -> str:
    model = nearest_model(job)
    job.mention_one_link(as_loss=model)
    return job.render("netem.sh.j2", settings=[*_path(job), loss_setting(model)])


def nearest_model(job: Job) -> NetemModel:
    return job.model if isinstance(job.model, FourState) else job.two_states_in_packets()


def loss_setting(model: NetemModel) -> str:
    if isinstance(model, Bernoulli):
        name, values = "random", [model.loss_probability]
    elif isinstance(model, FourState):
        name, values = "state", [model.p13, model.p31, model.p32, model.p23, model.p14]
    else:
        losses = model.bad_loss_probability, model.good_loss_probability
        name, values = "gemodel", [model.good_to_bad, model.bad_to_good, *losses]
    return " ".join(["loss", name, *(f"{number(100 * value)}%" for value in values)])


def _path(job: Job) -> list[str]:
    path, settings = job.path, []
    if path.rtt_ms:
        settings.append(f"delay {number(path.rtt_ms)}ms")
    if path.rate_mbps:
        # netem times whole frames, and the path's rate counts IP bytes.
        settings.append(f"rate {number(path.rate_mbps)}mbit -{ETHERNET_HEADER_BYTES}")
    # netem's limit counts the packets that it is delaying as well as those that are queued.
    if delayed := (path.rate_mbps or 0) * (path.rtt_ms or 0) * 1e3 / (8 * PACKET_BYTES):
        limit = math.ceil(delayed) + job.scenario.topology.main.buffer_packets
        settings.append(f"limit {min(limit, 2**32 - 1)}")
    elif path.buffer_packets:
        settings.append(f"limit {path.buffer_packets}")
    return settings
