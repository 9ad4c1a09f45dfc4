"""The columns that flow through a user's model, as tensors of the graph that wraps it.

A server's features are float32, but most models were given float64. The difference matters where
a value falls on a tree's threshold, as 5.4 does between 5.3 and 5.5. So each column says what
precision the user's code had, and the graph computes in the same.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto

from labwatt.training.export.graph import GraphBuilder, int64

# A float32 keeps a decimal number of this many digits well enough to be rounded back to it.
DECIMAL_DIGITS = 7
# This is the highest power of ten that a float64 holds exactly.
_MOST_DECIMAL_PLACES = 22

# "decimal" is a float32 tensor that stands for the float64 of a number as it was written.
Precision = Literal["decimal", "single", "double"]


@dataclass(frozen=True)
class NumberColumn:
    """One column of a tensor that is shaped `[rows, width]`."""

    tensor: str
    width: int
    index: int
    precision: Precision


@dataclass(frozen=True, eq=False)
class LookupColumn:
    """A column that depends on one word alone, so that all its values are known beforehand."""

    # This names an int64 tensor, shaped `[rows]`, of positions in `values`.
    positions: str
    values: NDArray[Any]


GraphColumn = NumberColumn | LookupColumn


def columns_of(tensor: str, width: int, precision: Precision) -> list[GraphColumn]:
    """Returns each column of a tensor that is shaped `[rows, width]`."""
    return [NumberColumn(tensor, width, index, precision) for index in range(width)]


def objects(values: Sequence[Any]) -> NDArray[Any]:
    """Returns an array in which each value keeps its Python type."""
    return np.array(values, object)


def is_gap(value: Any) -> bool:
    """Says whether a value is None or NaN."""
    return value is None or (isinstance(value, float | np.floating) and math.isnan(value))


def is_single(columns: Sequence[GraphColumn]) -> bool:
    """Says whether the user's code had all these columns as float32."""
    return all(isinstance(each, NumberColumn) and each.precision == "single" for each in columns)


def write_matrix(graph: GraphBuilder, columns: Sequence[GraphColumn], dtype: type[Any]) -> str:
    """Adds nodes that set the columns side by side, as `np.float32` or `np.float64`."""
    parts = [_write_run(graph, list(run), dtype) for _, run in groupby(columns, _source_of)]
    return parts[0] if len(parts) == 1 else graph.add("Concat", *parts, axis=1)


def write_positions(graph: GraphBuilder, column: GraphColumn, count: int) -> str:
    """Adds nodes that read a column as positions. Any value outside `range(count)` is `count`."""
    numbers = graph.add("Reshape", write_matrix(graph, [column], np.float32), int64([-1]))
    limit = np.array(count, np.float32)
    is_above = graph.add("Greater", numbers, np.array(-0.5, np.float32))
    is_within = graph.add("And", is_above, graph.add("Less", numbers, limit))
    return graph.add("Cast", graph.add("Where", is_within, numbers, limit), to=TensorProto.INT64)


def replaced(
    graph: GraphBuilder, columns: Sequence[GraphColumn], old: Any, new: Sequence[Any]
) -> list[GraphColumn]:
    """Returns the columns with `old`, which may be NaN, replaced by each one's entry in `new`."""
    result = list(columns)
    numeric = []
    for position, column in enumerate(columns):
        if isinstance(column, LookupColumn):
            values = [new[position] if _matches(each, old) else each for each in column.values]
            result[position] = LookupColumn(column.positions, objects(values))
        elif not isinstance(old, str):
            numeric.append(position)
    if numeric:
        chosen = [columns[position] for position in numeric]
        numbers = _replaced_numbers(graph, chosen, old, [new[position] for position in numeric])
        for position, column in zip(numeric, numbers, strict=True):
            result[position] = column
    return result


def write_softmax(graph: GraphBuilder, logits: str, width: int) -> str:
    """Adds nodes that turn float64 logits into probabilities. One logit gives two classes."""
    if width == 1:
        logits = graph.add("Concat", graph.add("Sub", logits, logits), logits, axis=1)
    return graph.add("Softmax", logits, axis=1)


def write_both_classes(graph: GraphBuilder, positive: str) -> str:
    """Adds nodes that put the negative class before the positive one's float64 probability."""
    return graph.add("Concat", graph.add("Sub", np.array(1.0), positive), positive, axis=1)


def as_written(numbers: ArrayLike) -> NDArray[np.float64]:
    """Returns the float64 that a graph makes of each "decimal" float32."""
    singles = np.asarray(numbers, np.float32)
    distinct, places = np.unique(singles, return_inverse=True)
    short = np.array([float(f"{each:.{DECIMAL_DIGITS}g}") for each in distinct.tolist()])[places]
    return np.where(short.astype(np.float32) == singles, short, singles)


def _matches(value: Any, old: Any) -> bool:
    return is_gap(value) if is_gap(old) else bool(value == old)


def _replaced_numbers(
    graph: GraphBuilder, columns: Sequence[GraphColumn], old: float | None, new: Sequence[float]
) -> list[GraphColumn]:
    precisions = {cast("NumberColumn", column).precision for column in columns}
    fills = np.array(new, float)
    precision: Precision = "double"
    if precisions == {"single"}:
        precision = "single"
    elif precisions == {"decimal"} and np.array_equal(as_written(fills), fills, equal_nan=True):
        precision = "decimal"
    dtype = np.float64 if precision == "double" else np.float32
    matrix = write_matrix(graph, columns, dtype)
    if is_gap(old):
        found = graph.add("IsNaN", write_matrix(graph, columns, np.float32))
    else:
        found = graph.add("Equal", matrix, np.array(old, dtype))
    filled = graph.add("Where", found, fills.astype(dtype), matrix)
    return columns_of(filled, len(columns), precision)


def _source_of(column: GraphColumn) -> tuple[str, str]:
    if isinstance(column, LookupColumn):
        return column.positions, "lookup"
    return column.tensor, column.precision


def _write_run(graph: GraphBuilder, run: Sequence[GraphColumn], dtype: type[Any]) -> str:
    """Writes neighbouring columns that come from one tensor."""
    first = run[0]
    if isinstance(first, LookupColumn):
        table = np.column_stack([cast("LookupColumn", column).values for column in run])
        return graph.add("Gather", table.astype(dtype), first.positions, axis=0)
    indexes = [cast("NumberColumn", column).index for column in run]
    tensor = first.tensor
    if indexes != list(range(first.width)):
        tensor = graph.add("Gather", tensor, int64(indexes), axis=1)
    if dtype is np.float32:
        return graph.to_float(tensor) if first.precision == "double" else tensor
    if first.precision == "decimal":
        return _write_as_written(graph, tensor)
    return graph.to_double(tensor) if first.precision == "single" else tensor


def _write_as_written(graph: GraphBuilder, singles: str) -> str:
    """Adds nodes that round float32 numbers back to the decimals that they were read from.

    A whole number divided by an exact power of ten is the very float64 that reading the decimal
    gives. A number with more digits is left as it is.
    """
    doubles = graph.to_double(singles)
    size = graph.add("Where", graph.add("IsNaN", singles), np.array(1, np.float32), singles)
    logarithm = graph.add("Log", graph.to_double(graph.add("Abs", size)))
    # The cast below rounds down, which leaves the decimal places that the digits reach.
    places = graph.add(
        "Sub", np.array(float(DECIMAL_DIGITS)), graph.add("Div", logarithm, np.array(math.log(10)))
    )
    places = graph.add("Clip", places, np.array(0.0), np.array(float(_MOST_DECIMAL_PLACES)))
    powers = np.array([float(10**count) for count in range(_MOST_DECIMAL_PLACES + 1)])
    scale = graph.add("Gather", powers, graph.add("Cast", places, to=TensorProto.INT64), axis=0)
    short = graph.add("Div", graph.add("Round", graph.add("Mul", doubles, scale)), scale)
    return graph.add("Where", graph.add("Equal", graph.to_float(short), singles), short, doubles)
