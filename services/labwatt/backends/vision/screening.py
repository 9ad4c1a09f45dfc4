"""Searches a field in 16-bit arithmetic, and then in 32 bits wherever an object might be.

A processor that has bfloat16 runs the network twice as fast in it, but to only two digits. Nearly
all of a smear is far below the threshold, where two digits are enough to say so. Every window that
can bear on a box is computed again, so the boxes and scores are those of a whole 32-bit pass.
"""

import math

import numpy as np
from PIL import Image

from labwatt.backends.vision import picking
from labwatt.backends.vision.devices import CPU, CompiledGraph
from labwatt.backends.vision.scanner import Scan, Scanner
from labwatt.bundle.image import ImageSpec
from labwatt.core.arrays import Flags, Floats32

# A window is computed again if its logit is within this of the threshold's, or above it.
MARGIN_LOGITS = 0.3
# A rough pass that is seen to be off by more than this is not trusted. On smears, it is off by at
# most a third of this.
TRUSTED_ERROR_LOGITS = MARGIN_LOGITS / 2
# The centres of a patch's windows span this much, which is enough for the peak of one object.
_PATCH_PIXELS = 32
# Patches that add up to this many times a field's area cost as much as a whole exact pass. The
# rough pass costs half of one, so it pays while a usual field needs under half as many.
_MOST_PATCHED_SHARE = 1.5
_NEWEST_FIELD_WEIGHT = 0.25


class Screener:
    """Gives scans that are exact wherever `picking.peaks` looks, on the CPU. It is thread-safe."""

    def __init__(self, graph: bytes, spec: ImageSpec, exact: Scanner) -> None:
        self._exact = exact
        self._step = exact.step_pixels
        self._rough = Scanner(graph, spec, self._step, CPU, "bf16")
        self._patch_windows = _PATCH_PIXELS // self._step + 1
        self._patch_side = exact.span(self._patch_windows)
        self._patch = CompiledGraph(graph, self._patch_side, self._patch_side, CPU)
        # This is a moving average of how much of a whole pass the patches of a field would cost.
        self._crowding = 0.0

    def is_trusted_on(self, rgb: Image.Image, background: Floats32) -> bool:
        """Returns whether the rough pass is close enough to the exact one all over a field."""
        rough, exact = self._rough.scan(rgb, background), self._exact.scan(rgb, background)
        return _is_close(rough.outputs, exact.outputs)

    def scan(self, rgb: Image.Image, background: Floats32, least_score: float) -> Scan:
        """Returns a scan whose peaks of at least `least_score` are those of an exact scan."""
        canvas = self._exact.canvas(rgb, background)
        height, width, _ = canvas.shape
        most = math.ceil(_MOST_PATCHED_SHARE * height * width / self._patch_side**2)
        is_rough = self._crowding <= 0.5
        scan = (self._rough if is_rough else self._exact).scan_canvas(canvas, rgb.size)
        corners = self._patch_corners(scan, least_score, most)
        crowding = 1 if corners is None else len(corners) / most
        self._crowding += _NEWEST_FIELD_WEIGHT * (crowding - self._crowding)
        if is_rough and (corners is None or not self._refine(scan, corners, canvas)):
            return self._exact.scan_canvas(canvas, rgb.size)
        return scan

    def _patch_corners(
        self, scan: Scan, least_score: float, most: int
    ) -> list[tuple[int, int]] | None:
        """Returns the first window of each patch to compute, or None if a whole pass is needed."""
        wanted = picking.windows_that_matter(scan, least_score, MARGIN_LOGITS)
        if min(wanted.shape) < self._patch_windows or not np.isfinite(scan.outputs).all():
            return None
        return _cover(wanted, self._patch_windows, most)

    def _refine(self, scan: Scan, corners: list[tuple[int, int]], canvas: Floats32) -> bool:
        """Writes exact patches into a rough scan. Returns False if one shows it to be too rough."""
        windows, side = self._patch_windows, self._patch_side
        for row, column in corners:
            y, x = row * self._step, column * self._step
            exact, _ = self._patch.run(canvas[y : y + side, x : x + side])
            rough = scan.outputs[:, row : row + windows, column : column + windows]
            if not _is_close(rough, exact):
                return False
            rough[:] = exact
        return True


def _is_close(rough: Floats32, exact: Floats32) -> bool:
    errors = np.abs(rough - exact)[: -picking.BOX_OUTPUTS]
    return bool(errors.max() <= TRUSTED_ERROR_LOGITS)


def _cover(wanted: Flags, side: int, most: int) -> list[tuple[int, int]] | None:
    """Returns the corners of squares that cover the wanted cells, or None if over `most` would."""
    left_over = wanted.copy()
    corners: list[tuple[int, int]] = []
    rows, columns = wanted.shape
    while left_over.any():
        if len(corners) == most:
            return None
        row, column = divmod(int(left_over.argmax()), columns)
        # The square starts at the first cell's row, and as far left as has cells to cover.
        leftmost = max(column - side + 1, 0)
        occupied = left_over[row : row + side, leftmost : column + 1].any(axis=0)
        top, left = min(row, rows - side), min(leftmost + int(occupied.argmax()), columns - side)
        left_over[top : top + side, left : left + side] = False
        corners.append((top, left))
    return corners
