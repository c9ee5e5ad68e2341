"""The systemic loss of each of a transfer's bottlenecks, and how far it is in doubt."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pathlens.features import Flow, Traffic, add_up, losses_of
from pathlens.fit import Bernoulli, FitOptions, FitResult, LossModel, Mmpp, PathFit, fit_path
from pathlens.replay.calibration.evidence import LIKELY, MAX_FLOWS

#: Groups whose loss rates lie within this factor are taken to meet one process, before they part.
ALIKE = 1.5
#: Losses come in bursts if this many times more fall together than chance would put together.
BURSTY = 2.0
#: The middles of the standard normal's fifths, at which a count's doubt is sampled.
FIFTHS = (-1.28, -0.52, 0.0, 0.52, 1.28)


@dataclass(frozen=True)
class SystemicLoss:
    model: LossModel
    #: Others that its uncertainty allows.
    plausible: Sequence[LossModel] = ()


def systemic_losses(
    traffic: Traffic, groups: Sequence[Sequence[Flow]], fitted: FitResult | None
) -> list[SystemicLoss]:
    """One for each group of flows. `fitted` spares fitting again what it holds already."""

    def fit(flows: Sequence[Flow]) -> SystemicLoss:
        if not _lost(flows):
            return SystemicLoss(Bernoulli(0))
        ids = {flow.id for flow in flows}
        known = (path for path in (fitted.paths if fitted else ()) if set(path.flows) == ids)
        found = next(known, None) or fit_path(traffic, flows, FitOptions(quick=True))
        if found.model:
            return SystemicLoss(found.model, found.plausible_models)
        return _by_moments(traffic, flows, found)

    rates = [_lost(group) / _sent(group) for group in groups]
    if max(rates) <= ALIKE * min(rates):
        return [fit([flow for group in groups for flow in group])] * len(groups)
    return list(map(fit, groups))


def _lost(flows: Sequence[Flow]) -> int:
    return round(sum((flow.lost_segments or 0) * _share(flow) for flow in flows))


def _share(flow: Flow) -> float:
    """Where no delays give its losses a cause, they have the one that the ledger gives its time."""
    if flow.systemic_share is not None:
        return flow.systemic_share
    return float(flow.limit_shares.get("systemic-loss", 0) > flow.limit_shares.get("congestion", 0))


def _sent(flows: Sequence[Flow]) -> int:
    return max(add_up(flows).data_segments or 0, 1)


def _by_moments(traffic: Traffic, flows: Sequence[Flow], withheld: PathFit) -> SystemicLoss:
    """Losses too few to choose a model are still losses, and may still come in bursts."""
    rate = withheld.loss_rate or _lost(flows) / _sent(flows)
    largest = sorted(flows, key=lambda flow: -flow.data_bytes)[:MAX_FLOWS]
    times_s = np.sort(
        np.concatenate([it.time_s[it.systemic > LIKELY] for it in losses_of(traffic, largest)])
    )
    duration_s = max(flow.duration_s for flow in flows)
    rtt_s = min(flow.rtt_mean_ms or math.inf for flow in flows) / 1e3
    clusters = np.split(times_s, 1 + np.flatnonzero(np.diff(times_s) >= rtt_s))
    size = len(times_s) / len(clusters)
    # Poisson losses chain into clusters of e to the power of their number in a round trip.
    is_bursty = size > BURSTY and math.log(size / BURSTY) > len(times_s) * rtt_s / duration_s

    def model(factor: float) -> LossModel:
        if not is_bursty:
            return Bernoulli(min(factor * rate, 1))
        # The first and last of n even losses span (n - 1) / (n + 1) of their burst.
        span_s = float(np.mean([np.ptp(cluster) for cluster in clusters]))
        gap_s = duration_s / len(clusters)
        burst_s = max(span_s * (size + 1) / (size - 1), rate * gap_s)
        return Mmpp.two_state(gap_s / factor, burst_s, min(rate * (1 + gap_s / burst_s), 1))

    events = len(clusters) if is_bursty else _lost(flows)
    return SystemicLoss(model(1), [model(math.exp(z / math.sqrt(events))) for z in FIFTHS])
