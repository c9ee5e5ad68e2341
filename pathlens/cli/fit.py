from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pathlens.cli.options import (
    Request,
    answer,
    json_option,
    request_options,
    save_option,
    store_to_save_in,
)
from pathlens.cli.progress import progress_bar
from pathlens.errors import PathlensError, UsageError, warn
from pathlens.files import check_output

if TYPE_CHECKING:
    from pathlens.features import Traffic
    from pathlens.fit import FitResult, PathFit
    from pathlens.path import Scenario


@click.command("fit")
@request_options
@click.option(
    "-o",
    "--output",
    metavar="MODEL.json",
    type=click.Path(path_type=Path),
    help="Save the model of the largest path that has one.",
)
@click.option("--with-path", is_flag=True, help="Also save the path, its senders and its rivals.")
@click.option(
    "--losses",
    type=click.Choice(["systemic", "all"]),
    default="systemic",
    show_default=True,
    help="Model the path's own losses, or those of full queues and policers too.",
)
@click.option("--pool", is_flag=True, help="Take all flows for one path, whatever their hosts.")
@click.option(
    "--by",
    multiple=True,
    metavar="KEY",
    help="Keep captures apart only if this label differs. May be repeated.  [default: every label]",
)
@click.option("--path", type=int, metavar="N", help="Fit only this one of the numbered paths.")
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
@save_option
@json_option
def command(
    request: Request,
    output: Path | None,
    with_path: bool,
    save: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Fit a model of each path's loss, to use in a simulator.

    \b
    Examples:
      pathlens fit transfer.pcap -o model.json
      pathlens fit monday.pcap tuesday.pcap --states 3
      pathlens fit transfer.pcap --losses all --split 1
      pathlens fit archive.duckdb --path 3 -o model.json
      pathlens fit study.duckdb --by link
    """
    from pathlens.fit import FitOptions, fit
    from pathlens.reports.terminal.fit import render

    options = FitOptions(**settings)
    check_output(output, "scenario" if with_path else "model", request.inputs)
    if with_path and not output:
        raise UsageError("--with-path adds to the model file, so name one with -o.")
    with request.open() as traffic:
        store = store_to_save_in(traffic) if save else None
        with progress_bar("Fitting") as progress:
            result = fit(traffic, options, progress)
        if output:
            _save(result, output, traffic if with_path else None)
    if store:
        from pathlens.analysis.saving import save_results

        save_results(store, [result])
    answer(result, lambda: render(result), as_json=as_json)


def _save(result: FitResult, output: Path, to_calibrate: Traffic | None) -> None:
    path = next((path for path in result.paths if path.model), next(iter(result.paths), None))
    scenario = _calibrated(to_calibrate, path) if path and to_calibrate else None
    if saved := scenario or (path and path.model_file()):
        saved.save(output)
    else:
        remedy = "" if to_calibrate else " Add --with-path to save the path without one."
        warn(f"There is no model, so $file was not written.{remedy}", file=output)
    if path and path is not result.paths[0]:
        warn(
            f"The largest path has no model; $file holds that of {path.src} -> {path.dst}.",
            file=output,
        )


def _calibrated(traffic: Traffic, path: PathFit) -> Scenario | None:
    from pathlens.replay import calibrate_scenario

    try:
        return calibrate_scenario(traffic, path)
    except PathlensError as error:
        warn("$cause", cause=error)
        return None
