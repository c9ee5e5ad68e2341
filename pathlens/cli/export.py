import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from pathlens.cli.options import answer, json_option
from pathlens.errors import PathlensError, PathlensWarning
from pathlens.files import check_output


@click.command("export")
@click.argument("model_path", metavar="MODEL.json", type=click.Path(path_type=Path, readable=False))
@click.option(
    "--to",
    "target",
    required=True,
    metavar="TARGET",
    help="ns3, ns2, netem, mahimahi, inet or trace.",
)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="Write here, not to standard output.",
)
@click.option(
    "--model", "kind", metavar="KIND", help="Another of the file's models, such as hacker."
)
@click.option("--with-path", is_flag=True, help="Add the path's rate, delay and buffer.")
@click.option("--rate-mbps", type=float, metavar="N", help="Add this rate.")
@click.option("--rtt-ms", type=float, metavar="N", help="Add this round trip.")
@click.option("--buffer-packets", type=int, metavar="N", help="Add this buffer.")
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
    default=100.0,
    metavar="SECONDS",
    show_default=True,
    help="Of a schedule, or of the example's run.",
)
@click.option("--seed", default=1, metavar="N", show_default=True, help="Of the same.")
@json_option
def command(
    model_path: Path,
    target: str,
    output: Path | None,
    with_path: bool,
    as_json: bool,
    **settings: Any,
) -> None:
    """Write a loss model for a simulator or an emulator.

    \b
    Examples:
      pathlens export model.json --to ns3 -o loss-model.cc
      pathlens export model.json --to netem --with-path
      pathlens export model.json --to ns2 --model hacker
    """
    from pathlens.files import write_whole
    from pathlens.fit import PathSettings, load_model
    from pathlens.fit.export import export

    check_output(output, [model_path])
    model_file = load_model(model_path)
    given = {name: settings.pop(name) for name in vars(PathSettings())}
    given = {name: value for name, value in given.items() if value is not None}
    if with_path and not (model_file.path or given):
        raise PathlensError(
            f"{model_path} describes no path; write it with "
            "`pathlens fit --with-path CAPTURE -o MODEL.json`, "
            "or give --rate-mbps, --rtt-ms and --buffer-packets"
        )
    path = replace((with_path and model_file.path) or PathSettings(), **given)
    result = export(model_file, target, path=path if with_path or given else None, **settings)
    for caveat in result.caveats:
        warnings.warn(caveat, PathlensWarning, 1)
    if output:
        write_whole(output, result.text)
    if as_json:
        answer(result, str, as_json=True)
    elif not output:
        click.echo(result.text, nl=False)
