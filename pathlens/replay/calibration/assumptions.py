"""What the user knows about the path, which replaces what the capture suggests."""

from dataclasses import dataclass

from pathlens.errors import UsageError
from pathlens.fit import LossModel
from pathlens.path.bounds import check_fields
from pathlens.path.model import Control, Discipline


@dataclass(frozen=True)
class Assumptions:
    """Facts about the path as it was during the capture. Whatever is None is inferred.

    Parameters
    ----------
    capacity_mbps, base_rtt_ms, buffer_packets, aqm
        The bottleneck's rate, the round trip without queueing, and the queue's size and kind.
    loss
        A model of its systemic loss.
    competing_flows, background_mbps
        Unseen traffic: flows that respond to loss, and the mean rate of those that do not.
    cc, window_bytes, app_mbps
        The senders' congestion control, each stream's receive window, and the most that the
        application offers over all streams.

    Examples
    --------
    >>> pathlens.Assumptions(capacity_mbps=1000, cc="bbr").buffer_packets is None
    True
    """

    capacity_mbps: float | None = None
    base_rtt_ms: float | None = None
    buffer_packets: int | None = None
    aqm: Discipline | None = None
    loss: LossModel | None = None
    competing_flows: int | None = None
    background_mbps: float | None = None
    cc: Control | None = None
    window_bytes: int | None = None
    app_mbps: float | None = None

    def __post_init__(self) -> None:
        check_fields(self, skipping="loss")
        if not isinstance(self.loss, LossModel | None):
            raise UsageError(f"loss must be a model, such as Bernoulli(0.01), not {self.loss!r}.")
