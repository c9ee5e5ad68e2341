"""A change's gain, beside its cost and what the capture left untested."""

from collections.abc import Iterator

from pathlens import wording
from pathlens.replay import NOTICEABLE, Effect, Prediction, WhatIf
from pathlens.replay.prediction.verdicts import DELAY_CUT_MS
from pathlens.reports import summary
from pathlens.wording import duration, number, percent, rate, share

#: By a suggestion's name, for a reader who knows neither the papers nor the jargon.
EXPLANATIONS = {
    "bbr": "a sender that does not slow for loss",
    "codel": "a queue that drops early",
    "pert": "a sender that slows as delay rises",
    "fractional": "streams that together push like one",
    "combined": "one normal stream and gentle others",
    "fq-codel": "a short queue for each flow",
    "bbh": "moves buckets of flows between paths",
    "nh": "sends each packet where there is room",
    "reno": "a window for each subflow",
    "lia": "subflows that together push like one flow",
    "macroflow": "all streams at one rate",
    "dch": "moves whole flows between paths",
}
#: Loss counts as a cost once it has risen by this factor and by this much.
LOSS_FACTOR, LEAST_ADDED_LOSS = 1.5, 0.005
#: A smaller cost to other flows is within the noise of a short replay.
NOTABLE_COST = 0.1


def promise(effect: Effect, whatif: WhatIf) -> str:
    """The figure that it improves: for requests and answers, the time that they take."""
    if not whatif.turns or effect.verdict == "less-delay":
        return summary.predicted(effect)
    low, high = (duration(it, 2) for it in effect.duration_range_s)
    return f"takes {duration(effect.duration_s, 2)} ({low} to {high})"


def gain(effect: Effect) -> str:
    change = wording.gain(effect.gain)
    return f"perhaps {change}" if effect.verdict == "uncertain" else change


def costs(effect: Effect, whatif: WhatIf) -> Iterator[str]:
    """Against the capture and the replay alike, so that the replay's own error is no cost."""
    observed, baseline = whatif.observed, whatif.baseline
    assert observed and baseline
    if effect.verdict == "less-delay" and effect.gain < 1 - NOTICEABLE:
        yield f"{share(1 - effect.gain)} less goodput"
    added_ms = effect.queue_delay_ms - max(observed.queue_delay_ms or 0, baseline.queue_delay_ms)
    if added_ms >= DELAY_CUT_MS:
        yield f"adds {number(added_ms, 2)} ms of delay"
    loss_rate = max(observed.loss_rate or 0, baseline.loss_rate)
    if effect.loss_rate > max(LOSS_FACTOR * loss_rate, loss_rate + LEAST_ADDED_LOSS):
        yield f"loss rises to {percent(effect.loss_rate)}"
    if (effect.competing_loss_share or 0) >= NOTABLE_COST and effect.competing_loss_range:
        would = "" if effect.competing_goodput_mbps else "would "
        low, high = (share(max(lost, 0)) for lost in effect.competing_loss_range)
        yield f"others {would}lose {share(effect.competing_loss_share)} ({low} to {high})"


def untested(effect: Effect, whatif: WhatIf) -> Iterator[str]:
    paths = [it for it in (whatif.path, *whatif.other_paths) if it]
    tested_mbps = sum(it.capacity_at_least_mbps or it.capacity_mbps.value for it in paths)
    is_unfilled = any(it.capacity_at_least_mbps for it in paths)
    if is_unfilled and effect.goodput_mbps > (1 + NOTICEABLE) * tested_mbps:
        yield f"rates above {rate(tested_mbps)}"
    fills_queue = (
        whatif.baseline and effect.queue_delay_ms > whatif.baseline.queue_delay_ms + DELAY_CUT_MS
    )
    if fills_queue and any(it.buffer_packets.source == "assumed" for it in paths):
        yield "the buffer's size"


def widest_mbps(whatif: WhatIf) -> float:
    """The end of the axis that all range bars share."""
    predictions = [whatif.baseline, *(each.prediction for each in whatif.suggestions)]
    ends = [each.goodput_range_mbps[1] for each in predictions if each]
    return 1.03 * max(*ends, whatif.observed.goodput_mbps if whatif.observed else 0.0, 1e-6)


def splitting(whatif: WhatIf) -> Iterator[tuple[str, Prediction, str]]:
    """Each method's title, prediction and verdict, after the capture's own."""
    assert whatif.baseline is not None
    yield "As captured", whatif.baseline, ""
    for each in whatif.suggestions:
        if each.prediction and each.prediction.change.split:
            yield each.title, each.prediction, each.prediction.verdict
