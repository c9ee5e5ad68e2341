"""Calibration: measure what can be, and sample the posterior of the rest, for each bottleneck."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pathlens.detect import Sharing
from pathlens.features import Flow, Traffic
from pathlens.fit import FitResult
from pathlens.path.effort import Effort
from pathlens.path.model import Control, PathModel, Topology
from pathlens.replay.calibration.assumptions import Assumptions
from pathlens.replay.calibration.conversation import Work, conversation_of
from pathlens.replay.calibration.estimates import PathEstimates, describe, structure
from pathlens.replay.calibration.evidence import Evidence
from pathlens.replay.calibration.groups import are_one_link, group_by_bottleneck, join, regrouped
from pathlens.replay.calibration.measurement import Measurement, check_size, measure
from pathlens.replay.calibration.posterior import sample_posterior
from pathlens.replay.calibration.prior import Prior
from pathlens.replay.calibration.streams import Observed, observe, span_s
from pathlens.replay.calibration.systemic import SystemicLoss, systemic_losses


@dataclass(frozen=True)
class Calibration:
    observed: Observed
    #: For each bottleneck, in the order of the topology's paths.
    estimates: list[PathEstimates]
    evidence: list[Evidence]
    #: The likeliest topology, and a sample of the plausible ones.
    topology: Topology
    members: list[Topology]

    @property
    def flows(self) -> list[Flow]:
        """Those that are replayed. A bulk transfer's are in the order of the topology's streams."""
        return [flow for evidence in self.evidence for flow in evidence.flows]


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
    groups_measured = _measure_all(traffic, parts, given, fitted)
    if len(parts) > 1 and are_one_link(groups_measured):
        groups_measured, behind_first = _measure_all(traffic, [whole], given, fitted), frozenset()
    each_effort = replace(effort, search_packets=effort.search_packets / len(groups_measured))
    found: list[_Bottleneck] = []
    for measured in groups_measured:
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
        observe(whole.flows, whole.span_s, not any(it.likeliest.jitter_ms for it in found)),
        [each.estimates for each in found],
        [each.measured.evidence for each in found],
        join([each.likeliest for each in found], behind_first, seen),
        [
            join(paths, behind_first, seen)
            for paths in zip(*(it.members for it in found), strict=True)
        ],
    )


def _measure_all(
    traffic: Traffic, parts: Sequence[Work], given: Assumptions, fitted: FitResult | None
) -> list[Measurement]:
    if given.loss is None:
        losses = systemic_losses(traffic, [part.flows for part in parts], fitted)
    else:
        losses = [SystemicLoss(given.loss)] * len(parts)
    return [measure(traffic, part, loss, given) for part, loss in zip(parts, losses, strict=True)]


def _calibrate_one(
    measured: Measurement, cc: Control | None, effort: Effort, seed: int
) -> _Bottleneck:
    posterior = sample_posterior(Prior(measured, cc), effort, seed)
    paths = posterior.paths
    members = [paths[place * len(paths) // effort.members] for place in range(effort.members)]
    # The first member speaks for the ensemble, so it is the path that is shown.
    members[0] = likeliest = _most_typical(paths)
    return _Bottleneck(measured, describe(likeliest, posterior, measured), likeliest, members)


def _most_typical(paths: Sequence[PathModel]) -> PathModel:
    """The best fit among the paths that share most of their structure with the others."""
    traits = [structure(path).items() for path in paths]
    shared = [sum(len(own & other) for other in traits) for own in traits]
    return paths[shared.index(max(shared))]
