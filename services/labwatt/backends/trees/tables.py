"""The form in which the kernel reads an ensemble of trees.

The kernel works on bytes, so that one instruction handles dozens of rows. Two things must
therefore fit in a byte. A value becomes its *rank*, which is how many of a column's thresholds it
has reached, and a field with too many thresholds has several columns. A row's place in a tree is
the number of a leaf, and a tree with too many leaves is cut into *pieces*.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from labwatt.core.arrays import Floats32

# The kernel takes this many rows at a time, whose ranks then stay in the processor's cache.
BLOCK_ROWS = 256
MOST_IN_A_BYTE = 255
# A piece's leaves are numbered from left to right. A row that never enters the piece is at 0.
FIRST_LEAF = 1


class RankColumn(NamedTuple):
    """Some of one field's thresholds. They begin where the previous column's end."""

    field: int
    thresholds_end: int
    rank_if_missing: int


class TreePiece(NamedTuple):
    """A part of a tree. Its splits and terms begin where the previous piece's end."""

    # Pieces are numbered within their tree. Every row enters piece 0, and a row enters any other
    # if it has reached leaf `entry` of piece `parent`.
    number: int
    parent: int
    entry: int
    splits_end: int
    terms_end: int


class RankSplit(NamedTuple):
    """A row at `first_leaf` goes right, past `left_leaves` leaves, if it is above `rank`."""

    column: int
    rank: int
    first_leaf: int
    left_leaves: int


class LeafTerm(NamedTuple):
    """What a piece adds to one output. It has a weight for place 0, and then one for each leaf."""

    output: int
    weights_start: int


@dataclass(frozen=True)
class KernelTables:
    """One ensemble. Each of the first four tables has a row for each record of a kind above."""

    columns: NDArray[np.int32]
    pieces: NDArray[np.int32]
    splits: NDArray[np.int32]
    terms: NDArray[np.int32]
    thresholds: Floats32
    weights: Floats32
    # A row must have this many fields, and no tree has more than `most_pieces` pieces.
    least_fields: int
    most_pieces: int
    outputs: int


@dataclass(frozen=True)
class TreeStep:
    """A graph's tree operator, with the names of the tensors that it reads and writes."""

    source: str
    target: str
    tables: KernelTables


@dataclass(frozen=True)
class KernelPlan:
    """All that a server needs to run a graph with the kernel in place of its tree operators."""

    machine_code: bytes
    # This ONNX graph makes the trees' inputs. It is None if they read the model's own input.
    before: bytes | None
    steps: list[TreeStep]
    # This ONNX graph turns the trees' sums into the model's outputs.
    after: bytes
