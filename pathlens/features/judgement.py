"""The detail behind a flow's limit and systemic share, from judging its stored rows again."""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from pathlens.features.series import Floats
from pathlens.features.summarising import summarise
from pathlens.features.traffic import Traffic
from pathlens.store import Flow, Limit


@dataclass(frozen=True)
class Judgement:
    #: Start and end in nanoseconds, and the limit between them.
    spans: Sequence[tuple[int, int, Limit | None]]
    #: A row for each lost segment, in stored order: congestion, systemic, policer.
    causes: Floats


_NOTHING = Judgement((), np.empty((0, 3)))
_made: WeakKeyDictionary[Traffic, dict[int, Judgement]] = WeakKeyDictionary()


def judgements(traffic: Traffic, flows: Sequence[Flow]) -> list[Judgement]:
    """Each flow's rows are read once, however many stages ask."""
    made = _made.setdefault(traffic, {})
    if wanted := [flow for flow in flows if flow.id not in made]:
        made |= dict.fromkeys((flow.id for flow in wanted), _NOTHING) | _judge(traffic, wanted)
    return [made[flow.id] for flow in flows]


def _judge(traffic: Traffic, flows: Sequence[Flow]) -> dict[int, Judgement]:
    during = traffic.selection.time_condition(traffic.origin_ns)
    _, details = summarise(traffic.store, [flow.id for flow in flows], during, in_detail=True)
    return {flow_id: Judgement(spans, causes.reshape(-1, 3)) for flow_id, spans, causes in details}
