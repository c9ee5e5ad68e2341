from pathlib import Path

import click

from pathlens.cli.options import answer, filter_option, inputs_argument, json_option
from pathlens.cli.progress import progress_bar


@click.command("ingest")
@inputs_argument
@click.option(
    "--db", required=True, type=click.Path(path_type=Path), help="The store to create or add to."
)
@filter_option
@json_option
def command(inputs: tuple[str, ...], db: Path, filter: str | None, as_json: bool) -> None:
    """Read captures or tcptrace output into a DuckDB store.

    Every other command takes the store in place of the captures. What is already stored is skipped.

    \b
    Examples:
      pathlens ingest transfer.pcap --db transfer.duckdb
      tcpdump -r big.pcap -w - | pathlens ingest - --db big.duckdb
    """
    from pathlens.ingest import ingest
    from pathlens.reports.wording import harmless, number

    with progress_bar("Ingesting") as progress:
        sets = ingest(inputs, db, filter=filter, progress=progress)
    lines = (f"{harmless(it.name)}: {it.outcome}, {number(it.frames)} frames" for it in sets)
    answer({"store": db, "sets": sets}, lambda: "\n".join(lines), as_json=as_json)
