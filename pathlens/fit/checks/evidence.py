"""What can be measured without a model, and whether it is enough to fit one."""

import math
from statistics import NormalDist

import numpy as np

from pathlens.features.series import Floats
from pathlens.fit.estimation.trace import Trace
from pathlens.fit.results import RANGE_QUANTILES, LossFit, Withheld

#: With fewer, a mean interval is not known within a factor of two.
LEAST_EPISODES = 10
#: Enough to know it within about 30%.
ADVISED_EPISODES = 30
#: Losses that go on for longer count as several episodes, or steady loss would be a single one.
_EPISODE_ROUND_TRIPS = 5

NO_PACKETS = LossFit(
    packets=0,
    lost_packets=0,
    episodes=0,
    duration_s=0.0,
    loss_rate=None,
    loss_rate_range=None,
    withheld=Withheld("the input does not tell the fate of single packets", None),
)


def measure(trace: Trace, round_trip_s: float) -> LossFit:
    """The counts alone; `withheld` is set if they cannot support a model."""
    episodes = len(episode_sizes(trace.loss_times_s, round_trip_s))
    return LossFit(
        packets=trace.packets,
        lost_packets=len(trace.lost),
        episodes=episodes,
        duration_s=trace.observed_s,
        loss_rate=trace.loss_rate,
        loss_rate_range=rate_range(trace.loss_times_s, trace.packets, round_trip_s),
        withheld=_too_little(trace, episodes),
    )


def episode_sizes(times_s: Floats, round_trip_s: float) -> Floats:
    begins = np.diff(times_s, prepend=-np.inf) >= round_trip_s
    since_begin = times_s - times_s[begins][begins.cumsum() - 1]
    part = since_begin // (_EPISODE_ROUND_TRIPS * round_trip_s)
    return np.bincount((begins | (np.diff(part, prepend=0) > 0)).cumsum())[1:].astype(float)


def rate_range(loss_times_s: Floats, packets: int, round_trip_s: float) -> tuple[float, float]:
    """Poisson limits (Wilson and Hilferty's form) on as many equal events as would vary as much."""
    sizes = episode_sizes(loss_times_s, round_trip_s)
    weight = float(sizes @ sizes / sizes.sum()) if len(sizes) else 1.0
    events = len(loss_times_s) / weight

    def limit(count: float, quantile: float) -> float:
        cube_root = 1 - 1 / (9 * count) + NormalDist().inv_cdf(quantile) / (3 * math.sqrt(count))
        return min(count * cube_root**3 * weight / packets, 1.0)

    return limit(events, RANGE_QUANTILES[0]) if events else 0.0, limit(
        events + 1, RANGE_QUANTILES[1]
    )


def _too_little(trace: Trace, episodes: int) -> Withheld | None:
    if not episodes:
        return Withheld(
            f"no loss to model in {trace.packets:,} packet{'s' * (trace.packets > 1)}", None
        )
    if len(trace.lost) == trace.packets:
        return Withheld("every packet was lost", None)
    if episodes >= LEAST_EPISODES and trace.observed_s > 0:
        return None
    reason = (
        f"{episodes} loss episode{'s' * (episodes > 1)} in {trace.observed_s:.3g} s, "
        f"and a model needs {LEAST_EPISODES}"
    )
    return Withheld(reason, trace.observed_s * ADVISED_EPISODES / episodes or None)
