"""From send times and loss flags to a chosen model, or to the reason why there is none."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from pathlens.errors import UsageError
from pathlens.features.series import Floats, Integers
from pathlens.fit.checks import evidence, stationarity
from pathlens.fit.estimation import hacker, selection
from pathlens.fit.estimation.describe import describe
from pathlens.fit.estimation.trace import Trace
from pathlens.fit.models.kinds import send_times
from pathlens.fit.models.schedule import Schedule
from pathlens.fit.options import FitOptions
from pathlens.fit.results import LossFit, Withheld

#: Stands in where the round trip is unknown; it only groups losses into clusters.
DEFAULT_ROUND_TRIP_S = 0.1
_MOST_INCIDENTS = 3
#: How many times the usual limit on losses may be exceeded, to take in enough clusters.
_MOST_STRETCH = 5


def fit_losses(
    send_times_s: ArrayLike,
    lost: ArrayLike,
    options: FitOptions | None = None,
    round_trip_s: float = DEFAULT_ROUND_TRIP_S,
) -> LossFit:
    """Fit and compare the loss models, given when each packet was sent and whether it was lost.

    >>> from pathlens.fit import Mmpp
    >>> times = np.arange(200_000) / 1000
    >>> fit = fit_losses(times, Mmpp.two_state(2.0, 0.1, 0.3).sample(times))
    >>> fit.process, round(fit.burst_length_s.value, 1)
    ('bursty', 0.1)
    """
    times, flags = send_times(send_times_s), np.asarray(lost, dtype=bool)
    if flags.shape != times.shape:
        raise UsageError("give one loss flag for each send time")
    if not round_trip_s > 0:
        raise UsageError(f"the round trip must be above 0 s, not {round_trip_s}")
    losses = np.flatnonzero(flags)
    sent = Schedule.through(times, losses)
    return fit_schedule(sent, losses, options or FitOptions(), round_trip_s, "{:.2f} s".format)


def fit_schedule(
    sent: Schedule,
    lost: Integers,
    options: FitOptions,
    round_trip_s: float,
    when: Callable[[float], str],
    breaks_s: Sequence[float] = (),
) -> LossFit:
    """As `fit_losses`, given the lost packets' numbers.

    `when` puts a time into words, and `breaks_s` are times between captures.
    """
    if not sent.packets:
        return evidence.NO_PACKETS
    loss_times_s = sent.time_of(lost)
    taken = _affordable_losses(loss_times_s, round_trip_s, options.effort.most_losses)
    if taken == len(lost):
        return _fit(sent, lost, round_trip_s, options, when, breaks_s)
    fit = _fit(sent.between(0, lost[taken]), lost[:taken], round_trip_s, options, when, breaks_s)
    if fit.withheld:
        # A longer capture would be cut at the same place.
        fit = replace(fit, withheld=replace(fit.withheld, capture_s=None))
    return fit.warn(
        f"Took the first {taken:,} of {len(lost):,} losses, up to {when(loss_times_s[taken])}; "
        "choose another stretch with --from, or fewer flows with --flow."
    )


def _affordable_losses(loss_times_s: Floats, round_trip_s: float, most: int) -> int:
    """At most `most`, unless the bursts are so large that this many would hold too few."""
    sizes = evidence.cluster_sizes(loss_times_s[: _MOST_STRETCH * most], round_trip_s)
    return min(max(most, int(sizes[: evidence.ADVISED_CLUSTERS].sum())), len(loss_times_s))


def _fit(
    sent: Schedule,
    lost: Integers,
    round_trip_s: float,
    options: FitOptions,
    when: Callable[[float], str],
    breaks_s: Sequence[float],
    incidents: int = 0,
) -> LossFit:
    trace = Trace.of(sent, lost, breaks_s)
    fit = evidence.measure(trace, round_trip_s)
    if fit.withheld:
        return fit
    rng = np.random.default_rng(options.seed)
    analysis = hacker.analyse(trace, round_trip_s, rng, options)
    fit = replace(fit, hacker=analysis)
    entrants = selection.contest(trace, options.states, options.effort.most_states)
    stretch = None if options.model else stationarity.lone_stretch(entrants, trace)
    if stretch:
        inside = lost[stretch.losses]
        start_s, end_s = sent.time_of(inside[[0, -1]])
        where = f"{len(inside):,} losses in {end_s - start_s:.2f} s from {when(start_s)}"
        if stretch.is_brief and incidents < _MOST_INCIDENTS:
            rest = _leaving_out(sent, lost, inside[0], inside[-1] + 1)
            if (without := _fit(*rest, round_trip_s, options, when, breaks_s, incidents + 1)).model:
                warning = f"Not stationary: {where} are unlike the rest, and were left out."
                return replace(without, stationary=False).warn(warning)
        if not stretch.has_background:
            reason = f"the losses come in too few bursts, such as the {where}"
            advised_s = fit.duration_s * evidence.ADVISED_CLUSTERS / _MOST_INCIDENTS
            return replace(fit, withheld=Withheld(reason, advised_s))
        # A level that changes a few times is no process of bursts.
        entrants = [replace(each, recurs=each.is_independent) for each in entrants]
    fit = describe(fit, entrants, trace, sent, options, rng)
    return stationarity.check(fit, entrants, sent.time_of(lost), when)


def _leaving_out(
    sent: Schedule, lost: Integers, start: int, stop: int
) -> tuple[Schedule, Integers]:
    """The other packets, numbered anew."""
    rest = Schedule.joined([sent.between(0, start), sent.between(stop, sent.packets)])
    return rest, np.append(lost[lost < start], lost[lost >= stop] - (stop - start))
