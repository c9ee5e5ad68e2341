import json
import struct

import pytest

from testbed import scenario
from testbed.lab import emulator
from testbed.lab.answers import flow_answers
from testbed.lab.clock import with_clock
from testbed.lab.emulator import Packet
from testbed.lab.play import OverloadError
from testbed.lab.runs import check_kept_up
from testbed.programs import ROOT, LabError, output_of

FLOW = {"port": 5001, "forward": ["neck"], "reverse": ["back"]}


def segment(sent_s, number, fate="delivered", delay_s=0.5, first=0):
    return Packet(sent_s, sent_s + delay_s, (first + 1000 * number) % 2**32, 1000, 0.004, fate)


def path_with(**changes):
    links = {"neck": {"mbps": 5, "delay_ms": 10}, "back": {"delay_ms": 10}}
    return {"seconds": 1, "links": links, "flows": [FLOW]} | changes


@pytest.mark.parametrize("first", [0, 2**32 - 1500])
def test_loss_is_not_reordering_even_across_a_sequence_wrap(first):
    timeline = [(0, 0), (1, 1, "systemic"), (2, 2), (3, 1, "congestion"), (4, 1)]
    answers = flow_answers([segment(*step, first=first) for step in timeline], is_tcp=True)
    assert answers["data_bytes"] == 3000
    assert answers["lost_by_cause"] == {"systemic": 1, "congestion": 1}
    assert answers["retransmitted_segments"] == 2
    assert answers["spurious_retransmissions"] == answers["reordered_segments"] == 0
    assert answers["drops"] == [[1, 1000, "systemic"], [3, 1000, "congestion"]]
    assert answers["queue_delay_ms"] == 4


def test_a_straggler_is_reordered_and_its_retransmission_needless():
    packets = [segment(0, 0), segment(1, 1, delay_s=9), segment(2, 2), segment(3, 1)]
    answers = flow_answers(packets, is_tcp=True)
    assert answers["lost_segments"] == 0
    assert answers["reordered_segments"] == answers["spurious_retransmissions"] == 1


def test_a_flow_that_delivers_nothing_has_no_delay():
    answers = flow_answers([segment(0, 0, "policer")], is_tcp=True)
    assert (answers["goodput_mbps"], answers["queue_delay_ms"]) == (0, None)


@pytest.mark.parametrize(("late", "used", "complaint"), [(0.1, 1, "late"), (0, 0.5, "only 50%")])
def test_a_run_that_fell_behind_does_not_count(late, used, complaint):
    queues = {"neck": {"utilisation": used}, "access": {"utilisation": 0.1}}
    with pytest.raises(OverloadError, match=complaint):
        check_kept_up({"late_event_share": late, "queues": queues}, ["neck"])


def test_another_clock_shifts_and_stretches_time():
    def pcap(*times):
        return bytes(24) + b"".join(struct.pack("=IIII", *t, 2, 60) + b"ab" for t in times)

    shifted = with_clock(pcap((100, 0), (110, 0)), {"offset_s": -1.5, "skew_ppm": 100})
    assert shifted == pcap((98, 500_000), (108, 501_000))


@pytest.mark.parametrize(
    ("document", "complaint"),
    [
        (path_with(second=3), "unknown key 'second'"),
        (path_with(links={"neck": {"delay": 1}, "back": {}}), "unknown key 'delay'"),
        (path_with(links={"neck": {}}), "no link 'back'"),
        (path_with(flows=[{"port": 5001, "forward": []}]), "missing key 'reverse'"),
        (path_with(sysctl=["vm.example=1"]), "outside the namespaces"),
        (path_with(flows=[FLOW | {"cc": "pert"}]), "only with .guest"),
        (path_with(flows=[FLOW | {"client": "true"}]), "only with .guest"),
        (path_with(guest=True, senders={"DIVISOR": "4 5"}), "must be numbers"),
        (path_with(links={"neck": {"qdisc": "pie"}, "back": {}}), "both `qdisc` and `mbps`"),
        (path_with(links={"neck": {"lanes": ["back"]}, "back": {}}), "two or more lanes"),
        (path_with(links={"neck": {"lanes": ["back", "a"]}, "back": {}}), "lane 'back' is not"),
        ([1, 2], "not a scenario"),
    ],
)
def test_a_faulty_scenario_is_refused(tmp_path, document, complaint):
    path = tmp_path / "scenario.json"
    path.write_text(json.dumps(document))
    with pytest.raises(LabError, match=complaint):
        scenario.load(path)


def test_every_sample_has_a_valid_scenario():
    samples = ROOT / "sample_traces"
    names = [path.stem for path in samples.glob("scenarios/*.json") if scenario.load(path)]
    for capture in samples.glob("*.pcap.zst"):
        assert capture.name.startswith(tuple(names))


def test_the_emulator_compiles_without_warnings(program):
    sources = emulator.SOURCES.glob("*.c")
    output_of(program("gcc"), *emulator.C_FLAGS, "-Werror", "-fsyntax-only", *sources)
