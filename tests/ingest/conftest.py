import shutil
import subprocess
from functools import cache

import pytest

from pathlens.ingest import ingest
from pathlens.store import Store
from pathlens.store.manifest import SMALL_TABLES

#: The last two are the ends of one transfer.
ARCHIVE = ("bloated-queue", "false-sharing", "both-ends-sender", "both-ends-receiver")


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


@pytest.fixture(scope="session")
def archive(samples, tmp_path_factory):
    """A folder of four captures."""
    folder = tmp_path_factory.mktemp("archive")
    for name in ARCHIVE:
        shutil.copy(samples / f"{name}.pcap.zst", folder)
    return folder


@pytest.fixture(scope="session")
def contents():
    """Everything in a store or dataset, with each flow's segments digested in stored order."""

    def read(path):
        with Store.open(path) as store:
            found = {table: store.rows(f"FROM {table} ORDER BY ALL") for table in SMALL_TABLES}
            found["types"] = store.rows(
                "SELECT column_name, column_type FROM (DESCRIBE segment_rows)"
            )
            rows = store.columns("SELECT flow_id, hash(s) AS digest FROM segment_rows s")
        flow_ids = rows["flow_id"]
        found["segments"] = {
            flow_id: hash(rows["digest"][flow_ids == flow_id].tobytes())
            for flow_id in set(flow_ids.tolist())
        }
        return found

    return read


@pytest.fixture(scope="session")
def single_run(archive, contents, tmp_path_factory):
    """The contents of a plain ingest of the archive."""
    path = tmp_path_factory.mktemp("single") / "store.duckdb"
    ingest([archive], path)
    found = contents(path)
    assert len(found["segments"]) == 7
    assert len(found["replacements"]) == 2
    return found
