"""Running exports. Each run leaves a capture at the sender, in a folder named for its seed."""

import subprocess
from collections.abc import Iterable
from pathlib import Path

import pathlens
from testbed.guest.machine import run_in_guest
from testbed.programs import require

CAPTURE = "sender.pcap"
NETNS_PROGRAMS = ("awk", "bash", "env", "ethtool", "ip", "iperf3", "sleep", "tc", "tcpdump")


def run_pathlens(scenario: pathlens.Scenario, folder: Path, seeds: Iterable[int]) -> None:
    """No export. It tells an error of the calibration from one of a target."""
    for seed in seeds:
        scenario.record(_run_folder(folder, seed) / CAPTURE, seed=seed)


def run_ns3(scenario: pathlens.Scenario, folder: Path, seeds: Iterable[int]) -> None:
    source = _write(scenario, "ns3", folder)
    libraries = "$(pkg-config --cflags --libs ns3-applications ns3-point-to-point)"
    _call(folder, "sh", "-c", f"g++ -std=c++17 {source} -o program {libraries}")
    for seed in seeds:
        _call(_run_folder(folder, seed), "../program", f"--RngRun={seed}", f"--pcap={CAPTURE}")


def run_ns2(scenario: pathlens.Scenario, folder: Path, seeds: Iterable[int]) -> None:
    script = _write(scenario, "ns2", folder)
    for seed in seeds:
        _call(_run_folder(folder, seed), "ns", f"../{script}", "-seed", str(seed), "-pcap", CAPTURE)


def run_netns(scenario: pathlens.Scenario, folder: Path, seeds: Iterable[int]) -> None:
    """In the testbed's guest, whose kernel has netem."""
    script = folder / _write(scenario, "netns", folder)
    for seed in seeds:
        command = f"bash {script} -s {seed} -w {CAPTURE} >output.txt"
        run_in_guest(command, _run_folder(folder, seed), [script, *require(*NETNS_PROGRAMS)])


RUNNERS = {"pathlens": run_pathlens, "ns3": run_ns3, "ns2": run_ns2, "netns": run_netns}


def _write(scenario: pathlens.Scenario, target: str, folder: Path) -> str:
    result = pathlens.export(scenario, target)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / result.file_name).write_text(result.text)
    return result.file_name


def _run_folder(folder: Path, seed: int) -> Path:
    (folder / str(seed)).mkdir(parents=True, exist_ok=True)
    return folder / str(seed)


def _call(folder: Path, *command: str) -> None:
    with (folder / "output.txt").open("w") as output:
        subprocess.run(command, cwd=folder, stdout=output, check=True)
