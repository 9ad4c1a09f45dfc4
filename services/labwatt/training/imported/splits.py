"""Writes another library's trees as the plain `<` splits that the tree kernel can run."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from labwatt.core.arrays import Floats, Floats32
from labwatt.training.export.graph import FeatureGraph
from labwatt.training.export.trees import TreeArrays, write_double_sum, write_sum
from labwatt.training.imported.columns import (
    GraphColumn,
    LookupColumn,
    NumberColumn,
    as_written,
    is_gap,
    objects,
    write_matrix,
    write_positions,
)

# A column from `SplitColumns.membership` is below this for a category that is not in the set.
MEMBERSHIP_THRESHOLD = 0.5


class SplitColumns:
    """The columns that trees split on: the model's own, and one for each set of categories."""

    def __init__(self, graph: FeatureGraph, columns: Sequence[GraphColumn]) -> None:
        self._graph = graph
        self.columns = list(columns)
        self._column_by_set: dict[tuple[int, frozenset[int]], int] = {}

    def membership(self, feature: int, codes: Collection[int]) -> int:
        """Returns a column that is 1 if a feature's code is in `codes`, 0 if not, and else NaN."""
        key = feature, frozenset(codes)
        if key not in self._column_by_set:
            self._column_by_set[key] = len(self.columns)
            self.columns.append(self._is_among(self.columns[feature], key[1]))
        return self._column_by_set[key]

    def write_single(self, trees: Sequence[TreeArrays], base: Floats) -> str:
        """Adds the float64 sums of trees whose library rounds its inputs to float32."""
        matrix = write_matrix(self._graph, self.columns, np.float32)
        return self._graph.to_double(write_sum(self._graph, trees, base, matrix))

    def write_double(self, trees: Sequence[TreeArrays], base: Floats) -> str:
        """Adds the float64 sums of trees that send a float64 `value <= threshold` left."""
        if all(map(_fits_single, self.columns)):
            is_decimal = np.array([_is_decimal(column) for column in self.columns])
            singles = [
                replace(tree, threshold=_first_above(tree.threshold, is_decimal[tree.feature]))
                for tree in trees
            ]
            return self.write_single(singles, base)
        strict = [replace(tree, threshold=np.nextafter(tree.threshold, np.inf)) for tree in trees]
        matrix = write_matrix(self._graph, self.columns, np.float64)
        return write_double_sum(self._graph, strict, base, matrix)

    def _is_among(self, column: GraphColumn, codes: frozenset[int]) -> GraphColumn:
        if isinstance(column, LookupColumn):
            flags = [math.nan if is_gap(code) else code in codes for code in column.values]
            return LookupColumn(column.positions, objects(flags))
        # The codes come as numbers, so any code is possible.
        graph, count = self._graph, max(codes, default=0) + 1
        table = np.array([[code in codes] for code in range(count + 1)], np.float32)
        found = graph.add("Gather", table, write_positions(graph, column, count), axis=0)
        numbers = write_matrix(graph, [column], np.float32)
        tensor = graph.add("Where", graph.add("IsNaN", numbers), numbers, found)
        return NumberColumn(tensor, 1, 0, "single")


def _fits_single(column: GraphColumn) -> bool:
    if isinstance(column, NumberColumn):
        return column.precision != "double"
    values = column.values.astype(float)
    return np.array_equal(values.astype(np.float32), values, equal_nan=True)


def _is_decimal(column: GraphColumn) -> bool:
    return isinstance(column, NumberColumn) and column.precision == "decimal"


def _first_above(thresholds: Floats | Floats32, is_decimal: Collection[bool]) -> Floats32:
    """Returns the lowest float32 that stands for a number above each threshold."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
        following = np.nextafter(nearest, np.float32(np.inf))
    stands_for = np.where(np.array(is_decimal), as_written(nearest), nearest)
    return np.where(stands_for > thresholds, nearest, following)
