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
        """A pandas data frame, whose columns are named by the JSON keys.

        Parameters
        ----------
        listing
            The records that become rows, such as "pairs.stretches"; by default the main ones.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> with pathlens.load("sample_traces/rtp-calls.pcap.zst") as trace:
        ...     len(trace.flows(events=True).to_pandas("events"))
        127
        """
        return frames.to_pandas(self._columns(listing))

    def to_polars(self, listing: str | None = None) -> "polars.DataFrame":
        """A Polars data frame, whose columns are named by the JSON keys.

        Parameters
        ----------
        listing
            The records that become rows, such as "pairs.stretches"; by default the main ones.

        Returns
        -------
        polars.DataFrame

        Examples
        --------
        >>> with pathlens.load("sample_traces/rtp-calls.pcap.zst") as trace:
        ...     trace.flows().to_polars()["lost_segments"].sum()
        127
        """
        return frames.to_polars(self._columns(listing))


class _Arrays(_Table):
    def _columns(self, listing: str | None) -> frames.Columns:
        return frames.of_arrays(self) if listing is None else super()._columns(listing)


class FlowSeries(_Arrays, features.FlowSeries):
    """A flow's segments as NumPy arrays: an element for each transmission, in time order.

    Attributes
    ----------
    time_s, frame
        When it passed the capture point, and in which frame; 0 if it was never seen.
    offset, length_bytes
        Its place in the stream, in bytes for TCP and otherwise in packets; its payload.
    delivered, lost, resent, spurious, reordered, ce_marked
        Its fate.
    pushed, coalesced
        It had PSH set; it shared an offloaded frame with the one before.
    rtt_ms, queue_delay_ms
        Its round trip, and its forward delay above its route's lowest. Unknown is NaN.
    in_flight_bytes, window_free_bytes
        Unacknowledged data, and room in the receiver's window, when it was sent.

    Examples
    --------
    >>> with pathlens.load("sample_traces/false-sharing.pcap.zst") as trace:
    ...     series = trace.series(1)
    >>> len(series.time_s[series.lost])
    39
    """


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
        """Draws a figure of `pathlens plot`. It needs Matplotlib.

        Parameters
        ----------
        figure
            Its name, such as "throughput" or "delay"; by default the result's usual one.
        ax
            Axes to draw on, whose fonts and sizes stay. With only a `file`, the command's apply.
        file
            To write, ending in ".svg", ".pdf" or ".png".
        title
            Whether to draw one.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> with pathlens.load("sample_traces/rtp-calls.pcap.zst") as trace:
        ...     ax = trace.plot("delay", file="delay.svg")
        """
        path = None if file is None else Path(file)
        sheet.check_figure(path)
        return sheet.plot(self._panel(self._FIGURE if figure is None else figure), ax, path, title)


class _Result(_Table):
    def __repr__(self) -> str:
        return as_text(self._view())

    def to_json(self) -> str:
        """The document that the command prints with `--json`.

        Returns
        -------
        str

        Examples
        --------
        >>> with pathlens.load("sample_traces/rtp-calls.pcap.zst") as trace:
        ...     '"protocol":"rtp"' in trace.flows().to_json()
        True
        """
        return document(self)


class FlowListing(_Result, listing.FlowListing):
    """What `Trace.flows` finds. It can be iterated and indexed like its `flows`.

    Attributes
    ----------
    flows, transfers
        Each `Flow`, and the streams that ran side by side.
    capture
        What the input holds, what was skipped, and its `health`.
    events, reordering
        If they were asked for.

    Examples
    --------
    >>> with pathlens.load("sample_traces/rtp-calls.pcap.zst") as trace:
    ...     listing = trace.flows()
    >>> listing[0].protocol, listing.capture.frames
    ('rtp', 8781)
    """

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
        """Writes the flows, or the events if they were asked for, as a table.

        Parameters
        ----------
        file
            Ending in ".csv" or ".parquet".

        Examples
        --------
        >>> with pathlens.load("sample_traces/rtp-calls.pcap.zst") as trace:
        ...     trace.flows().save("flows.csv")
        """
        kind, records = (Flow, self.flows) if self.events is None else (Event, self.events)
        _save(kind, records, file)


class Explanation(_Result, Plotted, explanation.Explanation):
    """What `Trace.explain` finds.

    Attributes
    ----------
    conversations
        Failures and faults first. Each has its `outcome`, `seconds` by cause, `faults`, `side`,
        `confidence`, `fixes` and `stalls`, and its diagnosis in words.
    overview
        Totals over all conversations, and the servers ranked.
    capture, left_out
        The input's health, and what could not be explained.

    Examples
    --------
    >>> with pathlens.load("sample_traces/programs/slow-shop.pcap.zst") as trace:
    ...     trace.explain().conversations[0].faults
    ['server-time']
    """

    _LISTING, _FIGURE = "conversations", "budget"

    def _panel(self, figure: str) -> catalogue.Panel:
        return catalogue.choose(catalogue.OF_EXPLANATION, figure)(self)

    def _view(self) -> RenderableType:
        return explain_view.render(self, PRINTED_CONVERSATIONS)

    def save(self, file: File) -> None:
        """Writes the conversations as a table.

        Parameters
        ----------
        file
            Ending in ".csv" or ".parquet".

        Examples
        --------
        >>> with pathlens.load("sample_traces/programs/slow-shop.pcap.zst") as trace:
        ...     trace.explain().save("conversations.parquet")
        """
        _save(Diagnosis, self.conversations, file)


class Sharing(_Result, Plotted, detect.Sharing):
    """What `Trace.detect` finds.

    Attributes
    ----------
    flows, pairs
        The flows examined; for each two of the largest a `verdict`, `confidence` and `evidence`.
    groups, undecided
        The ids behind each bottleneck; the flows in no group, with the reason.
    timeline
        If sharing changed, the groups of each period.
    left_out
        What was not examined.

    Examples
    --------
    >>> with pathlens.load("sample_traces/rtp-calls.pcap.zst") as trace:
    ...     [list(group.flows) for group in trace.detect(tests=[]).groups]
    [[1, 2]]
    """

    _LISTING, _FIGURE = "pairs", "sharing"

    def _panel(self, figure: str) -> catalogue.Panel:
        return catalogue.choose(catalogue.OF_SHARING, figure)(self)

    def _view(self) -> RenderableType:
        return detect_view.render(self)


class FitResult(_Result, Plotted, fit.FitResult):
    """What `Trace.fit` finds.

    Attributes
    ----------
    paths
        The largest first. Each has its `loss_rate`, and a `model` with its `parameters` or the
        reason why that is `withheld`. `model_file()` gives a `ModelFile` to save or export.

    Examples
    --------
    >>> with pathlens.load("sample_traces/rtp-calls.pcap.zst", flows=":5003") as trace:
    ...     trace.fit().paths[0].model_file().save("loss-model.json")
    """

    _LISTING, _FIGURE = "paths", "gaps"

    def _panel(self, figure: str) -> catalogue.Panel:
        return figures.path_panel(self, figure)

    def _view(self) -> RenderableType:
        return fit_view.render(self)


class WhatIf(_Result, Plotted, replay.WhatIf):
    """What `Trace.whatif` predicts. All of it is simulated.

    Attributes
    ----------
    path
        What was inferred or assumed about the path.
    prediction, sweep, suggestions
        For one change, for several, and for none: goodput, delay and cost, with 90% ranges.

    Examples
    --------
    >>> with pathlens.load("sample_traces/both-ends-sender.pcap.zst") as trace:
    ...     found = trace.whatif([pathlens.Change(streams=2), pathlens.Change(streams=4)])
    >>> len(found.sweep)
    2
    """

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
    """What `analyze` finds.

    Attributes
    ----------
    verdict, transfer
        What limited the largest transfer, and its totals.
    conversations, overview
        As in an `Explanation`.
    flows, capture, totals, findings
        As in a `FlowListing`; their sums; the first frames behind each count.
    sharing, fit, whatif
        As `Sharing`, `FitResult` and `WhatIf`, within the time budget.
    left_out, files
        What that budget passed over, and what was written.

    Examples
    --------
    >>> with pathlens.load("sample_traces/rtp-calls.pcap.zst") as trace:
    ...     trace.analyze().totals.lost_segments
    127
    """

    _LISTING, _FIGURE = "flows", "throughput"

    def _panel(self, figure: str) -> catalogue.Panel:
        return figures.analysis_panel(self, figure)

    def _view(self) -> RenderableType:
        return analyze_view.render(self)


class Comparison(_Result, Plotted, compare.Comparison):
    """What `compare` finds.

    Attributes
    ----------
    sentence, caveats
        What changed, and why the two may not be comparable.
    goodput_mbps, queue_delay_ms, loss_rate
        Each has `before`, `after`, the 95% `range` of their difference, and an `outcome`.
    causes
        The seconds that each cause took, before and after.

    Examples
    --------
    >>> capture = "sample_traces/both-ends-sender.pcap.zst"
    >>> pathlens.compare(capture, capture).goodput_mbps.outcome
    'no-clear-change'
    """

    _FIGURE = "throughput"

    def _panel(self, figure: str) -> catalogue.Panel:
        return catalogue.choose(catalogue.OF_COMPARISON, figure)(self)

    def _view(self) -> RenderableType:
        return compare_view.render(self)
