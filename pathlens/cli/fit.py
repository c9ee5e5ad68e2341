import warnings
from pathlib import Path
from typing import Any

import click

from pathlens.cli.options import Request, answer, json_option, request_options
from pathlens.errors import PathlensWarning


@click.command("fit")
@request_options
@click.option(
    "-o",
    "--output",
    metavar="MODEL.json",
    type=click.Path(path_type=Path),
    help="Save the model of the largest path that has one.",
)
@click.option(
    "--losses",
    type=click.Choice(["systemic", "all"]),
    default="systemic",
    show_default=True,
    help="Model the path's own losses, or those of full queues and policers too.",
)
@click.option("--pool", is_flag=True, help="Take all flows for one path, whatever their hosts.")
@click.option(
    "--model",
    metavar="KIND",
    help="Take this model instead of the best: mmpp, bernoulli, poisson, gilbert, "
    "gilbert-elliott, four-state or pareto.",
)
@click.option(
    "--states", type=int, metavar="N", help="The MMPP's states, 2 to 6.  [default: by BIC]"
)
@click.option(
    "--split",
    "split_s",
    type=float,
    metavar="SECONDS",
    help="The gap that separates bursts in Hacker's analysis; he took 1.  [default: from the data]",
)
@click.option(
    "--hacker-states", default=6, metavar="N", show_default=True, help="States of Hacker's model."
)
@click.option("--seed", default=0, metavar="N", show_default=True, help="For intervals and tests.")
@json_option
def command(request: Request, output: Path | None, as_json: bool, **settings: Any) -> None:
    """Fit a model of each path's loss, to use in a simulator.

    \b
    Examples:
      pathlens fit transfer.pcap -o model.json
      pathlens fit monday.pcap tuesday.pcap --states 3
      pathlens fit transfer.pcap --losses all --split 1
    """
    from pathlens.fit import FitOptions, fit
    from pathlens.reports.terminal.fit import render

    options = FitOptions(**settings)
    with request.open() as traffic:
        result = fit(traffic, options)
    if output:
        path = next((path for path in result.paths if path.model), None)
        if path and (model_file := path.model_file()):
            model_file.save(output)
        else:
            warnings.warn(f"There is no model, so {output} was not written.", PathlensWarning, 1)
    answer(result, lambda: render(result), as_json=as_json)
