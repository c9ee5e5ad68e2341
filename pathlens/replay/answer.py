"""The what-if stage: calibrate, replay the baseline, then replay each change."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from pathlens.errors import UsageError
from pathlens.features import Flow, Traffic
from pathlens.replay import advice
from pathlens.replay.advice import Suggestion
from pathlens.replay.calibration import (
    Assumptions,
    Calibration,
    Findings,
    Observed,
    Withheld,
    calibrate,
)
from pathlens.replay.change import Change
from pathlens.replay.effort import BROAD, QUICK, THOROUGH
from pathlens.replay.path import PathModel
from pathlens.replay.prediction import Z_90, Effect, Ensemble, Prediction

MAX_CHANGES = 64
#: A baseline whose range misses the capture's goodput by this factor predicts nothing.
DECLINE_FACTOR = 2.0
#: Queueing delays agree if they are this close, whatever the range: clocks and jitter blur less.
QUEUE_SLACK_MS = 5.0
#: The doubt about goodput that a queueing delay outside its range adds, in the logarithm.
QUEUE_DOUBT = 0.05


@dataclass(frozen=True)
class WhatIf:
    #: The transfer that the answer is about: the largest over TCP.
    flows: list[Flow]
    #: Why nothing is predicted, and what to do about it.
    withheld: str | None = None
    observed: Observed | None = None
    path: Findings | None = None
    #: The replay without any change, to be held against `observed`.
    baseline: Prediction | None = None
    #: `loose` if the capture lies outside the baseline's range; every range is then widened.
    agreement: Literal["good", "loose", "poor"] | None = None
    #: One change fills `prediction` and several fill `sweep`. With none, `suggestions` ranks those
    #: worth trying and `sweep` varies the number of streams.
    prediction: Effect | None = None
    sweep: list[Effect] = field(default_factory=list)
    suggestions: list[Suggestion] = field(default_factory=list)
    #: How many other TCP transfers the input holds. `--flow` selects one of them.
    transfers_left_out: int = 0


def whatif(
    traffic: Traffic,
    changes: Change | Sequence[Change] = (),
    *,
    assume: Assumptions | None = None,
    quick: bool = False,
    seed: int = 0,
) -> WhatIf:
    """Predict what each change would do to the largest TCP transfer, or with none rank the options.

    `quick` spends under a second on simulation, and gives rougher figures.
    """
    changes = [changes] if isinstance(changes, Change) else list(changes)
    check_sweep_size(len(changes))
    transfers = [each for each in traffic.transfers if each.flows[0].protocol == "tcp"]
    if not transfers:
        return WhatIf(
            [], "the input holds no TCP transfer. Capture a bulk transfer of 10 s or more"
        )
    result = WhatIf(list(transfers[0].flows), transfers_left_out=len(transfers) - 1)
    effort = QUICK if quick else THOROUGH if len(changes) == 1 else BROAD
    try:
        calibration = calibrate(traffic, result.flows, assume or Assumptions(), effort, seed)
    except Withheld as reason:
        return replace(result, withheld=str(reason))
    ensemble = Ensemble(calibration.members, effort, seed)
    result, doubt = _compare(
        result, calibration, ensemble.baseline, is_assumed=assume not in (None, Assumptions())
    )
    if result.withheld:
        return result
    if not changes:
        return _survey(result, calibration.path, ensemble, doubt)
    effects = ensemble.effects(changes, doubt)
    return (
        replace(result, prediction=effects[0])
        if len(effects) == 1
        else replace(result, sweep=effects)
    )


def check_sweep_size(count: int) -> None:
    if count > MAX_CHANGES:
        raise UsageError(
            f"A sweep holds at most {MAX_CHANGES} settings, not {count:,}. List fewer: 1,2,4,8."
        )


def _compare(
    result: WhatIf, calibration: Calibration, baseline: Prediction, is_assumed: bool
) -> tuple[WhatIf, float]:
    """Sets the baseline beside the capture, and returns the doubt that their difference casts."""
    observed = calibration.observed
    result = replace(result, observed=observed, path=calibration.findings, baseline=baseline)
    low_mbps, high_mbps = baseline.goodput_range_mbps
    outside = max(low_mbps / observed.goodput_mbps, observed.goodput_mbps / high_mbps)
    if outside > DECLINE_FACTOR:
        remedy = (
            "Check the --assume settings"
            if is_assumed
            else "Add what you know of the path with --assume"
        )
        reason = (
            f"the replay gives {baseline.goodput_mbps:,.3g} Mb/s where the capture shows"
            f" {observed.goodput_mbps:,.3g}, so something that matters is not modelled. {remedy},"
            " or pick a steady stretch with --from and --until"
        )
        return replace(result, agreement="poor", withheld=reason), math.inf
    doubt = 0.0
    if outside > 1:
        doubt = abs(math.log(max(baseline.goodput_mbps, low_mbps) / observed.goodput_mbps)) / Z_90
    low_ms, high_ms = baseline.queue_delay_range_ms
    delay_ms = observed.queue_delay_ms
    if delay_ms is not None and not low_ms - QUEUE_SLACK_MS <= delay_ms <= high_ms + QUEUE_SLACK_MS:
        doubt = math.hypot(doubt, QUEUE_DOUBT)
    return replace(result, agreement="loose" if doubt else "good"), doubt


def _survey(result: WhatIf, path: PathModel, ensemble: Ensemble, doubt: float) -> WhatIf:
    """Ranks the changes worth trying, and sweeps the number of streams."""
    candidates = list(advice.candidates(path, ensemble.baseline, result.flows[0].dst))
    sweep = [Change(streams=count) for count in advice.stream_counts(path, ensemble.baseline)]
    changes = list(dict.fromkeys([*sweep, *(change for _, change in candidates)]))
    effects = dict(zip(changes, ensemble.effects(changes, doubt), strict=True))
    suggestions = [replace(each, prediction=effects[change]) for each, change in candidates]
    return replace(
        result, sweep=[effects[change] for change in sweep], suggestions=advice.rank(suggestions)
    )
