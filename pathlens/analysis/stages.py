"""Every stage on one input, within a time budget: what `analyze` and `report` are made from."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from pathlens import detect, replay
from pathlens.analysis import focus
from pathlens.analysis.results import Analysis
from pathlens.analysis.survey import explain_with_subject, survey
from pathlens.diagnosis.calls import call_verdict
from pathlens.diagnosis.pricing import causes_to_replay, priced
from pathlens.features import Traffic
from pathlens.fit import FitOptions, fit
from pathlens.ingest import Progress
from pathlens.machine import in_background

#: Announces a step of the work by name, and may take its progress.
Steps = Callable[[str], AbstractContextManager[Progress | None]]


def silently(_: str) -> AbstractContextManager[None]:
    return nullcontext()


def analyze(traffic: Traffic, *, thorough: bool = False, steps: Steps = silently) -> Analysis:
    """Summarises every flow, and looks into one transfer.

    With `thorough`, each stage does as much as its own command would.
    """
    with steps("Dividing the time among causes"):
        settings = detect.Settings() if thorough else detect.QUICK
        examined = in_background(lambda: detect.detect(traffic, settings))
        explained = explain_with_subject(traffic)
    # Its queries run while the stages below compute.
    surveyed = in_background(lambda: survey(traffic, explained))
    with steps("Fitting loss models"):
        fitted = fit(traffic, FitOptions(quick=not thorough))
    with steps("Testing for shared bottlenecks"):
        sharing = examined.result()
    with steps("Replaying changes"):
        transfer = focus.subject(traffic)
        replayed = transfer if transfer and transfer.flows[0].protocol == "tcp" else None
        whatif = replay.whatif(
            traffic,
            quick=not thorough,
            sharing=sharing,
            transfer=replayed,
            fitted=fitted,
            causes=causes_to_replay(explained.subject),
        )
        subjects = [explained.subject] if explained.subject else []
        talks = priced(
            traffic,
            [*explained.conversations, *subjects],
            whatif.mended,
            most_replays=1 - bool(whatif.mended),
        )
        subject = talks.pop() if subjects else None
        found = replace(surveyed.result(), subject=subject, conversations=talks)
    if transfer and found.is_call:
        found = replace(found, verdict=call_verdict(transfer, sharing))
    untested = sharing.left_out if sharing.groups else ()
    values: dict[str, Any] = vars(found) | {"left_out": [*found.left_out, *untested]}
    return Analysis(**values, sharing=sharing, fit=fitted, whatif=whatif)
