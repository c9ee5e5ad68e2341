"""The state machine that most loss models reduce to: what a simulator has to run."""

from bisect import bisect
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np

from pathlens.errors import UsageError
from pathlens.features.series import Flags, Floats, Integers
from pathlens.fit.models.schedule import Schedule

Dwell = Literal["packets", "exponential", "fixed"]

#: Visits are drawn in batches that double in size.
_FIRST_BATCH = 64
#: About ten seconds and a gigabyte.
_MOST_EVENTS = 20_000_000


def check_run_size(events: float) -> None:
    if events > _MOST_EVENTS:
        raise UsageError(f"this run of the model would hold {events:.2g} events; make it shorter")


def stationary(flows: Floats) -> Floats:
    """The long-run share of each state, from the rates or probabilities off the diagonal."""
    balance = flows.T.copy()
    np.fill_diagonal(balance, 0.0)
    np.fill_diagonal(balance, -balance.sum(axis=0))
    balance /= np.abs(balance).max() or 1.0
    balance[-1] = 1.0
    total = np.eye(len(flows))[-1]
    try:
        shares = np.linalg.solve(balance, total).clip(0.0)
    except np.linalg.LinAlgError:
        shares = total[::-1]  # Some states never meet: stay where the chain starts.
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

    def steps(self, step: float = 1.0) -> Floats:
        """The transition probabilities over one packet, or over a very short time."""
        leaving = (step / self.mean_sojourns).clip(max=1.0)
        return np.asarray(self.jumps * leaving[:, None] + np.diag(1 - leaving))

    @cached_property
    def shares(self) -> Floats:
        """The long-run share of each state; also the distribution to start from."""
        return stationary(self.flows)

    @property
    def loss_rate(self) -> float:
        return float(self.shares @ self.loss_probabilities)

    @property
    def in_burst(self) -> Flags:
        """The states that lose more than the average."""
        return self.loss_probabilities > self.loss_rate

    def bursts(self, in_burst: Flags | None = None) -> Bursts | None:
        """Lump the burst states into one and the rest into another; None if loss is even."""
        shares, losses = self.shares, self.loss_probabilities
        bad = self.in_burst if in_burst is None else in_burst
        starts = float(shares[~bad] @ self.flows[np.ix_(~bad, bad)].sum(axis=1))
        bad_share, quiet_share = float(shares[bad].sum()), float(shares[~bad].sum())
        if min(starts, bad_share, quiet_share) <= 0:
            return None
        return Bursts(
            length=bad_share / starts,
            gap=quiet_share / starts,
            loss_probability=float(shares[bad] @ losses[bad]) / bad_share,
            quiet_loss_probability=float(shares[~bad] @ losses[~bad]) / quiet_share,
        )

    def expected_visits(self, schedule: Schedule) -> float:
        span = schedule.packets if self.dwell == "packets" else schedule.duration_s
        return span * float((self.shares / self.mean_sojourns).sum())

    def visits(self, span: float, rng: np.random.Generator) -> tuple[Integers, Floats]:
        """A run that covers `span` seconds or packets: each state visited, and when it ends."""
        thresholds = self.jumps.cumsum(axis=1)[:, :-1].tolist()
        state = int(rng.choice(len(self.jumps), p=self.shares))
        # A fixed sojourn has memory, so the run starts part of the way through it.
        now = -rng.random() * self.mean_sojourns[state] if self.dwell == "fixed" else 0.0
        states: list[Integers] = []
        ends: list[Floats] = []
        while now <= span:
            batch = []
            for draw in rng.random(_FIRST_BATCH << len(states)).tolist():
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
            hazards = np.abs(np.log1p(-(1 / means).clip(max=1.0)))
            return np.asarray(np.floor(draws / hazards) + 1)

    def draw(self, schedule: Schedule, rng: np.random.Generator) -> Integers:
        """The numbers of the packets lost in one run, at a cost that follows the losses."""
        check_run_size(self.expected_visits(schedule))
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
