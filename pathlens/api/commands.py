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
    """Reads traffic, to ask questions of it.

    Parameters
    ----------
    *inputs
        Paths of captures, qlog files, tcptrace output, folders or a store; lists of such paths;
        or packets from scapy or dpkt. Captures from both ends of a flow are joined.
    from_s, until_s
        Keep the segments sent in this time: seconds from the first packet, a date or its text.
    flows
        Keep these flows: ids, or texts such as "HOST", "NAME", "PREFIX/BITS" and ":PORT".
    labels
        Keep a store's captures that have these labels, as a mapping or as "KEY=VALUE".
    servers
        Where a connection has no handshake, take these "HOST", ":PORT" or both for the server.
    filter
        Read only the packets that match this tcpdump expression.
    keylog
        One or more TLS key logs, as SSLKEYLOGFILE gives them, to open QUIC's packets.
    anonymize
        Replace addresses, names, paths and labels in every result and message.

    Returns
    -------
    Trace
        Close it, or use it in a `with` block.

    Examples
    --------
    >>> with pathlens.load("sample_traces/false-sharing.pcap.zst", flows=":5001") as trace:
    ...     print(trace)
    <Trace: 1 flow, 13.1 MB>
    """
    given, selectors, labels = _each(inputs), _listed(flows), as_texts(labels)
    with withholding(given, when=anonymize):
        traffic = open_traffic(
            [*given, *key_logs(keylog)],
            from_s=from_s,
            until_s=until_s,
            flows=selectors,
            labels=labels,
            servers=_listed(servers),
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
    servers: Selectors = (),
    filter: str | None = None,
    keylog: KeyLogs | None = None,
    anonymize: bool = False,
    thorough: bool = False,
) -> Analysis:
    """Writes the report, summary, loss model and store to a folder, as `pathlens analyze` does.

    Parameters
    ----------
    *inputs, from_s, until_s, flows, labels, servers, filter, keylog, anonymize
        As for `load`.
    output
        The folder. For "transfer.pcap" it is "transfer.pathlens", unless given.
    thorough
        Give each stage as much time as its own command takes.

    Returns
    -------
    Analysis
        Its `files` say what was written.

    Examples
    --------
    >>> found = pathlens.analyze("sample_traces/rtp-calls.pcap.zst", output="calls")
    >>> print(found.files.report)
    calls/report.html
    """
    given = _each(inputs)
    selection = Selection.of(from_s, until_s, _listed(flows), labels, _listed(servers))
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
    servers: Selectors = (),
    filter: str | None = None,
    keylog: KeyLogs | None = None,
    anonymize: bool = False,
) -> Comparison:
    """What a change did to where the time went, and to the largest transfer.

    Parameters
    ----------
    before, after
        An input each, as for `load`.
    output
        An HTML page to write.
    from_s, until_s, flows, labels, servers, filter, keylog, anonymize
        As for `load`. They select from both.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> before = "sample_traces/both-ends-sender.pcap.zst"
    >>> pathlens.compare(before, "sample_traces/bloated-queue.pcap.zst").queue_delay_ms.outcome
    'worse'
    """
    page = None if output is None else Path(output)
    selectors, labels, servers = _listed(flows), as_texts(labels), _listed(servers)
    names, sides = Pseudonyms(), []
    with withholding((before, after), when=anonymize):
        check_output(page, "comparison", (before, after))
        for each in (before, after):
            with open_traffic(
                [*_each([each]), *key_logs(keylog)],
                from_s=from_s,
                until_s=until_s,
                flows=selectors,
                labels=labels,
                servers=servers,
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
    """Adds inputs to a store or a Parquet dataset, as `pathlens ingest` does.

    Parameters
    ----------
    store
        A DuckDB file, or for a dataset a folder or a name that ends in ".parquet".
    *inputs, filter, keylog
        As for `load`.
    labels
        To give these captures, as a mapping or as "KEY=VALUE".
    jobs
        Read this many capture sets at a time.
    scheduler
        Read them on the Dask cluster at this address.

    Returns
    -------
    list of Ingested
        For each capture set: its `name`, `set_id`, `frames`, `outcome` and any `problem`.

    Examples
    --------
    >>> capture = "sample_traces/rtp-calls.pcap.zst"
    >>> pathlens.ingest_into("study.duckdb", capture, labels={"link": "wifi"})[0].outcome
    'added'
    """
    return ingest(
        [*_each(inputs), *key_logs(keylog)],
        store,
        filter=filter,
        labels=labels,
        jobs=jobs,
        scheduler=scheduler,
    )


def save_into(store: File, *results: Sharing | FitResult) -> None:
    """Saves verdicts and models in the store that they came from, for SQL to find.

    Parameters
    ----------
    store
        Its `Trace` must be closed.
    *results
        From `Trace.detect` or `Trace.fit`. They replace earlier results on the same flows.

    Examples
    --------
    >>> _ = pathlens.ingest_into("study.duckdb", "sample_traces/false-sharing.pcap.zst")
    >>> with pathlens.load("study.duckdb") as trace:
    ...     sharing = trace.detect(tests=[])
    >>> pathlens.save_into("study.duckdb", sharing)
    """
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
