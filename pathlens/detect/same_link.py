"""Whether two flows leave by one link, as two classes of one scheduler do, or fair queueing.

A busy link sends packets back to back, so the times from one flow's arrivals to the other's fall
on the teeth of a comb, a transmission time apart. Equal links can tick in step too, but only one
link leaves a tooth missing: it never sends two packets at once.

Fair queueing also gives the same rate to all flows that have packets waiting.
"""

import numpy as np

from pathlens.detect.curve import MIN_POINTS, Curve
from pathlens.features.series import Floats

#: This quantile of the gaps between a flow's samples is one or two transmission times.
SHORT_GAP_QUANTILE = 0.05
#: So the teeth are this many to a gap.
TEETH_PER_GAP = (0.8, 2.4)
STEPS_PER_GAP = 16
#: The missing tooth is sought this many gaps beyond the difference between the base round trips.
MARGIN_GAPS, MAX_REACH_GAPS = 32, 256
MAX_ARRIVALS = 5000
#: Between a coarse clock's ticks, delays are told from round trips, but not much more finely.
LEAST_TICKS_PER_GAP = 0.25
#: Cut-offs between the two cases in testbed and simulated runs: the comb's power over the median
#: at other spacings, and what the emptiest gap-wide stretch holds of the median one.
MIN_COMB_POWER = 30
MAX_HOLE_SHARE = 0.55
#: A clock's ticks, or equal links in step, leave holes all along the comb. One link's stands out
#: from the thinnest tenth as well.
MAX_THIN_SHARE = 0.9
#: Rates are compared over this many round trips and samples, where both flows wait throughout.
RATE_RTTS, RATE_SAMPLES, LEAST_RATES = 3, 24, 6
#: Logarithms of a ratio of rates. In three spans of four, a fair scheduler's mostly stay within the
#: first, and always within the second. Rates that vary together by the third are not two links'.
EQUAL_RATES, UNEQUAL_RATES, VARYING_RATE = 0.15, 0.35, 0.4


def leave_by_one_link(a: Curve, b: Curve) -> bool:
    if min(len(a.arrivals_s), len(b.arrivals_s)) < MIN_POINTS:
        return False
    gap_s = min(np.quantile(np.diff(each.arrivals_s), SHORT_GAP_QUANTILE) for each in (a, b))
    if gap_s * 1e3 < LEAST_TICKS_PER_GAP * max(a.tick_ms, b.tick_ms):
        return False
    reach_gaps = min(MARGIN_GAPS + int(abs(a.base_rtt_s - b.base_rtt_s) / gap_s), MAX_REACH_GAPS)
    reach_s = reach_gaps * gap_s
    differences_s = _differences_s(a.arrivals_s, b.arrivals_s, reach_s)
    counts, _ = np.histogram(differences_s, 2 * reach_gaps * STEPS_PER_GAP, (-reach_s, reach_s))
    first, last = (int(2 * reach_gaps * teeth) for teeth in TEETH_PER_GAP)
    power = np.abs(np.fft.rfft(counts)[first:last]) ** 2
    has_comb = power.max() > MIN_COMB_POWER * np.median(power)
    stretches = np.convolve(counts, np.ones(STEPS_PER_GAP + 1), "valid")
    # Two Poisson deviations keep a stretch that is thin by chance from passing for a hole.
    emptiest = stretches.min() + 2 * np.sqrt(stretches.min() + 1)
    thin, usual = np.quantile(stretches, [0.1, 0.5])
    return bool(has_comb and emptiest < min(MAX_HOLE_SHARE * usual, MAX_THIN_SHARE * thin))


def are_fair_queued(a: Curve, b: Curve) -> bool | None:
    """Whether one link serves two flows equally; None if the capture cannot tell."""
    if not (a.has_queue and b.has_queue):
        # It spares a flow any queue only while that is the slower.
        queued, free = (it.flow.goodput_mbps or 0 for it in ((a, b) if a.has_queue else (b, a)))
        return False if free > queued * np.exp(UNEQUAL_RATES) else None
    log_rates = _log_rates_while_waiting(a, b)
    if log_rates.shape[1] < LEAST_RATES:
        return None
    apart = np.quantile(np.abs(log_rates[0] - log_rates[1]), 0.75)
    if apart > EQUAL_RATES:
        return False if apart > UNEQUAL_RATES else None
    varies = np.ptp(np.quantile(log_rates.mean(axis=0), [0.1, 0.9])) > VARYING_RATE
    return True if varies or leave_by_one_link(a, b) else None


def _log_rates_while_waiting(a: Curve, b: Curve) -> Floats:
    """A row for each flow, and a column for each span in which both had a queue."""
    if min(len(a.arrivals_s), len(b.arrivals_s)) < RATE_SAMPLES:
        return np.zeros((2, 0))
    from_s, until_s = max(a.arrivals_s[0], b.arrivals_s[0]), min(a.arrivals_s[-1], b.arrivals_s[-1])
    span_s = max(
        max(RATE_RTTS * it.rtt_s, RATE_SAMPLES * np.diff(it.arrivals_s).mean()) for it in (a, b)
    )
    edges_s = np.arange(from_s, until_s, span_s)
    passed = np.diff([np.interp(edges_s, it.arrivals_s, it.passed_bytes) for it in (a, b)])
    is_waiting = (passed > 0).all(axis=0)
    for each in a, b:
        idle_s = each.time_s[each.delay_ms < each.least_queue_ms]
        is_waiting &= np.diff(idle_s.searchsorted(edges_s)) == 0
    return np.asarray(np.log(passed[:, is_waiting]))


def _differences_s(a_s: Floats, b_s: Floats, reach_s: float) -> Floats:
    """From arrivals of A to every arrival of B within reach."""
    a_s = a_s[a_s >= b_s[0]][:MAX_ARRIVALS]
    firsts = b_s.searchsorted(a_s - reach_s)
    counts = b_s.searchsorted(a_s + reach_s) - firsts
    rows = np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
    return np.asarray(b_s[rows] - np.repeat(a_s, counts), np.float64)
