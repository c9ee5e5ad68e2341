"""One export in the making: its settings, the conversions open to a target, and what they cost."""

import math
import textwrap
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from pathlens.errors import UsageError
from pathlens.exports.chains import model_of
from pathlens.exports.omissions import BEYOND_ONE_LINK, Omission, effect, simulated_mbps
from pathlens.fit.estimation.chains import GilbertElliottFamily
from pathlens.fit.estimation.trace import Trace
from pathlens.fit.models import Bernoulli, GilbertElliott, LossModel, Pareto, Poisson
from pathlens.fit.models.file import PathSettings
from pathlens.fit.models.machine import Machine
from pathlens.fit.models.schedule import Schedule
from pathlens.path import Scenario
from pathlens.path.description import describe
from pathlens.path.file import chain_of
from pathlens.path.model import PathModel, Topology
from pathlens.wording import rate

PACKET_BYTES = 1500
#: Of a program's steady stream, where nothing else gives one.
EXAMPLE_PACKET_RATE_PER_S = 1000.0
#: A schedule with more lines than this is more than any simulator would read.
MOST_SCHEDULE_LINES = 2_000_000
#: Beyond any real path, and within what every target reads: netem counts its limit in 32 bits.
_RANGES = {
    "rate_mbps": (1e-3, 1e6),
    "rtt_ms": (1e-3, 3e4),
    "buffer_packets": (1, 1e9),
    "packet_rate_per_s": (1e-6, 1e9),
    "duration_s": (1e-6, 1e9),
    # The simulators' generators take no other seeds.
    "seed": (1, 2**31 - 2),
}
#: Enough simulated losses to settle the chain nearest to Pareto gaps within a few percent.
_LOSSES_TO_IMITATE = 5000


def check_ranges(**given: float | None) -> None:
    for name, value in given.items():
        low, high = _RANGES[name]
        if value is not None and not low <= value <= high:
            span = f"from {number(low, 10)} to {number(high, 10)}"
            raise UsageError(f"{name} must be {span}, not {value}")


@dataclass
class Job:
    #: The loss alone, for a target or a user that takes nothing else.
    model: LossModel
    scenario: Scenario
    #: False if `scenario` is only an example around a loss model.
    is_scenario: bool
    #: Holds only what was asked for and is known.
    path: PathSettings
    given_packet_rate_per_s: float | None
    given_duration_s: float | None
    seed: int
    caveats: list[str] = field(default_factory=list)

    @property
    def duration_s(self) -> float:
        return self.given_duration_s or self.scenario.topology.main.duration_s

    @cached_property
    def known_packet_rate_per_s(self) -> float | None:
        """As given, or as the loss model was fitted at, or as the scenario runs."""
        models, topology = self.scenario.models, self.scenario.topology
        known = self.given_packet_rate_per_s or (
            models.source.packet_rate_per_s if models else None
        )
        if known or not self.is_scenario:
            return known
        mbps = self.scenario.origin.goodput_mbps or simulated_mbps(topology)
        return max(mbps / 8e-6 / topology.main.mss_bytes, 1.0)

    @property
    def packet_rate_per_s(self) -> float:
        if self.known_packet_rate_per_s is None:
            raise UsageError(
                "this target needs to convert between time and packets, and the model does not "
                "say how fast packets were sent; give --packet-rate"
            )
        return self.known_packet_rate_per_s

    def mention_unknown_path(self) -> None:
        if unknown := [name for name, value in vars(self.path).items() if value is None]:
            self.caveats.append(f"Not known of the path, and so left out: {', '.join(unknown)}.")

    def without(self, *omissions: Omission) -> Topology:
        """The topology as a target can express it. Each thing left out becomes a caveat."""
        topology = self.scenario.topology
        for omission in omissions:
            if (reduced := omission.apply(topology)) != topology:
                self.caveats.append(f"{omission.sentence} {effect(topology, reduced)}")
                topology = reduced
        return topology

    def mention_effect_of(self, converted: LossModel) -> None:
        """Adds to the last caveat, which said how the model was converted."""
        if self.is_scenario:
            own, other = (self.scenario._with_loss(it).topology for it in (self.model, converted))
            self.caveats[-1] += f" {effect(own, other)}"

    def mention_one_link(self, as_loss: LossModel | None = None) -> None:
        """For a target that is one link, whose loss takes this form."""
        if not self.is_scenario:
            return
        if as_loss and self.caveats:
            self.mention_effect_of(as_loss)
        topology = self.without(*BEYOND_ONE_LINK)
        if len(topology.paths) > 1:
            first = Topology.of(replace(topology.main, streams=tuple(topology.streams)))
            self.caveats.append(
                f"All streams cross the first bottleneck. {effect(topology, first)}"
            )

    def loss_of(self, path: PathModel) -> LossModel | None:
        """The fitted model itself where the path's chain only stands for it."""
        is_fitted = path.loss == chain_of(self.model, self.scenario.models, path)
        if not self.is_scenario or (path.loss and is_fitted):
            return self.model
        return model_of(path.loss) if path.loss else None

    def other_model(self, kind: str) -> LossModel | None:
        return self.scenario.models.find(kind) if self.scenario.models else None

    def about_loss(self, model: LossModel) -> "Job":
        """For converting another model, with the same caveats."""
        return replace(self, model=model)

    def machine(self) -> Machine:
        """The model as a state machine; the nearest one, for the models that are none."""
        process = self.model.process()
        if isinstance(process, Poisson):
            self.caveats.append(
                "Faults at a steady rate in time became independent loss; the two agree "
                f"{self._at_rate()}."
            )
            return Bernoulli(-math.expm1(-process.rate_per_s / self.packet_rate_per_s)).process()
        if isinstance(process, Pareto):
            self.caveats.append(
                "Pareto gaps became the most likely Gilbert-Elliott chain, which lacks their "
                "very long gaps."
            )
            return self._imitate(process).process()
        return process

    def machine_in_time(self) -> Machine:
        machine = self.machine()
        if machine.dwell != "packets" or machine.bursts() is None:
            return machine
        self.caveats.append(
            f"Bursts are timed instead of counted in packets; the two agree {self._at_rate()}."
        )
        sojourns_s = machine.mean_sojourns / self.packet_rate_per_s
        return replace(machine, dwell="exponential", mean_sojourns=sojourns_s)

    def two_states_in_packets(self) -> GilbertElliott | Bernoulli:
        """The chain with the same loss rate, and the same mean burst and gap."""
        machine = self.machine()
        bursts = machine.bursts()
        if bursts is None:
            return Bernoulli(min(machine.loss_rate, 1.0))
        self.mention_lumping(machine)
        step = 1.0
        if machine.dwell != "packets":
            self.caveats.append(
                f"Bursts are counted in packets instead of timed; the two agree {self._at_rate()}. "
                "A sender that slows down in a burst stays in it for longer."
            )
            mixing = 1 / bursts.gap + 1 / bursts.length
            step = -math.expm1(-mixing / self.packet_rate_per_s) / mixing
        to_bad, to_good = min(step / bursts.gap, 1.0), min(step / bursts.length, 1.0)
        losses = bursts.quiet_loss_probability, min(bursts.loss_probability, 1.0)
        return GilbertElliott(to_bad, to_good, *losses)

    def mention_lumping(self, machine: Machine) -> None:
        if len(machine.jumps) > 2 or machine.dwell == "fixed":
            self.caveats.append(
                f"{len(machine.jumps)} states became two. The loss rate and the mean burst and gap "
                "are kept, but not how their lengths are spread."
            )

    def check_schedule_size(self, lines: float) -> None:
        if lines > MOST_SCHEDULE_LINES:
            raise UsageError(
                f"a schedule for {self.duration_s:g} s would have about {lines:.2g} lines; "
                "give a shorter --duration"
            )

    def render(self, template: str, **values: Any) -> str:
        """Fill one of the templates. Convert the model first, so that the caveats are complete."""
        import jinja2

        from pathlens.templates import CompiledTemplates

        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__ or ""),
            bytecode_cache=CompiledTemplates(),
            undefined=jinja2.StrictUndefined,
            # The default would take bash's ${#name} for a comment.
            comment_start_string="{##",
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        environment.filters["number"] = number
        return environment.get_template(template).render(
            about=self.about(is_program="network" in values),
            path=self.path,
            is_scenario=self.is_scenario,
            example_packet_rate=self.known_packet_rate_per_s or EXAMPLE_PACKET_RATE_PER_S,
            seed=self.seed,
            **values,
        )

    def about(self, *, is_program: bool) -> list[str]:
        """The lines of an opening comment. No free text from the model file is among them."""
        paragraphs = [f"Packet loss model: {self.model.title}. Written by pathlens."]
        if is_program:
            paragraphs += describe(self.scenario.topology)
        origin = self.scenario.origin
        if origin.goodput_mbps:
            paragraphs.append(f"The captured transfer ran at {rate(origin.goodput_mbps)}.")
        if origin.assumed and (is_program or self.is_scenario):
            paragraphs.append(f"Assumed, since it did not show: {', '.join(origin.assumed)}.")
        return [line for each in (*paragraphs, *self.caveats) for line in textwrap.wrap(each, 94)]

    def _at_rate(self) -> str:
        return f"only at a steady {number(self.packet_rate_per_s, 3)} packets a second"

    def _imitate(self, model: Pareto) -> GilbertElliott:
        if model.shape <= 1:
            raise UsageError(
                "Pareto gaps with a shape up to 1 have no loss rate to keep; choose another --model"
            )
        mean_gap = 1 + model.scale_packets / (model.shape - 1)
        schedule = Schedule.steady(round(min(_LOSSES_TO_IMITATE * mean_gap, 2**52)), 1.0)
        lost = model.draw(schedule, np.random.default_rng(self.seed))[: 4 * _LOSSES_TO_IMITATE]
        if not len(lost):
            raise UsageError("these Pareto gaps are too long to imitate; choose another --model")
        return GilbertElliottFamily().fit(Trace(schedule, lost).head(len(lost)))


def number(value: float, digits: int = 6) -> str:
    """Plain decimals, which every target's parser reads."""
    return np.format_float_positional(value, digits, fractional=False, trim="-")
