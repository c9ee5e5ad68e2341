"""The folder that `analyze` writes. It is drafted in full before any earlier output is touched."""

import importlib
import json
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from pathlens.analysis.results import Analysis, Files
from pathlens.analysis.stages import Steps, analyze, silently
from pathlens.errors import PathlensError, UsageError, require_utf8
from pathlens.features import Traffic
from pathlens.features.anonymize import Pseudonyms
from pathlens.features.selection import Selection
from pathlens.files import check_output, keep_access, protect_inputs, write_whole
from pathlens.ingest import Input, ingest, open_store
from pathlens.ingest.inputs import classify
from pathlens.machine import in_background
from pathlens.reports import html
from pathlens.reports.json import document
from pathlens.scratch import scratch_folder
from pathlens.store import Store, copy_store, is_duckdb_file, queries

STORE, SUMMARY, MODEL, REPORT = "store.duckdb", "summary.json", "loss-model.json", "report.html"
DOCUMENTS = (SUMMARY, REPORT, MODEL)
#: DuckDB would replay an earlier store's log into the new one.
STORE_LOG = f"{STORE}.wal"
_SUFFIXES = {".gz", ".zst", ".xz", ".lz4", ".pcap", ".pcapng", ".cap", ".dmp", ".duckdb", ".txt"}


def _default_folder(inputs: Sequence[Input], *, anonymize: bool) -> Path:
    """`transfer.pathlens` in the current folder, for `captures/transfer.pcap.gz`."""
    first = inputs[0]
    if anonymize or first == "-" or not isinstance(first, str | os.PathLike):
        return Path("anonymized.pathlens" if anonymize else "capture.pathlens")
    path = Path(first).absolute()
    if path.name == STORE:
        return Path(os.path.relpath(path.parent))
    while path.suffix.lower() in _SUFFIXES:
        path = path.with_suffix("")
    name = path.name.removesuffix(".pathlens").encode(errors="replace").decode().replace("?", "_")
    return Path(f"{name or 'capture'}.pathlens")


def write_analysis(
    inputs: Sequence[Input],
    folder: Path | None,
    selection: Selection,
    *,
    filter: str | None = None,
    anonymize: bool = False,
    thorough: bool = False,
    steps: Steps = silently,
) -> Analysis:
    folder = folder or _default_folder(inputs, anonymize=anonymize)
    require_utf8(str(folder.absolute()))
    given = _lone_store(inputs, filter)
    keeps_store = (
        given is not None and not anonymize and given.resolve() == (folder / STORE).resolve()
    )
    with _drafting(folder) as draft:
        for name in DOCUMENTS:
            check_output(folder / name, inputs)
        earlier = set[str]() if keeps_store else _at_stake(folder, [*inputs, given])
        in_background(lambda: importlib.import_module("scipy.optimize"))  # A third of a second.
        with steps("Reading") as progress:
            if given is None and not anonymize:
                ingest(inputs, draft / STORE, filter=filter, progress=progress)
                store = Store.open(draft / STORE)
            else:  # Real names never enter an anonymous folder.
                store = open_store([given] if given else inputs, filter=filter, progress=progress)
        with Traffic(store, selection) as traffic, store.explaining_failures():
            if earlier - {it.digest for it in queries.capture_sets(store).values()}:
                raise UsageError(
                    f"{folder / STORE} holds more than an earlier analysis, and would be "
                    "overwritten. Move it, or name another folder with -o."
                )
            if anonymize:
                traffic = Pseudonyms().apply(traffic)
                copy_store(store, draft / STORE)
            analysis = analyze(traffic, thorough=thorough, steps=steps)
        files = _write_documents(analysis, draft)
        _publish(draft, folder, DOCUMENTS if keeps_store else (STORE_LOG, STORE, *DOCUMENTS))
    if not anonymize:
        files = replace(files, **{key: it and folder / it for key, it in vars(files).items()})
    return replace(analysis, files=files)


def write_report(analysis: Analysis, file: Path, *, anonymize: bool = False) -> Analysis:
    html.save(html.report(analysis), file)
    return replace(analysis, files=Files(report=Path(file.name) if anonymize else file))


def _at_stake(folder: Path, inputs: Sequence[object]) -> set[str]:
    """The digests of the sets in the folder's store, unless it is just as `analyze` left it."""
    path = folder / STORE
    protect_inputs(path, inputs)
    if not path.is_file() or not is_duckdb_file(path):
        for name in STORE, STORE_LOG:
            check_output(folder / name)
    if not path.is_file():
        return set()
    with Store.open(path) as store:  # Refuses another program's file, or a store in use.
        sets = queries.capture_sets(store).values()
    with suppress(OSError, ValueError, LookupError, TypeError):
        summary = json.loads((folder / SUMMARY).read_bytes())
        paths = [file.path for each in sets for file in each.files]
        if summary["files"]["store"] and summary["capture"]["files"] == paths:
            return set()
    return {each.digest for each in sets}


def _lone_store(inputs: Sequence[Input], packet_filter: str | None) -> Path | None:
    """The store or dataset that is the whole input, and so need not be copied."""
    only = inputs[0]
    if len(inputs) > 1 or not isinstance(only, str | os.PathLike):
        return None
    with warnings.catch_warnings(action="ignore"):
        if not (Path(only).is_dir() or (Path(only).is_file() and is_duckdb_file(Path(only)))):
            return None
        found = classify([only], packet_filter)
    return found.stores[0] if len(found.stores) == 1 else None


def _write_documents(analysis: Analysis, draft: Path) -> Files:
    if model_file := analysis.model_file:
        model_file.save(draft / MODEL)
    files = Files(
        store=Path(STORE) if (draft / STORE).exists() else None,
        summary=Path(SUMMARY),
        model=Path(MODEL) if model_file else None,
        report=Path(REPORT),
    )
    write_whole(draft / SUMMARY, document(replace(analysis, files=files)) + "\n")
    write_whole(draft / REPORT, html.report(analysis))
    return files


@contextmanager
def _drafting(folder: Path) -> Iterator[Path]:
    """A hidden folder inside `folder`. A failed run also takes away the folders that it made."""
    made = [each for each in (folder, *folder.parents) if not os.path.lexists(each)]
    try:
        with ExitStack() as drafting:
            try:
                folder.mkdir(parents=True, exist_ok=True)
                draft = drafting.enter_context(scratch_folder(folder))
            except OSError as error:
                cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
                raise PathlensError(
                    f"{folder} cannot hold the outputs: {cause}. Name another folder with -o."
                ) from None
            yield draft
    except BaseException:
        for each in made:
            with suppress(OSError):
                each.rmdir()
        raise


def _publish(draft: Path, folder: Path, names: Sequence[str]) -> None:
    """An earlier output that has no successor goes too: it would describe another capture."""
    for name in names:
        if (folder / name).is_dir():
            raise PathlensError(f"{folder / name} is a folder. Move it, or choose another with -o.")
    for name in names:
        if (draft / name).exists():
            keep_access(folder / name, draft / name)
    # The old model goes first and the new comes last: none is ever beside another's summary.
    for name in names:
        if name == MODEL or not (draft / name).exists():
            (folder / name).unlink(missing_ok=True)
    for name in names:
        if (draft / name).exists():
            (draft / name).replace(folder / name)
