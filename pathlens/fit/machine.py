"""The state machine that most loss models reduce to: what a simulator has to run."""

from bisect import bisect
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from pathlens.features.series import Flags, Floats, Integers
from pathlens.fit.schedule import Schedule

Dwell = Literal["packets", "exponential", "fixed"]

_VISITS_PER_BATCH = 1024


def stationary(flows: Floats) -> Floats:
    """The long-run share of each state, from the rates or probabilities off the diagonal."""
    generator = flows - np.diag(np.diag(flows))
    generator -= np.diag(generator.sum(axis=1))
    balance = generator.T / (np.abs(generator).max() or 1.0)
    balance[-1] = 1.0
    shares = np.linalg.lstsq(balance, np.eye(len(flows))[-1], rcond=None)[0].clip(0.0)
    return np.asarray(shares / shares.sum())


@dataclass(frozen=True)
class Bursts:
    """A machine seen as two states, with the same loss rate and mean sojourns, in its own unit."""

    length: float
    gap: float
    loss_probability: float
    quiet_loss_probability: float

    @property
    def interval(self) -> float:
        """From one burst's start to the next one's."""
        return self.length + self.gap


@dataclass(frozen=True)
class Machine:
    """Stay in a state for a sojourn, dropping each packet with its probability; then jump."""

    #: `packets`: sojourns are geometric numbers of packets. Otherwise they are in seconds.
    dwell: Dwell
    #: Infinite for a state that is never left.
    mean_sojourns: Floats
    #: Row i holds the probabilities of the state that follows i; the diagonal is zero.
    jumps: Floats
    loss_probabilities: Floats

    @classmethod
    def from_flows(cls, dwell: Dwell, flows: Floats, loss_probabilities: Floats) -> Self:
        """From transition rates per second, or probabilities per packet; ignores the diagonal."""
        flows = flows - np.diag(np.diag(flows))
        leaving = flows.sum(axis=1)
        sojourns = np.divide(1.0, leaving, out=np.full(len(flows), np.inf), where=leaving > 0)
        jumps = flows / np.where(leaving > 0, leaving, 1.0)[:, None]
        return cls(dwell, sojourns, jumps, loss_probabilities)

    @property
    def flows(self) -> Floats:
        """Transitions from i to j for each second, or packet, spent in i."""
        return self.jumps / self.mean_sojourns[:, None]

    @property
    def shares(self) -> Floats:
        """The long-run share of each state; also the distribution to start from."""
        return stationary(self.flows)

    @property
    def loss_rate(self) -> float:
        return float(self.shares @ self.loss_probabilities)

    def bursts(self, in_burst: Flags | None = None) -> Bursts | None:
        """Lump the states that lose more than the average into one, and the rest into another."""
        shares, losses = self.shares, self.loss_probabilities
        bad = losses > shares @ losses if in_burst is None else in_burst
        starts = float(shares[~bad] @ self.flows[np.ix_(~bad, bad)].sum(axis=1))
        bad_share, quiet_share = float(shares[bad].sum()), float(shares[~bad].sum())
        if min(starts, bad_share) <= 0:
            return None
        return Bursts(
            length=bad_share / starts,
            gap=quiet_share / starts,
            loss_probability=float(shares[bad] @ losses[bad]) / bad_share,
            quiet_loss_probability=float(shares[~bad] @ losses[~bad]) / quiet_share,
        )

    def visits(self, span: float, rng: np.random.Generator) -> tuple[Integers, Floats]:
        """A run that covers `span` seconds or packets: each state visited, and when it ends."""
        thresholds = self.jumps.cumsum(axis=1)[:, :-1].tolist()
        state = int(rng.choice(len(self.jumps), p=self.shares))
        # A fixed sojourn has memory, so the run starts part of the way through it.
        now = -rng.random() * self.mean_sojourns[state] if self.dwell == "fixed" else 0.0
        states, ends = [], []
        while now <= span:
            batch = []
            for draw in rng.random(_VISITS_PER_BATCH).tolist():
                batch.append(state)
                state = bisect(thresholds[state], draw)
            states.append(np.array(batch))
            ends.append(now + self._sojourns(states[-1], rng).cumsum())
            now = ends[-1][-1]
        all_ends = np.concatenate(ends)
        needed = np.searchsorted(all_ends, span, side="right") + 1
        return np.concatenate(states)[:needed], all_ends[:needed].clip(max=span)

    def _sojourns(self, states: Integers, rng: np.random.Generator) -> Floats:
        means = self.mean_sojourns[states]
        if self.dwell == "fixed":
            return means
        draws = rng.standard_exponential(len(states))
        if self.dwell == "exponential":
            return draws * means
        with np.errstate(divide="ignore"):
            return np.floor(draws / np.abs(np.log1p(-(1 / means).clip(max=1.0)))) + 1

    def draw(self, schedule: Schedule, rng: np.random.Generator) -> Integers:
        """The numbers of the packets lost in one run, at a cost that follows the losses."""
        if self.dwell == "packets":
            states, ends = self.visits(schedule.packets, rng)
            sent = ends.astype(np.int64)
        else:
            states, ends = self.visits(schedule.duration_s, rng)
            sent = schedule.sent_by(schedule.time_s[0] + ends)
            sent[-1] = schedule.packets
        counts = np.diff(sent, prepend=0)
        lost = []
        for state, probability in enumerate(self.loss_probabilities):
            # Lay this state's visits end to end, pick among their packets, and map those back.
            visits = states == state
            so_far, total = counts[visits].cumsum(), counts[visits].sum()
            picks = rng.choice(total, rng.binomial(total, probability), replace=False)
            visit = np.searchsorted(so_far, picks, side="right")
            lost.append(picks + (sent[visits] - so_far)[visit])
        return np.sort(np.concatenate(lost))
