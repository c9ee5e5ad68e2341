import click

from pathlens.cli.options import (
    anonymize_option,
    answer,
    filter_option,
    inputs_argument,
    json_option,
    keylog_option,
)
from pathlens.cli.progress import progress_bar
from pathlens.errors import PathlensError


@click.command("ingest")
@inputs_argument
@click.option(
    "--db",
    required=True,
    type=click.Path(readable=False),
    help="The store to create or add to. A folder, or NAME.parquet, is a Parquet dataset.",
)
@click.option(
    "--label",
    "labels",
    multiple=True,
    metavar="KEY[=VALUE]",
    help="Give the captures this label, also those that are stored already. May be repeated.",
)
@filter_option
@keylog_option
@click.option("--jobs", type=int, metavar="N", help="Read N capture sets at a time.")
@click.option("--scheduler", metavar="ADDRESS", help="Read the capture sets on this Dask cluster.")
@anonymize_option
@json_option
def command(
    inputs: tuple[str, ...],
    db: str,
    labels: tuple[str, ...],
    filter: str | None,
    keylog: tuple[str, ...],
    jobs: int | None,
    scheduler: str | None,
    anonymize: bool,
    as_json: bool,
) -> None:
    """Read captures or tcptrace output into a DuckDB store or a Parquet dataset.

    Every other command takes either in place of the captures. What is already stored is skipped.

    \b
    Examples:
      pathlens ingest transfer.pcap --db transfer.duckdb
      tcpdump -r big.pcap -w - | pathlens ingest - --db big.duckdb
      pathlens ingest archive/ --db archive.parquet --jobs 8
      pathlens ingest bbr-runs/ --db study.duckdb --label cc=bbr
    """
    from pathlens.features.anonymize import ingest_anonymously
    from pathlens.ingest import ingest, key_logs
    from pathlens.wording import harmless, number

    add = ingest_anonymously if anonymize else ingest
    with progress_bar("Ingesting") as progress:
        sets = add(
            [*inputs, *key_logs(keylog)],
            db,
            filter=filter,
            labels=labels,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    lines = (
        harmless(f"{it.name}: {it.outcome}, {it.problem or f'{number(it.frames)} frames'}")
        for it in sets
    )
    answer(
        {"store": None if anonymize else db, "sets": sets},
        lambda: "\n".join(lines),
        as_json=as_json,
    )
    if failed := [it for it in sets if it.problem]:
        raise PathlensError(
            f"{len(failed):,} of {len(sets):,} capture sets failed, and the others are stored. "
            f"The first: {failed[0].problem}"
        )
