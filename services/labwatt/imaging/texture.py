"""Measures a field's detail at each scale, from the power spectra of a grid of its tiles."""

from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image

from labwatt.core.arrays import Floats32

TILE_PIXELS = 32
_MOST_TILES_ACROSS = 10
_BAND_EDGES_CYCLES_PER_TILE = (0.5, 1.5, 2.5, 3.5, 4.5, 5.5, 7, 9, 12, 16)
_DIRECTIONS = 8
# Cells and their parts show in these bands. Below is uneven lighting, and above is mostly noise.
_OBJECT_BANDS = slice(2, 7)
# This share of the finest band's power is subtracted as noise. All of it could be too much.
_NOISE_SHARE = 0.9
# Rounding to 8 bits adds about this much power, so anything fainter says nothing of the smear.
_LEAST_POWER = 5e-4


@dataclass(frozen=True)
class Texture:
    """The power spectra of a field's tiles, relative to the field's brightness."""

    power: Floats32  # Its shape is tiles x bands x directions.
    corners: Floats32  # Each row is a tile's x0, y0, x1 and y1, as shares of the image's sides.

    def __len__(self) -> int:
        return len(self.power)

    def of_tiles(self, wanted: NDArray[np.bool_]) -> "Texture":
        """Returns the texture of the wanted tiles, or of all of them if none is wanted."""
        return Texture(self.power[wanted], self.corners[wanted]) if wanted.any() else self

    @property
    def contrast(self) -> float:
        """The amplitude of detail of the size of objects, in the upper quartile of the tiles."""
        by_tile = self.power[:, _OBJECT_BANDS].mean(axis=(1, 2))
        return float(np.sqrt(np.quantile(by_tile, 0.75)))

    @property
    def fine_detail(self) -> float:
        """The power of the objects' finest band as a share of their coarsest, without noise."""
        by_band = self.power.mean(axis=(0, 2))
        coarsest, *_, finest = by_band[_OBJECT_BANDS] - _NOISE_SHARE * by_band[-1]
        return float(max(finest, 0) / max(coarsest, _LEAST_POWER))

    @property
    def spectra(self) -> Floats32:
        """Three log spectra: of the whole field, of a typical tile, and of the weakest direction.

        The first follows the sharpest objects. The second falls when part of the field is
        blurred, and the third when the camera moved.
        """
        power = self.power + _LEAST_POWER
        by_tile = power.mean(axis=2)
        by_direction = np.log(power).mean(axis=0)
        weakest = by_direction[_OBJECT_BANDS].sum(axis=0).argmin()
        whole, typical = np.log(by_tile.mean(axis=0)), np.log(by_tile).mean(axis=0)
        return np.concatenate([whole, typical, by_direction[:, weakest]])


def texture_of(grey: Image.Image, brightness: float) -> Texture:
    """Measures at most 100 evenly spaced tiles, leaving out those of one level, such as padding."""
    levels = np.asarray(grey)
    if min(levels.shape) < TILE_PIXELS:
        shortfalls = [(0, max(TILE_PIXELS - side, 0)) for side in levels.shape]
        levels = np.pad(levels, shortfalls, mode="symmetric")
    height, width = levels.shape
    tops, lefts = np.reshape(np.meshgrid(_tile_starts(height), _tile_starts(width)), (2, -1))
    tiles = sliding_window_view(levels, (TILE_PIXELS, TILE_PIXELS))[tops, lefts].astype(np.float32)
    tiles -= tiles.mean(axis=(1, 2), keepdims=True)
    # Scaling the transform also keeps NumPy in single precision, which is twice as fast.
    transforms = np.fft.rfft2(tiles * _taper(), norm="ortho").reshape(len(tiles), -1)
    squares = transforms.real**2 + transforms.imag**2
    # One large product would wake the BLAS library's threads, which then spin for a long time.
    power = np.stack([squares[:, band] @ weights for band, weights in _bands()], axis=1)
    power *= (TILE_PIXELS / brightness) ** 2
    corners = np.column_stack([lefts, tops, lefts + TILE_PIXELS, tops + TILE_PIXELS])
    shares = (corners / [width, height, width, height]).astype(np.float32)
    texture = Texture(power.astype(np.float32), shares)
    return texture.of_tiles(power.max(axis=(1, 2)) > 0)


def _tile_starts(side_pixels: int) -> NDArray[np.intp]:
    """Tiles overlap by up to half in a small image, and leave gaps in a large one."""
    count = min(_MOST_TILES_ACROSS, 2 * side_pixels // TILE_PIXELS - 1)
    return np.linspace(0, side_pixels - TILE_PIXELS, count).round().astype(np.intp)


@cache
def _taper() -> Floats32:
    """Returns a Hann window, without which a tile's own edges would pass for sharp detail."""
    window = np.hanning(TILE_PIXELS + 2)[1:-1]
    return np.outer(window, window).astype(np.float32)


@cache
def _bands() -> list[tuple[NDArray[np.intp], Floats32]]:
    """Returns each band's frequencies, and a matrix that averages them into each direction."""
    across, down = np.meshgrid(np.fft.rfftfreq(TILE_PIXELS), np.fft.fftfreq(TILE_PIXELS))
    cycles, angles = np.hypot(across, down).ravel() * TILE_PIXELS, np.arctan2(down, across).ravel()
    in_direction = np.cos(angles[:, None] - np.arange(_DIRECTIONS) * np.pi / _DIRECTIONS) ** 16
    bands = []
    for lowest, end in pairwise(_BAND_EDGES_CYCLES_PER_TILE):
        band = np.flatnonzero((lowest <= cycles) & (cycles < end))
        weights = in_direction[band] / in_direction[band].sum(axis=0)
        bands.append((band, weights.astype(np.float32)))
    return bands
