"""One export in the making: its settings, the conversions open to a target, and what they cost."""

import math
import textwrap
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pathlens.errors import UsageError
from pathlens.fit.estimation.chains import GilbertElliottFamily
from pathlens.fit.estimation.trace import Trace
from pathlens.fit.models import Bernoulli, GilbertElliott, LossModel, Pareto, Poisson
from pathlens.fit.models.file import ModelFile, PathSettings
from pathlens.fit.models.machine import Machine
from pathlens.fit.models.schedule import Schedule

PACKET_BYTES = 1500
#: What the runnable examples use for whatever is not known.
EXAMPLE_PATH = PathSettings(rate_mbps=100.0, rtt_ms=40.0, buffer_packets=1000)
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


@dataclass
class Job:
    model: LossModel
    file: ModelFile
    #: Holds only what was asked for and is known.
    path: PathSettings
    known_packet_rate_per_s: float | None
    duration_s: float
    seed: int
    caveats: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        given = vars(self) | vars(self.path) | {"packet_rate_per_s": self.known_packet_rate_per_s}
        for name, (low, high) in _RANGES.items():
            if (value := given[name]) is not None and not low <= value <= high:
                span = f"from {number(low, 10)} to {number(high, 10)}"
                raise UsageError(f"{name} must be {span}, not {value}")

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

        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__ or ""),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
        )
        environment.filters["number"] = number
        known = {name: value for name, value in vars(self.path).items() if value is not None}
        return environment.get_template(template).render(
            about=self.about(),
            path=self.path,
            example_path=replace(EXAMPLE_PATH, **known),
            example_packet_rate=self.known_packet_rate_per_s or EXAMPLE_PACKET_RATE_PER_S,
            duration_s=self.duration_s,
            seed=self.seed,
            **values,
        )

    def about(self) -> list[str]:
        """The lines of an opening comment. No text from the model file is among them."""
        paragraphs = [f"Packet loss model: {self.model.title}. Written by pathlens.", *self.caveats]
        return [line for paragraph in paragraphs for line in textwrap.wrap(paragraph, 94)]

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
