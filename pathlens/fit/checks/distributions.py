"""Whether times follow the laws that Hacker found, at the 5% level.

Importing these tests takes 1.5 s, so a quick fit does without them.
"""

import numpy as np

from pathlens.features.series import Floats

_SIGNIFICANCE = 0.05


def looks_exponential(values: Floats) -> tuple[bool, bool]:
    """By Anderson-Darling's test, and by Kolmogorov-Smirnov's with Lilliefors' correction."""
    from scipy.stats import anderson
    from statsmodels.stats.diagnostic import lilliefors

    # SciPy's type stubs misspell the method.
    by_anderson = anderson(values, "expon", method="interpolate")  # type: ignore[call-overload]
    by_kolmogorov = lilliefors(values, "exp")
    return bool(by_anderson.pvalue > _SIGNIFICANCE), bool(by_kolmogorov[1] > _SIGNIFICANCE)


def looks_normal(values: Floats) -> bool:
    """By Anderson-Darling's test."""
    from statsmodels.stats.diagnostic import normal_ad

    return bool(np.ptp(values) > 0 and normal_ad(values)[1] > _SIGNIFICANCE)
