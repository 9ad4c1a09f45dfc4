"""Counts a table's values in a few bins for each field, in training and in service alike."""

from collections.abc import Sequence

import numpy as np

from labwatt.core.arrays import Floats32, Integers, Matrix
from labwatt.lab.schema import Field, Spread

# Adding flags as bytes is several times faster than counting them, and a byte holds this many.
_BLOCK_ROWS = 255


def edges_of(field: Field) -> tuple[float, ...]:
    """Returns the edges of a field's bins. A bundle that stores none has them from percentiles."""
    if field.bins:
        return field.bins.edges
    if field.spread is None:
        return ()
    lower, upper = percentile_edges(field.spread)
    return tuple(sorted({*lower, *upper}))


def percentile_edges(spread: Spread) -> tuple[dict[float, float], dict[float, float]]:
    """Returns edges with the most of training that lay up to each, and then above each.

    Percentiles give only such bounds, because any number of values may equal one.
    """
    lower = {just_below(spread.median): 0.5, just_below(spread.p1): 0.01}
    return lower, {spread.median: 0.5, spread.p99: 0.01}


def just_below(value: float) -> float:
    """Returns the edge that parts a value from all lower ones, in single precision."""
    return float(np.nextafter(np.float32(value), np.float32("-inf")))


class BinCounter:
    """Adds up how many values of each field fall in each of its bins, and how many are missing.

    A bin holds the values above one edge, up to and including the next.
    """

    def __init__(self, edges_by_field: Sequence[Sequence[float]]) -> None:
        self._sizes = [len(edges) for edges in edges_by_field]
        # Row r holds each field's r-th lower edge. Every value lies above the first row, and none
        # above the infinities that fill up the column of a field with few edges.
        self._edges = np.full((max(self._sizes) + 2, len(self._sizes)), np.inf, np.float32)
        self._edges[0] = -np.inf
        for column, edges in enumerate(edges_by_field):
            self._edges[1 : len(edges) + 1, column] = edges
        self._above = np.zeros(self._edges.shape, np.int64)
        self.specimens = 0

    def add(self, features: Matrix) -> None:
        """Counts some more specimens."""
        for above, edges in zip(self._above, self._edges, strict=True):
            columns = np.flatnonzero(edges < np.inf)
            # Picking columns costs more than comparing them all, unless they are few.
            if len(columns) > len(edges) // 8:
                above += _count_above(features, edges)
            elif len(columns):
                above[columns] += _count_above(features[:, columns], edges[columns])
        self.specimens += len(features)

    def counts(self) -> list[tuple[int, ...]]:
        """Returns each field's counts from its lowest bin to its highest, and then its gaps."""
        in_bins = (self._above[:-1] - self._above[1:]).T.tolist()
        gaps = (self.specimens - self._above[0]).tolist()
        by_field = zip(in_bins, self._sizes, gaps, strict=True)
        return [(*counts[: size + 1], missing) for counts, size, missing in by_field]


def _count_above(features: Matrix, edges: Floats32) -> Integers:
    total = np.zeros(len(edges), np.int64)
    for start in range(0, len(features), _BLOCK_ROWS):
        flags = features[start : start + _BLOCK_ROWS] > edges
        total += flags.view(np.uint8).sum(axis=0, dtype=np.uint8)
    return total
