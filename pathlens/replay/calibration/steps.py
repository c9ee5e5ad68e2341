"""Equal steps of a transfer's time, in which a rate or a delay is followed."""

import numpy as np

from pathlens.features.series import Flags, Floats, Integers

MAX_STEPS = 400


class Binned:
    """Samples, by the step in which each falls. Every method gives one value for each step."""

    def __init__(self, times_s: Floats, span_s: tuple[float, float], least_s: float) -> None:
        start_s, end_s = span_s
        self._count = max(1, min(MAX_STEPS, int((end_s - start_s) / least_s)))
        self.step_s = (end_s - start_s) / self._count
        self._steps = ((times_s - start_s) / self.step_s).astype(int).clip(0, self._count - 1)
        self.sizes: Integers = np.bincount(self._steps, minlength=self._count)

    def sum(self, values: Floats | Flags) -> Floats:
        return np.bincount(self._steps, values, self._count).astype(float)

    def mbps(self, bits: Floats, seconds: Floats) -> Floats:
        return np.asarray(self.sum(bits) / self.sum(seconds).clip(1e-12) / 1e6)

    def quantile(self, values: Floats, share: float) -> Floats:
        """NaN in an empty step."""
        ordered = np.append(values[np.lexsort((values, self._steps))], np.nan)
        places = self.sizes.cumsum() - self.sizes + (share * self.sizes).astype(int)
        return ordered[np.where(self.sizes, places, -1)]


def fill_gaps(values: Floats) -> Floats:
    """Draws a line across each run of NaN."""
    known = np.flatnonzero(np.isfinite(values))
    return np.interp(np.arange(len(values)), known, values[known])
