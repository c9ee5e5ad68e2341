"""What can be measured without a model, and whether it is enough to fit one."""

import numpy as np

from pathlens.features.series import Floats
from pathlens.fit.estimation.trace import Trace
from pathlens.fit.results import RANGE_QUANTILES, LossFit, Withheld

#: With fewer, a mean interval is not known within a factor of two.
LEAST_CLUSTERS = 10
#: Enough to know it within about 30%.
ADVISED_CLUSTERS = 30
#: Steady loss is a single episode however long it lasts, and yet it is more and more evidence.
_CLUSTER_ROUND_TRIPS = 5

NO_PACKETS = LossFit(
    packets=0,
    lost_packets=0,
    clusters=0,
    duration_s=0.0,
    loss_rate=None,
    loss_rate_range=None,
    withheld=Withheld(
        "the input does not tell the fate of single packets; `pathlens flows` says what would", None
    ),
)


def measure(trace: Trace, round_trip_s: float) -> LossFit:
    """The counts alone; `withheld` is set if they cannot support a model."""
    clusters = len(cluster_sizes(trace.loss_times_s, round_trip_s))
    return LossFit(
        packets=trace.packets,
        lost_packets=len(trace.lost),
        clusters=clusters,
        duration_s=trace.observed_s,
        loss_rate=trace.loss_rate,
        loss_rate_range=rate_range(trace.loss_times_s, trace.packets, round_trip_s),
        withheld=_too_little(trace, clusters),
    )


def cluster_sizes(times_s: Floats, round_trip_s: float) -> Floats:
    """The losses in each cluster: those chained less than a round trip apart, for at most five.

    Clusters count how much independent evidence the losses of a whole path hold.
    """
    begins = np.diff(times_s, prepend=-np.inf) >= round_trip_s
    since_begin = times_s - times_s[begins][begins.cumsum() - 1]
    part = since_begin // (_CLUSTER_ROUND_TRIPS * round_trip_s)
    return np.bincount((begins | (np.diff(part, prepend=0) > 0)).cumsum())[1:].astype(float)


def rate_range(loss_times_s: Floats, packets: int, round_trip_s: float) -> tuple[float, float]:
    """Garwood's Poisson limits, on as many equal events as would vary as much as the clusters."""
    from scipy.special import gammaincinv

    sizes = cluster_sizes(loss_times_s, round_trip_s)
    weight = float(sizes @ sizes / sizes.sum()) if len(sizes) else 1.0
    events = len(loss_times_s) / weight
    low, high = gammaincinv([events, events + 1], RANGE_QUANTILES) * weight / packets
    return float(low) if events else 0.0, min(float(high), 1.0)


def _too_little(trace: Trace, clusters: int) -> Withheld | None:
    if not clusters:
        return Withheld(
            f"no loss to model in {trace.packets:,} packet{'s' * (trace.packets > 1)}", None
        )
    if len(trace.lost) == trace.packets:
        return Withheld("every packet was lost", None)
    if clusters >= LEAST_CLUSTERS and trace.observed_s > 0:
        return None
    reason = (
        f"{clusters} loss cluster{'s' * (clusters > 1)} in {trace.observed_s:.3g} s, "
        f"and a model needs {LEAST_CLUSTERS}"
    )
    return Withheld(reason, trace.observed_s * ADVISED_CLUSTERS / clusters or None)
