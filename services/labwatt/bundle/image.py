"""What a bundle records about an image task."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from labwatt.record import Record

# The key, in a detector's `ModelCard.settings`, of the distance between its windows.
STEP_SETTING = "step_pixels"


class Stain(Record):
    """What the training fields looked like, loosely enough to admit others of their kind."""

    least_brightness: float
    least_structure: float
    least_sharpness: float
    least_focus: float
    least_colourfulness: float
    # The hues of typical fields, and how far from the nearest of them a field may lie.
    palette: tuple[tuple[float, ...], ...]
    tolerance: float


class ImageSpec(Record):
    kind: Literal["image"] = "image"
    labels: tuple[str, ...]
    # Of the commonest training image, upright.
    width_pixels: PositiveInt
    height_pixels: PositiveInt
    # The network sees images this many times smaller, and windows of this side in them.
    shrink: PositiveFloat
    window_pixels: PositiveInt
    stain: Stain
