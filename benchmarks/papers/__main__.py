"""Rerun the papers' experiments, and print their figures beside ours as Markdown tables."""

import time
from collections.abc import Callable
from pathlib import Path

import click

from benchmarks.papers import akella, hacker, ji, pert, zhang
from testbed.tables import page_option, update_page

EXPERIMENTS: dict[str, Callable[[], str]] = {
    name: experiment
    for paper in (hacker, pert, ji, akella, zhang)
    for name, experiment in paper.EXPERIMENTS.items()
}


@click.command(help=f"{__doc__} NAMES are any of {', '.join(EXPERIMENTS)}, or their first words.")
@click.argument("names", nargs=-1)
@page_option
def main(names: tuple[str, ...], page: Path | None) -> None:
    for name in names:
        if not any(known.startswith(name) for known in EXPERIMENTS):
            raise click.UsageError(f"No experiment {name!r}; use {', '.join(EXPERIMENTS)}.")
    for name, experiment in EXPERIMENTS.items():
        if name.startswith(names or ""):
            start_s = time.process_time()
            text = experiment()
            print(f"## {name} ({time.process_time() - start_s:.0f} CPU s)\n\n{text}\n", flush=True)
            if page and f"<!-- {name} -->" in page.read_text():
                update_page(page, name, text)


if __name__ == "__main__":
    main()
