"""Turns the outputs of the network's windows into one box for each object."""

from itertools import product

import numpy as np

from labwatt.backends.vision.scanner import Scan
from labwatt.core.arrays import Floats32
from labwatt.imaging.boxes import Boxes

# A window gives a logit for each class, and then four outputs for its box: the centre's offset
# across and down, and the log of the width and of the height.
BOX_OUTPUTS = 4
OFFSET_UNIT_PIXELS = 16
SIZE_UNIT_PIXELS = 32
MAX_OVERLAP = 0.3
MAX_BOXES = 5000
_SMOOTHING_PIXELS = 4


def scores_of(logits: Floats32) -> Floats32:
    """Returns the sigmoid of the logits, without overflow for very negative ones."""
    return np.asarray(1 / (1 + np.exp(-np.maximum(logits, -80))), np.float32)


def peaks(scan: Scan, least_score: float) -> Boxes:
    """Returns, best first, the box of each window that none of its eight neighbours beats."""
    outputs = _smoothed(scan.outputs) if scan.step_pixels <= _SMOOTHING_PIXELS else scan.outputs
    scores = scores_of(outputs[:-BOX_OUTPUTS])
    classes, rows, columns = np.nonzero(scores >= least_score)
    padded, own = np.pad(scores, ((0, 0), (1, 1), (1, 1))), scores[classes, rows, columns]
    around = [
        padded[classes, rows + down, columns + across]
        for down, across in product(range(3), repeat=2)
    ]
    best = np.flatnonzero(own >= np.max(around, axis=0))
    best = best[np.argsort(-own[best], kind="stable")]
    shapes = outputs[-BOX_OUTPUTS:, rows[best], columns[best]].T
    windows = np.column_stack([columns[best], rows[best]]) * scan.step_pixels
    centres = windows + shapes[:, :2] * OFFSET_UNIT_PIXELS
    half_sizes = np.exp(shapes[:, 2:]) * SIZE_UNIT_PIXELS / 2
    corners = np.hstack([centres - half_sizes, centres + half_sizes]).astype(np.float32)
    return Boxes(corners, classes[best], own[best])


def _smoothed(outputs: Floats32) -> Floats32:
    """Averages each window with its eight neighbours, which at a fine step see the same place."""
    padded = np.pad(outputs, ((0, 0), (1, 1), (1, 1)), mode="edge")
    down = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    return np.asarray((down[:, :, :-2] + down[:, :, 1:-1] + down[:, :, 2:]) / 9, np.float32)


def suppress(boxes: Boxes) -> Boxes:
    """Does non-maximum suppression across classes. The boxes must come best first."""
    kept = np.ones(len(boxes), bool)
    for index in range(len(boxes)):
        if kept[index]:
            overlaps = boxes[index : index + 1].overlaps(boxes[index + 1 :])[0]
            kept[index + 1 :] &= overlaps <= MAX_OVERLAP
    return boxes[kept]
