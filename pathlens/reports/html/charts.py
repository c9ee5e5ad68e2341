"""Charts as plain data. static/charts.js draws them with BokehJS.

Bokeh's Python models would cost more to import and build than the rest of a report.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

Provenance = Literal["measured", "inferred", "simulated"]

#: Okabe and Ito's palette, which stays distinct under colour blindness.
BLUE, ORANGE, GREEN, PINK, SKY, RED = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
)
BLACK, GREY = "#1b1f24", "#9aa3ad"
SERIES_COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY)
#: Of the spread of a layer's values: a millionth of the axis is finer than any zoom needs.
SIGNIFICANT_DIGITS = 6


@dataclass(frozen=True)
class Layer:
    """One series. `band`, `stems` and `spans` reach from `base` to `y`; NaN leaves a gap.

    A `trail` is a line that shows its points when few are in view. A `rug` is thin stems that only
    mark times. `spans` end at `x_end`.
    """

    kind: Literal["line", "dashed", "trail", "dots", "band", "stems", "rug", "spans"]
    colour: str
    x: ArrayLike
    y: ArrayLike
    #: Layers without one stay out of the legend and the pointer's readout.
    label: str | None = None
    base: ArrayLike | None = None
    x_end: ArrayLike | None = None
    frames: ArrayLike | None = None
    marker: Literal["circle", "x", "triangle", "diamond"] = "circle"
    opacity: float = 1.0
    width: float = 1.5

    @property
    def is_empty(self) -> bool:
        return not np.isfinite(np.asarray(self.y, dtype=np.float64)).any()


@dataclass(frozen=True)
class Chart:
    title: str
    sources: tuple[Provenance, ...]
    y_label: str
    layers: Sequence[Layer]
    #: None for the report's one time axis, which all such charts zoom together.
    x_label: str | None = None
    height_px: int = 170
    #: `floor` starts the y axis at zero; `fit` follows the data; `log` applies to both axes.
    scale: Literal["floor", "fit", "log"] = "floor"
    #: Names for y = 0, 1, ... in place of numbers. Never text from an input.
    rows: Sequence[str] = ()
    note: str | None = None
    #: Shown in place of a chart that has no data.
    why_empty: str = "Nothing to show."

    @property
    def drawn(self) -> list[Layer]:
        return [layer for layer in self.layers if not layer.is_empty]

    def specification(self) -> dict[str, Any]:
        layers = [
            {
                name: value if isinstance(value, str | float) else _numbers(value, self.scale)
                for name, value in vars(layer).items()
                if value is not None
            }
            for layer in self.drawn
        ]
        axes = {"x_label": self.x_label, "y_label": self.y_label, "rows": list(self.rows)}
        return {**axes, "scale": self.scale, "layers": layers}


def _numbers(values: ArrayLike, scale: str) -> list[float | None]:
    array = np.asarray(values)
    if array.dtype.kind != "f":
        return list(array.tolist())
    known = np.isfinite(array)
    spread = np.ptp(array[known]) if known.any() else 0.0
    digits = SIGNIFICANT_DIGITS - int(np.floor(np.log10(spread or 1.0)))
    rounded = array if scale == "log" else array.round(digits)
    return list(np.where(known, rounded, None).tolist())  # type: ignore[call-overload]
