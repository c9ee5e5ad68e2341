"""Whatever goes wrong, what was stored is intact, the message helps, and a rerun completes."""

import json
import os
import resource
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pytest

from pathlens.errors import PathlensError, UsageError
from pathlens.ingest import ingest
from pathlens.store import Store

PATHLENS = Path(sys.executable).with_name("pathlens")


@pytest.fixture(params=["store.duckdb", "dataset.parquet"])
def target(request, archive, tmp_path):
    """A store or dataset that holds the archive's earliest capture."""
    ingest([archive / "false-sharing.pcap.zst"], tmp_path / request.param)
    return tmp_path / request.param


def bytes_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextmanager
def ingest_in_progress(archive, target):
    """Another process, in the middle of a capture set. It is killed afterwards."""
    capture = (archive / "bloated-queue.pcap.zst").read_bytes()
    command = [PATHLENS, "ingest", "-", "--db", target]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        # More than a pipe holds, so this returns only once the other process is reading.
        process.stdin.write(capture[:-1000])
        process.stdin.flush()
        try:
            yield
        finally:
            process.kill()


def test_a_second_writer_waits_its_turn_and_a_kill_loses_nothing(
    archive, target, contents, single_run
):
    before = contents(target)
    with ingest_in_progress(archive, target), pytest.raises(PathlensError, match=r"in use.*again"):
        ingest([archive], target)
    assert contents(target) == before
    ingest([archive], target)
    assert contents(target) == single_run


def test_kills_at_any_moment_leave_only_whole_sets(archive, target, contents, single_run):
    """Each attempt lives a little longer after its first write."""
    command = [PATHLENS, "ingest", archive, "--db", target]
    for delay_s in (0, 0.05, 0.2):
        before = names_under(target.parent)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and names_under(target.parent) == before:
                time.sleep(0.002)
            time.sleep(delay_s)
            process.kill()
        found = contents(target)
        assert found["segments"].items() <= single_run["segments"].items()
        assert found["flow_rows"] == single_run["flow_rows"][: len(found["segments"])] != []
    ingest([archive], target)
    assert contents(target) == single_run


def names_under(folder):
    return {Path(parent, name) for parent, a, b in os.walk(folder) for name in a + b}


def disk_full_at(file_bytes):
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (file_bytes, file_bytes))


def test_a_new_store_that_fills_the_disk_is_not_left_behind(samples, run, tmp_path):
    arguments = ["ingest", samples / "parallel-transfer.pcap.zst", "--db", tmp_path / "new.duckdb"]
    assert "free space" in run(*arguments, preexec_fn=disk_full_at(900_000), status=1).stderr
    assert list(tmp_path.iterdir()) == []


def test_a_full_disk_is_named_and_loses_nothing(archive, target, contents, single_run, run):
    before = contents(target)
    done = run("ingest", archive, "--db", target, preexec_fn=disk_full_at(50_000), status=1)
    assert "free space" in done.stderr
    assert contents(target) == before
    ingest([archive], target)
    assert contents(target) == single_run


def test_a_read_only_folder_can_be_read_but_not_added_to(archive, target, program):
    def pathlens(*arguments):
        as_user = [program("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
        return subprocess.run([*as_user, PATHLENS, *arguments], capture_output=True, text=True)

    folder, before = target.parent, bytes_under(target.parent)
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)
    try:
        assert pathlens("flows", target).returncode == 0
        for path in target, target.with_stem("new"):
            done = pathlens("ingest", archive, "--db", path)
            assert done.returncode == 1
            assert done.stderr.startswith(f"pathlens: error: {path}")
            assert "permission" in done.stderr.lower()
    finally:
        subprocess.run(["chmod", "-R", "u+w", folder], check=True)
    assert bytes_under(folder) == before


@pytest.mark.parametrize("jobs", [None, 2])
def test_an_input_is_never_overwritten(archive, tmp_path, jobs):
    capture = Path(shutil.copy(archive / "false-sharing.pcap.zst", tmp_path / "store.wal"))
    (tmp_path / "link.duckdb").symlink_to(capture)
    (tmp_path / "link.parquet").symlink_to(capture)
    before = bytes_under(tmp_path)
    for name in "store.wal", "link.duckdb", "link.parquet":
        with pytest.raises(UsageError, match="would be overwritten"):
            ingest([capture], tmp_path / name, jobs=jobs)
    with pytest.raises(PathlensError, match="new store's log"):
        ingest([capture], tmp_path / "store", jobs=jobs)
    assert bytes_under(tmp_path) == before


def refused_untouched(archive, path, complaint):
    before = bytes_under(path.parent)
    with pytest.raises(PathlensError, match=complaint):
        ingest([archive], path)
    with pytest.raises(PathlensError):
        Store.open(path)
    return bytes_under(path.parent) == before


def test_a_newer_format_is_refused(archive, target):
    if target.is_dir():
        (target / "pathlens.json").write_text('{"format_version": 99}')
    else:
        with duckdb.connect(target) as connection:
            connection.execute("UPDATE pathlens SET format_version = 99")
    assert refused_untouched(archive, target, "upgrade pathlens")


@pytest.mark.parametrize("table", ["sales (format_version INT)", "pathlens (note TEXT)"])
def test_another_duckdb_file_is_refused(archive, tmp_path, table):
    with duckdb.connect(tmp_path / "theirs.duckdb") as connection:
        connection.execute(f"CREATE TABLE {table}")
    assert refused_untouched(archive, tmp_path / "theirs.duckdb", "not a pathlens store")


@pytest.mark.parametrize("name", ["theirs", "theirs/table.parquet"])
def test_another_folder_or_parquet_file_is_refused(archive, tmp_path, name):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/table.parquet").write_bytes(b"PAR1")
    assert refused_untouched(archive, tmp_path / name, "neither a dataset nor an empty folder")


@pytest.mark.parametrize(
    "manifest",
    [
        [],
        {"format_version": "one"},
        {"format_version": 1, "tables": {}, "segments": [{"name": "../other", "set_id": 1}]},
    ],
)
def test_a_damaged_list_of_files_is_refused(archive, tmp_path, manifest):
    (tmp_path / "dataset").mkdir()
    (tmp_path / "dataset/pathlens.json").write_text(json.dumps(manifest))
    assert refused_untouched(archive, tmp_path / "dataset", "not a dataset's list of files")


@pytest.mark.parametrize("table", ["flow_rows", "segment_rows"])
@pytest.mark.parametrize("rest", [slice(0), slice(612, None)], ids=["cut off", "partly zeroed"])
def test_a_damaged_parquet_file_is_named(archive, tmp_path, table, rest):
    ingest([archive / "false-sharing.pcap.zst"], tmp_path)
    damaged = max(tmp_path.glob(f"{table}/*"))
    damaged.write_bytes(damaged.read_bytes()[:100] + bytes(512) + damaged.read_bytes()[rest])
    with pytest.raises(PathlensError, match=f"damaged file.*{damaged.name}"):
        Store.open(tmp_path)


def test_sql_only_reads(target, run):
    before = bytes_under(target.parent)
    query = "SELECT count(*) AS n FROM losses"
    assert run("sql", target, query, "--csv").stdout.split() == ["n", "76"]
    assert "only read" in run("sql", target, "DELETE FROM flow_rows", status=2).stderr
    if target.is_dir():
        assert "only ingest" in run("sql", target, query, "--write", status=1).stderr
    assert bytes_under(target.parent) == before
