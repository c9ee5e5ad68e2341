"""The figures by which a replay is held against its capture.

Most are logarithms, with an offset so that values near zero do not count as far apart. Each has a
tolerance: what the simulator misses it by with the true settings, beyond chance. Shapes over time
are taken relative to their mean, so that a miss in the level counts once.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pathlens.features.series import Floats
from pathlens.replay.calibration.course import Course

TOLERANCES = {
    "goodput": 0.03,
    "rate over time": 0.15,
    "queue over time": 0.25,
    "rate": 0.15,
    "rate while queued": 0.05,
    "queue": 0.12,
    "queue's swing": 0.15,
    "queue follows flight": 0.1,
    "loss": 0.15,
    "queue at loss": 0.15,
    "overshoot": 0.7,
    "marks": 0.3,
    "cut": 0.07,
    "growth": 0.15,
    "bursts": 0.1,
    "spacing": 0.1,
    "service": 0.12,
    "least round trip": 0.03,
    "return queue": 0.25,
}
#: The kinds that show the congestion control, and those that rest on single packets.
SENDER_KINDS = ("cut", "growth")
PACKET_KINDS = ("bursts", "spacing", "service")
#: Rate and queue are compared in this many equal parts of the time.
PARTS = 8
#: Slow start is given this many round trips, or at most this share of the time.
START_RTTS, START_SHARE = 15, 0.2
#: Delays are offset by this much and this share of the round trip; rates by this share of the mean.
OFFSET_MS, OFFSET_RTTS = 1.5, 0.02
OFFSET_RATE_SHARE = 0.1
OFFSET_SPACING_MS, LEAST_GAPS = 0.5, 30
#: Counts are offset by this many events.
OFFSET_EVENTS = 3
#: Bursts are counted within this share of a round trip.
BURST_RTTS = 1 / 8


@dataclass(frozen=True)
class Yardstick:
    """What a capture sets for itself and for all its replays."""

    duration_s: float
    offset_ms: float

    @classmethod
    def of(cls, capture: Course) -> "Yardstick":
        return cls(capture.duration_s, OFFSET_MS + OFFSET_RTTS * capture.base_rtt_ms)


def fingerprint(course: Course, yardstick: Yardstick) -> tuple[list[str], Floats]:
    """Each figure's kind and value; NaN where the course does not show it."""
    start_s = min(START_RTTS * course.base_rtt_ms / 1e3, START_SHARE * course.duration_s)
    groups = (_rates, _queue, _losses, _sender, _packets)
    with np.errstate(all="ignore"):
        found = [pair for group in groups for pair in group(course, yardstick, start_s)]
    kinds = [kind for kind, values in found for _ in range(np.size(values))]
    figures = np.hstack([values for _, values in found])
    return kinds, np.where(np.isfinite(figures), figures, np.nan)


_Figures = Iterator[tuple[str, float | Floats]]


def _rates(course: Course, yardstick: Yardstick, start_s: float) -> _Figures:
    later = len(course.arrivals_s) - np.searchsorted(course.arrivals_s, start_s)
    mbps = (later + 1) * course.megabits / (course.duration_s - start_s)
    yield "goodput", np.log(mbps)
    shares = course.mbps / mbps + OFFSET_RATE_SHARE
    yield "rate over time", np.log(_in_parts(shares))
    is_later = course.instants_s > start_s
    logs = np.log(shares[is_later])
    yield "rate", _quantiles(logs, 0.1, 0.9)
    # What others leave of a link is steady if they ignore loss, and wanders if they give way.
    weights = course.queue_ms_at(course.instants_s[is_later]) + yardstick.offset_ms
    mean = np.average(logs, weights=weights)
    yield "rate while queued", np.array([mean, np.average(abs(logs - mean), weights=weights)])


def _queue(course: Course, yardstick: Yardstick, start_s: float) -> _Figures:
    offset_ms = yardstick.offset_ms if len(course.timed[0]) else np.nan
    queue_ms = course.queue_ms_at(course.instants_s)
    yield (
        "queue over time",
        np.log((_in_parts(queue_ms) + offset_ms) / (queue_ms.mean() + offset_ms)),
    )
    is_later = course.instants_s > start_s
    queue_ms, flight = queue_ms[is_later], course.flight_at(course.instants_s[is_later])
    yield "queue", np.log(_quantiles(queue_ms, 0.1, 0.5, 0.9, 0.99) + offset_ms)
    yield "queue", np.log(course.timed[1].max(initial=0) + offset_ms)
    yield "queue's swing", np.log(_quantiles(abs(np.diff(queue_ms)), 0.5, 0.9) + offset_ms)
    # The correlation, shrunk where the queue hardly moves: high if the queue is the transfer's own.
    covariance = np.mean((queue_ms - queue_ms.mean()) * (flight - flight.mean()))
    yield "queue follows flight", covariance / (queue_ms.std() + offset_ms) / (flight.std() + 1)
    yield "least round trip", np.log(course.least_rtt_ms + offset_ms)
    yield "return queue", np.log(_quantiles(course.return_queue_ms, 0.25, 0.75) + 2 * offset_ms)


def _losses(course: Course, yardstick: Yardstick, start_s: float) -> _Figures:
    """Counts are for a run as long as the capture."""
    stretch = yardstick.duration_s / course.duration_s
    lost_s, episodes_s = course.sent_s[course.are("lost")], course.episodes_s
    early = np.searchsorted(lost_s, start_s)
    episodes_s = episodes_s[episodes_s > start_s]
    # A scaled segment that begins an episode is one real loss; any more are losses in proportion.
    later = len(episodes_s) + (len(lost_s) - early - len(episodes_s)) * course.scale
    yield "loss", np.log(np.array([len(episodes_s), later]) * stretch + OFFSET_EVENTS)
    yield "overshoot", np.log(early * course.scale + OFFSET_EVENTS)
    for mark in ("ce_marked", "reordered"):
        count = np.count_nonzero(course.are(mark)) * course.scale * stretch
        yield "marks", np.log(count + OFFSET_EVENTS)
    at_losses_ms = course.queue_ms_at(episodes_s if len(course.timed[0]) else episodes_s[:0])
    yield "queue at loss", np.log(_quantiles(at_losses_ms, 0.25, 0.75) + yardstick.offset_ms)


def _sender(course: Course, yardstick: Yardstick, start_s: float) -> _Figures:
    """What a loss episode takes of the flight, and what a round trip without one adds."""
    began_s = course.episodes_s[course.episodes_s > start_s]
    rtt_s = course.rtt_s_at(began_s)
    before, after = (course.flight_at(began_s + rounds * rtt_s) + 1 for rounds in (0.5, 3))
    yield "cut", _quantiles(np.log(after / before), 0.5)
    from_s, until_s = began_s + 3 * rtt_s, np.append(began_s[1:], course.duration_s)[: len(rtt_s)]
    is_long = until_s - from_s > 2 * rtt_s
    from_s, until_s = from_s[is_long], until_s[is_long]
    rounds = (until_s - from_s) / course.rtt_s_at((from_s + until_s) / 2)
    gained = course.flight_at(until_s) - course.flight_at(from_s)
    yield "growth", np.arcsinh(gained.sum() / rounds.sum())


def _packets(course: Course, yardstick: Yardstick, start_s: float) -> _Figures:
    """How bunched the sender's segments are, and how the link spaces those that wait."""
    sent_s, window_s = course.sent_s, BURST_RTTS * course.base_rtt_ms / 1e3
    sample_s = sent_s[:: max(1, len(sent_s) // 1000)]
    first, last = np.searchsorted(sent_s, [sample_s - window_s, sample_s + window_s])
    even = 2 * window_s * course.flight_at(sample_s) / course.scale / course.rtt_s_at(sample_s)
    yield "bursts", _quantiles(np.log((last - first + 2) / (even + 2)), 0.5, 0.9)
    arrived = ~course.are("lost")
    places = np.flatnonzero(np.isfinite(course.left_s[arrived]))
    left_ms, waited_ms = 1e3 * course.left_s[arrived][places], course.queue_ms[arrived][places]
    gaps_ms = np.diff(left_ms)
    is_backlogged = (gaps_ms >= 0) & (waited_ms[1:] >= gaps_ms + OFFSET_MS)
    logs = np.log((gaps_ms / np.diff(places))[is_backlogged] + OFFSET_SPACING_MS)
    mean = logs.sum() / len(logs) if len(logs) >= LEAST_GAPS else np.nan
    yield "spacing", np.array([mean, abs(logs - mean).sum() / len(logs) if len(logs) else np.nan])
    yield "service", _quantiles(logs, 0.9)
    queue_ms = course.timed[1]
    yield "service", np.log(_quantiles(abs(np.diff(queue_ms)), 0.5, 0.9) + 2 * OFFSET_MS)


def _in_parts(values: Floats) -> Floats:
    edges = np.arange(PARTS + 1) * len(values) // PARTS
    return np.asarray(np.add.reduceat(values, edges[:-1]) / np.diff(edges))


def _quantiles(values: Floats, *shares: float) -> Floats:
    """By nearest rank, which takes a tenth of the time of `np.quantile`."""
    if not len(values):
        return np.full(len(shares), np.nan)
    return np.sort(values)[[round(share * (len(values) - 1)) for share in shares]]
