"""Turns the outputs of the network's windows into one box for each object."""

import numpy as np

from labwatt.backends.vision.scanner import Scan
from labwatt.core.arrays import Flags, Floats32, Integers
from labwatt.imaging.boxes import Boxes

# A window gives a logit for each class, and then four outputs for its box: the centre's offset
# across and down, and the log of the width and of the height.
BOX_OUTPUTS = 4
OFFSET_UNIT_PIXELS = 16
SIZE_UNIT_PIXELS = 32
MAX_OVERLAP = 0.3
MAX_BOXES = 5000
_SMOOTHING_PIXELS = 4
_DOWN, _ACROSS = np.mgrid[-1:2, -1:2].reshape(2, 9, 1)
# Suppression takes the boxes in groups of this many, along bands of the field of this height.
_GROUP_BOXES = 64
_BAND_PIXELS = 4 * SIZE_UNIT_PIXELS


def scores_of(logits: Floats32) -> Floats32:
    """Returns the sigmoid of the logits, without overflow for very negative ones."""
    return np.asarray(1 / (1 + np.exp(-np.maximum(logits, -80))), np.float32)


def peaks(scan: Scan, least_score: float) -> Boxes:
    """Returns, best first, the box of each window that none of its eight neighbours beats."""
    scores = scores_of(_smoothed(scan.outputs[:-BOX_OUTPUTS], scan))
    classes, rows, columns = np.nonzero(scores >= least_score)
    own = scores[classes, rows, columns]
    around = scores[classes, *_neighbours(rows, columns, scan)]
    best = np.flatnonzero(own >= around.max(axis=0))
    best = best[np.argsort(-own[best], kind="stable")]
    rows, columns = rows[best], columns[best]
    if _is_smoothed(scan):
        shapes = scan.outputs[-BOX_OUTPUTS:, *_neighbours(rows, columns, scan)].mean(axis=1).T
    else:
        shapes = scan.outputs[-BOX_OUTPUTS:, rows, columns].T
    windows = np.column_stack([columns, rows]) * scan.step_pixels
    centres = windows + shapes[:, :2] * OFFSET_UNIT_PIXELS
    half_sizes = np.exp(shapes[:, 2:]) * SIZE_UNIT_PIXELS / 2
    corners = np.hstack([centres - half_sizes, centres + half_sizes]).astype(np.float32)
    return Boxes(corners, classes[best], own[best])


def _is_smoothed(scan: Scan) -> bool:
    """At a fine step, a window is averaged with its eight neighbours, which see the same place."""
    return scan.step_pixels <= _SMOOTHING_PIXELS


def _smoothed(logits: Floats32, scan: Scan) -> Floats32:
    if not _is_smoothed(scan):
        return logits
    padded = np.pad(logits, ((0, 0), (1, 1), (1, 1)), mode="edge")
    down = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    return np.asarray((down[:, :, :-2] + down[:, :, 1:-1] + down[:, :, 2:]) / 9, np.float32)


def _neighbours(rows: Integers, columns: Integers, scan: Scan) -> tuple[Integers, Integers]:
    """Returns the rows and the columns of the nine windows at and around each, as 9 x windows.

    Beyond the field's edge, the window on the edge is repeated.
    """
    _, row_count, column_count = scan.outputs.shape
    return (rows + _DOWN).clip(0, row_count - 1), (columns + _ACROSS).clip(0, column_count - 1)


def suppress(boxes: Boxes) -> Boxes:
    """Does non-maximum suppression across classes. The boxes must come best first."""
    # Each box has the positions of the boxes near it, and flags for those that it would displace.
    rivals: dict[int, tuple[Integers, Flags]] = {}
    for group in _groups_by_place(boxes):
        members = boxes[group]
        near = np.flatnonzero(boxes.touch(members.bounds))
        displaces = (members.overlaps(boxes[near]) > MAX_OVERLAP) & (near > group[:, None])
        for member in np.flatnonzero(displaces.any(axis=1)):
            rivals[int(group[member])] = near, displaces[member]
    kept = np.ones(len(boxes), bool)
    for position in sorted(rivals):
        if kept[position]:
            nearby, displaced = rivals[position]
            kept[nearby[displaced]] = False
    return boxes[kept]


def _groups_by_place(boxes: Boxes) -> list[Integers]:
    """Returns the boxes' positions in groups that lie close together, and so touch few others."""
    across, down = boxes.centres.T
    order = np.lexsort((across, down // _BAND_PIXELS))
    return [order[start : start + _GROUP_BOXES] for start in range(0, len(order), _GROUP_BOXES)]
