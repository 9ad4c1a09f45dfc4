"""What a bundle records about an image task."""

from typing import Literal

from pydantic import PositiveFloat, PositiveInt

from labwatt.core.record import Record
from labwatt.imaging.limits import FaultLimit, Stain, UsualField

# The key, in a detector's `ModelCard.settings`, of the distance between its windows.
STEP_SETTING = "step_pixels"
# A caller may say that objects appear between these many times as large as in training.
MIN_SCALE, MAX_SCALE = 0.125, 8.0


class ImageSpec(Record):
    """The classes that a detector finds, and the images in which it can find them."""

    kind: Literal["image"] = "image"
    labels: tuple[str, ...]
    # The size of the commonest training image, upright.
    width_pixels: PositiveInt
    height_pixels: PositiveInt
    # The network sees images this many times smaller, and windows of this side in them.
    shrink: PositiveFloat
    window_pixels: PositiveInt
    stain: Stain
    # A bundle of format version 1 has none of these.
    usual_field: UsualField | None = None
    fault_limits: tuple[FaultLimit, ...] | None = None
    # The class that each label of the training annotations stood for, or None for background.
    class_by_label: dict[str, str | None] | None = None
    # The signatures of the training and validation fields, as `imaging/signature.py` packs them.
    trained_on: str | None = None

    @property
    def rows_per_specimen(self) -> None:
        """None, because a detector's input is one encoded image and has no rows."""
        return None

    def missing_checks(self) -> list[str]:
        """Names the checks that training again would add."""
        missing = []
        if self.stain.most_rim_share is None:
            missing.append("limits on how much of a field is dark or blanked out")
        if self.fault_limits is None:
            missing.append("limits on blur, magnification, noise and exposure")
        if self.usual_field is None:
            missing.append("a check for images at another resolution")
        if self.trained_on is None:
            missing.append("a way for `verify` to recognise its training fields")
        return missing
