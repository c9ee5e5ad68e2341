"""The published tests, as their authors describe them. They are reported, and do not vote.

A test takes flows and yields an outcome for each pair, in the order of `itertools.combinations`.
"""

from collections.abc import Callable, Iterator, Sequence

from pathlens.detect.published import (
    delay_correlation,
    loss_correlation,
    out_of_order,
    summary_statistics,
    trend_line,
)
from pathlens.detect.results import Outcome
from pathlens.detect.settings import Settings
from pathlens.features.series import FlowSeries

PUBLISHED_TESTS: dict[str, Callable[[Sequence[FlowSeries], Settings], Iterator[Outcome]]] = {
    "asymmetric-loss": loss_correlation.asymmetric,
    "symmetric-loss": loss_correlation.symmetric,
    "delay-correlation": delay_correlation.run,
    "out-of-order": out_of_order.run,
    "trend-line": trend_line.run,
    "rfc8382": summary_statistics.run,
}
