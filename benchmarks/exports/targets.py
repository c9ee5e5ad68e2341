"""Running exports. Each run leaves a capture at the sender, in a folder named for its seed."""

import shlex
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

import pathlens

CAPTURE = "sender.pcap"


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


def run_netns(
    scenarios: Mapping[Path, pathlens.Scenario], seeds: Iterable[int], machine: str | None
) -> None:
    """Here, or all at once in a virtual machine; see `--machine`."""
    scripts = {}
    for folder, scenario in scenarios.items():
        text = (folder / _write(scenario, "netns", folder)).read_text()
        for seed in seeds:
            command = f"bash path.sh -s {seed} -w {CAPTURE}"
            scripts[_run_folder(folder, seed)] = f"cat >path.sh <<'FILE'\n{text}FILE\n{command}\n"
    if machine is None:
        for folder, script in scripts.items():
            _call(folder, "bash", "-c", script)
        return
    outbox = next(iter(scenarios)).parents[1] / "machine"
    outbox.mkdir(exist_ok=True)
    for place, script in enumerate(scripts.values()):
        (outbox / f"{place}.sh").write_text(script)
    _call(outbox, *shlex.split(machine), ".", *(f"{place}.sh" for place in range(len(scripts))))
    for place, folder in enumerate(scripts):
        (outbox / str(place) / CAPTURE).replace(folder / CAPTURE)


def _write(scenario: pathlens.Scenario, target: str, folder: Path) -> str:
    result = pathlens.export(scenario, target)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / result.file_name).write_text(result.text)
    return result.file_name


def _run_folder(folder: Path, seed: int) -> Path:
    (folder / str(seed)).mkdir(exist_ok=True)
    return folder / str(seed)


def _call(folder: Path, *command: str) -> None:
    with (folder / "output.txt").open("w") as output:
        subprocess.run(command, cwd=folder, stdout=output, check=True)
