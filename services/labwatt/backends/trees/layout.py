"""Lays an ensemble out as the tables that the kernel reads. `tables.py` explains the words."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from labwatt.backends.trees.ensemble import TreeNodes
from labwatt.backends.trees.tables import (
    FIRST_LEAF,
    MOST_IN_A_BYTE,
    KernelTables,
    LeafTerm,
    RankColumn,
    RankSplit,
    TreePiece,
)


@dataclass
class _Piece:
    top: int
    number: int = 0
    parent: int = 0
    entry: int = 0
    # Each split is its node, its first leaf, and the number of leaves on its left.
    splits: list[tuple[int, int, int]] = field(default_factory=list)
    # The node at each leaf, from left to right. It is a split if another piece begins there.
    leaves: list[int] = field(default_factory=list)


def lay_out(nodes: TreeNodes) -> KernelTables:
    """Returns the kernel's tables for an ensemble."""
    columns, thresholds, test_by_node = _columns(nodes)
    outputs = nodes.weights.shape[1]
    # A split adds nothing. Nor does place 0, which takes its weights from the last row.
    of_splits, nothing = np.zeros((len(nodes.left), outputs)), np.zeros((1, outputs))
    weights_by_node = np.vstack([of_splits, nodes.weights, nothing], dtype=np.float32)

    pieces, splits, terms = [], [], []
    weights: list[float] = []
    for piece in _Cutter(nodes).pieces():
        for node, first_leaf, left_leaves in piece.splits:
            splits.append(RankSplit(*test_by_node[node], first_leaf, left_leaves))
        by_place = weights_by_node[[-1, *piece.leaves]]
        for output in np.flatnonzero(by_place.any(axis=0)):
            terms.append(LeafTerm(int(output), len(weights)))
            weights += by_place[:, output].tolist()
        pieces.append(TreePiece(piece.number, piece.parent, piece.entry, len(splits), len(terms)))
    return KernelTables(
        columns=np.array(columns, np.int32),
        pieces=np.array(pieces, np.int32),
        splits=np.array(splits, np.int32),
        terms=np.array(terms, np.int32),
        thresholds=np.array(thresholds, np.float32),
        weights=np.array(weights, np.float32),
        least_fields=int(nodes.fields.max(initial=-1)) + 1,
        most_pieces=max(piece.number for piece in pieces) + 1,
        outputs=outputs,
    )


def _columns(
    nodes: TreeNodes,
) -> tuple[list[RankColumn], list[float], list[tuple[int, int]]]:
    """Returns the columns, their thresholds, and the column and rank that each split tests.

    The splits that share a column all send missing values the same way.
    """
    sides, limits = nodes.missing_goes_left.tolist(), nodes.thresholds.tolist()
    tests = list(zip(nodes.fields.tolist(), sides, limits, strict=True))
    limits_by_use: dict[tuple[int, bool], list[float]] = {}
    for source, missing_goes_left, limit in sorted(set(tests)):
        limits_by_use.setdefault((source, missing_goes_left), []).append(limit)

    columns: list[RankColumn] = []
    thresholds: list[float] = []
    found = {}
    for (source, missing_goes_left), limits in limits_by_use.items():
        for start in range(0, len(limits), MOST_IN_A_BYTE):
            own = limits[start : start + MOST_IN_A_BYTE]
            for rank, limit in enumerate(own):
                found[source, missing_goes_left, limit] = len(columns), rank
            thresholds += own
            columns.append(
                RankColumn(source, len(thresholds), 0 if missing_goes_left else len(own))
            )
    return columns, thresholds, [found[test] for test in tests]


class _Cutter:
    """Cuts trees into pieces. It never recurses, since a tree may be very deep."""

    def __init__(self, nodes: TreeNodes) -> None:
        self._roots: list[int] = nodes.roots.tolist()
        self._children: list[list[int]] = np.column_stack([nodes.left, nodes.right]).tolist()
        self._split_count = len(self._children)
        # How many leaves each node takes up in its parent's piece. One that is cut off takes 1.
        self._widths = [1] * (self._split_count + len(nodes.weights))

    def pieces(self) -> Iterator[_Piece]:
        """Yields each tree's pieces in turn, a parent before the pieces that hang from it."""
        for root in self._roots:
            self._choose_cuts(root)
            waiting, count = deque([_Piece(root)]), 1
            while waiting:
                piece = waiting.popleft()
                self._fill(piece)
                yield piece
                for entry, node in enumerate(piece.leaves, FIRST_LEAF):
                    if node < self._split_count:
                        waiting.append(_Piece(node, count, piece.number, entry))
                        count += 1

    def _choose_cuts(self, root: int) -> None:
        """Works upwards, and cuts off the wider child wherever a node has too many leaves."""
        widths, downwards = self._widths, [root]
        for node in downwards:
            if node < self._split_count:
                downwards += self._children[node]
        for node in reversed(downwards):
            if node < self._split_count:
                left, right = self._children[node]
                while widths[left] + widths[right] > MOST_IN_A_BYTE:
                    widths[left if widths[left] > widths[right] else right] = 1
                widths[node] = widths[left] + widths[right]

    def _fill(self, piece: _Piece) -> None:
        """Lists a piece's splits in preorder, and its leaves from left to right."""
        stack = [piece.top]
        while stack:
            node = stack.pop()
            is_top_split = node == piece.top and node < self._split_count
            if is_top_split or self._widths[node] > 1:
                left, right = self._children[node]
                piece.splits.append((node, FIRST_LEAF + len(piece.leaves), self._widths[left]))
                stack += right, left
            else:
                piece.leaves.append(node)
