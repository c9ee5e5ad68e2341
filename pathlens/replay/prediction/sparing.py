"""Hacker's claim: for the same gain, do his streams take less from others than plain ones?"""

from collections.abc import Sequence
from dataclasses import replace

from pathlens.path.change import Change
from pathlens.path.model import Control
from pathlens.replay.prediction.ensemble import Ensemble
from pathlens.replay.prediction.results import Effect, PlainStreams, SparingVerdict
from pathlens.replay.prediction.verdicts import NOTICEABLE

_HACKERS = ("fractional", "combined")


def effects_of(ensemble: Ensemble, changes: Sequence[Change], doubt: float) -> list[Effect]:
    """Each change's effect, with the plain streams that match any scheme of Hacker's that gains."""
    known = dict(zip(changes, ensemble.effects(changes, doubt), strict=True))
    topology = ensemble.members[0]
    plain_cc: Control | None = None if topology.main.cc in ("cubic", "reno") else "reno"

    def plain(change: Change, streams: int) -> Effect:
        change = replace(change, streams=streams, cc=plain_cc, combined_j=None)
        if change not in known:
            (known[change],) = ensemble.effects([change], doubt)
        return known[change]

    def compared(effect: Effect) -> Effect:
        is_gain = effect.change.cc in _HACKERS and effect.gain > 1 + NOTICEABLE
        if not is_gain or effect.competing_loss_share is None or ensemble.effort.is_brief:
            return effect
        # Bisects for the fewest that gain as much, on a scale of ratios since about √n do.
        few, many = 1, effect.change.streams or topology.most_streams_at_once
        while many - few > 1:
            middle = max(round((few * many) ** 0.5), few + 1)
            is_enough = plain(effect.change, middle).gain >= (1 - NOTICEABLE / 2) * effect.gain
            few, many = (few, middle) if is_enough else (middle, many)
        candidates = plain(effect.change, few), plain(effect.change, many)
        match = min(candidates, key=lambda other: abs(other.gain - effect.gain))
        return replace(effect, plain_streams=_beside(effect, match, plain_cc or topology.main.cc))

    return [compared(known[change]) for change in changes]


def _beside(own: Effect, plain: Effect, cc: Control) -> PlainStreams | None:
    lost, plain_lost = own.competing_loss_share, plain.competing_loss_share
    own_range, plain_range = own.competing_loss_range, plain.competing_loss_range
    if lost is None or plain_lost is None or own_range is None or plain_range is None:
        return None
    verdict: SparingVerdict = "no-difference"
    if plain_lost > max(own_range[1], lost + NOTICEABLE):
        verdict = "spares-others"
    elif plain_lost < min(own_range[0], lost - NOTICEABLE):
        verdict = "costs-more"
    streams = plain.change.streams or 1
    return PlainStreams(streams, str(cc), plain.gain, plain_lost, plain_range, verdict)
