"""Many captures: as tasks on this machine or on a Dask cluster, into a store or a dataset."""

import json
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import duckdb
import pytest

from pathlens import _core
from pathlens.errors import PathlensError, PathlensWarning, UsageError
from pathlens.ingest import ingest
from pathlens.ingest.captures import CaptureFiles, CaptureStream
from pathlens.store import Dataset

# Makes a worker die once it has written its first rows.
DOOMED_WORKER = """
import os, signal
from pathlens.ingest.captures import CaptureFiles
def read_and_die(*arguments, read=CaptureFiles.read):
    read(*arguments)
    os.kill(os.getpid(), signal.SIGKILL)
CaptureFiles.read = read_and_die
"""


def outcomes(results):
    return sorted(result.outcome for result in results)


def unpacked(capture):
    return subprocess.run(["zstd", "-dc", capture], capture_output=True, check=True).stdout


@pytest.fixture
def files_read(monkeypatch):
    """The names of the captures that are surveyed or tracked."""
    names, survey, read = [], _core.survey, CaptureFiles.read
    monkeypatch.setattr(_core, "survey", lambda path: names.append(path.name) or survey(path))
    monkeypatch.setattr(
        CaptureFiles,
        "read",
        lambda self, *rest: names.append(self.paths[0].name) or read(self, *rest),
    )
    return names


@pytest.mark.parametrize("name", ["store.duckdb", "it's a=b [1]*.parquet"])
def test_tasks_store_what_a_single_run_does(archive, contents, single_run, tmp_path, name):
    assert outcomes(ingest([archive], tmp_path / name, jobs=3)) == ["added"] * 4
    assert contents(tmp_path / name) == single_run
    assert not list(tmp_path.rglob("*staging"))


def test_commands_read_a_dataset_like_a_store(archive, ask, tmp_path):
    ask("ingest", archive, "--db", f"{tmp_path}/dataset/", "--jobs", 2)
    assert ask("flows", tmp_path / "dataset", "--until", 70) == ask("flows", archive, "--until", 70)


def test_a_dataset_becomes_a_store(archive, contents, single_run, tmp_path):
    ingest([archive], tmp_path / "dataset.parquet")
    ingest([tmp_path / "dataset.parquet"], tmp_path / "store.duckdb")
    assert contents(tmp_path / "store.duckdb") == single_run


def test_any_parquet_reader_can_join_segments_to_flows(archive, tmp_path):
    ingest([archive], tmp_path)
    query = f"""SELECT count(*) = any_value(data_segments)
        FROM '{tmp_path}/segment_rows/*.parquet'
        JOIN '{tmp_path}/flow_rows/*.parquet' ON flow_id = id
        GROUP BY id"""
    with duckdb.connect() as connection:
        assert connection.execute(query).fetchall() == [(True,)] * 7


@pytest.mark.parametrize("name", ["store.duckdb", "dataset.parquet"])
def test_a_rerun_reads_no_capture(archive, contents, single_run, files_read, tmp_path, name):
    ingest([archive], tmp_path / name)
    files_read.clear()
    assert outcomes(ingest([archive], tmp_path / name)) == ["already stored"] * 4
    assert files_read == []
    assert contents(tmp_path / name) == single_run


def test_an_interrupted_run_keeps_the_sets_that_it_tracked(
    archive, contents, single_run, files_read, monkeypatch, tmp_path
):
    def interrupt(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Dataset, "publish", interrupt)
        ingest([archive], tmp_path)
    assert contents(tmp_path)["segments"] == {}
    files_read.clear()
    ingest([archive], tmp_path)
    assert len(files_read) == 4, "each is surveyed, and none is tracked"
    assert contents(tmp_path) == single_run
    assert len(list(tmp_path.glob("segment_rows/*"))) == 5


def test_a_dataset_grows_as_a_store_does(program, archive, contents, tmp_path):
    """A capture that is still being written is joined, replaced and joined again."""
    program("zstd")
    whole, growing = unpacked(archive / "both-ends-receiver.pcap.zst"), tmp_path / "growing.pcap"
    targets = [tmp_path / "store.duckdb", tmp_path / "dataset.parquet"]
    growing.write_bytes(whole[: len(whole) // 2])
    for target in targets:
        with (archive / "false-sharing.pcap.zst").open("rb") as stream:
            ingest([CaptureStream("a pipe", stream), archive / "both-ends-sender.pcap.zst"], target)
        with pytest.warns(PathlensWarning, match="cut off"):
            ingest([growing], target)
    growing.write_bytes(whole)
    for target in targets:
        assert outcomes(ingest([growing], target)) == ["replaced"]
    assert contents(targets[1]) == contents(targets[0])
    assert len(list(targets[1].glob("segment_rows/*"))) == 4


def test_a_dataset_among_the_captures_is_not_read_as_input(archive, tmp_path):
    shutil.copy(archive / "false-sharing.pcap.zst", tmp_path)
    ingest([tmp_path], tmp_path / "dataset.parquet")
    assert outcomes(ingest([tmp_path], tmp_path / "dataset.parquet")) == ["already stored"]


def test_a_bad_file_costs_no_other(archive, contents, single_run, run, tmp_path):
    (tmp_path / "empty.pcap").touch()
    inputs = [tmp_path / "empty.pcap", archive, tmp_path / "missing.pcap"]
    done = run("ingest", *inputs, "--db", tmp_path / "d.parquet", "--jobs", 2, "--json", status=1)
    assert "2 of 6 capture sets failed" in done.stderr
    failed = [it["name"] for it in json.loads(done.stdout)["sets"] if it["outcome"] == "failed"]
    assert failed == [str(inputs[0]), str(inputs[2])]
    assert contents(tmp_path / "d.parquet") == single_run


def test_a_file_that_fails_in_a_worker_is_tried_again_next_time(archive, monkeypatch, tmp_path):
    read = CaptureFiles.read

    def failing(self, *rest):
        if "bloated" in self.name:
            raise OSError(5, "Input/output error", self.name)
        return read(self, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(CaptureFiles, "read", failing)
        assert outcomes(ingest([archive], tmp_path)) == ["added"] * 3 + ["failed"]
    assert outcomes(ingest([archive], tmp_path)) == ["added"] + ["already stored"] * 3


@pytest.mark.parametrize("options", [{"jobs": 0}, {"jobs": 2, "scheduler": "unused"}])
def test_impossible_settings_are_refused(archive, tmp_path, options):
    with pytest.raises(UsageError, match="--jobs"):
        ingest([archive], tmp_path, **options)


@pytest.mark.parametrize("address", ["", "127.0.0.1", "127.0.0.1:port", "bogus://127.0.0.1:0"])
def test_a_malformed_address_is_refused(archive, tmp_path, address):
    with pytest.raises(UsageError, match="tcp://HOST:8786"):
        ingest([archive], tmp_path, scheduler=address)


def test_without_dask_the_remedy_is_named(archive, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(PathlensError, match=r"pip install .dask\[distributed\]"):
        ingest([archive], tmp_path, scheduler="unused")


def wait_until(condition):
    deadline_s = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.05)


@pytest.fixture
def cluster(tmp_path):
    """A scheduler and two workers on loopback. Yields its address, and the worker that will die."""
    contact = tmp_path / "scheduler.json"
    with ExitStack() as running:

        def start(name, role, *options):
            log = tmp_path / f"{name}.log"
            command = [sys.executable, "-m", "dask", role, "--host", "127.0.0.1", *options]
            command += ["--scheduler-file", contact, "--dashboard-address", "127.0.0.1:0"]
            errors = running.enter_context(log.open("w"))
            process = subprocess.Popen([*command, "--no-dashboard"], stderr=errors, cwd=tmp_path)
            running.enter_context(process)
            running.callback(process.kill)
            return process

        options = ["--nthreads", "1", "--no-nanny", "--local-directory", tmp_path]
        start("scheduler", "scheduler", "--port", "0")
        start("steady", "worker", *options)
        doomed = start("doomed", "worker", *options, "--preload", DOOMED_WORKER)
        wait_until(lambda: (tmp_path / "scheduler.log").read_text().count("Register worker") == 2)
        yield json.loads(contact.read_text())["address"], doomed


def test_a_cluster_that_loses_a_worker_stores_what_a_single_run_does(
    archive, contents, single_run, cluster, run, tmp_path
):
    address, doomed = cluster
    work = tmp_path / "work"  # the workers are in another folder
    work.mkdir()
    done = run(
        "ingest", archive, "--db", "d.parquet", "--scheduler", address, cwd=work, timeout=120
    )
    assert done.stderr == ""
    assert doomed.wait(60) == -signal.SIGKILL
    assert contents(work / "d.parquet") == single_run


def test_small_captures_are_stored_together_as_each_would_be_alone(samples, contents, tmp_path):
    programs = samples.parent / "tests/analysis/programs"
    files = sorted(programs.glob("*-at-server.pcap.zst"))
    order = [it.name for it in ingest(files, tmp_path / "together")]
    for name in order:
        ingest([name], tmp_path / "in-turn", jobs=1)
    assert contents(tmp_path / "together") == contents(tmp_path / "in-turn")
