"""Cuts a column into bins, which are the rows of a look-up table."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from labwatt.core.arrays import Indices, Matrix

# A bin of numbers holds at least this many rows, so that no bin describes one patient.
_LEAST_ROWS = 5


@dataclass(frozen=True)
class Bins:
    """Bin i holds the values above edge i - 1, up to edge i. One more bin holds the missing."""

    edges: Matrix

    def __len__(self) -> int:
        return len(self.edges) + 2

    def locate(self, values: Matrix) -> Indices:
        """Returns the number of each value's bin."""
        return np.where(np.isnan(values), len(self) - 1, np.searchsorted(self.edges, values))

    @classmethod
    def of_categories(cls, codes: Matrix) -> Self:
        """Makes a bin for each code. Codes that were never seen fall in the empty bins between."""
        seen = np.unique(codes[~np.isnan(codes)])
        return cls(np.union1d(seen - 0.5, seen + 0.5).astype(np.float32))

    @classmethod
    def of_numbers(cls, values: Matrix, most: int) -> Self:
        """Makes up to `most` bins that hold about equally many values.

        Bins of equal width would mostly be spent on an analyte's long tail.
        """
        distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
        total, running = counts.sum(), counts.cumsum()
        # A very common value, such as 0, fills one bin and leaves the others to the rest.
        rows_per_bin = max(_LEAST_ROWS, np.ceil(np.minimum(counts, total / most).sum() / most))
        ends: list[int] = []
        filled = 0
        while filled + rows_per_bin <= total:
            end = int(running.searchsorted(filled + int(rows_per_bin)))
            filled = running[end]
            if total - filled >= _LEAST_ROWS and len(ends) + 1 < most:
                ends.append(end)
        below, above = distinct[ends], distinct[1:][ends]
        middle = below / 2 + above / 2
        return cls(np.where(middle < above, middle, below))
