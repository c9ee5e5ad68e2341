"""What `whatif` says beside its simulation: parallel links, closed forms and PERT's signal."""

from collections.abc import Iterator

from pathlens.replay import (
    NOTICEABLE,
    ClosedForms,
    Effect,
    ParallelLink,
    PertFluid,
    PertSignal,
    Prediction,
    Splitting,
)
from pathlens.replay.prediction.verdicts import DELAY_CUT_MS
from pathlens.wording import counted, gain, harmless, number, percent

SIGNAL_VERDICTS = {
    "works": "would work",
    "misses-losses": "would not work",
    "false-alarms": "would not work",
    "always-on": "is always on",
    "inconclusive": "cannot be judged",
}
SPARING_VERDICTS = {
    "spares-others": "So it spares them",
    "no-difference": "So it does not clearly spare them",
    "costs-more": "So plain streams spare them more",
}


def cost(lost: float, bounds: tuple[float, float]) -> str:
    """What others lose. A gain of theirs counts as no loss."""
    if bounds[1] < NOTICEABLE:
        return "nothing"
    share, low, high = (round(100 * max(value, 0)) for value in (lost, *bounds))
    return f"{share}% ({low}-{high})"


def sparing_note(effect: Effect) -> tuple[str, str] | None:
    plain, lost, bounds = (
        effect.plain_streams,
        effect.competing_loss_share,
        effect.competing_loss_range,
    )
    if plain is None or lost is None or bounds is None:
        return None
    return "Sparing", (
        f"{effect.change.options} gives {gain(effect.gain)}, and others lose {cost(lost, bounds)}."
        f" With {counted(plain.streams, f'plain {plain.cc} stream')} that is {gain(plain.gain)} and"
        f" {cost(plain.competing_loss_share, plain.competing_loss_range)}."
        f" {SPARING_VERDICTS[plain.verdict]}."
    )


def hash_note(prediction: Prediction) -> tuple[str, str] | None:
    if prediction.hash_range_mbps is None:
        return None
    low, high = map(number, prediction.hash_range_mbps)
    return "Hash", (
        f"A static hash gives {number(prediction.goodput_mbps)} Mb/s on average. Each transfer is"
        f" dealt one, and 9 in 10 give from {low} to {high}."
    )


def split_notes(splitting: Splitting) -> Iterator[tuple[str, str]]:
    if splitting.source == "inferred" and splitting.baseline_method == "static":
        yield (
            "Paths",
            f"The streams' {len(splitting.links)} bottlenecks are taken to be parallel links, as"
            " ECMP or a bond leaves them: any flow could use any, and unseen flows are spread too."
            " If they are separate queues or customers instead, no splitting applies. A link that"
            " no stream took cannot show; if there is one, give --links.",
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


def formula_notes(forms: ClosedForms, baseline: Prediction) -> Iterator[tuple[str, str]]:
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
    yield "PERT", _fluid(forms.pert, baseline)


def _fluid(pert: PertFluid, baseline: Prediction) -> str:
    if baseline.queue_delay_ms < DELAY_CUT_MS:
        return "There is next to no queue for it to steady."
    usual = "With its usual settings the queue would"
    if baseline.competing_goodput_mbps is not None:
        usual = (
            f"It yields to loss-based rivals. If all {pert.flows} flows used it, the queue would"
        )
    if pert.is_steady:
        return f"{usual} settle at {number(pert.queue_delay_ms, 2)} ms and keep the link full."
    swings = f"{usual} swing, and may leave the link idle."
    if pert.steady is None:
        return f"{swings} No settings prevent that within this buffer."
    return f"{swings} To trade some delay for a full link, try {pert.steady.change.options}"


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
