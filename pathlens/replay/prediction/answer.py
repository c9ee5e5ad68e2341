"""The what-if stage: calibrate, replay the baseline, then replay each change."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from pathlens import detect
from pathlens.errors import UsageError
from pathlens.features import Flow, Traffic, Transfer
from pathlens.replay.calibration import (
    Assumptions,
    Calibration,
    Observed,
    PathEstimates,
    Withheld,
    calibrate,
)
from pathlens.replay.calibration.splitting import NO_LINKS, Splitting
from pathlens.replay.calibration.streams import observe
from pathlens.replay.calibration.workload import over_links, workload
from pathlens.replay.formulas.closed_forms import ClosedForms, closed_forms
from pathlens.replay.formulas.pert_signal import PertSignal, pert_signal
from pathlens.replay.prediction import advice
from pathlens.replay.prediction.advice import Suggestion
from pathlens.replay.prediction.change import Change
from pathlens.replay.prediction.ensemble import Z_90, Effect, Ensemble, Prediction
from pathlens.replay.prediction.links_file import check_links
from pathlens.replay.simulation.effort import BROAD, QUICK, THOROUGH, Effort
from pathlens.replay.simulation.parallel import ParallelLink
from pathlens.replay.simulation.path import PathModel
from pathlens.replay.simulation.runs import TooLargeError
from pathlens.replay.simulation.scenario import SplitMethod

MAX_CHANGES = 64
#: A suggested selection names no more flows than fit a few lines.
MOST_NAMED_FLOWS = 16
#: Hacker's laws are given for these numbers of streams when none is asked for.
FORMULA_STREAMS = (1, 4, 16)
#: A baseline whose range misses the capture's goodput by this factor predicts nothing.
DECLINE_FACTOR = 2.0
#: A range that spans this factor would agree with any capture, so its mean is compared instead.
VAGUE_FACTOR = 10.0
#: Queueing delays agree if they are this close, whatever the range: clocks and jitter blur less.
QUEUE_SLACK_MS = 5.0
#: The doubt about goodput that a queueing delay outside its range adds, in the logarithm.
QUEUE_DOUBT = 0.05


@dataclass(frozen=True)
class WhatIf:
    #: The transfer that the answer is about: the largest over TCP. With links, their workload.
    flows: list[Flow]
    #: Why nothing is predicted, and what to do about it.
    withheld: str | None = None
    observed: Observed | None = None
    path: PathEstimates | None = None
    #: The replay without any change, to be held against `observed`.
    baseline: Prediction | None = None
    #: `loose` if the capture lies outside the baseline's range; every range is then widened.
    agreement: Literal["good", "loose", "poor"] | None = None
    #: One change fills `prediction` and several fill `sweep`. With none, `suggestions` ranks those
    #: worth trying and `sweep` varies the number of streams.
    prediction: Effect | None = None
    sweep: list[Effect] = field(default_factory=list)
    suggestions: list[Suggestion] = field(default_factory=list)
    #: The parallel links that the replay uses, if any.
    splitting: Splitting | None = None
    closed_forms: ClosedForms | None = None
    pert_signal: PertSignal | None = None
    #: How many other TCP transfers the input holds. `--flow` selects one of them.
    transfers_left_out: int = 0


def whatif(
    traffic: Traffic,
    changes: Change | Sequence[Change] = (),
    *,
    assume: Assumptions | None = None,
    links: Sequence[ParallelLink] | None = None,
    quick: bool = False,
    seed: int = 0,
    sharing: detect.Sharing | None = None,
    transfer: Transfer | None = None,
) -> WhatIf:
    """Predict what each change would do to a transfer, or with none rank the options.

    The transfer is the largest over TCP unless given. With `links`, all the TCP flows are
    replayed over those in place of the captured path, and without a change every way of splitting
    them is tried.
    `quick` spends about a second on simulation, and gives rougher figures. `sharing` spares it a
    test of whether the streams have one bottleneck.
    """
    changes = [changes] if isinstance(changes, Change) else list(changes)
    check_sweep_size(len(changes))
    transfers = [each for each in traffic.transfers if each.flows[0].protocol == "tcp"]
    transfer = transfer or max(transfers, key=lambda each: each.data_bytes, default=None)
    if transfer not in transfers or transfer is None:
        return WhatIf(
            [], "the input holds no TCP transfer. Capture a bulk transfer of 10 s or more"
        )
    result = WhatIf(list(transfer.flows), transfers_left_out=len(transfers) - 1)
    effort = QUICK if quick else THOROUGH if len(changes) == 1 else BROAD
    given = assume or Assumptions()
    try:
        if links is not None:
            return _over_links(traffic, changes, links, given, effort, seed)
        result = _on_its_path(traffic, result, changes, given, effort, seed)
        return _with_bottlenecks(result, traffic, sharing)
    except Withheld as reason:
        return replace(result, withheld=str(reason))
    except TooLargeError:
        if changes or links is not None or given != Assumptions():
            raise
        too_large = "the transfer is too large to replay. Pick a stretch with --from and --until"
        return replace(result, withheld=too_large)


def _on_its_path(
    traffic: Traffic,
    result: WhatIf,
    changes: Sequence[Change],
    given: Assumptions,
    effort: Effort,
    seed: int,
) -> WhatIf:
    calibration = calibrate(traffic, result.flows, given, effort, seed)
    result = _with_papers(result, calibration, changes)
    if not result.splitting and any(change.split for change in changes):
        return replace(result, withheld=NO_LINKS)
    ensemble = Ensemble(calibration.members, effort, seed)
    result, doubt = _compare(result, calibration, ensemble.baseline, given != Assumptions())
    if result.withheld:
        return result
    if not changes:
        return _survey(result, calibration.path, ensemble, doubt)
    return _with_effects(result, ensemble.effects(changes, doubt))


def _with_bottlenecks(result: WhatIf, traffic: Traffic, sharing: detect.Sharing | None) -> WhatIf:
    """Warns where the streams cross several bottlenecks, which the replay has merged."""
    if result.path is None:
        return result
    sharing = sharing or detect.detect(traffic.only(result.flows), detect.QUICK, tests=())
    own = {flow.id for flow in result.flows}
    groups = [ids for group in sharing.groups if (ids := own.intersection(group.flows))]
    if len(groups) < 2:
        return result
    largest = max(groups, key=len)
    choice = " ".join(f"--flow {it}" for it in sorted(largest)[:MOST_NAMED_FLOWS])
    warning = (
        f"The streams cross {len(groups)} separate bottlenecks, and the replay has one. For a"
        f" closer prediction, take one group at a time: {choice}."
    )
    return replace(result, path=replace(result.path, unknowns=[warning, *result.path.unknowns]))


def _with_effects(result: WhatIf, effects: list[Effect]) -> WhatIf:
    if len(effects) == 1:
        return replace(result, prediction=effects[0])
    return replace(result, sweep=effects)


def _with_papers(result: WhatIf, calibration: Calibration, changes: Sequence[Change]) -> WhatIf:
    """Adds what needs no replay."""
    path = calibration.path
    counts = [change.streams for change in changes if change.streams]
    j = next((change.combined_j for change in changes if change.combined_j), path.combined_j)
    return replace(
        result,
        splitting=Splitting.of(path.parallel) if path.parallel else None,
        closed_forms=closed_forms(
            replace(path, combined_j=j), result.flows, counts if changes else FORMULA_STREAMS
        ),
        pert_signal=pert_signal(calibration.evidence.excerpts, path.base_rtt_ms),
    )


def _over_links(
    traffic: Traffic,
    changes: Sequence[Change],
    links: Sequence[ParallelLink],
    given: Assumptions,
    effort: Effort,
    seed: int,
) -> WhatIf:
    """Nothing is calibrated, so the ensemble differs only in its seeds: above all, in the hash."""
    check_links(links)
    flows = workload(traffic.flows)
    path = over_links(traffic, flows, links, given)
    ensemble = Ensemble([path] * effort.members, effort, seed)
    kept, firsts = {flow.id for flow in flows}, [each.flows[0] for each in traffic.transfers]
    result = WhatIf(
        flows,
        observed=observe(flows),
        baseline=ensemble.baseline,
        splitting=Splitting.of(path.parallel) if path.parallel else None,
        transfers_left_out=sum(flow.protocol == "tcp" and flow.id not in kept for flow in firsts),
    )
    changes = changes or [Change(split=method) for method in get_args(SplitMethod)]
    return _with_effects(result, ensemble.effects(changes, doubt=0.0))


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
    result = replace(result, observed=observed, path=calibration.estimates, baseline=baseline)
    low_mbps, high_mbps = baseline.goodput_range_mbps
    outside = max(low_mbps / observed.goodput_mbps, observed.goodput_mbps / high_mbps)
    if high_mbps > VAGUE_FACTOR * low_mbps:
        ratio = baseline.goodput_mbps / observed.goodput_mbps
        outside = max(ratio, 1 / ratio) if ratio else math.inf
    if outside > DECLINE_FACTOR:
        remedy = (
            "Check the --assume settings"
            if is_assumed
            else "Add what you know of the path with --assume"
        )
        reason = (
            f"the replay gives {low_mbps:,.3g} to {high_mbps:,.3g} Mb/s where the capture shows"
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
    suggestions += advice.inapplicable(path)
    return replace(
        result, sweep=[effects[change] for change in sweep], suggestions=advice.rank(suggestions)
    )
