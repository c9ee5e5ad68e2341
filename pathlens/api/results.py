"""The stages' results, which here also print as their commands do, plot, and turn into tables."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self

import duckdb
from rich.console import RenderableType

from pathlens import detect, features, fit, replay, tables
from pathlens.analysis import compare, results
from pathlens.api import figures, frames
from pathlens.diagnosis import explanation
from pathlens.diagnosis.diagnosis import Diagnosis
from pathlens.features import Flow, listing
from pathlens.features.events import Event
from pathlens.reports import notebook
from pathlens.reports.charts.changes import swept_setting
from pathlens.reports.figures import catalogue, sheet
from pathlens.reports.json import document
from pathlens.reports.terminal import analyze as analyze_view
from pathlens.reports.terminal import compare as compare_view
from pathlens.reports.terminal import detect as detect_view
from pathlens.reports.terminal import explain as explain_view
from pathlens.reports.terminal import fit as fit_view
from pathlens.reports.terminal import flows as flows_view
from pathlens.reports.terminal import whatif as whatif_view
from pathlens.reports.terminal.console import as_text

if TYPE_CHECKING:
    import pandas
    import polars
    from matplotlib.axes import Axes

File = str | os.PathLike[str]

PRINTED_FLOWS = 8
PRINTED_CONVERSATIONS = 3


def _save(kind: type, records: Sequence[object], file: File) -> None:
    with duckdb.connect() as connection:
        tables.save_table(tables.records_table(connection, kind, records), Path(file))


class _Table:
    #: The listing that becomes a data frame unless another is named.
    _LISTING = ""

    @classmethod
    def _of(cls, result: object) -> Self:
        return cls(**vars(result))

    def _columns(self, listing: str | None) -> frames.Columns:
        return frames.of_listing(self, self._LISTING if listing is None else listing)

    def _view(self) -> RenderableType:
        return notebook.first_rows({name: it.values for name, it in self._columns(None).items()})

    def _repr_html_(self) -> str:
        return notebook.html(self._view())

    def to_pandas(self, listing: str | None = None) -> "pandas.DataFrame":
        """A row for each record of its main listing, or of another, such as `pairs.stretches`."""
        return frames.to_pandas(self._columns(listing))

    def to_polars(self, listing: str | None = None) -> "polars.DataFrame":
        """As `to_pandas`."""
        return frames.to_polars(self._columns(listing))


class _Arrays(_Table):
    def _columns(self, listing: str | None) -> frames.Columns:
        return frames.of_arrays(self) if listing is None else super()._columns(listing)


class FlowSeries(_Arrays, features.FlowSeries):
    """A flow's segments as NumPy arrays."""


class Losses(_Arrays, features.Losses):
    """When each of a flow's losses was sent, and the probability of each cause."""


class Limits(_Table, features.Limits):
    """What held a flow back, from when to when."""

    _LISTING = "spans"


class Plotted:
    #: The figure that is drawn unless another is named.
    _FIGURE = ""

    def _panel(self, figure: str) -> catalogue.Panel:
        raise NotImplementedError

    def plot(
        self,
        figure: str | None = None,
        *,
        ax: "Axes | None" = None,
        file: File | None = None,
        title: bool = True,
    ) -> "Axes":
        """Draws a figure of `pathlens plot` on these axes or new ones, and writes it to `file`."""
        path = None if file is None else Path(file)
        sheet.check_figure(path)
        return sheet.plot(self._panel(self._FIGURE if figure is None else figure), ax, path, title)


class _Result(_Table):
    def __repr__(self) -> str:
        return as_text(self._view())

    def to_json(self) -> str:
        """The document that the command prints with `--json`."""
        return document(self)


class FlowListing(_Result, listing.FlowListing):
    """What `pathlens flows` finds. It can be iterated and indexed like its `flows`."""

    _LISTING = "flows"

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


class Explanation(_Result, Plotted, explanation.Explanation):
    """What `pathlens explain` finds."""

    _LISTING, _FIGURE = "conversations", "budget"

    def _panel(self, figure: str) -> catalogue.Panel:
        return catalogue.choose(catalogue.OF_EXPLANATION, figure)(self)

    def _view(self) -> RenderableType:
        return explain_view.render(self, PRINTED_CONVERSATIONS)

    def save(self, file: File) -> None:
        """The conversations, as `.csv` or `.parquet`."""
        _save(Diagnosis, self.conversations, file)


class Sharing(_Result, Plotted, detect.Sharing):
    """What `pathlens detect` finds."""

    _LISTING, _FIGURE = "pairs", "sharing"

    def _panel(self, figure: str) -> catalogue.Panel:
        return catalogue.choose(catalogue.OF_SHARING, figure)(self)

    def _view(self) -> RenderableType:
        return detect_view.render(self)


class FitResult(_Result, Plotted, fit.FitResult):
    """What `pathlens fit` finds."""

    _LISTING, _FIGURE = "paths", "gaps"

    def _panel(self, figure: str) -> catalogue.Panel:
        return figures.path_panel(self, figure)

    def _view(self) -> RenderableType:
        return fit_view.render(self)


class WhatIf(_Result, Plotted, replay.WhatIf):
    """What `pathlens whatif` predicts."""

    def _columns(self, listing: str | None) -> frames.Columns:
        asked = "suggestions" if self.suggestions else "prediction" if self.prediction else "sweep"
        return super()._columns(asked if listing is None else listing)

    def _panel(self, figure: str) -> catalogue.Panel:
        is_sweep = self.sweep and not self.suggestions and swept_setting(self.sweep)
        usual = "sweep" if is_sweep else "changes"
        return catalogue.choose(catalogue.OF_WHATIF, figure or usual)(self)

    def _view(self) -> RenderableType:
        return whatif_view.render(self)


class Analysis(_Result, Plotted, results.Analysis):
    """What `pathlens analyze` finds."""

    _LISTING, _FIGURE = "flows", "throughput"

    def _panel(self, figure: str) -> catalogue.Panel:
        return figures.analysis_panel(self, figure)

    def _view(self) -> RenderableType:
        return analyze_view.render(self)


class Comparison(_Result, Plotted, compare.Comparison):
    """What `pathlens compare` finds."""

    _FIGURE = "throughput"

    def _panel(self, figure: str) -> catalogue.Panel:
        return catalogue.choose(catalogue.OF_COMPARISON, figure)(self)

    def _view(self) -> RenderableType:
        return compare_view.render(self)
