"""How long a transfer or conversation would take with one cause of its slowness mended."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from pathlens.features import Flow
from pathlens.path.model import PathModel, Stream
from pathlens.replay.prediction.ensemble import Ensemble
from pathlens.replay.prediction.results import Prediction, Range


@dataclass(frozen=True)
class Mended:
    """The replay with a cause mended, beside the one without."""

    #: The ids of the flows that were replayed. Those of a bulk transfer are in its streams' order.
    flows: list[int]
    captured_s: float
    before: Prediction
    after: Prediction
    is_bulk: bool

    def duration_of(self, flows: Iterable[int], duration_s: float) -> tuple[float, Range]:
        """For some of the flows, which lasted so long. Time outside the replay stays as it was."""
        own = [place for place, flow in enumerate(self.flows) if flow in set(flows)]
        factor = min(duration_s / self.captured_s, 1)
        if self.is_bulk and len(own) < len(self.flows):
            before, after = (
                sum(prediction.stream_shares[place] for place in own)
                for prediction in (self.before, self.after)
            )
            factor *= before / max(after, 1e-9)
        rest_s = max(duration_s - self.captured_s, 0)
        low_s, middle_s, high_s = (
            min(rest_s + factor * time_s, duration_s)
            for time_s in sorted((self.after.duration_s, *self.after.duration_range_s))
        )
        return middle_s, (low_s, high_s)


def _each_stream(change: Callable[[Stream], Stream]) -> Callable[[PathModel], PathModel]:
    return lambda path: replace(path, streams=tuple(map(change, path.streams)))


def _without_slow_start(path: PathModel) -> PathModel:
    window = max(math.ceil(path.bdp_packets), path.stack.initial_window)
    return replace(path, stack=replace(path.stack, initial_window=window, pacing=True))


_without_own_pace = _each_stream(lambda stream: replace(stream, app_mbps=None, pacing_mbps=None))
#: What mending each cause does to a path.
MENDS: dict[str, Callable[[PathModel], PathModel]] = {
    "systemic-loss": lambda path: replace(path, loss=None),
    "policer": lambda path: replace(path, policer=None),
    "receive-window": _each_stream(lambda stream: replace(stream, window_bytes=None)),
    "send-buffer": _each_stream(lambda stream: replace(stream, send_buffer=None)),
    "application": _without_own_pace,
    "slow-reader": _without_own_pace,
    "slow-start": _without_slow_start,
    "server-time": _each_stream(
        lambda stream: replace(
            stream,
            exchanges=tuple(
                replace(turn, wait_s=max(turn.wait_s - turn.server_s, 0), server_s=0)
                for turn in stream.exchanges
            ),
        )
    ),
}


def mend(ensemble: Ensemble, flows: Sequence[Flow], causes: Iterable[str]) -> dict[str, Mended]:
    """For each of the causes that the ensemble's paths hold."""
    members, found = ensemble.members, {}
    for cause in MENDS.keys() & set(causes):
        mended = [
            replace(member, paths=tuple(map(MENDS[cause], member.paths))) for member in members
        ]
        if mended != list(members) and ensemble.observed:
            found[cause] = Mended(
                [flow.id for flow in flows],
                ensemble.observed.duration_s,
                ensemble.baseline,
                ensemble.predict(mended),
                is_bulk=not members[0].exchanges,
            )
    return found
