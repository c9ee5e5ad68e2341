"""Measures the sharing tests on simulated captures, and prints the tables.

python -m benchmarks.detectors [--update docs/evidence/sharing.md] [TABLE...]
"""

import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median

import click

from benchmarks.sharing_cases import (
    AQMS,
    LOSSY,
    Network,
    Setting,
    draw,
    draw_moving,
    lossy,
    moving,
    pair,
)
from pathlens.detect import PUBLISHED_TESTS, Outcome, Pair, Sharing, Stretch, detect
from pathlens.features import Traffic, open_traffic
from pathlens.path.wiring import CLASSIC, Capture
from testbed.tables import NO_ANSWER, page_option, percent, table, update_page

#: Far from the seeds that the regression was fitted to.
FIRST_SEED = 1_000_000
#: The verdict has no running form, so it is asked again for each of these lengths of capture.
LENGTHS_S = (2, 3, 5, 10, 20, 40)
COMPARED = ("shared", "rtt-mismatch", "partial", "disjoint", "separate-queues")
CONFIDENT = 0.9
GRADES = ("right", "undecided", "wrong, under 90%", "wrong, 90% or more")

CONDITIONS = {
    "1 Mb/s, 300 ms": Setting(1, 300, duration_s=120),
    "10 Mb/s, 50 ms": Setting(),
    "100 Mb/s, 5 ms": Setting(100, 5, duration_s=4),
    "100 Mb/s, 300 ms": Setting(100, 300, duration_s=30),
    "1 Gb/s, 20 ms": Setting(1000, 20, duration_s=2),
    "10 Gb/s, 1 ms": Setting(10_000, 1, duration_s=0.2),
    "10 Gb/s, 10 ms": Setting(10_000, 10, duration_s=1),
    "Wi-Fi-like jitter, mean 2 ms": Setting(jitter_ms=2),
    "Cellular-like jitter, mean 8 ms": Setting(jitter_ms=8),
    "RED": Setting(aqm="red"),
    "CoDel": Setting(aqm="codel"),
    "BBR": Setting(controls=("bbr",)),
    "No quick ACKs": Setting(stack=CLASSIC),
    "No cross traffic": Setting(rivals=(0, 0)),
    "Twin links, flows start together": Setting(twins=True),
    "Twin links and no cross traffic": Setting(twins=True, rivals=(0, 0)),
    "One queue on the ACK path": Setting(ack_queue=True),
    "Private queue before the common one": Setting(extra_queue_first=True),
    "Clock skew of 200 ppm": Setting(capture=Capture(receiver_skew_ppm=200)),
    "Captured at the receiver": Setting(capture=Capture("receiver")),
    "No TCP timestamps": Setting(capture=Capture(tsval_tick_ms=None)),
}


def opened(network: Network, folder: Path) -> Traffic:
    return open_traffic([network.write(folder / "case.pcap")])


def only_pair(sharing: Sharing) -> Pair:
    return sharing.pairs[0] if sharing.pairs else Pair((0, 0), "inconclusive", "")


def true_verdict(relation: str) -> str:
    return {"shared": "shared", "uncongested": "inconclusive"}.get(relation, "false-shared")


@dataclass(frozen=True)
class Trial:
    relation: str
    outcome: Outcome

    @property
    def is_right(self) -> bool:
        return self.outcome.verdict == true_verdict(self.relation)

    @property
    def is_wrong(self) -> bool:
        return not self.is_right and self.outcome.verdict != "inconclusive"


def verdict_over_time(traffic: Traffic, whole: Pair) -> Outcome:
    since_s = LENGTHS_S[-1]
    for length_s in reversed(LENGTHS_S[:-1]):
        if only_pair(detect(traffic.between(None, length_s), tests=())).verdict != whole.verdict:
            break
        since_s = length_s
    return Outcome(whole.verdict, since_s)


def side_by_side(cases: int, folder: Path) -> str:
    """Every test on the same 40 s captures of broadband paths."""
    trials: dict[str, list[Trial]] = {name: [] for name in ("pathlens", *PUBLISHED_TESTS)}
    for relation in COMPARED:
        for seed in range(FIRST_SEED, FIRST_SEED + cases):
            aqm = AQMS[seed // 2 % len(AQMS)]
            setting = Setting(10, 25 + seed * 37 % 75, LENGTHS_S[-1], aqm, twins=seed % 3 == 0)
            with opened(pair(relation, setting, seed), folder) as traffic:
                whole = only_pair(detect(traffic))
                outcomes = whole.tests | {"pathlens": verdict_over_time(traffic, whole)}
            for name, found in trials.items():
                found.append(Trial(relation, outcomes[name]))
    header = ["test", *COMPARED, "all: right", "all: wrong", "median time to be right"]
    return table(header, [[name, *_accuracy(found)] for name, found in trials.items()])


def _accuracy(trials: Sequence[Trial]) -> Iterator[str]:
    for relation in COMPARED:
        yield percent(fmean(each.is_right for each in trials if each.relation == relation))
    yield percent(fmean(each.is_right for each in trials))
    yield percent(fmean(each.is_wrong for each in trials))
    times_s = [each.outcome.decided_at_s or 0 for each in trials if each.is_right]
    yield f"{median(times_s):.1f} s" if times_s else NO_ANSWER


def conditions(cases: int, folder: Path) -> str:
    """The verdict, with its kind, under one condition at a time."""
    relations = "shared", "partial", "disjoint", "uncongested"
    rows = []
    for name, setting in CONDITIONS.items():
        cells = []
        for relation in relations:
            tally: Counter[str] = Counter()
            for seed in range(FIRST_SEED, FIRST_SEED + max(1, cases // 4)):
                with opened(pair(relation, setting, seed), folder) as traffic:
                    tally[_grade(relation, only_pair(detect(traffic, tests=())))] += 1
            others = [f"{n} {grade}" for grade, n in sorted(tally.items()) if grade != "right"]
            cells.append(str(tally["right"]) + (f" ({', '.join(others)})" if others else ""))
        rows.append([name, *cells])
    flawless = [name for name, *cells in rows if all(map(str.isdigit, cells))]
    missed = table(["condition", *relations], (row for row in rows if row[0] not in flawless))
    return f"{missed}\n\nAll right: {'; '.join(flawless)}."


def _grade(relation: str, found: Pair) -> str:
    if found.verdict != true_verdict(relation):
        return "undecided" if found.verdict == "inconclusive" else "wrong"
    return "right" if found.kind in (None, relation) else "misnamed"


def calibration(cases: int, folder: Path) -> str:
    """Stated confidence against the share of right verdicts, on whole and on short captures."""
    claims = []
    for seed in range(FIRST_SEED, FIRST_SEED + 10 * cases):
        relation, setting = draw(seed)
        with opened(pair(relation, setting, seed), folder) as traffic:
            for part in (traffic, traffic.between(None, setting.duration_s / 8)):
                found = only_pair(detect(part, tests=()))
                if found.confidence is not None:
                    claims.append((found.confidence, found.verdict == true_verdict(relation)))
    rows = []
    for low, high in pairwise((0, 0.9, 0.99, 1)):
        if within := [claim for claim in claims if low <= claim[0] < high]:
            stated, right = (percent(fmean(column)) for column in zip(*within, strict=True))
            rows.append([f"{low} to {high}", len(within), stated, right])
    return table(["confidence", "verdicts", "mean stated", "right"], rows)


def changes(cases: int, folder: Path) -> str:
    """What was said of each stretch's middle, and how well the changes were timed."""
    said: defaultdict[str, Counter[str]] = defaultdict(Counter)
    errors_rtts = []
    for seed in range(FIRST_SEED, FIRST_SEED + 4 * cases):
        relations, setting = draw_moving(seed)
        with opened(moving(relations, setting, seed), folder) as traffic:
            sharing = detect(traffic, tests=())
        whole = only_pair(sharing)
        for span_s, relation in relations.items():
            begun = [each for each in whole.stretches if each.from_s < fmean(span_s)]
            then = begun[-1] if begun else whole
            said[relation][_grade_claim(true_verdict(relation), then)] += 1
        is_ever_apart = bool({"partial", "disjoint"} & set(relations.values()))
        said["the pair"][_grade_claim("false-shared" if is_ever_apart else "shared", whole)] += 1
        if len(whole.stretches) == len(relations):
            found = zip(whole.stretches[1:], list(relations)[1:], strict=True)
            errors_rtts += [abs(it.from_s - span[0]) / setting.rtt_ms * 1e3 for it, span in found]
    timing = f"Changes are placed within {median(errors_rtts):.0f} base round trips, in the median."
    return f"{_claims_table('stretch', said)}\n\n{timing}"


def policers(cases: int, folder: Path) -> str:
    said: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for kind, verdict in LOSSY.items():
        for seed in range(FIRST_SEED, FIRST_SEED + 2 * cases):
            with opened(lossy(kind, seed), folder) as traffic:
                said[kind][_grade_claim(verdict, only_pair(detect(traffic, tests=())))] += 1
    return _claims_table("path", said)


def _grade_claim(truth: str, found: Pair | Stretch) -> str:
    if found.verdict == truth:
        return "right"
    if found.confidence is None:
        return "undecided"
    return GRADES[-1] if found.confidence >= CONFIDENT else GRADES[-2]


def _claims_table(title: str, said: dict[str, Counter[str]]) -> str:
    rows = [[name, *(tally[grade] for grade in GRADES)] for name, tally in sorted(said.items())]
    return table([title, *GRADES], rows)


def many_flows(cases: int, folder: Path) -> str:
    """Concurrent flows spread evenly over several bottlenecks."""
    rows = []
    for flows, necks in ((100, 10), (1000, 10), (1000, 100)):
        network = Network(Setting(flows / necks * 2, 40, duration_s=15, rivals=(0, 0)), FIRST_SEED)
        links = [network.bottleneck() for _ in range(necks)]
        for index in range(flows):
            network.capture(links[index % necks])
        path = network.write(folder / "case.pcap")
        started_s = time.process_time()
        with open_traffic([path]) as traffic:
            sharing = detect(traffic)
        seconds = time.process_time() - started_s
        neck_of = {flow.id: flow.dst_port % necks for flow in sharing.flows}
        tallies = [Counter(neck_of[flow] for flow in group.flows) for group in sharing.groups]
        misplaced = sum(tally.total() - max(tally.values()) for tally in tallies)
        rows.append(
            [flows, necks, len(tallies), misplaced, len(sharing.undecided), f"{seconds:.1f}"]
        )
    header = ["flows", "bottlenecks", "groups found", "misplaced", "undecided", "CPU seconds"]
    return table(header, rows)


TABLES: dict[str, Callable[[int, Path], str]] = {
    "side-by-side": side_by_side,
    "conditions": conditions,
    "calibration": calibration,
    "changes": changes,
    "policers": policers,
    "many-flows": many_flows,
}


@click.command(help=__doc__)
@click.argument("names", metavar="[TABLE]...", nargs=-1, type=click.Choice(list(TABLES)))
@click.option("--cases", default=16, show_default=True, help="Captures for each relation.")
@page_option
def main(names: tuple[str, ...], cases: int, page: Path | None) -> None:
    for name in names or TABLES:
        with tempfile.TemporaryDirectory() as folder:
            text = TABLES[name](cases, Path(folder))
        print(text, end="\n\n", flush=True)
        if page:
            update_page(page, name, text)


if __name__ == "__main__":
    main()
