"""The what-if stage: calibrate, replay the baseline, then replay each change."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from pathlens import detect
from pathlens.errors import UsageError
from pathlens.features import Flow, Traffic, Transfer
from pathlens.fit import FitResult
from pathlens.path import Scenario
from pathlens.path.change import Change, as_parallel_links
from pathlens.path.effort import BROAD, QUICK, THOROUGH, Effort
from pathlens.path.model import Topology
from pathlens.path.parallel import ParallelLink
from pathlens.path.runs import TooLargeError
from pathlens.path.wiring import SplitMethod
from pathlens.replay.calibration import (
    Assumptions,
    Calibration,
    Observed,
    PathEstimates,
    Withheld,
    calibrate,
)
from pathlens.replay.calibration.conversation import Work, conversation_of, end_of_stretch_s
from pathlens.replay.calibration.outline import has_segments_to_read, outline_path
from pathlens.replay.calibration.splitting import NO_LINKS, Splitting
from pathlens.replay.calibration.streams import observe, span_s
from pathlens.replay.calibration.workload import over_links, workload
from pathlens.replay.formulas.closed_forms import ClosedForms, closed_forms
from pathlens.replay.formulas.pert_signal import PertSignal, pert_signal
from pathlens.replay.prediction import advice, agreement
from pathlens.replay.prediction.advice import Suggestion
from pathlens.replay.prediction.ensemble import Ensemble
from pathlens.replay.prediction.links_file import check_links
from pathlens.replay.prediction.mending import Mended, mend
from pathlens.replay.prediction.results import Effect, Prediction
from pathlens.replay.prediction.sparing import effects_of
from pathlens.store import queries

MAX_CHANGES = 64
#: Hacker's laws are given for these numbers of streams when none is asked for.
FORMULA_STREAMS = (1, 4, 16)

NOT_FOR_QUIC = (
    "the simulator's senders are TCP's, and its error for QUIC has not been measured. Capture a TCP"
    " transfer on the same path; `pathlens fit` gives this flow's loss model"
)


@dataclass(frozen=True)
class WhatIf:
    #: The transfer that the answer is about. With links, their workload.
    flows: list[Flow]
    #: Why nothing is predicted, and what to do about it.
    withheld: str | None = None
    observed: Observed | None = None
    #: The first bottleneck, and any others.
    path: PathEstimates | None = None
    #: The replay without any change, to be held against `observed`.
    baseline: Prediction | None = None
    #: `loose` if a figure of the baseline is unlike the capture's; every range is then widened.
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
    other_paths: list[PathEstimates] = field(default_factory=list)
    #: The ids of the flows that cross the first bottleneck before their own.
    behind_first: list[int] = field(default_factory=list)
    #: How many requests and answers are replayed; 0 for a bulk transfer.
    turns: int = 0
    #: The figures in which the replay misses the capture.
    disagreements: list[str] = field(default_factory=list)
    #: The scenario in words, where one was given in place of a capture.
    scenario: str | None = None
    #: Where a conversation is too long to replay whole, the end of the stretch that is.
    until_s: float | None = None
    #: The replay with each cause mended that was asked about.
    mended: dict[str, Mended] = field(default_factory=dict, metadata={"json": False}, repr=False)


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
    fitted: FitResult | None = None,
    causes: Collection[str] = (),
) -> WhatIf:
    """Predict what each change would do to a transfer, or with none rank the options.

    The transfer is the largest over TCP unless given. With `links`, all the TCP flows are
    replayed over those in place of the captured path, and without a change every way of splitting
    them is tried.
    `quick` ranks fewer options, with rougher figures. `sharing` and `fitted` spare it testing the
    streams and fitting their losses again. Each of `causes` is also replayed mended.
    """
    changes = [changes] if isinstance(changes, Change) else list(changes)
    check_sweep_size(len(changes))
    transfers = [each for each in traffic.transfers if each.flows[0].protocol == "tcp"]
    transfer = transfer or max(transfers, key=lambda each: each.data_bytes, default=None)
    if transfer not in transfers or transfer is None:
        if any(each.flows[0].protocol == "quic" for each in traffic.transfers):
            return WhatIf([], NOT_FOR_QUIC)
        return WhatIf(
            [], "the input holds no TCP transfer. Capture a bulk transfer of 10 s or more"
        )
    result = WhatIf(list(transfer.flows), transfers_left_out=len(transfers) - 1)
    effort = QUICK if quick else THOROUGH if len(changes) == 1 else BROAD
    given = assume or Assumptions()
    try:
        if links is not None:
            return _over_links(traffic, changes, links, given, effort, seed)
        if until_s := end_of_stretch_s(traffic, result.flows):
            traffic, sharing, fitted = traffic.between(None, until_s), None, None
            flows = traffic.flows_where(queries.among("id", [flow.id for flow in result.flows]))
            result = replace(result, flows=flows, until_s=until_s)
        if len(result.flows) > 1:
            sharing = sharing or detect.detect(traffic.only(result.flows), detect.QUICK, tests=())
        calibration = calibrate(traffic, result.flows, given, effort, seed, sharing, fitted)
        ensemble = Ensemble(calibration.members, effort, seed, calibration.observed)
        result = _on_its_path(result, calibration, ensemble, changes, given != Assumptions())
        if result.withheld:
            return result
        return replace(result, mended=mend(ensemble, calibration.flows, causes))
    except Withheld as reason:
        return replace(result, withheld=str(reason))
    except TooLargeError:
        if changes or links is not None or given != Assumptions():
            raise
        too_large = "the transfer is too large to replay. Pick a stretch with --from and --until"
        return replace(result, withheld=too_large)


def mend_causes(
    traffic: Traffic, flows: Sequence[Flow], causes: Collection[str]
) -> dict[str, Mended]:
    """Replays a transfer, or its conversation, with each cause mended that the replay holds.

    It spends a first screen's effort. Empty if the path cannot be inferred or the replay disagrees.
    """
    if end_of_stretch_s(traffic, flows):
        return {}
    try:
        if has_segments_to_read(traffic, flows):
            sharing = (
                detect.detect(traffic.only(flows), detect.QUICK, tests=()) if flows[1:] else None
            )
            calibration = calibrate(traffic, flows, Assumptions(), QUICK, 0, sharing)
            members, observed, flows = calibration.members, calibration.observed, calibration.flows
        else:
            work = conversation_of(traffic, flows) or Work(list(flows), span_s(flows))
            members = [Topology.of(outline_path(traffic, work))] * QUICK.members
            observed, flows = observe(work.flows, work.span_s), work.flows
        ensemble = Ensemble(members, QUICK, 0, observed)
        is_poor = agreement.compare(observed, ensemble.baseline).grade == "poor"
        return {} if is_poor else mend(ensemble, flows, causes)
    except (Withheld, TooLargeError):
        return {}


def whatif_on(scenario: Scenario, changes: Sequence[Change] = (), *, seed: int = 0) -> WhatIf:
    """As `whatif`, for a path that is known. Gains are over the scenario as it stands."""
    topology, effort = scenario.topology, THOROUGH if len(changes) == 1 else BROAD
    ensemble = Ensemble([topology] * effort.members, effort, seed)
    result = WhatIf(
        [], baseline=ensemble.baseline, turns=topology.exchanges, scenario=str(scenario)
    )
    if not changes:
        return _survey(result, topology, ensemble, doubt=0.0)
    if any(change.split for change in changes) and advice.inapplicable(topology):
        return replace(result, withheld=NO_LINKS)
    return _with_effects(result, effects_of(ensemble, changes, doubt=0.0))


def _on_its_path(
    result: WhatIf,
    calibration: Calibration,
    ensemble: Ensemble,
    changes: Sequence[Change],
    is_assumed: bool,
) -> WhatIf:
    topology, (path, *other_paths) = calibration.topology, calibration.estimates
    match = agreement.compare(calibration.observed, ensemble.baseline)
    result = replace(
        _with_papers(result, calibration, changes),
        observed=calibration.observed,
        path=path,
        other_paths=other_paths,
        behind_first=[
            flow
            for place in sorted(topology.behind_first)
            for flow in calibration.estimates[place].flows
        ],
        flows=calibration.flows if topology.exchanges else result.flows,
        turns=topology.exchanges,
        baseline=ensemble.baseline,
        agreement=match.grade,
        disagreements=match.misses,
    )
    if match.grade == "poor":
        remedy = (
            "Check the --assume settings"
            if is_assumed
            else "Add what you know of the path with --assume"
        )
        reason = (
            f"the replay gives {', and '.join(match.misses)}, so something that matters is not"
            f" modelled. {remedy}, or pick a steady stretch with --from and --until"
        )
        return replace(result, withheld=reason)
    if not result.splitting and any(change.split for change in changes):
        return replace(result, withheld=NO_LINKS)
    if not changes:
        return _survey(result, topology, ensemble, match.doubt)
    return _with_effects(result, effects_of(ensemble, changes, match.doubt))


def _with_effects(result: WhatIf, effects: list[Effect]) -> WhatIf:
    if len(effects) == 1:
        return replace(result, prediction=effects[0])
    return replace(result, sweep=effects)


def _with_papers(result: WhatIf, calibration: Calibration, changes: Sequence[Change]) -> WhatIf:
    """Adds what needs no replay."""
    topology, evidence = calibration.topology, calibration.evidence[0]
    path = topology.main
    parallel = (as_parallel_links(topology) if topology.is_side_by_side else path).parallel
    counts = [change.streams for change in changes if change.streams]
    j = next((change.combined_j for change in changes if change.combined_j), path.combined_j)
    return replace(
        result,
        splitting=Splitting.of(parallel, "inferred") if parallel else None,
        closed_forms=closed_forms(
            replace(path, combined_j=j), evidence, counts if changes else FORMULA_STREAMS
        ),
        pert_signal=pert_signal(
            evidence.excerpts, path.base_rtt_ms, Transfer(tuple(evidence.flows)).systemic_share
        ),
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
    ensemble = Ensemble([Topology.of(path)] * effort.members, effort, seed)
    kept, firsts = {flow.id for flow in flows}, [each.flows[0] for each in traffic.transfers]
    result = WhatIf(
        flows,
        observed=observe(flows, span_s(flows)),
        baseline=ensemble.baseline,
        splitting=Splitting.of(path.parallel, "given") if path.parallel else None,
        transfers_left_out=sum(flow.protocol == "tcp" and flow.id not in kept for flow in firsts),
    )
    changes = changes or [Change(split=method) for method in get_args(SplitMethod)]
    return _with_effects(result, effects_of(ensemble, changes, doubt=0.0))


def check_sweep_size(count: int) -> None:
    if count > MAX_CHANGES:
        raise UsageError(
            f"A sweep holds at most {MAX_CHANGES} settings, not {count:,}. List fewer: 1,2,4,8."
        )


def _survey(result: WhatIf, topology: Topology, ensemble: Ensemble, doubt: float) -> WhatIf:
    """Ranks the changes worth trying, and sweeps the number of streams."""
    candidates = list(advice.candidates(topology, ensemble.baseline, result.flows))
    if not ensemble.effort.is_brief:
        candidates += advice.variants(topology, ensemble.baseline, result.flows)
    counts = advice.stream_counts(topology, ensemble.baseline, ensemble.effort.is_brief)
    sweep = [Change(streams=count) for count in counts]
    changes = list(dict.fromkeys([*sweep, *(change for _, change in candidates)]))
    effects = dict(zip(changes, effects_of(ensemble, changes, doubt), strict=True))
    suggestions = [replace(each, prediction=effects[change]) for each, change in candidates]
    suggestions += advice.inapplicable(topology)
    return replace(
        result, sweep=[effects[change] for change in sweep], suggestions=advice.rank(suggestions)
    )
