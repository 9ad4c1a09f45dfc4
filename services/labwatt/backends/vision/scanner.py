"""Runs the network over every window of a field, one tile of fixed shape at a time."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from labwatt.backends.vision.devices import Arithmetic, CompiledGraph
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

    def __init__(
        self,
        graph: bytes,
        spec: ImageSpec,
        step_pixels: int,
        device: str,
        arithmetic: Arithmetic = "f32",
    ) -> None:
        self._window, self.step_pixels = spec.window_pixels, step_pixels
        self.requested_device = device
        # A field like training's fills its tiles exactly.
        self._tile_rows = self._windows_per_tile(math.ceil(spec.height_pixels / spec.shrink))
        self._tile_columns = self._windows_per_tile(math.ceil(spec.width_pixels / spec.shrink))
        self._tile_size = self.span(self._tile_rows), self.span(self._tile_columns)
        self._graph = CompiledGraph(graph, *self._tile_size, device, arithmetic)

    @property
    def device(self) -> str:
        return self._graph.device

    def scan(self, rgb: Image.Image, background: Floats32) -> Scan:
        """Returns the outputs of every window of a field that is already at the network's scale."""
        return self.scan_canvas(self.canvas(rgb, background), rgb.size)

    def canvas(self, rgb: Image.Image, background: Floats32) -> Floats32:
        """Returns the network's input for a field, padded to a whole number of tiles."""
        rows = math.ceil(self._windows(rgb.height) / self._tile_rows) * self._tile_rows
        columns = math.ceil(self._windows(rgb.width) / self._tile_columns) * self._tile_columns
        size = self.span(rows), self.span(columns)
        return network_input(rgb, background, self._window // 2, size)

    def scan_canvas(self, canvas: Floats32, field_size: tuple[int, int]) -> Scan:
        """Does as `scan`, given the `canvas` of a field of this width and height."""
        columns, rows = map(self._windows, field_size)
        tops, lefts = range(0, rows, self._tile_rows), range(0, columns, self._tile_columns)
        height, width = self._tile_size
        grid, seconds = [], 0.0
        for top in tops:
            row = []
            for left in lefts:
                y, x = top * self.step_pixels, left * self.step_pixels
                tile, taken = self._graph.run(canvas[y : y + height, x : x + width])
                row.append(tile)
                seconds += taken
            grid.append(row)
        outputs = np.block(grid)
        return Scan(outputs[:, :rows, :columns], self.step_pixels, seconds)

    def span(self, windows: int) -> int:
        """Returns how many pixels this many windows in a row take up."""
        return (windows - 1) * self.step_pixels + self._window

    def _windows(self, pixels: int) -> int:
        return pixels // self.step_pixels + 1

    def _windows_per_tile(self, pixels: int) -> int:
        tiles = math.ceil(pixels / _MAX_TILE_PIXELS)
        return math.ceil(self._windows(pixels) / tiles)
