"""Stored rows give the answers that the capture gave."""

from pathlib import Path

import pytest

from pathlens import _core
from pathlens.features import open_traffic
from pathlens.store import schema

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


@pytest.mark.parametrize(("view", "names"), [("waits", _core.CAUSES), ("segments", _core.TRIGGERS)])
def test_the_views_name_the_stored_numbers_as_the_tracker_does(view, names):
    listed = " ".join(schema.VIEWS[view].split())
    assert f"[ {', '.join(map(repr, names[1:]))} ]" in listed
