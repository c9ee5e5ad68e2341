from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pathlens.cli.options import Request, answer, json_option, request_options
from pathlens.cli.saved import model_file_of
from pathlens.errors import PathlensError, PathlensWarning, warn
from pathlens.files import check_output

if TYPE_CHECKING:
    from pathlens.fit import ModelFile, PathSettings
    from pathlens.path import Scenario


@click.command("export")
@request_options
@click.option(
    "--to",
    "target",
    required=True,
    metavar="TARGET",
    help="ns3, ns2, netns, netem, mahimahi, inet or trace.",
)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Write here, not to standard output.",
)
@click.option(
    "--model", "kind", metavar="KIND", help="Another of the fitted loss models, such as hacker."
)
@click.option("--with-path", is_flag=True, help="Add a model file's path to its loss model.")
@click.option("--rate-mbps", type=float, metavar="N", help="Set this rate.")
@click.option("--rtt-ms", type=float, metavar="N", help="Set this round trip.")
@click.option("--buffer-packets", type=int, metavar="N", help="Set this buffer.")
@click.option(
    "--packet-rate",
    "packet_rate_per_s",
    type=float,
    metavar="PER_SECOND",
    help="To convert between time and packets.  [default: the capture's]",
)
@click.option(
    "--duration",
    "duration_s",
    type=float,
    metavar="SECONDS",
    help="Of a schedule, or of a program's run.  [default: the transfer's, or 100]",
)
@click.option("--seed", default=1, metavar="N", show_default=True, help="Of the same.")
@json_option
def command(
    request: Request,
    target: str,
    output: Path | None,
    with_path: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Write a captured path, or a model file, for a simulator or an emulator.

    \b
    Examples:
      pathlens export transfer.pcap --to ns3 -o loss-model.cc
      pathlens export transfer.pcap --to netns -o path.sh
      pathlens export model.json --to netem --with-path
      pathlens export model.json --to ns2 --model hacker
    """
    from pathlens.exports import export, find_target
    from pathlens.files import write_whole
    from pathlens.fit import PathSettings

    is_program = find_target(target).is_program
    purpose = f"{target} export"
    check_output(output, purpose, request.inputs)
    given = {name: settings.pop(name) for name in vars(PathSettings())}
    given = {name: value for name, value in given.items() if value is not None}
    path = PathSettings(**given) if given else None
    if file := model_file_of(request):
        source, path = _saved(file, path, with_path=with_path, is_program=is_program)
    else:
        source, path = _captured(request, path)
    result = export(source, target, path=path, **settings)
    for caveat in result.caveats:
        warnings.warn(caveat, PathlensWarning, 1)
    if output:
        write_whole(output, result.text, purpose, Path(result.file_name).suffix)
    if as_json:
        answer(result, str, as_json=True)
    elif not output:
        click.echo(result.text, nl=False)


def _saved(
    file: Path, given: PathSettings | None, *, with_path: bool, is_program: bool
) -> tuple[Scenario | ModelFile, PathSettings | None]:
    """A program takes the whole scenario; any other target the loss alone, unless asked."""
    from pathlens.path import Scenario
    from pathlens.path.file import has_fitted_loss
    from pathlens.path.scenario import load_saved

    models = load_saved(file)
    if isinstance(models, Scenario):
        scenario = models
        is_fitted = has_fitted_loss(scenario.topology.main, scenario.models)
        if scenario.models is None or not is_fitted or with_path or is_program:
            return scenario, given
        models = scenario.models
    if not with_path:
        return models, given
    if not (models.path or given):
        raise PathlensError(
            "$file describes no path; write it with "
            "`pathlens fit --with-path CAPTURE -o MODEL.json`, "
            "or give --rate-mbps, --rtt-ms and --buffer-packets",
            file=file,
        )
    return models, _overridden(models.path, given) if models.path else given


def _overridden(path: PathSettings, given: PathSettings | None) -> PathSettings:
    known = vars(given).items() if given else ()
    return replace(path, **{name: value for name, value in known if value})


def _captured(
    request: Request, given: PathSettings | None
) -> tuple[Scenario | ModelFile, PathSettings | None]:
    """Only a TCP transfer is replayed, so other flows give their loss and their round trip."""
    from pathlens.fit import FitOptions, PathSettings, fit
    from pathlens.replay import calibrate_scenario

    with request.open(step="Inferring the path") as traffic:
        if any(transfer.flows[0].protocol == "tcp" for transfer in traffic.transfers):
            return calibrate_scenario(traffic), given
        paths = fit(traffic, FitOptions()).paths
    for path in paths:
        if models := path.model_file():
            warn("Without a TCP transfer, the link's rate and queue are not inferred.")
            return models, _overridden(PathSettings(rtt_ms=path.base_rtt_ms), given)
    raise PathlensError(
        "There is neither a TCP transfer to infer the path from, nor a loss model. "
        "Capture a transfer of 10 s or more; `pathlens fit` says what a model lacks."
    )
