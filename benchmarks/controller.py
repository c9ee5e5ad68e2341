"""Time a Reno written in Python, and hold its goodput against the built-in one's."""

import math
import time
from statistics import fmean

from pathlens import Change, Controller, Scenario
from pathlens._core import Ack, Loss
from testbed.tables import table

LOSS_RATES = (0, 0.0001, 0.001, 0.01, 0.03)


class Reno(Controller):
    threshold = math.inf
    acks = 0

    def on_ack(self, ack: Ack) -> None:
        self.acks += 1
        is_starting = self.window_segments < self.threshold
        self.window_segments += ack.segments / (1 if is_starting else self.window_segments)

    def on_loss(self, loss: Loss) -> None:
        self.window_segments = self.threshold = max(self.window_segments / 2, 2)


def row(loss: float) -> list[object]:
    started: list[Reno] = []

    class Counted(Reno):
        def __init__(self) -> None:
            started.append(self)

    scenario = Scenario(capacity_mbps=50, rtt_ms=40, loss=loss, duration_s=60)
    figures = []
    for change in (Change(cc=Counted), Change(cc="reno")):
        start_s = time.process_time()
        mbps = fmean(run.goodput_mbps for run in scenario.sweep([change], runs=10))
        figures.append((mbps, time.process_time() - start_s))
    (own_mbps, own_s), (mbps, built_in_s) = figures
    per_s = sum(controller.acks for controller in started) / own_s
    return [loss, f"{own_mbps / mbps - 1:+.1%}", f"{per_s:,.0f}", f"{own_s / built_in_s:.1f}"]


if __name__ == "__main__":
    header = ["loss", "goodput over the built-in", "ACKs a CPU second", "times as slow"]
    print(table(header, map(row, LOSS_RATES)))
