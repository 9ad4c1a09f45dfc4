"""Measures how a field looks: its light, colour and detail."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from labwatt.core.arrays import Flags, Floats32
from labwatt.imaging.texture import Texture, texture_of

_SAMPLED_PIXELS = 4000
# A pixel with less than this share of the brightest parts' light belongs to the eyepiece's rim.
_UNLIT_SHARE = 0.2
_DIM_SHARE = 0.5  # Reflections on the rim have less than this share of the background's light.
_STAINED_SHARE = 0.05  # This share of the pixels, the darkest, shows the stain's colour.
_HUE_DAMPING = 16  # These grey levels are added before taking ratios, which dark pixels upset.
_STAIN_WEIGHT = 1 / 3  # The stain's hue varies between fields three times as the background's does.
_EDGE_SHRINK, _CELL_SHRINK = 4, 16  # Edges and cells show most at these scales.
# Glare is this bright in every colour. It also outshines the background, as a pale slide does not.
_GLARE_LEVEL, _GLARE_RATIO = 235, 1.2
_CLIPPED_LEVEL = 253
_CLIPPING_WEIGHT = 4  # This puts the share of clipped samples on the scale of the log spectra.


@dataclass(frozen=True)
class Appearance:
    """The measurements by which a field is compared with the training fields."""

    background: Floats32  # This is the median red, green and blue.
    stain: Floats32  # This is the mean colour of the darkest lit pixels.
    # The detail at the scale of cells and at the scale of edges, relative to the brightness.
    structure: float
    sharpness: float
    # How much the hue varies across the field.
    colourfulness: float
    # The share of the image that is dark from its edge inwards, as around an eyepiece's circle.
    rim_share: float
    # The part of `structure` that is the rim's own edge.
    rim_structure: float
    # The share that is plain black, grey or white, as under glare or where data was lost.
    void_share: float
    # The share of lit samples that overexposure has clipped.
    clipped_share: float
    texture: Texture  # It is measured inside the rim.

    @property
    def brightness(self) -> float:
        """The background's mean level, from 0 to 255."""
        return float(self.background.mean())

    @property
    def focus(self) -> float:
        """Sharpness relative to structure. Unlike sharpness, it stays up with few objects."""
        return self.sharpness / self.structure if self.structure else 0

    @property
    def hues(self) -> Floats32:
        """The colours of the background and of the stain, whatever the exposure."""
        background, stain = _hues(np.stack([self.background, self.stain]))
        return np.concatenate([background, stain * _STAIN_WEIGHT])

    @property
    def profile(self) -> Floats32:
        """The vector that a `FaultLimit` weighs. Bundles store weights for it, so it is fixed."""
        return np.append(self.texture.spectra, np.float32(_CLIPPING_WEIGHT * self.clipped_share))


def appearance_of(rgb: Image.Image) -> Appearance:
    """Measures a field that has been shrunk to the network's scale."""
    spacing = max(1, round((rgb.width * rgb.height / _SAMPLED_PIXELS) ** 0.5))
    size = math.ceil(rgb.width / spacing), math.ceil(rgb.height / spacing)
    grid = np.asarray(rgb.resize(size, Image.Resampling.NEAREST), np.float32)
    sample = grid.reshape(-1, 3)
    light = sample.sum(axis=1)
    order = np.argsort(light, kind="stable")
    unlit = light < _UNLIT_SHARE * light[order[-len(order) // 100]]
    lit = sample[order[np.count_nonzero(unlit) :]]
    background = np.median(lit, axis=0)
    brightness = max(float(background.mean()), 1)
    halved = rgb.convert("L").reduce(2)
    edges, cells = _detail_above_noise(halved, (_EDGE_SHRINK, _CELL_SHRINK))
    dim = light < _DIM_SHARE * background.sum()
    rim = _rim(unlit.reshape(grid.shape[:2]), dim.reshape(grid.shape[:2]))
    return Appearance(
        background=background,
        stain=lit[: max(1, int(len(lit) * _STAINED_SHARE))].mean(axis=0),
        structure=cells / brightness,
        sharpness=edges / brightness,
        colourfulness=float(_hues(lit).std(axis=0).max()),
        rim_share=float(rim.mean()),
        rim_structure=_detail_on_rim(halved, rim) / brightness,
        void_share=_void_share(grid, brightness),
        clipped_share=float((lit >= _CLIPPED_LEVEL).mean()),
        texture=_inside(rim, texture_of(halved, brightness)),
    )


def _hues(colours: Floats32) -> Floats32:
    """Returns the log ratios of red and of blue to green, which exposure hardly changes."""
    logs = np.log(colours + _HUE_DAMPING)
    return np.asarray(logs[:, ::2] - logs[:, 1:2], np.float32)


def _rim(unlit: Flags, dim: Flags) -> Flags:
    """Finds the dim pixels that run inwards from an unlit left or right edge, as few nuclei do."""
    from_left = np.logical_and.accumulate(dim, axis=1) & unlit[:, :1]
    from_right = np.logical_and.accumulate(dim[:, ::-1], axis=1)[:, ::-1] & unlit[:, -1:]
    return from_left | from_right


def _detail_on_rim(halved: Image.Image, rim: Flags) -> float:
    """Returns the coarse detail that lies on the rim, as a root mean square over the image."""
    if not rim.any():
        return 0
    grey = halved.reduce(min(_CELL_SHRINK // 2, halved.height // 4))
    on_rim = np.asarray(Image.fromarray(rim).resize(grey.size))
    touching = on_rim[:-2] | on_rim[1:-1] | on_rim[2:]
    return float(np.sqrt(np.square(_second_differences(grey) * touching).mean()))


def _void_share(grid: Floats32, brightness: float) -> float:
    """Returns the share of samples that are glare, or exactly grey and equal to their neighbours.

    A camera's noise leaves few samples like that in a real field.
    """
    red, green, blue = np.moveaxis(grid, 2, 0)
    neutral = (red == green) & (green == blue)
    level = (red == np.roll(red, 1, axis=0)) & (red == np.roll(red, 1, axis=1))
    is_white = np.minimum(np.minimum(red, green), blue) >= _GLARE_LEVEL
    glare = is_white & (green > _GLARE_RATIO * brightness)
    return float((neutral & level | glare).mean())


def _inside(rim: Flags, texture: Texture) -> Texture:
    """Leaves out the tiles with a corner on the rim, whose edge would pass for sharp detail."""
    rows = (texture.corners[:, 1::2] * (rim.shape[0] - 1)).round().astype(int)
    columns = (texture.corners[:, ::2] * (rim.shape[1] - 1)).round().astype(int)
    return texture.of_tiles(~rim[rows[:, :, None], columns[:, None, :]].any(axis=(1, 2)))


def _detail_above_noise(halved: Image.Image, shrinks: tuple[int, ...]) -> list[float]:
    """Returns the detail that is left at each shrink, less the camera's noise.

    Noise would otherwise pass for focus. It falls in proportion to the shrinking.
    """
    noise, details = _detail(halved), []
    for shrink in shrinks:
        further = min(shrink // 2, halved.height // 4)
        power = _detail(halved.reduce(further)) ** 2 - (noise / further) ** 2
        details.append(math.sqrt(max(power, 0)))
    return details


def _detail(grey: Image.Image) -> float:
    """Returns the root mean square of the second difference, which ignores uneven lighting."""
    return float(np.sqrt(np.square(_second_differences(grey)).mean()))


def _second_differences(grey: Image.Image) -> Floats32:
    levels = np.asarray(grey, np.float32)
    return np.asarray(levels[:-2] + levels[2:] - 2 * levels[1:-1])
