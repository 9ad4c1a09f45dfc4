"""Runs the network over every window of a field, one tile of fixed shape at a time."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from labwatt.backends.vision.devices import CompiledGraph
from labwatt.bundle.image import ImageSpec
from labwatt.core.arrays import Floats32

_MAX_TILE_PIXELS = 1024
_INPUT_GAIN = 4  # This brings the spread of a stained smear's input near 1.


@dataclass(frozen=True)
class Scan:
    """The network's outputs for a whole field, as outputs x rows x columns.

    The window of `outputs[:, row, column]` is centred on (column, row) times `step_pixels`.
    """

    outputs: Floats32
    step_pixels: int
    device_seconds: float = 0.0


def input_gain(background: Floats32) -> float:
    """Returns the factor for (colour - background) that makes the input ignore exposure."""
    return _INPUT_GAIN / max(float(background.mean()), 1)


def network_input(
    rgb: Image.Image, background: Floats32, margin: int, size: tuple[int, int]
) -> Floats32:
    """Returns the network's input, as height x width x colours for a `size` of height and width.

    The field lies `margin` pixels from the top left corner, and the rest is plain background.
    """
    canvas = np.zeros((*size, 3), np.float32)
    # NumPy is far quicker along a whole row of samples than along a pixel's three.
    rows = canvas.reshape(len(canvas), -1)
    field = rows[margin : margin + rgb.height, 3 * margin : 3 * (margin + rgb.width)]
    field[:] = np.asarray(rgb).reshape(field.shape)
    field -= np.tile(background, rgb.width)
    canvas *= np.float32(input_gain(background))
    return canvas


class Scanner:
    """Runs a detector's graph over fields of any size.

    Tiles overlap by a window less a step, so each window lies whole in exactly one of them.
    """

    def __init__(self, graph: bytes, spec: ImageSpec, step_pixels: int, device: str) -> None:
        self._window, self._step = spec.window_pixels, step_pixels
        # A field like training's fills its tiles exactly.
        height = math.ceil(spec.height_pixels / spec.shrink)
        width = math.ceil(spec.width_pixels / spec.shrink)
        self.tiles_per_field = _tiles_along(height) * _tiles_along(width)
        self._tile_rows = self._windows_per_tile(height)
        self._tile_columns = self._windows_per_tile(width)
        self.tile_size = self._span(self._tile_rows), self._span(self._tile_columns)
        self._graph = CompiledGraph(graph, *self.tile_size, device)

    @property
    def device(self) -> str:
        return self._graph.device

    def scan(self, rgb: Image.Image, background: Floats32) -> Scan:
        """Returns the outputs of every window of a field that is already at the network's scale."""
        rows, columns = self._windows(rgb.height), self._windows(rgb.width)
        tops, lefts = range(0, rows, self._tile_rows), range(0, columns, self._tile_columns)
        size = self._span(len(tops) * tops.step), self._span(len(lefts) * lefts.step)
        canvas = network_input(rgb, background, self._window // 2, size)
        height, width = self.tile_size
        grid, seconds = [], 0.0
        for top in tops:
            row = []
            for left in lefts:
                y, x = top * self._step, left * self._step
                tile, taken = self._graph.run(canvas[y : y + height, x : x + width])
                row.append(tile)
                seconds += taken
            grid.append(row)
        outputs = np.block(grid)
        return Scan(outputs[:, :rows, :columns], self._step, seconds)

    def _windows(self, pixels: int) -> int:
        return pixels // self._step + 1

    def _windows_per_tile(self, pixels: int) -> int:
        return math.ceil(self._windows(pixels) / _tiles_along(pixels))

    def _span(self, windows: int) -> int:
        return (windows - 1) * self._step + self._window


def _tiles_along(pixels: int) -> int:
    return math.ceil(pixels / _MAX_TILE_PIXELS)
