"""A spectrum as an instrument measured it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from labwatt.core.arrays import Floats
from labwatt.lab.refusal import Refusal, RefusalCode

# A linear-mode spectrum has about 21,000 points, and one from a reflector 100,000 or more.
MOST_POINTS = 500_000
# No instrument comes near this, and sums and squares of smaller numbers cannot overflow.
_LARGEST_VALUE = 1e30


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Raw intensities by mass. Build one with `of`, which checks the arrays."""

    # Each point's m/z, in ascending order. MALDI's ions mostly have one charge, so this is in Da.
    masses: Floats
    intensities: Floats
    # Whether the points are peaks that other software picked, rather than the detector's trace.
    is_peak_list: bool = False

    @classmethod
    def of(
        cls, masses: ArrayLike, intensities: ArrayLike, is_peak_list: bool = False
    ) -> "Spectrum":
        """Returns the spectrum in order of mass, or raises `Refusal` if the arrays cannot be one.

        A negative intensity becomes 0, since digitisers write a few.
        """
        masses, intensities = np.asarray(masses), np.asarray(intensities)
        if masses.ndim != 1 or masses.shape != intensities.shape:
            raise unreadable(f"has {masses.size:,} masses but {intensities.size:,} intensities")
        check_point_count(len(masses))
        # A damaged file may hold a signalling NaN, which would otherwise print a warning.
        with np.errstate(invalid="ignore"):
            masses = masses.astype(np.float64, copy=False)
            intensities = intensities.astype(np.float64, copy=False)
        # The least and the greatest are NaN if any value is.
        if not 0 <= masses.min(initial=0) <= masses.max(initial=0) < _LARGEST_VALUE:
            raise unreadable("has a mass that is negative, missing or infinite")
        least = intensities.min(initial=0)
        if not -_LARGEST_VALUE < least <= intensities.max(initial=0) < _LARGEST_VALUE:
            raise unreadable("has an intensity that is missing or infinite")
        if not (masses[1:] > masses[:-1]).all():
            order = np.argsort(masses)
            masses, intensities = masses[order], intensities[order]
            if not is_peak_list and (masses[1:] == masses[:-1]).any():
                raise unreadable(
                    "repeats a mass",
                    "export one spectrum to a file, with mass first and at least three decimals",
                )
        return cls(masses, np.maximum(intensities, 0) if least < 0 else intensities, is_peak_list)


def check_point_count(count: int) -> None:
    """Raises `Refusal` if a spectrum has more points than are ever processed."""
    if count > MOST_POINTS:
        message = f"The spectrum has more than {MOST_POINTS:,} points: acquire it in linear mode."
        raise Refusal(RefusalCode.TOO_LARGE, "", message)


def unreadable(problem: str, remedy: str = "copy or export it again") -> Refusal:
    """Returns the refusal of a damaged spectrum. `problem` follows the words "The spectrum"."""
    return Refusal(RefusalCode.UNREADABLE_SPECTRUM, "", f"The spectrum {problem}: {remedy}.")
