"""The stages' results, which here also print as their commands do and turn into JSON."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Self

import duckdb
from rich.console import RenderableType

from pathlens import detect, fit, replay, tables
from pathlens.analysis import compare, explanation, results
from pathlens.analysis.diagnosis import Diagnosis
from pathlens.features import Flow, listing
from pathlens.features.events import Event
from pathlens.reports.json import document
from pathlens.reports.terminal import analyze as analyze_view
from pathlens.reports.terminal import compare as compare_view
from pathlens.reports.terminal import detect as detect_view
from pathlens.reports.terminal import explain as explain_view
from pathlens.reports.terminal import fit as fit_view
from pathlens.reports.terminal import flows as flows_view
from pathlens.reports.terminal import whatif as whatif_view
from pathlens.reports.terminal.console import as_text

File = str | os.PathLike[str]

PRINTED_FLOWS = 8
PRINTED_CONVERSATIONS = 3


def _save(kind: type, records: Sequence[object], file: File) -> None:
    with duckdb.connect() as connection:
        tables.save_table(tables.records_table(connection, kind, records), Path(file))


class _Result:
    @classmethod
    def _of(cls, result: object) -> Self:
        return cls(**vars(result))

    def _view(self) -> RenderableType:
        raise NotImplementedError

    def __repr__(self) -> str:
        return as_text(self._view())

    def to_json(self) -> str:
        """The document that the command prints with `--json`."""
        return document(self)


class FlowListing(_Result, listing.FlowListing):
    """What `pathlens flows` finds. It can be iterated and indexed like its `flows`."""

    def _view(self) -> RenderableType:
        return flows_view.render(self, PRINTED_FLOWS)

    def __iter__(self) -> Iterator[Flow]:
        return iter(self.flows)

    def __len__(self) -> int:
        return len(self.flows)

    def __getitem__(self, index: int) -> Flow:
        return self.flows[index]

    def save(self, file: File) -> None:
        """The flows, or the events if they were asked for, as `.csv` or `.parquet`."""
        kind, records = (Flow, self.flows) if self.events is None else (Event, self.events)
        _save(kind, records, file)


class Explanation(_Result, explanation.Explanation):
    """What `pathlens explain` finds."""

    def _view(self) -> RenderableType:
        return explain_view.render(self, PRINTED_CONVERSATIONS)

    def save(self, file: File) -> None:
        """The conversations, as `.csv` or `.parquet`."""
        _save(Diagnosis, self.conversations, file)


class Sharing(_Result, detect.Sharing):
    """What `pathlens detect` finds."""

    def _view(self) -> RenderableType:
        return detect_view.render(self)


class FitResult(_Result, fit.FitResult):
    """What `pathlens fit` finds."""

    def _view(self) -> RenderableType:
        return fit_view.render(self)


class WhatIf(_Result, replay.WhatIf):
    """What `pathlens whatif` predicts."""

    def _view(self) -> RenderableType:
        return whatif_view.render(self)


class Analysis(_Result, results.Analysis):
    """What `pathlens analyze` finds."""

    def _view(self) -> RenderableType:
        return analyze_view.render(self)


class Comparison(_Result, compare.Comparison):
    """What `pathlens compare` finds."""

    def _view(self) -> RenderableType:
        return compare_view.render(self)
