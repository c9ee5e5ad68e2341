from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pathlens.cli.options import (
    Request,
    answer,
    exit_if_any,
    fail_on_option,
    json_option,
    request_options,
)
from pathlens.cli.tables import csv_option, deliver_table, table_file_option
from pathlens.files import check_output

if TYPE_CHECKING:
    from rich.console import RenderableType

#: Up to this size a capture's segments are kept, for a closer replay than its totals allow.
SMALL_BYTES = 20_000_000


@click.command("explain")
@request_options
@click.option(
    "--top",
    type=click.IntRange(min=1),
    default=3,
    show_default=True,
    metavar="N",
    help="Explain N conversations in full. JSON and tables hold 10,000, or N if that is more.",
)
@fail_on_option
@json_option
@csv_option
@table_file_option
def command(
    request: Request,
    top: int,
    fail_on: tuple[str, ...],
    as_json: bool,
    as_csv: bool,
    output: Path | None,
) -> None:
    """Say where each conversation's time went, and whose fault that is.

    A conversation is all the connections from one client to one server port. Its time is
    divided among causes such as DNS, TLS, the server, round trips, a small window and loss.

    \b
    Examples:
      pathlens explain slow.pcap
      pathlens explain busy.pcap --flow api.example.com --top 10
      pathlens explain test.pcap --fail-on failure,stall=2
      pathlens explain busy.pcap -o conversations.csv
    """
    from pathlens.diagnosis import triage
    from pathlens.diagnosis.diagnosis import Diagnosis
    from pathlens.diagnosis.explanation import MOST_CONVERSATIONS, explain
    from pathlens.tables import records_table

    if as_csv and (as_json or output):
        raise click.UsageError("--csv goes with neither --json nor -o.")
    check_output(output, "table", request.inputs)
    conditions = triage.conditions(fail_on)
    # A screen ranks a few conversations in each of four ways.
    most = max(top, MOST_CONVERSATIONS) if as_json or as_csv or output or fail_on else 20 * top
    files = [Path(name) for name in request.inputs]
    is_small = (
        all(map(Path.is_file, files)) and sum(file.stat().st_size for file in files) < SMALL_BYTES
    )
    step = None if as_csv else "Dividing the time among causes"
    with request.open(
        keep="segments" if is_small else "connections", step=step, preload=["pathlens.replay"]
    ) as traffic:
        result = explain(traffic, most)
        if as_csv or output:
            table = records_table(traffic.store.connection, Diagnosis, result.conversations)
            deliver_table(table, output)

    def render() -> RenderableType:
        from pathlens.reports.terminal import explain

        return explain.render(result, top)

    if not as_csv:
        answer(result, render, as_json=as_json)
    exit_if_any(triage.met(conditions, result.overview, result.conversations))
