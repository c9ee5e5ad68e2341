from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from pathlens.cli.options import Request, answer, json_option, request_options
from pathlens.cli.tables import csv_option, deliver_table, table_file_option
from pathlens.files import check_output

if TYPE_CHECKING:
    from rich.console import RenderableType

    from pathlens.ingest import Keep


@click.command("flows")
@request_options
@click.option(
    "--events", is_flag=True, help="List each loss and reordering, with its frame and its rule."
)
@click.option(
    "--reordering", is_flag=True, help="Measure reordering (RFC 4737, 5236) and look for spraying."
)
@click.option(
    "--top",
    type=click.IntRange(min=1),
    default=8,
    show_default=True,
    metavar="N",
    help="Show the N largest flows. JSON and tables hold them all.",
)
@json_option
@csv_option
@table_file_option
def command(
    request: Request,
    events: bool,
    reordering: bool,
    top: int,
    as_json: bool,
    as_csv: bool,
    output: Path | None,
) -> None:
    """List each flow's loss, reordering, delay and limit.

    Captures from both ends of a transfer are joined. With --events, the CSV or Parquet table is the
    events rather than the flows.

    \b
    Examples:
      pathlens flows transfer.pcap
      pathlens flows sender.pcap receiver.pcap -o flows.parquet
      pathlens flows transfer.pcap --flow :5001 --events
    """
    from pathlens.features import Flow
    from pathlens.features.events import Event
    from pathlens.features.listing import list_flows
    from pathlens.tables import records_table

    if as_csv and (as_json or output):
        raise click.UsageError("--csv goes with neither --json nor -o.")
    check_output(output, "table", request.inputs)
    keep: Keep = "segments" if events or reordering else "flows"
    with request.open(keep=keep, step=None if as_csv else "Listing flows") as traffic:
        most = None if as_json or as_csv or output else top
        listing = list_flows(traffic, most=most, with_events=events, with_reordering=reordering)
        flow_count = traffic.flow_count
        if as_csv or output:
            table = (Flow, listing.flows) if listing.events is None else (Event, listing.events)
            deliver_table(records_table(traffic.store.connection, *table), output)

    def render() -> RenderableType:
        from pathlens.reports.terminal import flows

        return flows.render(listing, top, flow_count)

    if not as_csv:
        answer(listing, render, as_json=as_json)
