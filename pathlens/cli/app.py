"""The `pathlens` command: its subcommands, and how failures reach the user."""

import difflib
import gc
import importlib
import os
import re
import shlex
import signal
import sys
import warnings
from io import TextIOWrapper
from typing import cast

import click

from pathlens.cli.signals import die_of, unwinding_on_signals
from pathlens.errors import PathlensError, PathlensWarning, UsageError, from_os_error

#: Each is a module of this package with a Click command named `command`, in the order of `--help`.
COMMANDS = (
    "analyze",
    "explain",
    "flows",
    "detect",
    "fit",
    "export",
    "whatif",
    "report",
    "plot",
    "compare",
    "ingest",
    "sql",
    "completion",
)
#: A run is short and makes few cycles, so Python's usual 700 would collect for nothing.
COLLECT_AFTER_OBJECTS = 200_000
#: Beside a busy thread, every query waits this long for the GIL. Python's own is 5 ms.
SWITCH_INTERVAL_S = 0.0003
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"pathlens.cli.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            die_of(signal.SIGPIPE)  # Click would exit 1, which means bad input.

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            nearest = difflib.get_close_matches(args[0], COMMANDS, n=1)
            meant = nearest[0] if nearest else shlex.join(["analyze", args[0]])
            ctx.fail(f"No such command {args[0]!r}. Did you mean `pathlens {meant}`?")
        return super().resolve_command(ctx, args)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pathlens")
def cli() -> None:
    """Find out from a packet capture what held a transfer back, and what would help.

    \b
    Start with:
      pathlens analyze transfer.pcap

    INPUT is a capture, tcptrace output, a folder of them, a store, or - for standard input.
    """


def main() -> None:
    if os.name != "posix":
        sys.exit("pathlens: error: Windows is not supported. Run pathlens under WSL 2.")
    _tune_process()
    warnings.simplefilter("always", PathlensWarning)
    warnings.showwarning = lambda message, *_, **__: _say("warning", message)
    try:
        with unwinding_on_signals():
            status = cli.main(prog_name="pathlens", standalone_mode=False)
            sys.stdout.flush()
    except click.ClickException as error:
        error.show()
        status = error.exit_code
    except PathlensError as error:
        _say("error", error)
        status = 2 if isinstance(error, UsageError) else 1
    except (click.Abort, KeyboardInterrupt):
        die_of(signal.SIGINT)
    except BrokenPipeError:
        die_of(signal.SIGPIPE)
    except OSError as error:
        _say("error", from_os_error(error))
        status = 1
    except MemoryError:
        _say("error", "Out of memory. Allow more, or read less with --filter.")
        status = 1
    gc.freeze()  # Spares the last collection.
    sys.exit(status)


def _tune_process() -> None:
    """What a library must leave alone. It has to precede the imports that read it."""
    # Analyses work on small arrays, where BLAS threads only cost start-up time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # In milliseconds. What the tracker frees goes back in time for DuckDB to use it.
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "50")
    # It would start with 1 GiB, which counts against `ulimit -d` though most is never touched.
    os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "128MiB")
    gc.set_threshold(COLLECT_AFTER_OBJECTS)
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: PTH123, SIM115
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: PTH123, SIM115
    # File names can hold any bytes.
    cast("TextIOWrapper", sys.stdout).reconfigure(errors="backslashreplace")


def _say(kind: str, message: object) -> None:
    line = _CONTROL.sub(lambda found: repr(found[0])[1:-1], str(message))
    click.echo(f"pathlens: {kind}: {line}", err=True)
