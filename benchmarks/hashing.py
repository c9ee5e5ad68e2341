"""Predict from Linux flows under a static hash what DCH and BBH give, then run them (as root)."""

import json
from pathlib import Path
from statistics import fmean

import click

from pathlens.features import open_traffic
from pathlens.replay import Change, Effect, ParallelLink, whatif
from testbed.campaign import ANSWER_KEY, run_cases
from testbed.draws.parts import LOSS_BASED, Case, Dice, queue
from testbed.lab.answers import Json
from testbed.scenario import FIRST_PORT, Flow, Link, Scenario, SplitMethod
from testbed.tables import page_option, table, update_page

SECONDS = 15
#: A static hash may leave a link empty, so it needs more runs than the others: a batch a seed.
SEEDS: dict[SplitMethod, tuple[int, ...]] = {"static": (0, 3, 6, 9), "bbh": (0,), "dch": (0,)}
HEADER = ["links", "`--split`", "answered", "mean error", "worst", "ranges that hold"]
HEADER += ["gain over static [Linux]", "oscillation [Linux]"]


def draw(dice: Dice) -> Case:
    """A few flows over unequal links, some of them lossy. Applications hold some flows back."""
    rtt_ms = round(dice.uniform(20, 60))
    lanes: dict[str, Link] = {}
    for lane in range(dice.choice([2, 2, 3])):
        link = queue(round(dice.uniform(2, 6)), rtt_ms, dice.between(1, 2))
        link["delay_ms"] = round(rtt_ms / 2 * dice.uniform(1, 1.5) ** lane)
        link["loss"] = dice.between(0.005, 0.03) if lane and dice.flip() else 0
        lanes[f"lane{lane}"] = link
    count, cc = dice.randint(len(lanes) + 1, 8), dice.choice(LOSS_BASED)
    fair_mbps = sum(link["mbps"] for link in lanes.values()) / count
    limited = dice.choice([0, count // 2, count])
    flows: list[Flow] = [
        {"port": FIRST_PORT + n, "forward": ["router"], "reverse": ["back"], "cc": cc}
        for n in range(count)
    ]
    for flow in flows[:limited]:
        flow["app_mbps"] = dice.between(0.4 * fair_mbps, 1.3 * fair_mbps)
    links = lanes | {"router": Link(lanes=list(lanes)), "back": Link(delay_ms=rtt_ms / 2)}
    static: Scenario = {"seconds": SECONDS, "links": links, "flows": flows}
    changes: dict[str, Scenario] = {
        f"--split {method} --seed {seed}": {
            **static,
            "seed": seed,
            "links": links | {"router": Link(lanes=list(lanes), split=method)},
        }
        for method, seeds in SEEDS.items()
        for seed in seeds
    }
    return Case(static, changes=changes)


def measured(truth: Json) -> list[Json]:
    """For each method, the means over its runs."""
    batches = ([it for it in truth["outcomes"] if method in it["args"]] for method in SEEDS)
    keys = "goodput_mbps", "path_oscillation"
    return [{key: fmean(it[key] for it in batch) for key in keys} for batch in batches]


def predict(folder: Path, truth: Json, links_given: bool) -> list[Effect]:
    """One effect for each method, or none if pathlens declines."""
    links = [
        ParallelLink(name, it["mbps"], it["delay_ms"], it["loss"], it["buffer_packets"])
        for name, it in truth["scenario"]["links"].items()
        if "mbps" in it
    ]
    changes = [Change(split=method) for method in SEEDS]
    with open_traffic([folder / "sender.pcap.zst"]) as traffic:
        return whatif(traffic, changes, links=links if links_given else None).sweep


def scores(cases: list[tuple[list[Effect], list[Json]]], place: int) -> list[str]:
    """The figures of the method at this place in SEEDS. The first place is the static hash's."""
    if not cases:
        return ["n/a"] * 5
    pairs = [(ours[place], linux[place]) for ours, linux in cases]
    errors = [it.goodput_mbps / real["goodput_mbps"] - 1 for it, real in pairs]
    ranges = [(it.goodput_range_mbps, real["goodput_mbps"]) for it, real in pairs]
    gain = fmean(it[place].goodput_mbps / it[0].goodput_mbps - 1 for it, _ in cases)
    real_gain = fmean(it[place]["goodput_mbps"] / it[0]["goodput_mbps"] - 1 for _, it in cases)
    oscillation = fmean(it.path_oscillation or 0 for it, _ in pairs)
    return [
        f"{fmean(map(abs, errors)):.1%}",
        f"{max(errors, key=abs):+.0%}",
        str(sum(low <= mbps <= high for (low, high), mbps in ranges)),
        f"{gain:+.0%} [{real_gain:+.0%}]",
        f"{oscillation:.3f} [{fmean(real['path_oscillation'] for _, real in pairs):.3f}]",
    ]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
@click.option("--cases", type=click.IntRange(1), default=12, help="Each takes 19 runs of 15 s.")
@click.option("--seed", default=2026, help="Draws the scenarios.")
@click.option("--jobs", type=click.IntRange(1), default=3, help="Runs side by side.")
@page_option
def main(folder: Path, cases: int, seed: int, jobs: int, page: Path | None) -> None:
    drawn = {Path(f"hashed-{n:02}"): draw(Dice(f"{seed}/{n}")) for n in range(cases)}
    run_cases(drawn, folder, jobs)
    truths = {folder / name: json.loads((folder / name / ANSWER_KEY).read_text()) for name in drawn}
    rows = []
    for source in ("given", "inferred"):
        results = [(predict(*it, source == "given"), measured(it[1])) for it in truths.items()]
        answered = [(effects, outcomes) for effects, outcomes in results if effects]
        rows += [
            [source, method, f"{len(answered)} of {cases}", *scores(answered, place)]
            for place, method in enumerate(SEEDS)
        ]
    print(text := table(HEADER, rows))
    if page:
        update_page(page, "hashing", text)


if __name__ == "__main__":
    main()
