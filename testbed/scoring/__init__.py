"""Compare what pathlens and other tools say of each case with its answer key."""

from collections.abc import Callable

from testbed.scoring import causes, explain, flows, moving, sharing, whatif
from testbed.scoring.cases import Recorded

# Each takes the cases of its set and how many families to show, and returns Markdown.
SCORERS: dict[str, Callable[[list[Recorded], int | None], str]] = {
    "flows": flows.score,
    "sharing": sharing.score,
    "moving": moving.score,
    "causes": causes.score,
    "whatif": whatif.score,
    "queues-sharing": sharing.score,
    "queues-causes": causes.score,
    "transfers": whatif.score,
    "services": explain.score,
    "incidents": explain.score,
}
