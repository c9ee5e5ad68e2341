"""What a chart is: layers of marks on two axes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from pathlens.features.series import Floats

Provenance = Literal["measured", "inferred", "simulated"]
Marker = Literal["circle", "x", "triangle", "inverted_triangle", "diamond", "square"]
Kind = Literal[
    "line", "dashed", "steps", "trail", "dots", "specks", "band", "bars", "ticks", "spans"
]

ROW_PX = 22
AXIS_PX = 34


@dataclass(frozen=True)
class Layer:
    """One series. `band`, `bars`, `ticks` and `spans` reach from `base` to `y`; NaN leaves a gap.

    `steps` hold each value until the next. A `trail` is a line that shows its points when few are
    in view. `bars` are counts, and `ticks` only mark places. `bars` and `spans` end at `x_end`.
    """

    kind: Kind
    colour: str
    x: ArrayLike
    y: ArrayLike
    #: Layers without one stay out of the legend and the readout.
    label: str | None = None
    base: ArrayLike | None = None
    x_end: ArrayLike | None = None
    #: The id of the flow that it shows, or 0 for all the flows without a layer of their own.
    flow: int | None = None
    #: Each element's frame. A span has a last frame too, and the client port of its connection.
    frames: ArrayLike | None = None
    last_frames: ArrayLike | None = None
    ports: ArrayLike | None = None
    marker: Marker = "circle"
    opacity: float = 1.0
    width: float = 1.5
    #: False lets it leave the chart, rather than flatten the other layers.
    sets_scale: bool = True

    @property
    def is_empty(self) -> bool:
        return not np.isfinite(np.asarray(self.y, dtype=np.float64)).any()


@dataclass(frozen=True)
class Chart:
    title: str
    sources: tuple[Provenance, ...]
    y_label: str
    layers: Sequence[Layer]
    #: None for the capture's time. In the report, all such charts zoom together.
    x_label: str | None = None
    height_px: int = 170
    #: `floor` starts the y axis at zero; `fit` follows the data; `log` applies to both axes.
    scale: Literal["floor", "fit", "log"] = "floor"
    #: Names for y = 0, 1, ... from the top, in place of numbers.
    rows: Sequence[str] = ()
    note: str | None = None
    #: Shown in place of a chart that has no data.
    why_empty: str = "Nothing to show."

    @property
    def drawn(self) -> list[Layer]:
        return [layer for layer in self.layers if not layer.is_empty]


def height_for(rows: int) -> int:
    return AXIS_PX + ROW_PX * rows


def extremes(x: Floats, y: Floats, most_points: int) -> tuple[Floats, Floats]:
    """Thins a curve to the lowest and the highest of each run of points."""
    run = math.ceil(2 * len(x) / most_points)
    if run <= 2:
        return x, y
    runs = np.pad(y, (0, -len(y) % run), "edge").reshape(-1, run)
    starts = run * np.arange(len(runs))
    kept = np.union1d(starts + runs.argmin(axis=1), starts + runs.argmax(axis=1))
    return x[kept], y[kept]
