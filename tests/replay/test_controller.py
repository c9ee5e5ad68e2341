"""A congestion control written in Python goes wherever a built-in one does."""

import json
import math
import signal
from dataclasses import dataclass
from statistics import fmean

import pytest

import pathlens
from pathlens import Assumptions, Change, Controller, Scenario, UsageError

PATH = {"capacity_mbps": 20, "rtt_ms": 40, "duration_s": 10}


class Reno(Controller):
    threshold = math.inf

    def on_ack(self, ack):
        is_starting = self.window_segments < self.threshold
        self.window_segments += ack.segments / (1 if is_starting else self.window_segments)

    def on_loss(self, loss):
        self.window_segments = self.threshold = max(self.window_segments / 2, 2)


@dataclass
class Fixed(Controller):
    window_segments: float = 20


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"buffer_packets": 10},
        {"loss": 0.001},
        {"loss": 0.01},
        {"loss": 0.04},
        {"aqm": "codel", "ecn": True, "streams": 3},
        {"competing_flows": 2, "competing_cc": "reno", "aqm": "red"},
        {"window_bytes": 30_000, "loss": 0.003},
    ],
    ids=str,
)
def test_reno_in_python_does_as_the_built_in_one(settings):
    scenario = Scenario(**(PATH | {"duration_s": 60} | settings))
    own, built_in = (
        fmean(run.goodput_mbps for run in scenario.sweep([Change(cc=cc)], runs=6))
        for cc in (Reno, "reno")
    )
    assert own == pytest.approx(built_in, rel=0.05)


def test_a_fixed_window_gives_its_rate_and_survives_timeouts():
    assert Scenario(**PATH, cc=Fixed).run().goodput_mbps == pytest.approx(5.7, rel=0.03)
    assert Scenario(**PATH, cc=Fixed, loss=0.1).run().goodput_mbps > 2


def test_a_controller_with_full_control_paces_whatever_is_lost():
    class Paced(Controller):
        has_full_control = True

        def on_ack(self, ack):
            self.pacing_mbps, self.window_segments = 5, 1000

    run = Scenario(**PATH, cc=Paced, loss=0.05).run()
    assert run.sent_segments * 1500 * 8e-6 / run.duration_s == pytest.approx(5, rel=0.03)
    assert run.queue_delay_ms < 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({}, "loss"), ({"aqm": "codel", "ecn": True}, "mark"), ({"loss": 0.3}, "timeout")],
)
def test_it_is_told_what_happened(settings, cause):
    acks, losses = [], []

    class Watching(Reno):
        def on_ack(self, ack):
            acks.append(ack)
            super().on_ack(ack)

        def on_loss(self, loss):
            losses.append(loss)
            super().on_loss(loss)

    run = Scenario(**PATH, **settings, cc=Watching).run()
    delivered_mbps = sum(ack.segments for ack in acks) * 1448 * 8e-6 / run.duration_s
    assert delivered_mbps == pytest.approx(run.goodput_mbps, rel=0.03)
    assert acks[-1].min_rtt_ms == pytest.approx(40, abs=1.5)
    assert cause in {loss.cause for loss in losses}
    assert 0 < losses[0].time_s < losses[-1].time_s <= 10


def test_its_chance_follows_the_seed():
    class Moody(Controller):
        def on_ack(self, ack):
            self.window_segments = self.random.uniform(5, 30)

    scenario = Scenario(**PATH, cc=Moody)
    assert scenario.run(seed=1) == scenario.run(seed=1) != scenario.run(seed=2)


@pytest.mark.parametrize("kind", [ValueError, ZeroDivisionError])
def test_its_exception_is_the_users_own(kind):
    class Broken(Reno):
        def on_loss(self, loss):
            raise kind("mine")

    with pytest.raises(kind, match="mine") as raised:
        Scenario(**PATH).sweep([Change(cc="bbr"), Change(cc=Broken)])
    assert raised.traceback[-1].name == "on_loss"


def test_ctrl_c_ends_a_controller_that_never_returns():
    class Stuck(Controller):
        def on_ack(self, ack):
            signal.raise_signal(signal.SIGINT)
            while True:
                pass

    with pytest.raises(KeyboardInterrupt):
        Scenario(**PATH, cc=Stuck).run()


@pytest.mark.parametrize(
    ("name", "value"), [("window_segments", math.nan), ("window_segments", "9"), ("pacing_mbps", 0)]
)
def test_an_impossible_setting_is_named(name, value):
    class Odd(Controller):
        def on_ack(self, ack):
            setattr(self, name, value)

    with pytest.raises(UsageError, match=f"Odd set {name} to"):
        Scenario(**PATH, cc=Odd).run()


def test_what_cannot_be_done_with_one_says_why(tmp_path):
    with pytest.raises(UsageError, match="not an instance of Reno"):
        Change(cc=Reno())
    with pytest.raises(UsageError, match="cannot hold a Controller"):
        Scenario(**PATH, cc=Reno).save(tmp_path / "path.json")


def test_it_is_recorded_assumed_and_predicted_with(tmp_path):
    scenario = Scenario(**PATH, cc=Reno, loss=0.005)
    assert "1 stream of Reno" in str(scenario)
    scenario.record(tmp_path / "own.pcap")
    with pathlens.load(tmp_path / "own.pcap") as trace:
        result = trace.whatif([Change(cc=Fixed), Change(cc="cubic")], assume=Assumptions(cc=Reno))
    assert result.sweep[0].goodput_mbps == pytest.approx(5.5, rel=0.1)
    document = json.loads(result.to_json())
    assert document["path"]["cc"]["value"] == "Reno"
    assert document["sweep"][0]["change"]["cc"] == "Fixed"
    assert list(result.to_pandas()["change.cc"]) == ["Fixed", "cubic"]
    assert "--cc Fixed" in str(result)
