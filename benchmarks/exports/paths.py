"""The original paths: real Linux TCP through the testbed's emulator."""

import json
from collections.abc import Iterable
from pathlib import Path

from testbed.campaign import run_cases
from testbed.draws.parts import Case
from testbed.programs import ROOT
from testbed.scenario import Flow, Link, Scenario

SIDE_BY_SIDE = 5
SAMPLES, SAMPLE = ROOT / "sample_traces", "bursty-loss"
TRANSFER: Flow = {"port": 5001, "forward": ["neck"], "reverse": ["back"]}
RIVALS: Flow = {**TRANSFER, "port": 6001, "count": 2}


def _path(seconds: int, neck: Link, *others: Flow) -> Scenario:
    links: dict[str, Link] = {"neck": neck, "back": {"delay_ms": neck["delay_ms"]}}
    return {"seconds": seconds, "links": links, "flows": [TRANSFER, *others]}


_BURSTS: Link = {"gap_s": 0.7, "burst_s": 0.1, "burst_loss": 0.3}
_POLICER: Link = {"police_mbps": 3, "police_bytes": 60_000}
PATHS: dict[str, Scenario] = {
    "independent": _path(40, {"mbps": 12, "delay_ms": 20, "buffer_packets": 60, "loss": 0.01}),
    "bursts": _path(60, {"mbps": 10, "delay_ms": 25, "buffer_packets": 60, **_BURSTS}),
    "policer": _path(20, {"mbps": 20, "delay_ms": 15, "buffer_packets": 100, **_POLICER}),
    "rivals": _path(40, {"mbps": 5, "delay_ms": 20, "buffer_packets": 30}, RIVALS),
    SAMPLE: json.loads((SAMPLES / f"scenarios/{SAMPLE}.json").read_text()),
}


def exported_capture(folder: Path) -> Path:
    if folder.name == SAMPLE:
        return SAMPLES / f"{SAMPLE}.pcap.zst"
    return folder / "original/0/sender.pcap.zst"


def capture_all(root: Path, names: Iterable[str], reruns: int) -> None:
    """Run 0 of each path is the capture to export, and the others are the reruns."""
    cases = {
        Path(name, "original", str(seed)): Case({**PATHS[name], "seed": seed})
        for seed in range(reruns + 1)
        for name in names
        if seed or name != SAMPLE
    }
    run_cases(cases, root, SIDE_BY_SIDE)
