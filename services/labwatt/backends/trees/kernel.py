"""The kernel's source. `compiler.py` turns it into machine code, which `scorer.py` calls.

Every innermost loop runs over rows and has no branch, so that it compiles to vector instructions.
The code runs without numba or Python, so it takes bare pointers, and cannot allocate or raise.
"""

from typing import Any, TypeAlias

import numpy as np
from numba import njit, types

from labwatt.backends.trees.tables import (
    BLOCK_ROWS,
    FIRST_LEAF,
    LeafTerm,
    RankColumn,
    RankSplit,
    TreePiece,
)

Pointer: TypeAlias = Any

# A block is padded to a multiple of this many rows, since leftover rows would go one at a time.
_VECTOR_ROWS = 32
_FLOATS, _BYTES = types.CPointer(types.float32), types.CPointer(types.uint8)
_RECORDS = [
    types.CPointer(types.NamedUniTuple(types.int32, len(record._fields), record))
    for record in (RankColumn, TreePiece, RankSplit, LeafTerm)
]
SIGNATURE = types.void(*_RECORDS, *[_FLOATS] * 5, _BYTES, *[types.intp] * 4)

_inlined = njit(error_model="numpy", forceinline=True)


def sum_leaves(
    columns: Pointer,
    pieces: Pointer,
    splits: Pointer,
    terms: Pointer,
    thresholds: Pointer,
    weights: Pointer,
    features: Pointer,
    sums: Pointer,
    values: Pointer,
    lanes: Pointer,
    column_count: int,
    piece_count: int,
    rows: int,
    fields: int,
) -> None:
    """Adds the leaves that each row of `features` reaches to `sums`, shaped outputs x rows.

    The trees are added one by one in float32, as onnxruntime adds them, so both round alike.

    `values` and `lanes` are working memory. The first holds a block of floats. The second holds a
    block of bytes for each column's ranks, and then one for the places in each piece of a tree.
    """
    for start in range(0, rows, BLOCK_ROWS):
        count = min(BLOCK_ROWS, rows - start)
        width = (count + _VECTOR_ROWS - 1) // _VECTOR_ROWS * _VECTOR_ROWS

        field, first_threshold = -1, 0
        for index in range(column_count):
            column = columns[index]
            if column.field != field:
                field = column.field
                for row in range(count):
                    values[row] = features[(start + row) * fields + field]
            _rank(column, thresholds, first_threshold, values, lanes, index * BLOCK_ROWS, width)
            first_threshold = column.thresholds_end

        first_split, first_term = 0, 0
        for index in range(piece_count):
            piece = pieces[index]
            places = (column_count + piece.number) * BLOCK_ROWS
            _enter(piece, lanes, places, (column_count + piece.parent) * BLOCK_ROWS, width)
            for split in range(first_split, piece.splits_end):
                _descend(splits[split], lanes, places, width)
            for term in range(first_term, piece.terms_end):
                own_sums = terms[term].output * rows + start
                own_weights = terms[term].weights_start
                for row in range(count):
                    sums[own_sums + row] += weights[own_weights + lanes[places + row]]
            first_split, first_term = piece.splits_end, piece.terms_end


@_inlined
def _rank(
    column: RankColumn,
    thresholds: Pointer,
    first_threshold: int,
    values: Pointer,
    lanes: Pointer,
    ranks: int,
    width: int,
) -> None:
    """Counts the thresholds that each value has reached. NaN reaches none by itself."""
    rank_if_missing = np.uint8(column.rank_if_missing)
    for row in range(width):
        lanes[ranks + row] = rank_if_missing * (values[row] != values[row])
    for index in range(first_threshold, column.thresholds_end):
        threshold = thresholds[index]
        for row in range(width):
            lanes[ranks + row] += values[row] >= threshold


@_inlined
def _enter(piece: TreePiece, lanes: Pointer, places: int, parent_places: int, width: int) -> None:
    """Puts the rows that enter a piece at its first leaf."""
    is_top, entry = piece.number == 0, np.uint8(piece.entry)
    for row in range(width):
        lanes[places + row] = FIRST_LEAF * (is_top | (lanes[parent_places + row] == entry))


@_inlined
def _descend(split: RankSplit, lanes: Pointer, places: int, width: int) -> None:
    """Moves the rows that go right at a split. Its parent must have been applied before it."""
    ranks, rank = split.column * BLOCK_ROWS, np.uint8(split.rank)
    first_leaf, left_leaves = np.uint8(split.first_leaf), np.uint8(split.left_leaves)
    for row in range(width):
        goes_right = (lanes[places + row] == first_leaf) & (lanes[ranks + row] > rank)
        lanes[places + row] += left_leaves * goes_right
