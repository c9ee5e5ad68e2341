from statistics import fmean

import pytest

from pathlens.path.simulator import simulate_all
from pathlens.path.wiring import Connection, Link, Wiring
from testbed.programs import ROOT, LabError, output_of


@pytest.fixture
def make(program, tmp_path):
    program("clang")
    command = program("make"), "--file", ROOT / "senders/Makefile", "CFLAGS=-Werror"
    return lambda *words: output_of(*command, *words, cwd=tmp_path)


@pytest.mark.parametrize(
    ("name", "setting"), [("pert.o", "PERT_MAX_MS=12.5"), ("fractional.o", "DIVISOR=7")]
)
def test_a_sender_compiles_with_its_settings(make, tmp_path, name, setting):
    make(name)
    by_default = (tmp_path / name).read_bytes()
    assert b".struct_ops" in by_default
    make(name, setting)
    assert (tmp_path / name).read_bytes() != by_default


@pytest.mark.parametrize(
    "setting", ["PERT_MIN_MS=10", "PERT_PROBABILITY=5", "PERT_DECREASE=1", "DIVISOR=0"]
)
def test_an_impossible_setting_does_not_compile(make, setting):
    with pytest.raises(LabError):
        make(setting)


def test_simulated_pert_gets_what_it_gets_on_linux():
    """iperf3 on Linux 6.1 had 7.8 Mb/s. Without samples of lone segments, the simulator has 6.4."""
    links = [Link(10.08, 21.5, 101), Link(delay_ms=21.5)]
    runs = [Wiring(30, links, [Connection([0], [1], "pert")], seed=n) for n in range(8)]
    assert fmean(run.goodput_mbps() for run in simulate_all(runs)) == pytest.approx(7.8, rel=0.06)
