"""Mahimahi's shells: independent loss, and outages that lose everything."""

import math

from pathlens.exports.job import Job, number
from pathlens.fit import Bernoulli, LossModel, Mmpp

#: The bytes of one delivery opportunity in an mm-link trace.
_OPPORTUNITY_BYTES = 1504
#: Rarer loss outside bursts is not worth a shell of its own.
_NEGLIGIBLE_LOSS = 1e-6
#: The step of Mahimahi's clock.
_TICK_S = 1e-3
#: Rounding the round trip by more than this share is worth a caveat.
_NOTICED_SHARE = 0.05


def write(job: Job) -> str:
    path, opportunities = job.path, None
    model, shells = _loss_shells(job)
    job.mention_one_link(as_loss=model)
    if path.rate_mbps:
        opportunities = max(round(path.rate_mbps * 1e6 / (8 * _OPPORTUNITY_BYTES)), 1)
        queue = f" --uplink-queue=droptail --uplink-queue-args=packets={path.buffer_packets}"
        shells.insert(0, f'mm-link "$link" "$link"{queue if path.buffer_packets else ""} --')
    elif path.buffer_packets:
        job.caveats.append("The buffer is left out: Mahimahi has no queue without a rate.")
    if path.rtt_ms:
        delay_ms = round(path.rtt_ms / 2)
        shells.insert(0, f"mm-delay {delay_ms}")
        if not math.isclose(2 * delay_ms, path.rtt_ms, rel_tol=_NOTICED_SHARE):
            job.caveats.append(
                f"The round trip of {number(path.rtt_ms, 3)} ms became {2 * delay_ms} ms: Mahimahi"
                " delays each way by whole milliseconds."
            )
    return job.render("mahimahi.sh.j2", shells=shells, opportunities=opportunities)


def _loss_shells(job: Job) -> tuple[LossModel, list[str]]:
    """The model that the shells run, and their commands."""
    machine = job.machine_in_time()
    bursts = machine.bursts()
    if bursts is None:
        return Bernoulli(min(machine.loss_rate, 1)), [f"mm-loss uplink {number(machine.loss_rate)}"]
    job.mention_lumping(machine)
    quiet = bursts.quiet_loss_probability
    off_s = bursts.length * (bursts.loss_probability - quiet) / (1 - quiet)
    on_s = bursts.interval - off_s
    if bursts.loss_probability < 1:
        job.caveats.append(
            f"Bursts of {number(1e3 * bursts.length, 3)} ms that lose "
            f"{number(100 * bursts.loss_probability, 3)}% became outages of "
            f"{number(1e3 * off_s, 3)} ms, as frequent and with the same loss rate."
        )
    # A period that is cut to nothing does not happen, so the others are fewer and longer.
    stretch = 1 + _TICK_S / off_s
    job.caveats.append(
        "Mahimahi takes no seed, and counts whole milliseconds: the loss rate is kept, with "
        f"outages of {number(1e3 * stretch * off_s, 3)} ms on average."
    )
    shells = [f"mm-onoff uplink {number(_before_cutting(on_s))} {number(_before_cutting(off_s))}"]
    if quiet > _NEGLIGIBLE_LOSS:
        shells.append(f"mm-loss uplink {number(quiet)}")
    return Mmpp.two_state(stretch * on_s, stretch * off_s, 1.0, quiet), shells


def _before_cutting(mean_s: float) -> float:
    """The mean of exponential times that have this mean once they are cut to whole ticks."""
    return _TICK_S / math.log1p(_TICK_S / mean_s)
