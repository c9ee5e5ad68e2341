"""What is predicted for a transfer, with and without a change."""

from dataclasses import dataclass, field
from typing import Literal

from pathlens.features.series import Floats
from pathlens.path.change import Change
from pathlens.path.runs import Timeline

Range = tuple[float, float]
ChangeVerdict = Literal["faster", "less-delay", "no-gain", "slower", "uncertain"]
SparingVerdict = Literal["spares-others", "no-difference", "costs-more"]


@dataclass(frozen=True)
class Prediction:
    """Simulated figures for the transfer's flows together, over a run like the capture."""

    goodput_mbps: float
    #: Ranges hold 90%, and carry the calibration's doubt, chance and the simulator's own error.
    goodput_range_mbps: Range
    #: Under a static hash, `goodput_mbps` is the mean over hashes, and 9 in 10 of them give this.
    hash_range_mbps: Range | None
    queue_delay_ms: float
    queue_delay_range_ms: Range
    loss_rate: float
    #: The least and the most in any run.
    loss_rate_range: Range
    #: The time that the capture's own work takes.
    duration_s: float
    duration_range_s: Range
    #: Jain's index of the transfer's streams.
    fairness: float
    #: Ji's ratio: the share of segments that take another link than the one before. None on one.
    path_oscillation: float | None
    #: Of the competing flows inferred from the capture; None without any.
    competing_goodput_mbps: float | None
    #: How many real segments each simulated one stood for, and how much time was simulated.
    scale: float
    simulated_s: float
    #: One of the runs.
    timeline: Timeline = field(metadata={"json": False}, repr=False, compare=False)
    #: What each stream delivers of the data.
    stream_shares: Floats = field(metadata={"json": False}, repr=False, compare=False)
    source: Literal["simulated"] = "simulated"


@dataclass(frozen=True)
class PlainStreams:
    """The ordinary streams whose gain is nearest to that of a scheme of Hacker's."""

    streams: int
    cc: str
    gain: float
    competing_loss_share: float
    competing_loss_range: Range
    #: On the scheme: whether these streams' cost lies outside the range of its own.
    verdict: SparingVerdict


@dataclass(frozen=True)
class Effect(Prediction):
    """A prediction for a change, and how it compares with the baseline."""

    change: Change = field(kw_only=True)
    verdict: ChangeVerdict = field(kw_only=True)
    #: What stands in the way of a change that gains nothing, where that is plain.
    reason: str | None = field(kw_only=True)
    #: Goodput over the capture's: 1 is no gain.
    gain: float = field(kw_only=True)
    gain_range: Range = field(kw_only=True)
    #: The share of their goodput that competing flows lose to the change; negative if they gain.
    #: Where the capture shows none, it is what one long flow would lose if it were there.
    competing_loss_share: float | None = field(kw_only=True, default=None)
    #: Of the mean over runs: it holds the doubt about the path, and little of one run's chance.
    competing_loss_range: Range | None = field(kw_only=True, default=None)
    plain_streams: PlainStreams | None = field(kw_only=True, default=None)
