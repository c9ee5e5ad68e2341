"""Equal steps of a transfer's time, in which a rate or a delay is followed."""

import numpy as np

from pathlens.features.series import Floats, Integers

MAX_STEPS = 400


def split_into_steps(
    times_s: Floats, span_s: tuple[float, float], least_s: float
) -> tuple[float, list[Integers]]:
    """The length of a step, and the indices of the times in each."""
    start_s, end_s = span_s
    count = max(1, min(MAX_STEPS, int((end_s - start_s) / least_s)))
    order = np.argsort(times_s, kind="stable")
    edges = np.searchsorted(times_s[order], np.linspace(start_s, end_s, count + 1)[1:-1])
    return (end_s - start_s) / count, np.split(order, edges)
