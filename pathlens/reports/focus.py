"""Which of many flows, and how much of a long one, a report looks at."""

from collections.abc import Sequence

from pathlens.features import Flow, Transfer

#: As many as the colour-blind palette tells apart.
MOST_MAIN_FLOWS = 5
#: A transfer or flow with this share of the largest's data deserves a look of its own.
RIVAL_SHARE = 0.1
#: The timeline ends at a silence this many times as long as all the traffic.
LONGEST_SILENCE = 3
#: The flows that are listed one by one: under 2 MB of a report.
MOST_LISTED_FLOWS = 10_000


def main_flows(own: Sequence[Flow], beside: Sequence[Flow]) -> list[Flow]:
    """The few that get a colour: the largest of the transfer's own, then any that rival them."""
    least_bytes = RIVAL_SHARE * max(flow.data_bytes for flow in own)
    rivals = [flow for flow in beside if flow.data_bytes >= least_bytes]
    ranked = {flow.id: flow for flow in (*largest_first(own), *largest_first(rivals))}
    return sorted([*ranked.values()][:MOST_MAIN_FLOWS], key=lambda flow: flow.id)


def around(own: Sequence[Flow], flows: Sequence[Flow], open_s: float) -> list[Flow]:
    """The flows that no long silence parts from the transfer. One would flatten every chart."""
    run: list[Flow] = []
    reached_s = 0.0
    for flow in sorted(flows, key=lambda flow: flow.start_s):
        if flow.start_s - reached_s > LONGEST_SILENCE * open_s:
            if flow.start_s > max(each.start_s for each in own):
                break
            if flow.start_s <= min(each.start_s for each in own):
                run = []
        run.append(flow)
        reached_s = max(reached_s, flow.start_s + flow.duration_s)
    return run


def listed(flows: Sequence[Flow]) -> list[Flow]:
    """Of too many, a quarter are those that lost the most and the rest are the largest."""
    if len(flows) <= MOST_LISTED_FLOWS:
        return list(flows)
    lossy = sorted(
        (it for it in flows if it.lost_segments), key=lambda it: -(it.lost_segments or 0)
    )
    ranked = {it.id: it for it in (*lossy[: MOST_LISTED_FLOWS // 4], *largest_first(flows))}
    return sorted([*ranked.values()][:MOST_LISTED_FLOWS], key=lambda flow: flow.id)


def time_of_segment(flows: Sequence[Flow], count: int) -> float | None:
    """About when the flows have sent so many between them; None if they never do."""
    segments = sum(flow.data_segments or 0 for flow in flows)
    if segments <= count:
        return None
    whole = Transfer(tuple(flows))
    return whole.start_s + whole.duration_s * count / segments


def largest_first(flows: Sequence[Flow]) -> list[Flow]:
    return sorted(flows, key=lambda flow: -flow.data_bytes)
