"""What the user knows about the path, which replaces what the capture suggests."""

from dataclasses import dataclass

from pathlens.errors import UsageError
from pathlens.fit import LossModel
from pathlens.path.bounds import check_fields
from pathlens.path.model import Control, Discipline


@dataclass(frozen=True)
class Assumptions:
    """Facts about the path as it was during the capture. Whatever is None is inferred."""

    capacity_mbps: float | None = None
    base_rtt_ms: float | None = None
    buffer_packets: int | None = None
    aqm: Discipline | None = None
    #: Systemic loss: `Bernoulli(0)` for none.
    loss: LossModel | None = None
    competing_flows: int | None = None
    #: The mean rate of unseen traffic that does not respond to loss.
    background_mbps: float | None = None
    cc: Control | None = None
    #: Each stream's receive window.
    window_bytes: int | None = None
    #: The most that the application offers, over all streams.
    app_mbps: float | None = None

    def __post_init__(self) -> None:
        check_fields(self, skipping="loss")
        if not isinstance(self.loss, LossModel | None):
            raise UsageError(f"loss must be a model, such as Bernoulli(0.01), not {self.loss!r}.")
