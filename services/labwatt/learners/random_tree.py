"""One FastForest tree, grown and walked in compiled code that releases the GIL.

The kernels share a file because numba's cache notices changes only in a function's own file.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from labwatt.core.arrays import Flags, Floats, Floats32, Indices, Matrix

LEAF = -1
# A gain below this is rounding error.
_LEAST_GAIN = 1e-7
# A category whose codes are this close together is counted without a sort.
_DIRECT_LEVELS = 64

# Row numbers and counts are unsigned, so that compiled code need not allow for a negative index.
Unsigned = NDArray[np.uint32]

_compiled = njit(cache=True, nogil=True, error_model="numpy")
_inlined = njit(error_model="numpy", forceinline=True)


class Tree(NamedTuple):
    """A tree as arrays with an entry for each node. The root is node 0.

    A number goes left when it is at most the threshold, and a category when it equals it.
    """

    column: NDArray[np.int32]  # This is LEAF at a leaf.
    threshold: Floats32
    missing_left: Flags
    left: NDArray[np.int32]  # The right child is the node after the left one.
    shares: Matrix  # [nodes, classes], filled only at the leaves


class Rules(NamedTuple):
    """The forest's settings, in a form that compiled code can take."""

    classes: int
    min_leaf_rows: int
    sample_splits: bool
    dynamic_subspace: bool


class _Node(NamedTuple):
    """The rows being split. Classes are numbered among those present, as deep nodes hold few."""

    rows: Unsigned
    labels: Unsigned
    totals: Unsigned  # [classes]


class _Buckets(NamedTuple):
    """One column's values at one node, grouped in ascending order with the missing ones last.

    Cuts are tried only between groups.
    """

    values: Matrix  # [rows]
    of_row: Unsigned
    counts: Unsigned  # [buckets, classes]
    left: Unsigned  # [classes], for the cut being tried


@_compiled
def subspace_size(columns: int, tree_rows: int, node_rows: int, dynamic: bool) -> int:
    """Returns how many columns a node tries. Small nodes are cheap, so they may try more."""
    if dynamic and 8 * node_rows < tree_rows:
        return min(columns, int(np.log2((columns + 1) * (tree_rows // node_rows))) + 1)
    return int(np.log2(columns)) + 1


@_inlined
def _goes_left(value: float, threshold: float, categorical: bool, missing_left: bool) -> bool:
    if np.isnan(value):
        return missing_left
    return value == threshold if categorical else value <= threshold


@_compiled
def _bucket_each_value(values: Matrix, of_row: Unsigned) -> int:
    """Makes a bucket for each distinct value, and returns their number. NaN sorts last."""
    used, previous = 0, -np.inf
    for i in np.argsort(values):
        used += values[i] > previous
        previous = values[i]
        of_row[i] = used if np.isnan(previous) else used - 1
    return used


@_inlined
def _bucket(
    column: Matrix, rows: Unsigned, categorical: bool, sample: bool, buckets: _Buckets
) -> int:
    """Gives each row its bucket, and returns how many hold known values, or 0 if none can be cut.

    Sampled split points are evenly spaced, so a value's bucket is one product and needs no sort.
    """
    values, of_row = buckets.values, buckets.of_row
    low, high, known = np.float32(np.inf), np.float32(-np.inf), 0
    for i in range(len(rows)):
        values[i] = value = column[rows[i]]
        low = value if value < low else low
        high = value if value > high else high
        known += not np.isnan(value)
    span = np.float64(high) - np.float64(low)
    if known == 0 or (span == 0 and known == len(rows)):
        return 0
    if span == 0 or (categorical and span < _DIRECT_LEVELS):
        used, per_unit = int(span) + 1, 1.0
    elif sample and not categorical:
        steps = np.log2(known) + 1
        used, per_unit = int(np.ceil(steps)), steps / span
    else:
        return int(_bucket_each_value(values[: len(rows)], of_row))
    for i in range(len(rows)):
        position = min((np.float64(values[i]) - low) * per_unit, used - 1)
        of_row[i] = np.int32(used if np.isnan(values[i]) else position)
    return used


@_inlined
def _best_cut(
    node: _Node, buckets: _Buckets, used: int, categorical: bool, least_rows: int, xlogx: Floats
) -> tuple[float, int, bool]:
    """Returns the best cut's entropy times rows, its bucket, and whether missing values go left."""
    counts, left, rows, classes = buckets.counts, buckets.left, len(node.rows), len(node.totals)
    for label in range(classes):
        left[label] = 0
        for bucket in range(used + 1):
            counts[bucket, label] = 0
    for i in range(rows):
        counts[buckets.of_row[i], node.labels[i]] += 1
    missing = 0
    for label in range(classes):
        missing += counts[used, label]

    best = (np.inf, 0, False)
    for bucket in range(used):
        bucket_rows = 0
        for label in range(classes):
            bucket_rows += counts[bucket, label]
            left[label] = counts[bucket, label] + (0 if categorical else left[label])
        if bucket_rows == 0:
            continue
        for missing_left in range(2 if missing else 1):
            entropy, left_rows = 0.0, 0
            for label in range(classes):
                count = left[label] + missing_left * counts[used, label]
                entropy -= xlogx[count] + xlogx[node.totals[label] - count]
                left_rows += count
            entropy += xlogx[left_rows] + xlogx[rows - left_rows]
            if entropy < best[0] and least_rows <= left_rows <= rows - least_rows:
                # With no missing value to learn from, a later one follows the majority.
                best = (entropy, bucket, missing_left == 1 if missing else 2 * left_rows > rows)
    return best


@_inlined
def _threshold(buckets: _Buckets, rows: int, cut: int, categorical: bool) -> float:
    """Returns the cut's category, or the point halfway to the next number.

    If only the missing values go right, the threshold is above every number.
    """
    below, above = np.float32(-np.inf), np.float32(np.inf)
    for i in range(rows):
        value = buckets.values[i]
        below = value if (buckets.of_row[i] == cut) & (value > below) else below
        above = value if (buckets.of_row[i] > cut) & (value < above) else above
    if categorical:
        return float(below)
    if above == np.inf:
        return float(np.finfo(np.float32).max)
    middle = np.float32(below / 2 + above / 2)
    return float(middle if middle < above else below)


@_inlined
def _best_split(
    columns: Matrix,
    is_categorical: Flags,
    node: _Node,
    tries: int,
    rules: Rules,
    order: Indices,
    buckets: _Buckets,
    xlogx: Floats,
    random: np.random.Generator,
) -> tuple[int, float, bool]:
    """Returns the column, threshold and side for missing values of the best split found.

    It draws `tries` columns, and then more until one has a gain. The column is LEAF if none has.
    """
    least_entropy = xlogx[len(node.rows)] - _LEAST_GAIN
    for total in node.totals:
        least_entropy -= xlogx[total]
    best = (LEAF, 0.0, False)
    for drawn in range(len(order)):
        if drawn >= tries and best[0] != LEAF:
            break
        pick = drawn + int(random.random() * (len(order) - drawn))
        order[drawn], order[pick] = order[pick], order[drawn]
        column = order[drawn]
        categorical = is_categorical[column]
        used = _bucket(columns[column], node.rows, categorical, rules.sample_splits, buckets)
        if used == 0:
            continue
        entropy, cut, missing_left = _best_cut(
            node, buckets, used, categorical, rules.min_leaf_rows, xlogx
        )
        if entropy < least_entropy:
            least_entropy = entropy
            best = (column, _threshold(buckets, len(node.rows), cut, categorical), missing_left)
    return best


@_inlined
def _node(rows: Unsigned, labels: Unsigned, classes: int, room: Unsigned) -> _Node:
    numbers, totals, present = np.full(classes, -1), np.zeros(classes, np.uint32), 0
    for i in range(len(rows)):
        label = labels[rows[i]]
        if numbers[label] < 0:
            numbers[label] = present
            present += 1
        room[i] = numbers[label]
        totals[room[i]] += 1
    return _Node(rows, room, totals[:present])


@_inlined
def _partition(
    rows: Unsigned, values: Matrix, threshold: float, categorical: bool, missing_left: bool
) -> int:
    """Moves the rows that go left to the front and counts them. Always swapping saves a branch."""
    left = 0
    for i in range(len(rows)):
        row = rows[i]
        rows[i], rows[left] = rows[left], row
        left += _goes_left(values[row], threshold, categorical, missing_left)
    return left


@_compiled
def grow(
    columns: Matrix,
    is_categorical: Flags,
    labels: Unsigned,
    rows: Unsigned,
    rules: Rules,
    xlogx: Floats,
    random: np.random.Generator,
) -> Tree:
    """Grows an unpruned tree on `rows`, which it reorders. `xlogx[n]` is n ln n."""
    most = 2 * len(rows)
    column, left = np.full(most, LEAF, np.int32), np.zeros(most, np.int32)
    threshold, missing_left = np.zeros(most, np.float32), np.zeros(most, np.bool_)
    start, stop = np.zeros(most, np.intp), np.full(most, len(rows), np.intp)
    buckets = _Buckets(
        np.empty(len(rows), np.float32),
        np.empty_like(rows),
        np.empty((max(len(rows), _DIRECT_LEVELS) + 1, rules.classes), np.uint32),
        np.empty(rules.classes, np.uint32),
    )
    order, node_labels, pending, nodes = np.arange(len(columns)), np.empty_like(rows), [0], 1
    while pending:
        at = pending.pop()
        node = _node(rows[start[at] : stop[at]], labels, rules.classes, node_labels)
        if len(node.totals) == 1 or len(node.rows) < 2 * rules.min_leaf_rows:
            continue
        tries = subspace_size(len(columns), len(rows), len(node.rows), rules.dynamic_subspace)
        best, threshold[at], missing_left[at] = _best_split(
            columns, is_categorical, node, tries, rules, order, buckets, xlogx, random
        )
        if best == LEAF:
            continue
        middle = start[at] + _partition(
            node.rows, columns[best], threshold[at], is_categorical[best], missing_left[at]
        )
        column[at], left[at] = best, nodes
        start[nodes], stop[nodes] = start[at], middle
        start[nodes + 1], stop[nodes + 1] = middle, stop[at]
        pending.append(nodes + 1)
        pending.append(nodes)
        nodes += 2

    shares = np.zeros((nodes, rules.classes), np.float32)
    for at in range(nodes):
        if column[at] == LEAF:
            for row in rows[start[at] : stop[at]]:
                shares[at, labels[row]] += 1
            for label in range(rules.classes):
                shares[at, label] /= stop[at] - start[at]
    return Tree(
        column[:nodes].copy(),
        threshold[:nodes].copy(),
        missing_left[:nodes].copy(),
        left[:nodes].copy(),
        shares,
    )


@_compiled
def add_votes(tree: Tree, is_categorical: Flags, rows: Matrix, votes: Floats) -> None:
    """Adds to each row's votes the class shares of the leaf that it reaches."""
    for row in range(len(rows)):
        node = 0
        while tree.column[node] != LEAF:
            column = tree.column[node]
            goes_left = _goes_left(
                rows[row, column],
                tree.threshold[node],
                is_categorical[column],
                tree.missing_left[node],
            )
            node = tree.left[node] + (not goes_left)
        for label in range(votes.shape[1]):
            votes[row, label] += tree.shares[node, label]
