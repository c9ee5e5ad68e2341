"""The folder that `analyze` writes. It is drafted in full before any earlier output is touched."""

import importlib
import os
import shutil
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from pathlens.analysis.results import Analysis, Files
from pathlens.analysis.stages import Steps, analyze, silently
from pathlens.errors import PathlensError, UsageError, require_utf8, warn
from pathlens.features import Traffic
from pathlens.features.anonymize import Pseudonyms
from pathlens.features.selection import Selection
from pathlens.files import is_vacant, keep_access, purpose_of, write_whole
from pathlens.ingest import Input, ingest, open_store
from pathlens.ingest.catalogue import is_among
from pathlens.ingest.inputs import classify
from pathlens.machine import in_background
from pathlens.reports import html
from pathlens.reports.json import document
from pathlens.scratch import scratch_folder
from pathlens.store import CaptureSet, Store, copy_store, is_duckdb_file, queries, seals

STORE, SUMMARY, MODEL, REPORT = "store.duckdb", "summary.json", "loss-model.json", "report.html"
#: In the order in which they are put in place.
PURPOSES = {STORE: "store", SUMMARY: "summary", REPORT: "report", MODEL: "model"}
#: Of the hexadecimal ones of a fingerprint or a digest.
SUBJECT_DIGITS = 16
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
    wanted = folder or _default_folder(inputs, anonymize=anonymize)
    require_utf8(str(wanted.absolute()))
    given = _lone_store(inputs, filter)
    with _drafting(wanted) as draft:
        in_background(lambda: importlib.import_module("scipy.optimize"))  # A third of a second.
        with steps("Reading") as progress:
            if given is None and not anonymize:
                ingest(inputs, draft / STORE, filter=filter, progress=progress)
                store = Store.open(draft / STORE)
            else:  # Real names never enter an anonymous folder.
                store = open_store([given] if given else inputs, filter=filter, progress=progress)
        with Traffic(store, selection) as traffic, store.explaining_failures():
            sets = list(queries.capture_sets(store).values())
            kept = None if anonymize else given
            folder = _choose_folder(wanted, sets, [*inputs, given], kept, may_move=folder is None)
            if anonymize:
                traffic = Pseudonyms().apply(traffic)
                copy_store(store, draft / STORE)
            analysis = analyze(traffic, thorough=thorough, steps=steps)
        with steps("Writing the report"):
            files = _write_folder(analysis, draft, _subjects(sets)[0])
        _publish(draft, folder, _names(folder, kept))
    if not anonymize:
        files = replace(files, **{key: it and folder / it for key, it in vars(files).items()})
    return replace(analysis, files=files)


def write_report(analysis: Analysis, file: Path, *, anonymize: bool = False) -> Analysis:
    write_whole(file, html.report(analysis), "report", ".html")
    return replace(analysis, files=Files(report=Path(file.name) if anonymize else file))


def _names(folder: Path, kept: Path | None) -> list[str]:
    """What an analysis replaces there. A store that is being analysed stays."""
    stays = kept is not None and kept.resolve() == (folder / STORE).resolve()
    return [name for name in PURPOSES if not (stays and name == STORE)]


def _choose_folder(
    wanted: Path,
    sets: Sequence[CaptureSet],
    inputs: Sequence[object],
    kept: Path | None,
    *,
    may_move: bool,
) -> Path:
    """`wanted`, or else the first of NAME-2 onwards in which nothing would be lost."""
    obstacle = _obstacle(wanted, sets, inputs, kept)
    if obstacle is None:
        return wanted
    cause = "is not just as an analysis of this input left it"
    if not may_move:
        raise UsageError(
            f"$path {cause}, and would be overwritten. Move it, or give -o another folder.",
            path=obstacle,
        )
    whole = wanted.resolve()
    others = (whole.with_stem(f"{whole.stem}-{number}") for number in count(2))
    folder = next(it for it in others if not (it.is_file() or _obstacle(it, sets, inputs, kept)))
    warn(f"$path {cause}, so it stays, and this one goes to {folder.name}.", path=obstacle)
    return Path(os.path.relpath(folder))


def _obstacle(
    folder: Path, sets: Sequence[CaptureSet], inputs: Sequence[object], kept: Path | None
) -> Path | None:
    """A file that an analysis of these sets would replace, and must not."""
    subjects, store, names = _subjects(sets), folder / STORE, _names(folder, kept)
    # DuckDB would replay another store's log into the new one.
    if STORE in names and (log := folder / f"{STORE}.wal").exists():
        return log
    if STORE in names and not is_vacant(store):
        paths = (Path(each) for each in inputs if isinstance(each, str | os.PathLike))
        is_input = any(path.exists() and path.samefile(store) for path in paths)
        if is_input or purpose_of(store) != PURPOSES[STORE]:
            return store
        with Store.open(store) as opened:
            earlier = list(queries.capture_sets(opened).values())
        if not all(is_among(each, sets) for each in earlier):
            return store
        subjects += _subjects(earlier)
    for name in (name for name in names if name != STORE):
        own = {f"{PURPOSES[name]} of {subject}" for subject in subjects}
        if not (is_vacant(folder / name) or purpose_of(folder / name) in own):
            return folder / name
    return None


def _subjects(sets: Sequence[CaptureSet]) -> list[str]:
    """What an analysis can be said to be of: each file of its input, or each stream."""
    marks = [file.fingerprint or each.digest for each in sets for file in each.files]
    return [mark[:SUBJECT_DIGITS] for mark in marks] or ["nothing"]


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


def _write_folder(analysis: Analysis, draft: Path, subject: str) -> Files:
    model_file = analysis.model_file
    files = Files(
        store=Path(STORE) if (draft / STORE).exists() else None,
        summary=Path(SUMMARY),
        model=Path(MODEL) if model_file else None,
        report=Path(REPORT),
    )
    texts = {
        SUMMARY: document(replace(analysis, files=files)),
        REPORT: html.report(analysis),
        MODEL: model_file and model_file.to_json(),
    }
    for name, text in texts.items():
        if text:
            write_whole(draft / name, text, f"{PURPOSES[name]} of {subject}", Path(name).suffix)
    if files.store:
        seals.seal(draft / STORE, PURPOSES[STORE])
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
                    f"$folder cannot hold the outputs: {cause}. Name another folder with -o.",
                    folder=folder,
                ) from None
            yield draft
    except BaseException:
        for each in made:
            with suppress(OSError):
                each.rmdir()
        raise


def _publish(draft: Path, folder: Path, names: Sequence[str]) -> None:
    """An earlier output that has no successor goes too: it would describe another capture."""
    folder.mkdir(exist_ok=True)
    for name in names:
        if (folder / name).is_dir():
            raise PathlensError(
                "$path is a folder. Move it, or choose another with -o.", path=folder / name
            )
    for name in names:
        if (draft / name).exists():
            keep_access(folder / name, draft / name)
    # The old model goes first and the new comes last: none is ever beside another's summary.
    for name in names:
        if name == MODEL or not (draft / name).exists():
            (folder / name).unlink(missing_ok=True)
    for name in names:
        if (draft / name).exists():
            shutil.move(draft / name, folder / name)
