"""Exports are run where their target can be, and their losses held against the model's own."""

import os
import re
import subprocess
from xml.etree import ElementTree

import numpy as np
import pytest

from pathlens.errors import UsageError
from pathlens.exports import TARGETS, export
from pathlens.fit import (
    Bernoulli,
    FourState,
    Gilbert,
    GilbertElliott,
    Hacker,
    Mmpp,
    ModelFile,
    Pareto,
    PathSettings,
    Poisson,
)
from tests.exports.programs import figure, output_of, printed_commands

RATE = 1000
PACKETS = 40_000
TIMES = np.arange(PACKETS) / RATE
PATH = PathSettings(rate_mbps=12.0, rtt_ms=50.0, buffer_packets=80)
MMPP = Mmpp.two_state(gap_s=0.1, burst_s=0.02, burst_loss=0.4, quiet_loss=0.002)
HACKER = Hacker(0.0205, 0.4, (0.0505, 0.1505), (0.6, 0.4))
MACHINES = {
    "mmpp": MMPP,
    "mmpp-3": Mmpp(((0, 8, 4), (15, 0, 5), (60, 20, 0)), (0.0, 0.05, 0.7)),
    "hacker": HACKER,
    "bernoulli": Bernoulli(0.05),
    "gilbert": Gilbert(0.02, 0.3),
    "gilbert-elliott": GilbertElliott(0.01, 0.05, 0.002, 0.4),
    "four-state": FourState(0.01, 0.1, 0.5, 0.3, 0.01),
}
MODELS = MACHINES | {"poisson": Poisson(50.0), "pareto": Pareto(2.5, 30.0)}


def text_of(model, target, **settings):
    return export(model, target, packet_rate_per_s=RATE, duration_s=40, **settings).text


def traits(lost):
    """The loss rate, and burstiness: the chance of another loss 1 and 15 packets after one."""
    return np.array([lost.mean(), lost[1:][lost[:-1]].mean(), lost[15:][lost[:-15]].mean()])


def behaves_like(model, lost_numbers):
    """Within four standard errors of runs of the model in Python."""
    runs = [traits(model.sample(TIMES, seed)) for seed in range(100)]
    errors = traits(np.isin(np.arange(PACKETS), lost_numbers)) - np.mean(runs, axis=0)
    return bool((np.abs(errors) < 4 * np.std(runs, axis=0)).all())


@pytest.mark.parametrize(
    "wrong",
    [Bernoulli(0.068), Mmpp.two_state(0.025, 0.005, 0.4, 0.002), Mmpp.two_state(0.2, 0.02, 0.4)],
    ids=["not bursty", "shorter bursts", "fewer bursts"],
)
def test_the_comparison_notices_a_wrong_model(wrong):
    assert not behaves_like(MMPP, np.flatnonzero(wrong.sample(TIMES)))


@pytest.fixture(scope="module")
def compile_ns3(ns3_compiler):
    """Builds a source as the export's own comment says to, and runs it so."""

    def build(source, folder):
        (folder / "loss-model.cc").write_text(source)
        commands = printed_commands(text_of(MMPP, "ns3"))
        return output_of("sh", "-ec", commands.replace("g++", "g++ -Wall -Werror"), cwd=folder)

    return build


def test_the_ns3_example_runs_the_model_on_the_path(compile_ns3, tmp_path):
    tcp = compile_ns3(text_of(MMPP, "ns3", path=PATH), tmp_path)
    last_tcp_loss_s = np.loadtxt(tmp_path / "drops.txt")[-1, 1]
    output = output_of(tmp_path / "loss-model", "--drops=drops.txt", cwd=tmp_path)

    assert figure("packets", output) == pytest.approx(PACKETS, abs=50)
    assert behaves_like(MMPP, np.loadtxt(tmp_path / "drops.txt")[:, 0])
    assert 0.1 < figure("goodput_mbps", tcp) < 6
    assert last_tcp_loss_s > 15  # It did not stall.


@pytest.mark.parametrize(("version", "standard"), [("3.40", 17), ("3.41", 20), ("3.46.1", 23)])
def test_each_ns3_gets_the_standard_that_it_needs(version, standard, program, tmp_path):
    (tmp_path / "ns3-core.pc").write_text(f"Name: ns3-core\nDescription:\nVersion: {version}\n")
    choice = printed_commands(text_of(MMPP, "ns3")).splitlines()[0]
    program("pkg-config")

    script = f"export PKG_CONFIG_PATH=.; {choice}; echo $std"
    assert int(output_of("sh", "-c", script, cwd=tmp_path)) == standard


def test_every_ns3_error_model_behaves_like_its_model(compile_ns3, tmp_path):
    lines = ["#define PATHLENS_MODEL_ONLY", "#include <iostream>"]
    for index, model in enumerate(MODELS.values()):
        lines.append(text_of(model, "ns3").replace("PathlensErrorModel", f"Model{index}"))
    models = ", ".join(f"CreateObject<Model{index}>()" for index in range(len(MODELS)))
    lines.append(f"""using namespace ns3;
        int main() {{
            std::vector<Ptr<ErrorModel>> models = {{{models}}};
            for (int packet = 0; packet < {PACKETS}; packet++) {{
                Simulator::Stop(MilliSeconds(1));
                Simulator::Run();
                for (auto model : models) std::cout << model->IsCorrupt(nullptr) << ' ';
                std::cout << '\\n';
            }}
        }}""")

    lost = np.loadtxt(compile_ns3("\n".join(lines), tmp_path).splitlines())

    verdicts = zip(MODELS.items(), lost.T, strict=True)
    assert [name for (name, model), its in verdicts if not behaves_like(model, its.nonzero())] == []


def ns2_drops(program, folder, script, *arguments):
    (folder / "model.tcl").write_text(script)
    output = output_of(program("ns"), "model.tcl", "-drops", "drops", *arguments, cwd=folder)
    lost = np.loadtxt(folder / "drops", usecols=-1)
    assert figure("lost", output) == len(lost)
    return lost


@pytest.mark.parametrize("name", MACHINES)
def test_ns2_behaves_like_the_model(name, program, tmp_path):
    model = MACHINES[name]
    assert behaves_like(model, ns2_drops(program, tmp_path, text_of(model, "ns2")))


def test_ns2_also_runs_hackers_multistate_form(program, tmp_path):
    script = text_of(ModelFile(MMPP, (HACKER,)), "ns2")
    assert behaves_like(HACKER, ns2_drops(program, tmp_path, script, "-form", "hacker"))


def test_ns2_derives_a_multistate_form_with_the_same_loss_rate(program, tmp_path):
    lost = ns2_drops(program, tmp_path, text_of(MMPP, "ns2"), "-form", "hacker")
    assert len(lost) / PACKETS == pytest.approx(MMPP.process().loss_rate, rel=0.2)


def test_ns2_carries_tcp_at_the_paths_rate(program, tmp_path):
    script = text_of(Bernoulli(0.0), "ns2", path=PATH)
    (tmp_path / "loss-model.tcl").write_text(script)
    program("ns")
    output = output_of("sh", "-ec", printed_commands(script), cwd=tmp_path)
    assert 9 < figure("goodput_mbps", output) < 12


def arguments_given_to(name, script, folder, *arguments):
    """Runs a shell export with a stand-in for its program, which prints any file it is given."""
    stand_in = folder / name
    stand_in.write_text(
        '#!/bin/sh\nfor word; do [ -f "$word" ] && cat "$word" || echo "$word"; done\n'
    )
    stand_in.chmod(0o755)
    environment = {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    return output_of("sh", "-c", script, "sh", *arguments, env=environment).split()


def tc_parses(program, arguments):
    """tc looks for the device only after it has parsed the rest, so nothing is ever changed."""
    done = subprocess.run([program("tc"), *arguments], capture_output=True, text=True)
    return done.stderr.strip() == 'Cannot find device "pathlens-absent"'


@pytest.mark.parametrize("name", MODELS)
def test_tc_parses_the_netem_export(name, program, tmp_path):
    script = text_of(MODELS[name], "netem", path=PATH)
    arguments = arguments_given_to("tc", script, tmp_path, "pathlens-absent")

    assert arguments[:2] == ["qdisc", "del"]
    arguments = arguments[5:]
    assert " ".join(arguments[6:13]) == "delay 50ms rate 12mbit -14 limit 130"
    assert tc_parses(program, arguments)
    assert not tc_parses(program, [*arguments[:-1], "half"])


def test_the_netem_commands_run_as_printed(program, tmp_path):
    script = text_of(MMPP, "netem", path=PATH)
    (tmp_path / "netem.sh").write_text(script)
    program("ethtool")
    commands = f"DEVICE=near; ip link add near type veth\n{printed_commands(script)}"

    namespace = [program("unshare"), "--map-root-user", "--net"]
    done = subprocess.run([*namespace, "sh", "-ec", commands], cwd=tmp_path, capture_output=True)

    # A kernel without netem gets as far as looking for it.
    assert done.returncode == 0 or done.stderr == b"Error: Specified qdisc kind is unknown.\n"


def read_netem(text):
    """The model that the kernel would run, by the order of arguments in tc-netem(8)."""
    name, *percents = text.split(" loss ")[-1].split()
    values = [float(percent.removesuffix("%")) / 100 for percent in percents]
    if name == "gemodel":
        return GilbertElliott(values[0], values[1], values[3], values[2])
    return {"random": Bernoulli, "state": FourState}[name](*values)


@pytest.mark.parametrize("name", [name for name in MODELS if name not in ("mmpp-3", "hacker")])
def test_netem_gets_a_model_that_behaves_alike_at_the_same_packet_rate(name):
    model = MODELS[name]
    assert behaves_like(model, read_netem(text_of(model, "netem")).sample(TIMES).nonzero())


@pytest.mark.parametrize("name", ["mmpp-3", "hacker"])
def test_netem_keeps_the_loss_rate_of_more_states_and_says_what_it_lost(name):
    result = export(MODELS[name], "netem", packet_rate_per_s=RATE)

    expected = MODELS[name].process().loss_rate
    assert read_netem(result.text).process().loss_rate == pytest.approx(expected, rel=1e-4)
    assert "3 states became two" in result.caveats[0]
    assert "3 states became two" in result.text


@pytest.mark.parametrize(
    ("name", "target"), [("pareto", "ns3"), ("mmpp-3", "ns2"), ("four-state", "netem")]
)
def test_an_exact_export_has_no_caveats(name, target):
    assert export(MODELS[name], target).caveats == ()


def mahimahi_periods_ms(*means_s):
    """The mean periods of mm-onoff, which cuts each exponential draw to whole milliseconds."""
    draws = np.random.default_rng(0).standard_exponential(1_000_000)
    return [np.floor(1e3 * float(mean_s) * draws).mean() for mean_s in means_s]


def test_mahimahi_keeps_the_loss_rate_of_outages_under_a_millisecond():
    text = export(Gilbert(0.005, 0.5), "mahimahi", packet_rate_per_s=8000).text

    on_ms, off_ms = mahimahi_periods_ms(*re.search(r"mm-onoff uplink (\S+) (\S+)", text).groups())
    assert off_ms / (on_ms + off_ms) == pytest.approx(0.0099, rel=0.01)


def test_mahimahi_keeps_the_loss_rate_the_interval_and_the_path(tmp_path):
    words = arguments_given_to("mm-delay", text_of(MMPP, "mahimahi", path=PATH), tmp_path, "wget")

    *link, queue, size, _, _, _, on_s, off_s, _, _, quiet, command = words[2:]
    on_ms, off_ms = mahimahi_periods_ms(on_s, off_s)
    loss_rate = 1 - on_ms / (on_ms + off_ms) * (1 - float(quiet))
    assert (on_ms + off_ms, loss_rate) == pytest.approx((120, MMPP.process().loss_rate), rel=0.01)
    assert (words[0], command) == ("25", "wget")
    assert (queue, size) == ("--uplink-queue=droptail", "--uplink-queue-args=packets=80")
    uplink_ms = np.array(link[: len(link) // 2], dtype=int)
    assert (np.diff(uplink_ms) >= 0).all()
    assert len(uplink_ms) * 1504 * 8e-3 / uplink_ms[-1] == pytest.approx(12, rel=0.002)


def test_the_inet_schedule_behaves_like_the_model():
    steps = [each.attrib for each in ElementTree.fromstring(text_of(MMPP, "inet", path=PATH))]

    assert [step["value"] for step in steps[:2]] == ["12Mbps", "50ms"]
    starts_s, rates = np.array([(step["t"], step["value"]) for step in steps[2:]], dtype=float).T
    in_force = rates[np.searchsorted(starts_s, TIMES, side="right") - 1]
    assert behaves_like(MMPP, (np.random.default_rng(0).random(PACKETS) < in_force).nonzero())


def test_the_drop_schedule_behaves_like_the_model_and_follows_its_seed():
    numbers, times_s = np.loadtxt(text_of(MMPP, "trace", path=PATH).splitlines()).T

    assert behaves_like(MMPP, numbers)
    assert times_s == pytest.approx(numbers / RATE)
    assert text_of(MMPP, "trace") == text_of(MMPP, "trace") != text_of(MMPP, "trace", seed=2)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "model",
    [*MODELS.values(), Bernoulli(1.0), Gilbert(0, 0), Gilbert(1, 0), Mmpp.two_state(1, 1, 0)],
    ids=lambda model: model.kind,
)
def test_every_model_reaches_every_target_in_finite_numbers(model, target):
    text = export(model, target, packet_rate_per_s=100, duration_s=2, path=PATH).text

    assert model.title in text
    assert not re.search(r"\b(inf|nan|None)\b", text)


@pytest.mark.parametrize(
    ("target", "settings", "complaint"),
    [
        ("dummynet", {}, "choose from ns3"),
        ("netem", {}, "--packet-rate"),
        ("ns2", {"kind": "hacker"}, "holds no hacker"),
        ("inet", {"duration_s": 1e9}, "shorter --duration"),
        ("trace", {"duration_s": 1e9, "packet_rate_per_s": 1e3}, "shorter --duration"),
        ("ns3", {"seed": 0}, "seed"),
        ("netem", {"path": PathSettings(1e308, 1e308)}, "rate_mbps must be from"),
        ("mahimahi", {"path": PathSettings(rtt_ms=1e308)}, "rtt_ms must be from"),
        ("ns2", {"packet_rate_per_s": 1e-320}, "packet_rate_per_s must be from"),
        ("ns3", {"duration_s": float("nan")}, "duration_s must be from"),
    ],
)
def test_impossible_exports_say_what_to_change(target, settings, complaint):
    with pytest.raises(UsageError, match=complaint):
        export(MMPP, target, **settings)
