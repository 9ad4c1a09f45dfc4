"""What a bundle records about an image task."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from labwatt.core.record import Record

# The key, in a detector's `ModelCard.settings`, of the distance between its windows.
STEP_SETTING = "step_pixels"

FaultName = Literal[
    "blurred",
    "partly blurred",
    "shaken",
    "magnified less",
    "magnified more",
    "noisy",
    "faded",
    "overexposed",
    "overcompressed",
]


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
    # A bundle of format version 1 has none of these four.
    most_rim_share: float | None = None
    most_void_share: float | None = None
    least_contrast: float | None = None
    least_fine_detail: float | None = None


class FaultLimit(Record):
    """A linear boundary between the training fields and copies of them that a fault spoiled.

    A field is refused if its `Appearance.profile`, multiplied by `weights`, is below `least`.
    """

    fault: FaultName
    weights: tuple[float, ...]
    least: float


class UsualField(Record):
    """The sizes of the training images, and the mean and spread of their `Appearance.profile`."""

    # Of an image's longer side.
    least_side_pixels: PositiveInt
    most_side_pixels: PositiveInt
    profile: tuple[float, ...]
    # Multiplying profiles by this matrix gives them unit covariance.
    whitening: tuple[tuple[float, ...], ...]


class ImageSpec(Record):
    """The classes that a detector finds, and the images in which it can find them."""

    kind: Literal["image"] = "image"
    labels: tuple[str, ...]
    # Of the commonest training image, upright.
    width_pixels: PositiveInt
    height_pixels: PositiveInt
    # The network sees images this many times smaller, and windows of this side in them.
    shrink: PositiveFloat
    window_pixels: PositiveInt
    stain: Stain
    # A bundle of format version 1 has neither of these.
    usual_field: UsualField | None = None
    fault_limits: tuple[FaultLimit, ...] | None = None

    def missing_checks(self) -> list[str]:
        """Names the checks that training again would add."""
        missing = []
        if self.stain.most_rim_share is None:
            missing.append("limits on how much of a field is dark or blanked out")
        if self.fault_limits is None:
            missing.append("limits on blur, magnification, noise and exposure")
        if self.usual_field is None:
            missing.append("a check for images at another resolution")
        return missing
