"""Rows as NumPy columns by name. A column that holds nulls is a masked array."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Columns = Mapping[str, NDArray[Any]]


def concatenate(batches: Sequence[Columns]) -> Columns:
    """`np.ma.concatenate` is slow over many."""

    def joined(parts: Sequence[NDArray[Any]]) -> NDArray[Any]:
        values = np.concatenate([np.asarray(it) for it in parts])
        if not any(map(np.ma.isMaskedArray, parts)):
            return values
        return np.ma.MaskedArray(values, np.concatenate([np.ma.getmaskarray(it) for it in parts]))

    return {name: joined([it[name] for it in batches]) for name in batches[0]}
