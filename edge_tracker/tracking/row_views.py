"""Named views of the rows of a contiguous array.

The tracker keeps each table in one float array, so that selecting or appending columns is a single NumPy call.
"""

from __future__ import annotations

from typing import Any

import numpy as np


def define_row_view(rows: int | slice | tuple[int | slice, ...]) -> Any:
    """Return a property for `self.array[rows]`. Reading it gives a view, and assigning to it writes into the array."""

    def get_rows(table: Any) -> np.ndarray:
        return table.array[rows]

    def set_rows(table: Any, values: np.ndarray) -> None:
        table.array[rows] = values

    return property(get_rows, set_rows)
