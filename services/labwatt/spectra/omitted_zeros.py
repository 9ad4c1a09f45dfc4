"""Puts back the points that an export left out because their intensity was zero.

The recipe counts its windows in points, so it would treat such a spectrum differently from the
instrument's own file. A digitiser samples at equal times, and the time of flight goes nearly as the
square root of the mass. A gap therefore shows as a whole number of steps in that root.
"""

import numpy as np

from labwatt.spectra.spectrum import Spectrum, check_point_count

# Rounded masses put a gap a little off a whole number of steps. So does the calibration's curve,
# over a long gap.
_STEP_TOLERANCE = 0.2
_LEAST_SHARE_OF_WHOLE_GAPS = 0.9


def with_omitted_zeros(spectrum: Spectrum) -> Spectrum:
    """Returns the spectrum with a zero at each missing point, or as it is if none is missing."""
    roots = np.sqrt(spectrum.masses)
    gaps = np.diff(roots)
    if not len(gaps) or not 0 < 1.5 * gaps.min() < gaps.max():
        return spectrum
    steps = gaps / gaps[gaps < 1.5 * gaps.min()].mean()
    whole_steps = np.rint(steps)
    if np.mean(np.abs(steps - whole_steps) < _STEP_TOLERANCE) < _LEAST_SHARE_OF_WHOLE_GAPS:
        return spectrum  # It was resampled, for example to equal steps of mass.
    count = int(whole_steps.sum()) + 1
    check_point_count(count)
    positions = np.append(0, np.cumsum(whole_steps)).astype(np.intp)
    masses = np.interp(np.arange(count), positions, roots) ** 2
    masses[positions] = spectrum.masses
    intensities = np.zeros(count)
    intensities[positions] = spectrum.intensities
    return Spectrum(masses, intensities)
