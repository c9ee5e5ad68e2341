"""How the command behaves in a shell."""

import os
import pty
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

COMMAND = Path(sys.executable).with_name("pathlens")


@pytest.fixture
def capture(samples):
    return samples / "both-ends-sender.pcap.zst"


def on_a_terminal(*arguments, **variables):
    """What standard output and standard error together put on the screen."""
    ours, theirs = pty.openpty()
    environment = {"PATH": os.environ["PATH"], "TERM": "xterm-256color", **variables}
    shown = b""
    with subprocess.Popen([COMMAND, *arguments], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        with suppress(OSError):  # Linux ends a terminal's output with EIO.
            while chunk := os.read(ours, 1 << 16):
                shown += chunk
    os.close(ours)
    return shown.decode()


def test_help_imports_nothing_heavy(run):
    imports = run("--help", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}).stderr
    names = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "click" in names
    assert not names & {"numpy", "duckdb", "rich", "jinja2", "pathlens._core"}


def test_progress_and_colour_are_for_terminals_only(run, capture):
    shown = on_a_terminal("compare", capture, capture)
    assert "Reading" in shown
    assert "\x1b[38;" in shown
    piped = run("compare", capture, capture)
    assert piped.stderr == ""
    assert "\x1b" not in piped.stdout


@pytest.mark.parametrize(
    ("words", "step"),
    [(["detect"], "Testing"), (["export", "--to", "netem"], "Inferring"), (["flows"], "Listing")],
)
def test_the_work_after_reading_shows_progress_too(capture, words, step):
    assert step in on_a_terminal(*words, capture)


def test_no_color_is_obeyed(capture):
    shown = on_a_terminal("compare", capture, capture, NO_COLOR="1")
    assert "Goodput" in shown
    assert "\x1b[3" not in shown


@pytest.mark.parametrize("options", [(), ("--json",), ("--csv",)])
def test_a_closed_pipe_is_quiet(capture, options):
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(
        [COMMAND, "flows", capture, *options], stdout=writing, stderr=subprocess.PIPE
    )
    os.close(writing)
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE, b"")


def test_a_second_ctrl_c_on_a_pipe_ends_quietly_and_leaves_nothing(samples, tmp_path):
    pipes = dict.fromkeys(("stdin", "stderr"), subprocess.PIPE)
    with subprocess.Popen([COMMAND, "analyze", "-"], cwd=tmp_path, **pipes) as process:
        # More than a pipe holds, so this returns only once the command is reading.
        process.stdin.write((samples / "parallel-transfer.pcap.zst").read_bytes()[:1_000_000])
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert b"Ctrl-C again" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=120) == -signal.SIGINT
        assert b"Traceback" not in process.stderr.read()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("pathlens ana", "analyze"), ("pathlens report --ano", "--anonymize")],
)
def test_bash_completes_commands_and_options(program, typed, offered):
    script = f"""eval "$(pathlens completion bash)"
        COMP_WORDS=({typed}); COMP_CWORD={typed.count(" ")}
        _pathlens_completion pathlens; echo "${{COMPREPLY[@]}}" """
    path = f"{COMMAND.parent}{os.pathsep}{os.environ['PATH']}"
    command = [program("bash"), "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, env={"PATH": path})
    assert done.stdout.strip() == offered


def test_a_mistyped_command_gets_a_hint(run):
    assert "analyze" in run("analyse", "x.pcap", status=2).stderr


def test_a_closed_standard_stream_is_no_crash(run, capture):
    assert "closed" in run("flows", "-", preexec_fn=lambda: os.close(0), status=2).stderr
    run("flows", capture, "--csv", preexec_fn=lambda: os.close(1))


def test_bytes_that_are_no_text_get_an_answer_or_one_line(run, capture, tmp_path):
    odd = os.fsdecode(b"caf\xe9")
    (tmp_path / f"{odd}.pcap").symlink_to(capture)
    assert "caf_.pathlens" in run("analyze", f"{odd}.pcap", "--until", 1, cwd=tmp_path).stdout
    for arguments in (
        ("ingest", capture, "--db", odd),
        ("flows", capture, "--filter", odd),
        ("sql", "caf_.pathlens/store.duckdb", f"SELECT '{odd}'"),
    ):
        assert run(*arguments, cwd=tmp_path, status=2).stderr.count("is not UTF-8") == 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    "query",
    [
        "FROM range(100000) UNION ALL SELECT sum(hash(range)) FROM range(1e13::BIGINT)",
        "FROM range(1000000) a, range(1000000) b, range(1000) c WHERE hash(a, b, c) = 3",
    ],
    ids=["on a worker thread", "in one endless task"],
)
def test_a_signal_ends_a_running_query_quietly_and_leaves_nothing(query, number, tmp_path):
    store = Path(__file__).parents[1] / "compatibility/format-1/store.duckdb"
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    environment = {**os.environ, "PYTHONUNBUFFERED": "1", "TMPDIR": str(tmp_path)}
    command = [COMMAND, "sql", store, query, "--csv"]
    with subprocess.Popen(command, env=environment, **pipes) as process:
        try:
            process.stdout.readline()
            time.sleep(0.5)  # The header comes just before the query starts.
            process.send_signal(number)
            assert process.communicate(timeout=60)[1].strip() == b""
        finally:
            process.kill()
    assert process.returncode == -number
    assert list(tmp_path.iterdir()) == []


def test_ctrl_c_ends_a_command_even_if_a_library_swallows_it():
    program = """
import contextlib, signal, time
from pathlens.cli import app
def work(**_):
    with contextlib.suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
    time.sleep(30)
    print("went on")
app.cli.main = work
app.main()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (-signal.SIGINT, b"", b"")


def test_running_out_of_memory_is_one_line_with_a_remedy():
    program = """
from pathlens.cli import app
app.cli.main = lambda **_: bytearray(1 << 60)
app.main()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "--filter" in done.stderr


def test_windows_is_refused_before_anything_of_posix_is_needed():
    program = """
import os, signal, sys
del signal.SIGHUP, signal.SIGALRM, signal.SIGPIPE
sys.modules["fcntl"] = None
from pathlens.cli import app
os.name = "nt"
app.main()
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "WSL" in done.stderr
