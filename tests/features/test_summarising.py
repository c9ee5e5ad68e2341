"""Stored rows give the answers that the capture gave."""

from pathlib import Path
from typing import get_args

import pytest

from pathlens import _core
from pathlens.diagnosis.terms import Cause
from pathlens.features import Limit, open_traffic

POLICED = Path(__file__).parent / "policed-streams.pcap.zst"


@pytest.mark.parametrize("flows", [[], [":5002"]])
def test_a_selection_that_excludes_nothing_changes_nothing(flows):
    with open_traffic([POLICED], flows=flows) as traffic:
        assert traffic.largest(1)[0].limit == "policer"
        assert traffic.between(0, None).flows == traffic.flows


def test_a_window_keeps_the_whole_flows_base_round_trip(samples):
    with open_traffic([samples / "bloated-queue.pcap.zst"], flows=[":5001"]) as traffic:
        whole, part = (it.largest(1)[0] for it in (traffic, traffic.between(20, 25)))
    assert part.base_rtt_ms == whole.base_rtt_ms < part.rtt_min_ms / 2


def test_the_types_name_what_the_tracker_does():
    assert [*get_args(Cause)] == _core.CAUSES[1:]
    assert {*get_args(Limit)} == {*_core.CAUSE_LIMITS} - {None}
