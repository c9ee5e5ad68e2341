from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from pathlens.cli.options import Request, answer, json_option, request_options
from pathlens.files import check_output, write_whole

_two_inputs = click.argument(
    "inputs", metavar="BEFORE AFTER", nargs=2, type=click.Path(allow_dash=True, readable=False)
)


@click.command("compare")
@partial(request_options, inputs=_two_inputs)
@click.option(
    "-o",
    "--output",
    metavar="FILE.html",
    type=click.Path(path_type=Path, dir_okay=False, readable=False),
    help="Also write the comparison as a page, with charts.",
)
@json_option
def command(request: Request, output: Path | None, as_json: bool) -> None:
    """Show what a change did to a transfer.

    The largest transfer of each input is compared. The options select from both.

    \b
    Examples:
      pathlens compare before.pcap after.pcap
      pathlens compare before.pcap after.pcap --from 5 -o change.html
    """
    from pathlens.analysis.compare import compare, examine
    from pathlens.features.anonymize import Pseudonyms
    from pathlens.reports import html
    from pathlens.reports.terminal.compare import render

    check_output(output, "comparison", request.inputs)
    names, sides = Pseudonyms(), []
    for each in request.inputs:
        with replace(request, inputs=(each,)).open(names=names, step="Examining") as traffic:
            sides.append(examine(traffic))
    result = compare(*sides)
    if output:
        write_whole(output, html.comparison(result), "comparison", ".html")
    answer(result, lambda: render(result), as_json=as_json)
