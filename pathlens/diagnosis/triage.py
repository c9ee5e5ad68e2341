"""Conditions on an explanation, for scripts that act on it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import get_args

from pathlens.diagnosis.diagnosis import Diagnosis
from pathlens.diagnosis.overview import Overview
from pathlens.diagnosis.terms import CAUSE_NAMES, Outcome
from pathlens.errors import UsageError

Condition = Callable[[Overview, Sequence[Diagnosis]], bool]


def _loss_percent(talk: Diagnosis) -> float:
    both = talk.clues.directions.values()
    sent = sum(each.data_segments for each in both)
    return 100 * sum(each.lost_segments for each in both) / max(sent, 1)


_MEASURES: dict[str, Callable[[Diagnosis], Iterable[float]]] = {
    "stall": lambda talk: (it.duration_s for it in talk.stalls if not it.is_idle),
    "lost": lambda talk: [talk.lost_s],
    "loss": lambda talk: [_loss_percent(talk)],
}


def conditions(texts: Iterable[str]) -> dict[str, Condition]:
    """By their words, which may be joined by commas."""
    return {word: _condition(word) for text in texts for word in text.split(",")}


def met(
    wanted: dict[str, Condition], overview: Overview, conversations: Sequence[Diagnosis]
) -> Iterator[str]:
    return (word for word, holds in wanted.items() if holds(overview, conversations))


def _condition(word: str) -> Condition:
    if word == "failure":
        return lambda overview, _: bool(overview.failed)
    if word == "fault":
        return lambda overview, talks: bool(overview.failed) or any(it.faults for it in talks)
    if word != "completed" and word in get_args(Outcome):
        return lambda overview, _: word in overview.failed
    if word in CAUSE_NAMES:
        return lambda _, talks: any(word in talk.faults for talk in talks)
    name, _, value = word.partition("=")
    if name in _MEASURES and value.replace(".", "", 1).isdecimal():
        return lambda _, talks: any(
            measure > float(value) for talk in talks for measure in _MEASURES[name](talk)
        )
    raise UsageError(
        "--fail-on does not know $word. Give failure, fault, an outcome such as no-response,"
        " a cause such as dns, stall=SECONDS, lost=SECONDS or loss=PERCENT.",
        word=repr(word),
    )
