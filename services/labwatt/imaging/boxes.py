"""Labelled rectangles in an image."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from labwatt.core.arrays import Flags, Floats32, Integers


@dataclass(frozen=True)
class Boxes:
    """Rectangles as rows of x0, y0, x1 and y1 in pixels, each with a class index and a score.

    A box that a person drew has a score of 1. Indexing selects boxes, as it does rows of an array.
    """

    corners: Floats32
    classes: Integers
    scores: Floats32

    def __len__(self) -> int:
        return len(self.corners)

    def __getitem__(self, which: slice | ArrayLike) -> Self:
        rows = which if isinstance(which, slice) else np.asarray(which)
        return type(self)(self.corners[rows], self.classes[rows], self.scores[rows])

    @property
    def centres(self) -> Floats32:
        return (self.corners[:, :2] + self.corners[:, 2:]) / np.float32(2)

    @property
    def sizes(self) -> Floats32:
        """Each box's width and height."""
        return self.corners[:, 2:] - self.corners[:, :2]

    @property
    def bounds(self) -> Floats32:
        """The x0, y0, x1 and y1 of the least rectangle that holds every box."""
        return np.concatenate([self.corners[:, :2].min(axis=0), self.corners[:, 2:].max(axis=0)])

    def touch(self, rectangle: Floats32) -> Flags:
        """Returns whether each box shares any point with a rectangle of x0, y0, x1 and y1."""
        left, top, right, bottom = self.corners.T
        x0, y0, x1, y1 = rectangle
        return np.asarray((left <= x1) & (right >= x0) & (top <= y1) & (bottom >= y0))

    def scaled(self, across: float, down: float) -> Self:
        """Returns the boxes with their x multiplied by `across` and their y by `down`."""
        return replace(self, corners=self.corners * np.array([across, down] * 2, np.float32))

    def within(self, width: int, height: int) -> Self:
        """Returns the boxes cut to an image's edges, without those that lie wholly outside it."""
        edges = np.array([width, height] * 2, np.float32)
        cut = replace(self, corners=np.clip(self.corners, 0, edges))
        return cut[(cut.sizes > 0).all(axis=1)]

    def at_least(self, score: float) -> Self:
        """Returns the boxes that have this score or a higher one."""
        return self[self.scores >= score]

    def overlaps(self, others: "Boxes") -> Floats32:
        """Returns the intersection over union of each of these (a row) with each other box."""
        left, top, right, bottom = self.corners.T[:, :, None]
        other_left, other_top, other_right, other_bottom = others.corners.T
        widths = np.minimum(right, other_right) - np.maximum(left, other_left)
        heights = np.minimum(bottom, other_bottom) - np.maximum(top, other_top)
        shared = np.maximum(widths, 0) * np.maximum(heights, 0)
        union = self.sizes.prod(axis=1)[:, None] + others.sizes.prod(axis=1) - shared
        return np.asarray(shared / np.maximum(union, 1e-9), np.float32)

    def contain(self, points: Floats32) -> Flags:
        """Returns whether each point (a row) lies in each box (a column)."""
        at = points[:, None]
        return np.asarray(((self.corners[:, :2] <= at) & (at <= self.corners[:, 2:])).all(axis=2))
