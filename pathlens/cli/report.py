from pathlib import Path

import click

from pathlens.cli.options import Request, answer, json_option, request_options, thorough_option
from pathlens.cli.progress import progress_bar
from pathlens.files import check_output


@click.command("report")
@request_options
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="FILE.html",
    type=click.Path(path_type=Path, dir_okay=False, readable=False),
    help="The file to write.",
)
@thorough_option
@json_option
def command(request: Request, output: Path, thorough: bool, as_json: bool) -> None:
    """Write the HTML report alone: one file that works offline.

    \b
    Examples:
      pathlens report transfer.pcap -o transfer.html
      pathlens report transfer.pathlens --anonymize -o for-the-vendor.html
    """
    check_output(output, "report", request.inputs)
    with request.open(preload=["pathlens.api.outputs", "scipy.optimize"]) as traffic:
        from pathlens.analysis.stages import analyze
        from pathlens.api.outputs import write_report
        from pathlens.reports.terminal.analyze import render

        analysis = analyze(traffic, thorough=thorough, steps=progress_bar)
    with progress_bar("Writing the report"):
        analysis = write_report(analysis, output, anonymize=request.anonymize)
    answer(analysis, lambda: render(analysis), as_json=as_json)
