import subprocess
from functools import cache

import pytest


@pytest.fixture(scope="session")
def plain_pcap(program, tmp_path_factory):
    """A bundled capture, decompressed for programs that cannot read zstd."""

    @cache
    def decompress(capture):
        path = tmp_path_factory.mktemp("plain") / capture.stem
        subprocess.run([program("zstd"), "-qd", capture, "-o", path], check=True)
        return path

    return decompress


@pytest.fixture(scope="session")
def tcptrace(program, plain_pcap, tmp_path_factory):
    """Runs tcptrace on a bundled capture. The folder has its files, and `output.txt`."""

    def run(capture, *options):
        folder = tmp_path_factory.mktemp("tcptrace")
        with (folder / "output.txt").open("wb") as output:
            command = [program("tcptrace"), *options, plain_pcap(capture)]
            subprocess.run(command, cwd=folder, stdout=output, check=True)
        return folder

    return run
