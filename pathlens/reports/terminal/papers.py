"""What `whatif` says beside its simulation: parallel links, closed forms and PERT's signal."""

from collections.abc import Iterator

from pathlens.replay import ClosedForms, ParallelLink, PertFluid, PertSignal, Splitting
from pathlens.wording import counted, harmless, number, percent

SIGNAL_VERDICTS = {
    "works": "would work",
    "misses-losses": "would not work",
    "false-alarms": "would not work",
    "always-on": "is always on",
    "inconclusive": "cannot be judged",
}


def split_notes(splitting: Splitting) -> Iterator[tuple[str, str]]:
    if splitting.source == "inferred" and splitting.baseline_method == "static":
        yield (
            "Paths",
            f"The streams' {len(splitting.links)} bottlenecks are taken to be parallel links, as"
            " ECMP or a bond leaves them: any flow could use any, and unseen flows are spread too."
            " If they are separate queues or customers instead, no splitting applies.",
        )
        return
    if splitting.source == "inferred":
        gap = number(splitting.links[-1].delay_ms)
        yield (
            "Paths",
            f"Packets are sprayed over paths {gap} ms apart. The capture cannot show what each"
            " could carry, and each is taken to have room for all; if not, give --links.",
        )
        return
    for link in splitting.links:
        yield "Link", _link(link)
    yield (
        "Replay",
        f"The captured flows are replayed over these links, as --split {splitting.baseline_method}"
        " in the row 'Replayed'. Gains are over that.",
    )


def _link(link: ParallelLink) -> str:
    loss = f", {percent(link.loss_rate)} loss" if link.loss_rate else ""
    figures = f"{number(link.capacity_mbps)} Mb/s, {number(link.delay_ms)} ms{loss}"
    return f"{harmless(link.name)}: {figures}"


def formula_notes(forms: ClosedForms) -> Iterator[tuple[str, str]]:
    if forms.mathis_mbps and forms.loss_event_rate:
        yield (
            "Formulas",
            f"Mathis {number(forms.mathis_mbps)} Mb/s, Padhye {number(forms.padhye_mbps)}, for"
            f" Reno at {number(forms.rtt_ms)} ms with a loss event in"
            f" {number(round(1 / forms.loss_event_rate))} segments",
        )
    else:
        yield "Formulas", "Mathis and Padhye need a loss rate, and the capture shows no loss."
    if laws := forms.hacker:
        streams = "/".join(str(law.streams) for law in laws)
        totals = (
            f"{name} {'/'.join(number(getattr(law, f'{name}_mbps')) for law in laws)}"
            for name in ("standard", "fractional", "combined")
        )
        yield "Hacker", f"Mb/s for {streams} streams: {', '.join(totals)}"
    else:
        yield "Hacker", "The square-root laws need systemic loss, and the capture shows none."
    yield "PERT", _fluid(forms.pert)


def _fluid(pert: PertFluid) -> str:
    first = "holds" if pert.theorem_1_holds else "does not hold"
    second = "needs a larger window"
    if pert.theorem_2_holds:
        second = f"holds with K = {pert.theorem_2_gain:.2g}, m = {pert.theorem_2_zero_per_s:.2g}"
    return (
        f"The fluid model of {counted(pert.flows, 'flow')} settles on a queue of"
        f" {number(pert.queue_delay_ms, 2)} ms. Theorem 1 {first}: stable up to an RTT of"
        f" {number(pert.theorem_1_max_rtt_ms)} ms, here {number(pert.rtt_ms)}."
        f" Theorem 2 (PI) {second}."
    )


def signal_note(signal: PertSignal) -> tuple[str, str]:
    text = f"PERT's signal {SIGNAL_VERDICTS[signal.verdict]}: {signal.reason}."
    # A signal that is always on warns of everything, so its efficiency would mislead.
    if signal.verdict != "always-on" and (
        signal.warned_losses or signal.unwarned_losses or signal.false_alarms
    ):
        text += (
            f" Efficiency {percent(signal.prediction_efficiency)},"
            f" false positives {percent(signal.false_positive_rate)},"
            f" false negatives {percent(signal.false_negative_rate)};"
            f" on for {percent(signal.on_share)} of samples."
        )
    return "Signal", text
