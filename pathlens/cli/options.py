"""The arguments and options that commands share."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pathlens.cli.progress import progress_bar

if TYPE_CHECKING:
    from rich.console import RenderableType

    from pathlens.features import Traffic
    from pathlens.features.anonymize import Pseudonyms
    from pathlens.ingest import Input, Keep

Command = Callable[..., None]
CONDITION_MET = 3

inputs_argument = click.argument(
    "inputs",
    metavar="INPUT...",
    nargs=-1,
    required=True,
    type=click.Path(allow_dash=True, readable=False),
)
filter_option = click.option(
    "--filter", metavar="EXPRESSION", help="Read only the packets that match, as in tcpdump."
)
keylog_option = click.option(
    "--keylog",
    multiple=True,
    metavar="FILE",
    type=click.Path(readable=False),
    help="Open QUIC's packets with this TLS key log (SSLKEYLOGFILE). May be repeated.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


def anonymize_option(command: Command) -> Command:
    @functools.wraps(command)
    def discreet(**values: Any) -> None:
        from pathlens.features.withholding import withholding

        inputs = values.get("inputs") or [values.get("store")]
        with withholding(inputs, when=values["anonymize"]):
            command(**values)

    text = "Replace addresses, file names and paths in every output."
    return click.option("--anonymize", is_flag=True, help=text)(discreet)


save_option = click.option(
    "--save", is_flag=True, help="Also save the answer in the store that is the input, for `sql`."
)
thorough_option = click.option(
    "--thorough", is_flag=True, help="Give each stage as much time as its own command takes."
)
fail_on_option = click.option(
    "--fail-on",
    multiple=True,
    metavar="CONDITION",
    help="Exit with status 3 on: failure, fault, an outcome, a cause, stall=SECONDS, lost=SECONDS"
    " or loss=PERCENT. May be repeated.",
)
_REQUEST_OPTIONS = (
    click.option(
        "--from",
        "from_s",
        metavar="TIME",
        help="Start so many seconds after the first packet, or at a date: 2026-03-01T14:30.",
    ),
    click.option(
        "--until",
        "until_s",
        metavar="TIME",
        help="Stop at this time, given likewise.",
    ),
    click.option(
        "--flow",
        "flows",
        multiple=True,
        metavar="SELECTOR",
        help="Only this flow id, HOST, NAME, PREFIX/BITS, :PORT or HOST:PORT. May be repeated.",
    ),
    click.option(
        "--label",
        "labels",
        multiple=True,
        metavar="KEY[=VALUE]",
        help="Only the stored captures with this label. May be repeated.",
    ),
    click.option(
        "--server",
        "servers",
        multiple=True,
        metavar="END",
        help="Without a handshake, take this HOST, :PORT or HOST:PORT for the server.",
    ),
    filter_option,
    keylog_option,
    anonymize_option,
)


@dataclass(frozen=True)
class Request:
    """The input and the part of it that the user asked about."""

    inputs: tuple[str, ...]
    from_s: str | None
    until_s: str | None
    flows: tuple[str, ...]
    labels: tuple[str, ...]
    servers: tuple[str, ...]
    filter: str | None
    keylog: tuple[str, ...]
    anonymize: bool

    @property
    def with_keys(self) -> list[Input]:
        from pathlens.ingest import key_logs

        return [*self.inputs, *key_logs(self.keylog)]

    @contextmanager
    def open(
        self,
        *,
        keep: Keep = "some segments",
        names: Pseudonyms | None = None,
        step: str | None = None,
        preload: Sequence[str] = (),
    ) -> Iterator[Traffic]:
        """Requests that share `names` give a host the same pseudonym.

        `step` names the work that follows, which a terminal then shows to be under way.
        `preload` names the modules that it will import.
        """
        from pathlens.features import open_traffic
        from pathlens.features.anonymize import Pseudonyms
        from pathlens.machine import importing_meanwhile

        with progress_bar("Reading") as progress, importing_meanwhile(*preload):
            traffic = open_traffic(
                self.with_keys,
                from_s=self.from_s,
                until_s=self.until_s,
                flows=self.flows,
                labels=self.labels,
                servers=self.servers,
                filter=self.filter,
                keep=keep,
                progress=progress,
            )
        working = progress_bar(step) if step else nullcontext()
        with traffic, traffic.store.explaining_failures(), working:
            yield (names or Pseudonyms()).apply(traffic) if self.anonymize else traffic


def request_options(
    command: Command, inputs: Callable[[Command], Command] = inputs_argument
) -> Command:
    """Adds INPUT and the options that all questions share, and passes them on as a `Request`."""

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        request = Request(**{name: values.pop(name) for name in Request.__dataclass_fields__})
        command(request, **values)

    decorated: Command = wrapper
    for option in reversed((inputs, *_REQUEST_OPTIONS)):
        decorated = option(decorated)
    return decorated


def store_to_save_in(traffic: Traffic) -> Path:
    if traffic.store.path is None:
        raise click.UsageError("--save needs one store as its input. `pathlens ingest` makes one.")
    return traffic.store.path


def exit_if_any(met: Iterable[str]) -> None:
    if words := ", ".join(met):
        click.echo(f"--fail-on: {words}", err=True)
        raise click.exceptions.Exit(CONDITION_MET)


def answer(result: object, render: Callable[[], RenderableType], *, as_json: bool) -> None:
    """Prints a result as JSON, or else what `render` makes of it."""
    if as_json:
        from pathlens.reports.json import document

        click.echo(document(result))
    else:
        from pathlens.reports.terminal.console import show

        show(render())
