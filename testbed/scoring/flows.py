"""Counts of loss and reordering, and queueing delay, beside tshark and tcptrace."""

from typing import NamedTuple

from testbed.programs import require
from testbed.scenario import FIRST_PORT
from testbed.scoring import peers
from testbed.scoring.cases import (
    Recorded,
    ask,
    flow_to,
    mean,
    relative_error,
    rows_of,
    worst_families,
)
from testbed.tables import percent, table

ERROR_FLOOR = 10  # segments or milliseconds
PEERS = {"tshark": peers.tshark, "tcptrace": peers.tcptrace}
FIGURES = {
    "loss, at the sender": ("lost_segments", ("sender",)),
    "loss, at the receiver": ("lost_segments", ("receiver",)),
    "loss, both ends": ("lost_segments", ("sender", "receiver")),
    "reordering, at the receiver": ("reordered_segments", ("receiver",)),
    "reordering, both ends": ("reordered_segments", ("sender", "receiver")),
    "queueing delay, at the sender": ("queue_delay_ms", ("sender",)),
}


class Error(NamedTuple):
    family: str
    tool: str
    figure: str
    size: float


def judge(case: Recorded) -> list[Error]:
    views = {points for _, points in FIGURES.values()}
    is_rtp = "rtp" in case.truth["scenario"]["flows"][0]
    if is_rtp:  # with no ACKs, its sender cannot know
        views.remove(("sender",))
    errors = []
    for view in views:
        captures = [case.capture(point) for point in view]
        answers = {"pathlens": flow_to(FIRST_PORT, ask("flows", *captures))}
        for tool, peer in PEERS.items() if len(view) == 1 and not is_rtp else []:
            if answer := peer(captures[0], FIRST_PORT, at_sender=view == ("sender",)):
                answers[tool] = answer
        for figure, (key, points) in FIGURES.items():
            true = case.truth["flows"][str(FIRST_PORT)][key]
            errors += [
                Error(case.family, tool, figure, relative_error(answer.get(key), true, ERROR_FLOOR))
                for tool, answer in answers.items()
                if points == view
            ]
    return errors


def score(cases: list[Recorded], most_families: int | None) -> str:
    require(*PEERS, "zstd")
    errors = rows_of(cases, judge)

    def cell(among: list[Error], tool: str, figure: str) -> str:
        return percent(mean(e.size for e in among if (e.tool, e.figure) == (tool, figure)))

    tools = ["pathlens", *PEERS]
    by_tool = [[figure, *(cell(errors, tool, figure) for tool in tools)] for figure in FIGURES]
    own = [error for error in errors if error.tool == "pathlens"]
    by_family = [
        [family, *(cell(among, "pathlens", figure) for figure in FIGURES)]
        for family, among in worst_families(own, lambda it: it.size, most_families).items()
        if among is not own
    ]
    return "\n\n".join(
        [
            table([f"mean error, {len(cases)} transfers", *tools], by_tool),
            table(["pathlens, by family", *FIGURES], by_family),
        ]
    )
