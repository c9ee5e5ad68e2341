"""Calibration: measure what can be, replay to choose the rest, and draw plausible paths."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pathlens.detect import Sharing
from pathlens.features import Flow, FlowSeries, Traffic
from pathlens.fit import FitResult
from pathlens.path.effort import Effort
from pathlens.path.model import Control, PathModel, Topology
from pathlens.replay.calibration.assumptions import Assumptions
from pathlens.replay.calibration.conversation import Work, conversation_of
from pathlens.replay.calibration.estimates import PathEstimates, describe
from pathlens.replay.calibration.evidence import Evidence
from pathlens.replay.calibration.groups import group_by_bottleneck, join, regrouped
from pathlens.replay.calibration.measurement import Measurement, check_size, measure
from pathlens.replay.calibration.queue import MIN_OVERFLOWS, Queue, queues, queues_behind_all_loss
from pathlens.replay.calibration.selection import Choices, Hypothesis, Observed, weigh_hypotheses
from pathlens.replay.calibration.sender import CONTROLS, plausible_controls
from pathlens.replay.calibration.splitting import fit_gap, has_wide_gap
from pathlens.replay.calibration.streams import observe, span_s
from pathlens.replay.calibration.systemic import SystemicLoss, systemic_losses

#: An AQM keeps the link at least this busy.
BUSY = 0.6
#: A transfer that holds this share of a full queue has filled it itself.
OWN_QUEUE_SHARE = 0.8
#: The share of bottlenecks taken to have an AQM, before any evidence.
USUAL_AQM_SHARE = 0.1


@dataclass(frozen=True)
class Calibration:
    observed: Observed
    #: For each bottleneck, in the order of the topology's paths.
    estimates: list[PathEstimates]
    evidence: list[Evidence]
    #: The likeliest topology, and a sample of the plausible ones.
    topology: Topology
    members: list[Topology]


@dataclass(frozen=True)
class _Bottleneck:
    measured: Measurement
    estimates: PathEstimates
    likeliest: PathModel
    members: list[PathModel]


def calibrate(
    traffic: Traffic,
    flows: Sequence[Flow],
    given: Assumptions,
    effort: Effort,
    seed: int,
    sharing: Sharing | None = None,
    fitted: FitResult | None = None,
) -> Calibration:
    """Without `sharing` the flows have one bottleneck. Raises `Withheld` if they say too little."""
    if conversation := conversation_of(traffic, flows):
        whole, parts, behind_first = conversation, [conversation], frozenset[int]()
    else:
        check_size(flows)
        groups, behind_first = group_by_bottleneck(flows, sharing, given)
        whole = Work(list(flows), span_s(flows))
        parts = [Work(group, whole.span_s) for group in groups]
    each_effort = replace(effort, packets=effort.packets / len(parts))
    found: list[_Bottleneck] = []
    if given.loss is None:
        losses = systemic_losses(traffic, [part.flows for part in parts], fitted)
    else:
        losses = [SystemicLoss(given.loss)] * len(parts)
    for part, loss in zip(parts, losses, strict=True):
        measured = measure(traffic, part, loss, given)
        # One host sends them all, and its largest group shows how.
        cc = found[0].likeliest.cc if found else given.cc
        found.append(_calibrate_one(measured, cc, each_effort, seed))
    if regrouped(flows, sharing):
        found[0].estimates.unknowns.append(
            "Which streams share a bottleneck changed, and the replay keeps to what held for"
            " longest. Pick one of detect's periods with --from and --until."
        )
    seen = [each.measured.observed for each in found]
    return Calibration(
        observe(whole.flows, whole.span_s, any(it.measured.capacity.mimics_jitter for it in found)),
        [each.estimates for each in found],
        [each.measured.evidence for each in found],
        join([each.likeliest for each in found], behind_first, seen),
        [
            join(paths, behind_first, seen)
            for paths in zip(*(it.members for it in found), strict=True)
        ],
    )


def _calibrate_one(
    measured: Measurement, cc: Control | None, effort: Effort, seed: int
) -> _Bottleneck:
    choices = _choices(measured, cc)
    if has_wide_gap(measured.path):
        parallel = fit_gap(measured.to_path(choices.likeliest), measured.observed, effort, seed)
        measured = replace(measured, path=replace(measured.path, parallel=parallel))
    weights = weigh_hypotheses(choices, measured.to_path, measured.observed, effort, seed)
    likeliest = measured.to_path(max(weights, key=weights.__getitem__))
    members = _draw(measured, weights, effort.members, seed)
    return _Bottleneck(
        measured, describe(likeliest, members, measured, weights), likeliest, members
    )


def _choices(measured: Measurement, cc: Control | None) -> Choices:
    given, evidence, path = measured.given, measured.evidence, measured.path
    competing_flows, background_mbps = given.competing_flows, given.background_mbps
    # Spraying over so wide a gap explains any shortfall, which then says nothing of others.
    if not _may_be_shared(measured) or has_wide_gap(path):
        competing_flows, background_mbps = competing_flows or 0, background_mbps or 0.0
    controls = [cc] if cc else plausible_controls(evidence.series, path.stack)
    if not cc and len(evidence.flows) > 1 and all(flow.mptcp_token for flow in evidence.flows):
        controls.append("lia")
    unlikely = [] if cc else [each for each in CONTROLS if each not in controls]
    return Choices(controls, _queues(measured), competing_flows, background_mbps, unlikely)


def _may_be_shared(measured: Measurement) -> bool:
    """A short queue hides others' packets, but then overflows with few of the transfer's in it."""
    waited_s, own_bits = measured.evidence.overflows
    foreign = np.count_nonzero(own_bits < OWN_QUEUE_SHARE * 1e6 * measured.capacity.mbps * waited_s)
    is_filled_by_others = int(foreign) >= max(MIN_OVERFLOWS, len(waited_s) / 2)
    return measured.capacity.is_shared or (is_filled_by_others and not _is_busy(measured))


def _is_busy(measured: Measurement) -> bool:
    return measured.observed.goodput_mbps > BUSY * measured.path.max_goodput_mbps


def _queues(measured: Measurement) -> list[Queue]:
    """Those worth a replay, likeliest first."""
    given, capacity, path = measured.given, measured.capacity, measured.path
    evidence = measured.evidence

    def at_mean_rate(series: FlowSeries) -> FlowSeries:
        """A buffer holds a number of packets, however long they wait."""
        if capacity.factors is None:
            return series
        midway_s = series.time_s + np.nan_to_num(series.queue_delay_ms) / 2e3 - measured.start_s
        return replace(series, queue_delay_ms=series.queue_delay_ms * capacity.factors.at(midway_s))

    losses = [(at_mean_rate(series), drops) for series, drops in evidence.congestion_losses()]
    # Only an AQM marks. The summary takes the rate to be steady, so knows nothing where it is not.
    early = (
        1.0
        if path.stack.ecn
        else USUAL_AQM_SHARE
        if capacity.factors
        else evidence.early_drop_probability
    )
    is_steady = not (capacity.factors or capacity.batch_wait_ms)
    found = queues(losses, early, is_steady)
    may_be_busy = _may_be_shared(measured) or _is_busy(measured)
    if path.loss and given.loss is None and may_be_busy:
        found += queues_behind_all_loss([series for series, _ in losses], is_steady)
    if aqm := given.aqm or (
        "fq-codel" if capacity.is_fair else None if may_be_busy else "droptail"
    ):
        found = [queue for queue in found if queue.aqm == aqm]
    elif not capacity.is_shared and len(path.streams) == 1:
        # To a flow that is alone, a queue of its own is the same as a common one.
        found = [queue for queue in found if queue.aqm != "fq-codel"]
    return sorted(found, key=lambda queue: -queue.probability)


def _draw(
    measured: Measurement, weights: dict[Hypothesis, float], count: int, seed: int
) -> list[PathModel]:
    """A Latin hypercube over the hypotheses, the capacity, the buffer and the loss model."""
    ranks = (np.arange(count) + 0.5) / count
    hypotheses = sorted(weights, key=weights.__getitem__, reverse=True)
    chosen = np.searchsorted(np.cumsum([weights[hypothesis] for hypothesis in hypotheses]), ranks)
    shuffled = np.random.default_rng(seed).permuted(np.tile(ranks, (3, 1)), axis=1)
    draws = zip(chosen, shuffled.T.tolist(), strict=True)
    return [measured.to_path(hypotheses[index], own_ranks) for index, own_ranks in draws]
