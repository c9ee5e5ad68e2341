"""The families that are hidden Markov chains: where their search starts, and how to read it."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pathlens._core import LossSequence
from pathlens.features.series import Floats, Integers
from pathlens.fit.estimation import em
from pathlens.fit.estimation.family import Family, Model
from pathlens.fit.estimation.trace import LogProbabilities, Runs, Trace
from pathlens.fit.models import FourState, Gilbert, GilbertElliott, Mmpp
from pathlens.fit.models.machine import Machine

#: The native core is compiled for chains up to this size.
MAX_STATES = 6
#: Burst lengths to start from, as multiples of the mean gap between losses.
_BURST_SCALES = (0.003, 0.1, 1.0, 10.0)
#: A state expected to have lost fewer packets than this is reported as lossless.
_NO_LOSSES = 0.01


class ChainFamily(Family[Model]):
    #: False where each state loses either everything or nothing.
    estimates_losses = True

    @abstractmethod
    def starts(self, trace: Trace) -> Iterator[Model]: ...

    @abstractmethod
    def read(self, flows: Floats, loss_probabilities: Floats) -> Model:
        """The model with these transitions, per packet or per second."""

    def clock(self, trace: Trace) -> tuple[LossSequence, Runs, float]:
        """The sequence in the chain's steps, its runs, and a step in the model's own unit."""
        return trace.sequence_in_packets, trace.runs_in_packets, 1.0

    def ties(self, states: int) -> Integers:
        """A label for each entry of the chain's table; equal labels are one parameter."""
        return np.arange(states * (states + 2)).reshape(states, -1)

    def fit(self, trace: Trace, near: Model | None = None) -> Model:
        sequence, _, step = self.clock(trace)
        starts = [near] if near else self.starts(trace)
        tables = [self._table(start, trace, step) for start in starts]
        best = em.maximise(sequence, tables, self.ties(len(tables[0])), rough=bool(near))
        table = best.table
        if self.estimates_losses:
            table[best.counts[:, -1] < _NO_LOSSES, -1] = 0.0
        by_loss = np.argsort(table[:, -1], kind="stable")
        return self._model(table[by_loss][:, np.append(by_loss, [-2, -1])], step)

    def log_probabilities(self, model: Model, trace: Trace) -> LogProbabilities:
        sequence, runs, step = self.clock(trace)
        table = self._table(model, trace, step)
        return runs.gather(sequence.run_log_likelihoods(em.start_shares(table), table))

    def states(self, model: Model, trace: Trace, probes: Integers) -> tuple[Integers, Floats]:
        """Packets that include the probes and the losses, and each state's probability at each."""
        sequence, runs, step = self.clock(replace(trace, probes=probes))
        table = self._table(model, trace, step)
        return runs.packets.cumsum() - 1, sequence.states(em.start_shares(table), table)

    def plausible(
        self, model: Model, trace: Trace, draws: int, rng: np.random.Generator
    ) -> list[Model]:
        sequence, _, step = self.clock(trace)
        table = self._table(model, trace, step)
        tables = em.plausible_tables(sequence, table, self.ties(len(table)), draws, rng)
        return [self._model(each, step) for each in tables]

    def _table(self, model: Model, trace: Trace, step: float) -> Floats:
        machine = model.process()
        assert isinstance(machine, Machine)
        margin = em.LEAST_COUNT / trace.packets if self.estimates_losses else 0.0
        losses = machine.loss_probabilities.clip(margin, 1 - margin)
        return np.column_stack([machine.steps(step), 1 - losses, losses])

    def _model(self, table: Floats, step: float) -> Model:
        flows = table[:, :-2] / step
        np.fill_diagonal(flows, 0.0)
        return self.read(flows, table[:, -1])


class GilbertFamily(ChainFamily[Gilbert]):
    free_parameters, estimates_losses = 2, False

    def starts(self, trace: Trace) -> Iterator[Gilbert]:
        yield Gilbert(trace.loss_rate / 2, 0.5)

    def read(self, flows: Floats, loss_probabilities: Floats) -> Gilbert:
        return Gilbert(flows.item(0, 1), flows.item(1, 0))


class GilbertElliottFamily(ChainFamily[GilbertElliott]):
    free_parameters = 4

    def starts(self, trace: Trace) -> Iterator[GilbertElliott]:
        for gap, burst, burst_loss in _burst_guesses(trace, trace.lost, trace.packets, least=2.0):
            yield GilbertElliott(1 / gap, 1 / burst, trace.loss_rate / 10, burst_loss)

    def read(self, flows: Floats, loss_probabilities: Floats) -> GilbertElliott:
        return GilbertElliott(flows.item(0, 1), flows.item(1, 0), *loss_probabilities.tolist())


class FourStateFamily(ChainFamily[FourState]):
    free_parameters, estimates_losses = 5, False

    def starts(self, trace: Trace) -> Iterator[FourState]:
        for gap, burst, burst_loss in _burst_guesses(trace, trace.lost, trace.packets, least=2.0):
            ends = min(1 / (burst * burst_loss), 0.5)
            yield FourState(1 / gap, ends, 0.8 - ends, burst_loss, trace.loss_rate / 10)

    def read(self, flows: Floats, loss_probabilities: Floats) -> FourState:
        pairs = ((1, 3), (3, 1), (3, 2), (2, 3), (1, 4))
        return FourState(*(flows.item(start - 1, end - 1) for start, end in pairs))


class MmppFamily(ChainFamily[Mmpp]):
    """Two states; or, grown from a fitted model, one state more than it has."""

    def __init__(self, smaller: Mmpp | None = None) -> None:
        self.smaller = smaller
        states = len(smaller.loss_probabilities) + 1 if smaller else 2
        self.free_parameters, self.title = states**2, f"{states}-state MMPP"

    def clock(self, trace: Trace) -> tuple[LossSequence, Runs, float]:
        return trace.sequence_in_time, trace.runs_in_time, trace.tick_s

    def starts(self, trace: Trace) -> Iterator[Mmpp]:
        if self.smaller:
            machine = self.smaller.process()
            for state in range(len(machine.jumps)):
                yield from (self.read(*split) for split in _splits(machine, state))
            return
        span = trace.observed_s
        for gap, burst, burst_loss in _burst_guesses(trace, trace.loss_times_s, span, least=0.0):
            yield Mmpp.two_state(gap, burst, burst_loss, trace.loss_rate / 10)

    def read(self, flows: Floats, loss_probabilities: Floats) -> Mmpp:
        return Mmpp(tuple(map(tuple, flows.tolist())), tuple(loss_probabilities.tolist()))


class RegularMmppFamily(MmppFamily):
    """Bursts that come more regularly than at random, as Hacker's did.

    The quiet time passes through several equal states in turn, which makes it nearly normal.
    """

    def __init__(self, two_state: Mmpp) -> None:
        self.two_state = two_state
        # Those of two states, and one for the choice of this shape.
        self.free_parameters, self.title = 5, "MMPP with regular gaps"

    def starts(self, trace: Trace) -> Iterator[Mmpp]:
        (_, to_burst), (to_quiet, _) = self.two_state.rates_per_s
        quiet_loss, burst_loss = self.two_state.loss_probabilities
        phases = MAX_STATES - 1
        flows = np.roll(np.diag([to_burst * phases] * phases + [to_quiet]), 1, axis=1)
        yield self.read(flows, np.array([quiet_loss] * phases + [burst_loss]))

    def ties(self, states: int) -> Integers:
        labels = super().ties(states)
        for phase in range(1, states - 1):
            labels[phase] = np.append(np.roll(labels[0, :states], phase), labels[0, states:])
        return labels


def _burst_guesses(
    trace: Trace, losses_at: Floats | Integers, span: float, least: float
) -> Iterator[tuple[float, float, float]]:
    """The mean gap, burst length and loss probability in a burst, if bursts had each scale."""
    for burst in sorted({max(scale * span / len(losses_at), least) for scale in _BURST_SCALES}):
        bursts = 1 + np.count_nonzero(np.diff(losses_at) > burst)
        share = min(bursts * burst / span, 0.3)
        yield burst * (1 - share) / share, burst, min(trace.loss_rate / share, 0.6)


def _splits(machine: Machine, state: int) -> Iterator[tuple[Floats, Floats]]:
    """Machines in which `state` has become two, as rates and loss probabilities."""
    copies = np.append(np.arange(len(machine.jumps)), state)
    twin, leaving = len(copies) - 1, 1 / machine.mean_sojourns[state]

    def split(
        entries: tuple[float, float],
        exits: tuple[float, float],
        between: tuple[float, float],
        losses: tuple[float, float],
    ) -> tuple[Floats, Floats]:
        flows = machine.flows[np.ix_(copies, copies)]
        probabilities = machine.loss_probabilities[copies]
        flows[:, [state, twin]] *= entries
        flows[[state, twin]] *= np.array(exits)[:, None]
        flows[[state, twin], [twin, state]] = leaving * np.array(between)
        probabilities[[state, twin]] *= losses
        return flows, probabilities.clip(max=0.9)

    # A long, mild state beside a short, severe one.
    yield split(entries=(0.5, 0.5), exits=(0.6, 3.0), between=(0.2, 0.2), losses=(0.4, 2.5))
    # One after the other, which makes the stay more regular than an exponential one.
    yield split(entries=(0.95, 0.05), exits=(0.1, 2.0), between=(2.0, 0.1), losses=(0.8, 1.2))
