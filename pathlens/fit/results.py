"""What a fit reports. Field names are the JSON keys, and every range is a 90% interval."""

from dataclasses import dataclass, field, replace
from typing import Literal, Self

from pathlens.features.series import Floats
from pathlens.fit.checks.goodness import Goodness
from pathlens.fit.estimation.hacker import HackerAnalysis
from pathlens.fit.models import LossModel
from pathlens.fit.models.file import FittedTo, ModelFile, PathSettings
from pathlens.fit.options import WhichLosses

Process = Literal["independent", "bursty"]

RANGE_QUANTILES = (0.05, 0.95)
_NOT_JSON = {"json": False}


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Candidate:
    """One fitted model, scored on which packets were lost given when they were sent."""

    kind: str
    title: str
    model: LossModel
    chosen: bool
    #: Simulated at the same send times: the share of gaps above each of the fit's `gap_grid_s`.
    gap_survival: Floats | None = field(metadata=_NOT_JSON, repr=False)
    #: This and the scores are None for Hacker's model: fixed sojourns rule out almost any sequence.
    free_parameters: int | None = None
    log_likelihood: float | None = None
    #: Lower is better.
    bic: float | None = None
    #: Of the last third of the losses, after fitting to the first two thirds. Higher is better.
    held_out_log_likelihood: float | None = None


@dataclass(frozen=True)
class Burst:
    """A stretch that the path more likely than not spent in a burst state."""

    from_s: float
    until_s: float
    packets: int
    lost_packets: int
    #: At its surest moment.
    probability: float


@dataclass(frozen=True)
class Withheld:
    reason: str
    #: How long a capture would probably be enough; None when there is nothing to go by.
    capture_s: float | None


@dataclass(frozen=True, kw_only=True)
class LossFit:
    """Counts and the loss rate are measured; all that rests on a model is inferred."""

    packets: int
    lost_packets: int
    #: Groups of the modelled losses, of all flows together; see `checks.evidence.cluster_sizes`.
    clusters: int
    #: Without the pauses between captures.
    duration_s: float
    loss_rate: float | None
    loss_rate_range: tuple[float, float] | None
    #: Set when there is no model.
    withheld: Withheld | None = None
    process: Process | None = None
    kind: str | None = None
    title: str | None = None
    model: LossModel | None = None
    #: The chosen model's, named by their place in it, as in `rates_per_s[0][1]`.
    parameters: dict[str, Estimate] = field(default_factory=dict)
    #: Set when the process is bursty. The interval runs from start to start.
    burst_interval_s: Estimate | None = None
    burst_length_s: Estimate | None = None
    burst_loss_probability: Estimate | None = None
    #: Those that the packets met, in order.
    bursts: tuple[Burst, ...] = field(default=(), repr=False)
    #: Best first.
    candidates: tuple[Candidate, ...] = ()
    goodness: Goodness | None = None
    stationary: bool | None = None
    hacker: HackerAnalysis | None = None
    warnings: tuple[str, ...] = ()
    #: The measured share of the times between losses that are above each of `gap_grid_s`.
    gap_grid_s: Floats | None = field(default=None, metadata=_NOT_JSON)
    gap_survival: Floats | None = field(default=None, metadata=_NOT_JSON)
    #: The probability of a burst state at each of these times, given all the losses.
    state_time_s: Floats | None = field(default=None, metadata=_NOT_JSON)
    burst_probability: Floats | None = field(default=None, metadata=_NOT_JSON)
    #: Versions of the chosen model, spread as its uncertainty is.
    plausible_models: tuple[LossModel, ...] = field(default=(), metadata=_NOT_JSON, repr=False)
    losses: WhichLosses | None = None

    def warn(self, warning: str) -> Self:
        return replace(self, warnings=(*self.warnings, warning))

    def model_file(self, path: PathSettings | None = None) -> ModelFile | None:
        """The chosen model and the best of each other kind; None when the model is withheld."""
        if self.model is None:
            return None
        best = {each.kind: each.model for each in reversed(self.candidates)}
        source = FittedTo(
            packet_rate_per_s=self.packets / self.duration_s,
            duration_s=self.duration_s,
            packets=self.packets,
            lost_packets=self.lost_packets,
            losses=self.losses,
        )
        others = tuple(best[kind] for kind in sorted(best) if kind != self.kind)
        return ModelFile(self.model, others, source, path)


@dataclass(frozen=True, kw_only=True)
class PathFit(LossFit):
    """The fit to the pooled packets of the flows on one path."""

    src: str
    dst: str
    flows: tuple[int, ...]
    base_rtt_ms: float | None
    #: The first file of each capture that has some of the flows.
    captures: tuple[str, ...]
    #: Those that all these captures have, as `KEY=VALUE` or `KEY`.
    labels: tuple[str, ...] = ()


@dataclass(frozen=True)
class FlowFit:
    """A flow, with what its path's fit says about the losses that it met."""

    id: int
    src: str
    src_port: int
    dst: str
    dst_port: int
    data_bytes: int
    #: Its place in the result's `paths`.
    path: int
    lost_segments: int | None
    systemic_share: float | None
    process: Process | None
    burst_interval_s: float | None
    burst_length_s: float | None


@dataclass(frozen=True)
class FitResult:
    #: The paths that carried the most data first.
    paths: tuple[PathFit, ...]
    flows: tuple[FlowFit, ...]
    paths_left_out: int
    #: The time from which its seconds count.
    origin_ns: int = field(default=0, metadata=_NOT_JSON)
