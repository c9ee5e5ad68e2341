from typing import Any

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


@click.command("detect")
@request_options
@click.option(
    "--test",
    "tests",
    multiple=True,
    metavar="NAME",
    help="Report only this published test beside the verdict: asymmetric-loss, symmetric-loss,"
    " delay-correlation, out-of-order, trend-line or rfc8382. May be repeated.",
)
@click.option(
    "--rtt-ratio",
    type=float,
    metavar="RATIO",
    help="Base RTTs further apart than this are a mismatch.  [default: 1.5]",
)
@click.option(
    "--interval-level",
    type=float,
    metavar="LEVEL",
    help="The level of the intervals in Akella's tests.  [default: 0.9]",
)
@click.option(
    "--pairs-among",
    type=int,
    metavar="N",
    help="Give a verdict for every pair of the N largest flows.  [default: 16]",
)
@click.option(
    "--max-flows", type=int, metavar="N", help="Group the N largest flows.  [default: 2000]"
)
@save_option
@json_option
def command(
    request: Request, tests: tuple[str, ...], save: bool, as_json: bool, **chosen: Any
) -> None:
    """Tell which flows share a bottleneck, and what false sharing would cost.

    \b
    Examples:
      pathlens detect transfer.pcap
      pathlens detect transfer.pcap --flow :5001 --flow :5002 --test rfc8382
      pathlens detect study.duckdb --label site=lab --save
    """
    from pathlens.detect import Settings, detect_by_capture
    from pathlens.reports.terminal.detect import render

    given = {name: value for name, value in chosen.items() if value is not None}
    settings = Settings(**given)
    with request.open() as traffic:
        store = store_to_save_in(traffic) if save else None
        with progress_bar("Testing for shared bottlenecks") as progress:
            sharing = detect_by_capture(traffic, settings, tests or None, progress)
    if store:
        from pathlens.analysis.saving import save_results

        save_results(store, [sharing])
    answer(sharing, lambda: render(sharing), as_json=as_json)
