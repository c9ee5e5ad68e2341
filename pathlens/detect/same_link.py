"""Whether two flows leave by one link, as two classes of one scheduler do.

A busy link sends packets back to back, so the times from one flow's arrivals to the other's fall
on the teeth of a comb, a transmission time apart. Equal links can tick in step too, but only one
link leaves a tooth missing: it never sends two packets at once.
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
#: A coarser clock than this many ticks to a gap makes a comb of its own.
MIN_TICKS_PER_GAP = 4
#: Cut-offs between the two cases in testbed and simulated runs: the comb's power over the median
#: at other spacings, and what the emptiest gap-wide stretch holds of the median one.
MIN_COMB_POWER = 30
MAX_HOLE_SHARE = 0.55


def leave_by_one_link(a: Curve, b: Curve) -> bool:
    if min(len(a.arrivals_s), len(b.arrivals_s)) < MIN_POINTS:
        return False
    gap_s = min(np.quantile(np.diff(each.arrivals_s), SHORT_GAP_QUANTILE) for each in (a, b))
    if gap_s * 1e3 < MIN_TICKS_PER_GAP * max(a.tick_ms, b.tick_ms):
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
    return bool(has_comb and emptiest < MAX_HOLE_SHARE * np.median(stretches))


def _differences_s(a_s: Floats, b_s: Floats, reach_s: float) -> Floats:
    """From arrivals of A to every arrival of B within reach."""
    a_s = a_s[a_s >= b_s[0]][:MAX_ARRIVALS]
    firsts = b_s.searchsorted(a_s - reach_s)
    counts = b_s.searchsorted(a_s + reach_s) - firsts
    rows = np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
    return np.asarray(b_s[rows] - np.repeat(a_s, counts), np.float64)
