"""Mahimahi's shells: independent loss, and outages that lose everything."""

from pathlens.fit.export.job import Job, number

#: The bytes of one delivery opportunity in an mm-link trace.
_OPPORTUNITY_BYTES = 1504
#: Rarer loss outside bursts is not worth a shell of its own.
_NEGLIGIBLE_LOSS = 1e-6


def write(job: Job) -> str:
    path, shells, opportunities = job.path, _loss_shells(job), None
    if path.rate_mbps:
        opportunities = max(round(path.rate_mbps * 1e6 / (8 * _OPPORTUNITY_BYTES)), 1)
        queue = f" --uplink-queue=droptail --uplink-queue-args=packets={path.buffer_packets}"
        shells.insert(0, f'mm-link "$link" "$link"{queue if path.buffer_packets else ""} --')
    elif path.buffer_packets:
        job.caveats.append("The buffer is left out: Mahimahi has no queue without a rate.")
    if path.rtt_ms:
        shells.insert(0, f"mm-delay {round(path.rtt_ms / 2)}")
    return job.render("mahimahi.sh.j2", shells=shells, opportunities=opportunities)


def _loss_shells(job: Job) -> list[str]:
    machine = job.machine_in_time()
    bursts = machine.bursts()
    if bursts is None:
        return [f"mm-loss uplink {number(machine.loss_rate)}"]
    job.mention_lumping(machine)
    quiet = bursts.quiet_loss_probability
    off_s = bursts.length * (bursts.loss_probability - quiet) / (1 - quiet)
    if bursts.loss_probability < 1:
        job.caveats.append(
            f"Bursts of {number(1e3 * bursts.length, 3)} ms that lose "
            f"{number(100 * bursts.loss_probability, 3)}% became outages of "
            f"{number(1e3 * off_s, 3)} ms, as frequent and with the same loss rate."
        )
    job.caveats.append("Mahimahi cuts each outage to whole milliseconds, and takes no seed.")
    outages = f"mm-onoff uplink {number(bursts.interval - off_s)} {number(off_s)}"
    return [outages, f"mm-loss uplink {number(quiet)}"] if quiet > _NEGLIGIBLE_LOSS else [outages]
