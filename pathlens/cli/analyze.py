from pathlib import Path

import click

from pathlens.cli.options import (
    Request,
    answer,
    exit_if_any,
    fail_on_option,
    json_option,
    request_options,
    thorough_option,
)
from pathlens.cli.progress import progress_bar


@click.command("analyze")
@request_options
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    type=click.Path(path_type=Path, readable=False),
    help="The folder for the outputs.  [default: NAME.pathlens]",
)
@thorough_option
@fail_on_option
@json_option
def command(
    request: Request, output: Path | None, thorough: bool, fail_on: tuple[str, ...], as_json: bool
) -> None:
    """Do everything: summary, report, loss model and store.

    Every flow is summarised, and the largest transfer is tested, fitted and replayed. The folder
    gets report.html, summary.json, loss-model.json and store.duckdb.

    \b
    Examples:
      pathlens analyze transfer.pcap
      pathlens analyze sender.pcap receiver.pcap -o both-ends/
      pathlens analyze busy.pcap --flow 192.0.2.7 --from 30 --anonymize
    """
    from pathlens.api.outputs import write_analysis
    from pathlens.diagnosis import triage
    from pathlens.features.selection import Selection
    from pathlens.reports.terminal.analyze import render

    conditions = triage.conditions(fail_on)
    analysis = write_analysis(
        request.with_keys,
        output,
        Selection.of(
            request.from_s, request.until_s, request.flows, request.labels, request.servers
        ),
        filter=request.filter,
        anonymize=request.anonymize,
        thorough=thorough,
        steps=progress_bar,
    )
    answer(analysis, lambda: render(analysis), as_json=as_json)
    exit_if_any(triage.met(conditions, analysis.overview, analysis.conversations))
