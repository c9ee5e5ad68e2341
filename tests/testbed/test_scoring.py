import pytest

from testbed import scenario
from testbed.draws import SETS, draw_cases
from testbed.lab import emulator
from testbed.programs import ROOT, LabError
from testbed.scoring import peers
from testbed.scoring.cases import relative_error
from testbed.scoring.sharing import grade
from testbed.tables import table, update_page


def test_draws_are_valid_and_follow_their_seed():
    cases = draw_cases(SETS, rounds=3, seed=1)
    assert cases == draw_cases(SETS, rounds=3, seed=1)
    others = draw_cases(SETS, rounds=3, seed=2)
    for folder, case in cases.items():
        assert case.scenario["links"] != others[folder].scenario["links"]
        for drawn in case.scenarios:
            assert not list(scenario.faults(drawn))
            ports = [flow["port"] for flow in drawn["flows"]]
            assert len(set(ports)) == len(ports)
            assert "-" not in emulator.configuration(drawn).replace("e-", "")


def test_labels_of_pairs_follow_from_their_routes():
    for case in draw_cases(["sharing"], rounds=3, seed=1).values():
        queues = {flow["port"]: set(flow["forward"][1:]) for flow in case.scenario["flows"]}
        for pair in case.labels["pairs"]:
            first, second = (queues[port] for port in pair["ports"])
            common = pair["relation"] in ("shared", "rtt-mismatch", "partial")
            assert bool(first & second) == common
            if common:
                assert (first != second) == (pair["relation"] == "partial")


@pytest.mark.parametrize(
    ("relation", "said", "expected"),
    [
        ("shared", {"verdict": "shared"}, "right"),
        ("shared", {"verdict": "inconclusive"}, "undecided"),
        ("partial", {"verdict": "false-shared", "kind": "disjoint"}, "right"),
        ("disjoint", {"verdict": "false-shared", "kind": "rtt-mismatch"}, "wrong"),
        ("rtt-mismatch", {"verdict": "false-shared", "kind": "disjoint"}, "wrong"),
        ("rtt-mismatch", {"verdict": "shared"}, "wrong"),
        ("uncongested", {"verdict": "inconclusive"}, "right"),
        ("uncongested", {"verdict": "shared"}, "wrong"),
        ("uncongested", {}, "undecided"),
    ],
)
def test_grading_a_verdict(relation, said, expected):
    assert grade(relation, said) == expected


def test_errors_are_floored_and_capped():
    assert relative_error(110, 100) == pytest.approx(0.1)
    assert relative_error(1, 0, floor=10) == pytest.approx(0.1)
    assert relative_error(900, 100) == relative_error(None, 100) == 1


@pytest.mark.parametrize("tool", ["tshark", "tcptrace"])
def test_peers_are_read_correctly(program, tool):
    program(tool)
    program("zstd")
    capture = ROOT / "sample_traces/false-sharing.pcap.zst"
    said = getattr(peers, tool)(capture, 5001, at_sender=True)
    assert said["lost_segments"] == pytest.approx(39, rel=0.3)
    assert said["queue_delay_ms"] == pytest.approx(54.6, rel=0.3)


def test_a_table_replaces_only_its_own_place(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("before\n<!-- a -->\nold\n<!-- /a -->\nafter\n")
    update_page(page, "a", table(["x", "y"], [["\\1", 2]]))
    assert page.read_text() == (
        "before\n<!-- a -->\n| x | y |\n| --- | ---: |\n| \\1 | 2 |\n<!-- /a -->\nafter\n"
    )
    with pytest.raises(LabError, match="no place"):
        update_page(page, "b", "")
