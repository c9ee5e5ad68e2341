"""What pathlens makes of each capture, and whether it finds the exported values again."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pathlens
from pathlens.fit import Machine

#: A policer is reported without an interval; this much counts as found.
POLICER_TOLERANCE = 0.05


@dataclass(frozen=True)
class Score:
    goodput_mbps: float
    loss_rate: float
    queue_delay_ms: float
    limit: str | None
    #: For each exported value, whether the capture's 90% interval holds it.
    held: dict[str, bool]


def score(capture: Path, exported: pathlens.Scenario) -> Score:
    with pathlens.load(capture) as trace:
        flow = max(trace.flows(), key=lambda each: each.data_bytes)
        held = dict(_held(trace, flow, exported))
    loss_rate = (flow.lost_segments or 0) / (flow.data_segments or 1)
    return Score(flow.goodput_mbps or 0, loss_rate, flow.queue_delay_ms or 0, flow.limit, held)


def _held(
    trace: pathlens.Trace, flow: pathlens.Flow, exported: pathlens.Scenario
) -> Iterator[tuple[str, bool]]:
    path = exported.topology.main
    if path.policer:
        found = (flow.policer_mbps or 0) / path.policer.rate_mbps
        yield "policer's rate", abs(found - 1) <= POLICER_TOLERANCE
    if path.competing_flows:
        again = trace.whatif(pathlens.Change()).path
        for name in ("competing_flows", "buffer_packets"):
            estimate = again and getattr(again, name)
            low, high = (estimate.range or [estimate.value] * 2) if estimate else (0, 0)
            yield name.replace("_", " "), low <= getattr(path, name) <= high
    if path.loss and exported.models:
        fit, process = trace.fit().paths[0], exported.models.model.process()
        low, high = fit.loss_rate_range or (0, 0)
        bursts = process.bursts() if isinstance(process, Machine) else None
        if bursts is None:
            yield "loss rate", low <= path.loss.loss_rate <= high
            return
        for name, value, interval in (
            ("burst length", bursts.length, fit.burst_length_s),
            ("burst interval", bursts.interval, fit.burst_interval_s),
            ("loss in a burst", bursts.loss_probability, fit.burst_loss_probability),
        ):
            yield name, interval is not None and interval.low <= value <= interval.high
