"""From traffic to figures, running only the stages that they need."""

import warnings
from collections.abc import Sequence
from functools import cache

from pathlens import detect, fit, replay
from pathlens.analysis.results import Analysis, Survey
from pathlens.analysis.survey import survey
from pathlens.errors import PathlensWarning, UsageError
from pathlens.features import Traffic
from pathlens.reports.figures.catalogue import (
    OF_PATH,
    OF_SHARING,
    OF_TRAFFIC,
    OF_WHATIF,
    Panel,
    choose,
    nothing,
)

NAMES = (*OF_TRAFFIC, *OF_SHARING, *OF_PATH, *OF_WHATIF)


def check_names(names: Sequence[str]) -> list[str]:
    if unknown := [name for name in names if name not in NAMES]:
        raise UsageError(f"There is no figure {unknown[0]!r}. Use {', '.join(NAMES)}.")
    return list(dict.fromkeys(names))


def panels_of(
    traffic: Traffic, names: Sequence[str], changes: Sequence[replay.Change] = ()
) -> list[Panel]:
    surveyed = cache(lambda: _survey(traffic))
    shared = cache(lambda: detect.detect(traffic, tests=()))
    fitted = cache(lambda: fit.fit(traffic, fit.FitOptions()))
    replayed = cache(lambda: replay.whatif(traffic, changes))

    def panel(name: str) -> Panel:
        if name in OF_TRAFFIC:
            return OF_TRAFFIC[name](surveyed())
        if name in OF_SHARING:
            return OF_SHARING[name](shared())
        return path_panel(fitted(), name) if name in OF_PATH else OF_WHATIF[name](replayed())

    return [panel(name) for name in check_names(names)]


def _survey(traffic: Traffic) -> Survey:
    found = survey(traffic)
    from_ns, until_ns = (traffic.origin_ns + round(it * 1e9) for it in found.span_s)
    sets = traffic.capture_sets
    shown = [it for it in sets if (it.first_ns or 0) <= until_ns and (it.last_ns or 0) >= from_ns]
    if found.timeline and 0 < len(shown) < len(sets):
        message = (
            f"The captures were taken at different times, and only {len(shown)} of {len(sets)} "
            'can be drawn. To overlay two: pathlens.compare(a, b).plot("throughput", file=FILE)'
        )
        warnings.warn(message, PathlensWarning, stacklevel=1)
    return found


def analysis_panel(analysis: Analysis, name: str) -> Panel:
    if name in OF_SHARING:
        return OF_SHARING[name](analysis.sharing)
    if name in OF_PATH:
        return path_panel(analysis.fit, name)
    check_names([name])
    return OF_WHATIF[name](analysis.whatif) if name in OF_WHATIF else OF_TRAFFIC[name](analysis)


def path_panel(result: fit.FitResult, name: str) -> Panel:
    """Of the largest path that has a model."""
    panel = choose(OF_PATH, name)
    path = min(result.paths, key=lambda it: it.model is None, default=None)
    return panel(path) if path else nothing("There is no flow to fit a model to.")
