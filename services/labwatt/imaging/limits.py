"""The limits of image quality that training learns and a bundle stores."""

from typing import Literal, Protocol

from pydantic import PositiveInt

from labwatt.core.record import Record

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
    """The range of light, colour and detail in which a field is like the training fields.

    Each `least_` or `most_` limits the measurement of that name in an `Appearance` or its texture.
    """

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

    # These two give the range of an image's longer side.
    least_side_pixels: PositiveInt
    most_side_pixels: PositiveInt
    profile: tuple[float, ...]
    # Multiplying profiles by this matrix gives them unit covariance.
    whitening: tuple[tuple[float, ...], ...]


class QualityLimits(Protocol):
    """The part of a detector's description by which a field is accepted or refused."""

    @property
    def stain(self) -> Stain:
        """The limits of light, colour and detail."""

    @property
    def fault_limits(self) -> tuple[FaultLimit, ...] | None:
        """The limits learned from simulated faults, or None if the bundle has none."""
