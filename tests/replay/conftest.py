from dataclasses import replace

import pytest

from pathlens.features import open_traffic
from pathlens.path.layout import to_wiring
from pathlens.path.model import PathModel, Stream, Topology
from pathlens.path.scaling import Plan
from pathlens.path.simulator import record
from pathlens.path.wiring import Capture


@pytest.fixture(scope="session")
def path():
    """Makes a path: one CUBIC stream for 20 s at 12 Mb/s and 50 ms, with a buffer of 60 packets."""

    def path(**differences):
        return replace(PathModel(20, (Stream(50),), 12, 60), **differences)

    return path


@pytest.fixture
def captured(tmp_path):
    """Opens a capture of a path's transfer, in which the competing flows are unseen."""
    opened = []

    def captured(path, capture=None, seed=99):
        topology = path if isinstance(path, Topology) else Topology.of(path)
        scenario = to_wiring(topology, Plan(1, topology.main.duration_s, 0), seed)
        file = tmp_path / f"{len(opened)}.pcap"
        record(scenario, {file: capture or Capture()})
        opened.append(open_traffic([file]))
        return opened[-1]

    yield captured
    for traffic in opened:
        traffic.close()
