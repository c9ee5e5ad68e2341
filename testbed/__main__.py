"""`python -m testbed`: draw scenarios, run them, and score pathlens on the captures."""

import os
import secrets
import signal
import sys
from fnmatch import fnmatch
from pathlib import Path

import click

from testbed import scenario
from testbed.campaign import run_case, run_cases
from testbed.draws import GUEST_SETS, LAB_SETS, SETS, draw_cases, family_of
from testbed.draws.parts import Case, in_guest
from testbed.programs import LabError
from testbed.scoring import SCORERS
from testbed.scoring.cases import recorded_in
from testbed.tables import page_option, update_page

LAB_JOBS = 6
#: A page shows the totals, and this many of the worst families.
PUBLISHED_FAMILIES = 3
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
folder_argument = click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
guest_option = click.option("--guest", is_flag=True, help="Run on Debian's kernel in QEMU.")
sets_option = click.option(
    "--set",
    "sets",
    type=click.Choice(list(SETS)),
    multiple=True,
    help="Only this set; may be repeated.",
)


@click.group()
def main() -> None:
    """Real Linux TCP through an emulated network, with an answer key for every capture."""
    # Like Ctrl-C, so that programs are stopped and namespaces removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@main.command()
@click.argument("scenario_file", type=FILE)
@folder_argument
@guest_option
def run(scenario_file: Path, folder: Path, guest: bool) -> None:
    """Run one scenario, and write its captures and truth.json into FOLDER."""
    case = Case(scenario.load(scenario_file))
    run_case(in_guest(case) if guest else case, folder)


@main.command()
@folder_argument
@sets_option
@click.option("--family", "pattern", default="*", help="Only families that match, as in 'shared*'.")
@guest_option
@click.option("--seed", type=int, help="Repeat or resume a draw.  [default: a fresh one]")
@click.option("--rounds", type=click.IntRange(1), default=2, help="Cases of each family.")
@click.option(
    "--jobs",
    type=click.IntRange(1),
    help=f"Scenarios run side by side.  [default: {LAB_JOBS}, or a guest for each core]",
)
@click.option("--score/--no-score", "scoring", default=True, help="Score the cases afterwards.")
@click.pass_context
def draw(
    context: click.Context,
    folder: Path,
    sets: tuple[str, ...],
    pattern: str,
    guest: bool,
    seed: int | None,
    rounds: int,
    jobs: int | None,
    scoring: bool,
) -> None:
    """Draw fresh scenarios, run them into FOLDER, and score them.

    Without --set, these are the sets that need the guest if --guest is given, and else the others.
    """
    sets = sets or tuple(GUEST_SETS if guest else LAB_SETS)
    if seed is None:
        seed = secrets.randbelow(10**6)
        print(f"drawing with --seed {seed}", file=sys.stderr)
    cases = {
        name: in_guest(case) if guest else case
        for name, case in draw_cases(sets, rounds, seed).items()
        if fnmatch(family_of(name), pattern)
    }
    if not cases:
        raise LabError(f"no family of {', '.join(sets)} matches {pattern!r}")
    has_guests = any(case.scenario.get("guest") for case in cases.values())
    run_cases(cases, folder, jobs or (len(os.sched_getaffinity(0)) if has_guests else LAB_JOBS))
    if scoring:
        context.invoke(score, folder=folder, sets=sets)


@main.command()
@folder_argument
@sets_option
@page_option
def score(folder: Path, sets: tuple[str, ...], page: Path | None) -> None:
    """Score pathlens, tshark and tcptrace on the cases in FOLDER, as Markdown tables.

    With --update they are brief: the totals and the worst families.
    """
    found = {name: cases for name in sets or SETS if (cases := recorded_in(folder / name))}
    if not found:
        raise LabError(f"{folder} holds no cases; make some with `python -m testbed draw`")
    for name, cases in found.items():
        tables = SCORERS[name](cases, PUBLISHED_FAMILIES if page else None)
        print(f"## {name}\n\n{tables}\n", flush=True)
        if page:
            update_page(page, name, tables)


if __name__ == "__main__":
    main(prog_name="python -m testbed", show_default=True)
