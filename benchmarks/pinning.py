"""Predict from sprayed Linux transfers what pinning flows to paths gains, then run it (as root)."""

import json
from copy import deepcopy
from pathlib import Path
from statistics import median

import click

from pathlens.features import open_traffic
from pathlens.replay import Change, Effect, whatif
from testbed.campaign import ANSWER_KEY, run_cases
from testbed.draws.parts import LOSS_BASED, Case, Dice, one_path, queue
from testbed.scenario import FIRST_PORT
from testbed.tables import page_option, table, update_page

SECONDS = 20
HEADER = ["senders, capture point", "RTT + gap ms", "loss", "sprayed Mb/s", "`--split`"]
HEADER += ["predicted Mb/s", "pinned Mb/s", "error"]


def draw(dice: Dice) -> Case:
    """Behind one bottleneck, each flow's packets take a short and a long path in turn."""
    rtt_ms = round(dice.uniform(10, 60))
    gap_ms = round(rtt_ms * 2 ** dice.uniform(-1.5, 1.5))
    neck = queue(round(dice.uniform(6, 16)), rtt_ms, dice.between(0.3, 1.5))
    if dice.random() < 0.7:
        neck["loss"] = dice.between(0.002, 0.01)
    sprayed = one_path(SECONDS, rtt_ms, neck, dice.choice(LOSS_BASED))
    sprayed["capture"] = ["sender"] if dice.flip() else ["receiver"]
    sprayed["links"]["long"] = {"delay_ms": sprayed["links"]["access"]["delay_ms"] + gap_ms}
    routes = [["neck", "access"], ["neck", "long"]]
    streams = dice.choice([1, 1, 2, 4])
    sprayed["flows"] = [sprayed["flows"][0] | {"port": FIRST_PORT + n} for n in range(streams)]
    # With room on both paths, DCH's biased policy moves every flow to the short one. A static
    # hash puts half of them on each.
    method = "static" if streams > 1 and dice.flip() else "dch"
    pinned = deepcopy(sprayed)
    for index in range(streams):
        sprayed["flows"][index]["spray"] = routes
        pinned["flows"][index]["forward"] = routes[index % 2 if method == "static" else 0]
    return Case(sprayed, {"rtt_ms": rtt_ms, "gap_ms": gap_ms}, {f"--split {method}": pinned})


def compare(folder: Path) -> tuple[list[str], float, Effect | None]:
    """A row of the table, the goodput when pinned, and its prediction."""
    truth = json.loads((folder / ANSWER_KEY).read_text())
    scenario, (outcome,) = truth["scenario"], truth["outcomes"]
    (end,), (_, method), true_mbps = scenario["capture"], outcome["args"], outcome["goodput_mbps"]
    with open_traffic([folder / f"{end}.pcap.zst"]) as traffic:
        effect = whatif(traffic, Change(split=method)).prediction
    row = [
        f"{len(scenario['flows'])} {scenario['flows'][0]['cc']}, {end}",
        f"{truth['rtt_ms']} + {truth['gap_ms']}",
        f"{scenario['links']['neck'].get('loss', 0):.1%}",
        f"{sum(flow['goodput_mbps'] for flow in truth['flows'].values()):.1f}",
        method,
    ]
    if effect is None:
        return [*row, "withheld", f"{true_mbps:.1f}", "100%"], true_mbps, None
    low_mbps, high_mbps = effect.goodput_range_mbps
    row += [f"{effect.goodput_mbps:.1f} ({low_mbps:.1f}-{high_mbps:.1f})", f"{true_mbps:.1f}"]
    return [*row, f"{effect.goodput_mbps / true_mbps - 1:+.0%}"], true_mbps, effect


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--cases", type=click.IntRange(1), default=12, help="Each takes four 20 s runs.")
@click.option("--seed", default=2026, help="Draws the scenarios.")
@click.option("--jobs", type=click.IntRange(1), default=3, help="Runs side by side.")
@page_option
def main(folder: Path, cases: int, seed: int, jobs: int, page: Path | None) -> None:
    drawn = {Path(f"sprayed-{n:02}"): draw(Dice(f"{seed}/{n}")) for n in range(cases)}
    run_cases(drawn, folder, jobs)
    results = [compare(folder / name) for name in drawn]
    errors = [abs(it.goodput_mbps / mbps - 1) if it else 1 for _, mbps, it in results]
    ranges = [(it.goodput_range_mbps, mbps) for _, mbps, it in results if it]
    held = sum(low <= mbps <= high for (low, high), mbps in ranges)
    text = (
        f"The median error is {median(errors):.1%} and the worst {max(errors):.0%}."
        f" Of the {cases} ranges, {held} hold the pinned figure."
    )
    print(f"{table(HEADER, (row for row, _, _ in results))}\n\n{text}")
    if page:
        update_page(page, "pinning", text)


if __name__ == "__main__":
    main()
