"""How a field looks. "Nothing found" means something only in one that looks like training's."""

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from labwatt.bundle.image import Stain
from labwatt.evaluation.boxes import Floats
from labwatt.lab.refusal import Refusal, RefusalCode

_SAMPLED_PIXELS = 4000
_UNLIT_SHARE = 0.2  # of the brightest parts' light; darker pixels are the eyepiece's rim
_STAINED_SHARE = 0.05  # the darkest pixels show the stain
_HUE_DAMPING = 16  # grey levels added before taking ratios, which dark pixels would upset
_STAIN_WEIGHT = 1 / 3  # the darkest pixels vary with the field, three times as much as the rest
_EDGE_SHRINK, _CELL_SHRINK = 4, 16  # the scales at which these show most


@dataclass(frozen=True)
class Appearance:
    background: Floats  # the median red, green and blue
    stain: Floats  # the mean colour of the darkest lit pixels
    structure: float
    sharpness: float
    colourfulness: float

    @property
    def brightness(self) -> float:
        return float(self.background.mean())

    @property
    def focus(self) -> float:
        """Unlike sharpness, it does not fall when a field has few objects."""
        return self.sharpness / self.structure if self.structure else 0

    @property
    def hues(self) -> Floats:
        background, stain = _hues(np.stack([self.background, self.stain]))
        return np.concatenate([background, stain * _STAIN_WEIGHT])


def appearance_of(rgb: Image.Image) -> Appearance:
    spacing = max(1, round((rgb.width * rgb.height / _SAMPLED_PIXELS) ** 0.5))
    grid = -(-rgb.width // spacing), -(-rgb.height // spacing)
    sample = np.asarray(rgb.resize(grid, Image.Resampling.NEAREST), np.float32).reshape(-1, 3)
    light = sample.sum(axis=1)
    order = np.argsort(light, kind="stable")
    unlit = np.count_nonzero(light < _UNLIT_SHARE * light[order[-len(order) // 100]])
    lit = sample[order[unlit:]]
    background = np.median(lit, axis=0)
    brightness = max(float(background.mean()), 1)
    edges, cells = _detail_above_noise(rgb.convert("L"), (_EDGE_SHRINK, _CELL_SHRINK))
    return Appearance(
        background=background,
        stain=lit[: max(1, int(len(lit) * _STAINED_SHARE))].mean(axis=0),
        structure=cells / brightness,
        sharpness=edges / brightness,
        colourfulness=float(_hues(lit).std(axis=0).max()),
    )


def _hues(colours: Floats) -> Floats:
    """Log ratios of red and of blue to green, which exposure hardly changes."""
    logs = np.log(colours + _HUE_DAMPING)
    return np.asarray(logs[:, ::2] - logs[:, 1:2], np.float32)


def _detail_above_noise(grey: Image.Image, shrinks: tuple[int, ...]) -> list[float]:
    """A camera's noise would pass for focus. It falls in step with the shrinking."""
    halved = grey.reduce(2)
    noise, details = _detail(halved), []
    for shrink in shrinks:
        further = min(shrink // 2, halved.height // 4)
        power = _detail(halved.reduce(further)) ** 2 - (noise / further) ** 2
        details.append(math.sqrt(max(power, 0)))
    return details


def _detail(grey: Image.Image) -> float:
    """The root mean square of the second difference, to which uneven lighting adds nothing."""
    levels = np.asarray(grey, np.float32)
    bends = levels[:-2] + levels[2:] - 2 * levels[1:-1]
    return float(np.sqrt(np.square(bends).mean()))


def is_suitable(field: Appearance, stain: Stain) -> bool:
    return _problem(field, stain) is None


def screen(field: Appearance, stain: Stain) -> None:
    """Raises `Refusal` for a field in which the detector's figures would not hold."""
    if problem := _problem(field, stain):
        raise Refusal(RefusalCode.UNSUITABLE_IMAGE, "", f"The field {problem}.")


def _problem(field: Appearance, stain: Stain) -> str | None:
    if field.brightness < stain.least_brightness:
        return "is black or far too dark: check the lamp, the exposure and the bit depth"
    if field.structure < stain.least_structure:
        return "is blank: move to a stained part of the smear, and focus"
    if field.sharpness < stain.least_sharpness or field.focus < stain.least_focus:
        return "is far more blurred than the training fields: focus, or check the scale"
    if field.colourfulness < stain.least_colourfulness:
        return "has no colour, and the detector was trained on a stain: send it in colour"
    if np.linalg.norm(np.array(stain.palette) - field.hues, axis=1).min() > stain.tolerance:
        return "has colours far from the training stain: check the task and the white balance"
    return None
