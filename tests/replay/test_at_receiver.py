"""Linux transfers through an emulated network, where arrivals are not spaced as the link sent them.

Each was captured at the receiver for 15 s. The true values are the emulator's settings and log.
"""

from pathlib import Path

import pytest

from pathlens.features import open_traffic
from pathlens.replay import whatif

CAPTURES = Path(__file__).with_name("at_receiver")


@pytest.mark.parametrize(
    ("name", "capacity_mbps", "systemic_share"),
    [("sprayed-cubic", 8.93, 1.0), ("sprayed-bbr", 5.01, 1.0), ("coalesced", 4.5, 0.22)],
)
def test_capacity_and_cause_are_found(name, capacity_mbps, systemic_share):
    with open_traffic([CAPTURES / f"{name}.pcap.zst"]) as traffic:
        result = whatif(traffic, quick=True)
    assert result.flows[0].systemic_share == pytest.approx(systemic_share, abs=0.1)
    assert result.path.capacity_mbps.value == pytest.approx(capacity_mbps, rel=0.06)
    assert result.withheld is None
