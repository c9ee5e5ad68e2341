"""The functions that start from inputs."""

import os
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from types import GeneratorType

from pathlens.analysis import compare as comparing
from pathlens.analysis.saving import save_results
from pathlens.api.outputs import write_analysis
from pathlens.api.results import Analysis, Comparison, File, FitResult, Sharing
from pathlens.api.trace import Trace
from pathlens.errors import UsageError
from pathlens.features import open_traffic
from pathlens.features.anonymize import Pseudonyms
from pathlens.features.selection import Moment, Selection
from pathlens.features.withholding import withholding
from pathlens.files import check_output, write_whole
from pathlens.ingest import Ingested, Input, KeyLogs, ingest, key_logs
from pathlens.reports import html
from pathlens.store.labels import Labels, as_texts

#: Flow ids, or strings as `--flow` takes them.
Selectors = int | str | Iterable[int | str]


def load(
    *inputs: Input,
    from_s: Moment | None = None,
    until_s: Moment | None = None,
    flows: Selectors = (),
    labels: Labels = (),
    servers: Selectors = (),
    filter: str | None = None,
    keylog: KeyLogs | None = None,
    anonymize: bool = False,
) -> Trace:
    """Reads captures, tcptrace output, folders, a store, or packets from scapy or dpkt."""
    given, selectors, labels = _each(inputs), _listed(flows), as_texts(labels)
    with withholding(given, when=anonymize):
        traffic = open_traffic(
            [*given, *key_logs(keylog)],
            from_s=from_s,
            until_s=until_s,
            flows=selectors,
            labels=labels,
            servers=map(str, _listed(servers)),
            filter=filter,
        )
        return Trace(Pseudonyms().apply(traffic) if anonymize else traffic, anonymize)


def analyze(
    *inputs: Input,
    output: File | None = None,
    from_s: Moment | None = None,
    until_s: Moment | None = None,
    flows: Selectors = (),
    labels: Labels = (),
    filter: str | None = None,
    keylog: KeyLogs | None = None,
    anonymize: bool = False,
    thorough: bool = False,
) -> Analysis:
    """Writes the report, summary, loss model and store to a folder, as `pathlens analyze` does."""
    given, selection = _each(inputs), Selection.of(from_s, until_s, _listed(flows), labels)
    with withholding(given, when=anonymize):
        analysis = write_analysis(
            [*given, *key_logs(keylog)],
            None if output is None else Path(output),
            selection,
            filter=filter,
            anonymize=anonymize,
            thorough=thorough,
        )
    return Analysis._of(analysis)


def compare(
    before: Input,
    after: Input,
    *,
    output: File | None = None,
    from_s: Moment | None = None,
    until_s: Moment | None = None,
    flows: Selectors = (),
    labels: Labels = (),
    filter: str | None = None,
    keylog: KeyLogs | None = None,
    anonymize: bool = False,
) -> Comparison:
    """What a change did to the largest transfer. `output` names an HTML page to write."""
    page = None if output is None else Path(output)
    names, selectors, labels, sides = Pseudonyms(), _listed(flows), as_texts(labels), []
    with withholding((before, after), when=anonymize):
        check_output(page, "comparison", (before, after))
        for each in (before, after):
            with open_traffic(
                [*_each([each]), *key_logs(keylog)],
                from_s=from_s,
                until_s=until_s,
                flows=selectors,
                labels=labels,
                filter=filter,
            ) as traffic:
                sides.append(comparing.examine(names.apply(traffic) if anonymize else traffic))
        result = comparing.compare(*sides)
        if page:
            write_whole(page, html.comparison(result), "comparison", ".html")
    return Comparison._of(result)


def ingest_into(
    store: File,
    *inputs: Input,
    filter: str | None = None,
    keylog: KeyLogs | None = None,
    labels: Labels = (),
    jobs: int | None = None,
    scheduler: str | None = None,
) -> list[Ingested]:
    """Adds inputs to a store or a Parquet dataset, as `pathlens ingest` does."""
    return ingest(
        [*_each(inputs), *key_logs(keylog)],
        store,
        filter=filter,
        labels=labels,
        jobs=jobs,
        scheduler=scheduler,
    )


def save_into(store: File, *results: Sharing | FitResult) -> None:
    """Saves verdicts and models in the store that they came from, once its `Trace` is closed."""
    save_results(Path(store), results)


def _each(inputs: Sequence[Input]) -> list[Input]:
    """A list of paths, or what `Path.glob` yields, stands for its paths. Others hold packets."""
    found: list[Input] = []
    for given in inputs:
        if isinstance(given, list | tuple | set | GeneratorType | map):
            items = iter(given)
            first = list(islice(items, 1))
            are_paths = all(isinstance(item, str | os.PathLike) for item in first)
            found += [*first, *items] if are_paths else [chain(first, items)]
        else:
            found.append(given)
    if not found:
        raise UsageError("Give at least one input: a capture, a folder, a store or packets.")
    return found


def _listed(flows: Selectors) -> tuple[str, ...]:
    return tuple(map(str, [flows] if isinstance(flows, int | str) else flows))
