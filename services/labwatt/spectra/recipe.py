"""The preprocessing of the DRIAMS data set (Weis and colleagues, 2022), from a raw spectrum."""

from dataclasses import dataclass

import numpy as np

from labwatt.core.arrays import Floats
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.spectra.omitted_zeros import with_omitted_zeros
from labwatt.spectra.signal import find_peaks, robust_deviation, smooth, without_baseline
from labwatt.spectra.spectrum import Spectrum

LOWEST_MASS_DA, HIGHEST_MASS_DA = 2_000, 20_000
BIN_WIDTH_DA = 3
BIN_COUNT = (HIGHEST_MASS_DA - LOWEST_MASS_DA) // BIN_WIDTH_DA

# DRIAMS's script removes the baseline twice.
_BASELINE_WIDTHS_POINTS = (20, 100)
# Rounding leaves less than this share of a trace that is all baseline.
_ROUNDING = 1e-12
_LEAST_PEAK_TO_NOISE = 2
_FEWEST_POINTS = 2 * max(_BASELINE_WIDTHS_POINTS) + 1
_STRONGEST_PEAK_COUNT = 50


@dataclass(frozen=True, eq=False)
class ProcessedSpectrum:
    """What the features and the checks need of a spectrum. It takes about 50 kB."""

    # The summed intensity in each 3 Da from 2,000 to 20,000. A peak list has none.
    bins: Floats | None
    # The peaks in that range, in order of mass.
    peak_masses: Floats
    peak_heights: Floats
    # The deviation of single points from the smoothed trace, in the heights' unit. A list has 0.
    noise: float
    # The span of the points in that range, and their number.
    first_mass_da: float
    last_mass_da: float
    point_count: int

    @property
    def is_peak_list(self) -> bool:
        return self.bins is None

    def strongest_peak_masses(self) -> Floats:
        """Returns the masses of the 50 tallest peaks, tallest first."""
        order = np.argsort(-self.peak_heights, kind="stable")
        return self.peak_masses[order[:_STRONGEST_PEAK_COUNT]]


def preprocess(spectrum: Spectrum) -> ProcessedSpectrum:
    """Returns a spectrum's bins and peaks, or raises `Refusal` if it has nothing to process."""
    if not spectrum.intensities.any():
        raise empty_spot()
    return _of_peak_list(spectrum) if spectrum.is_peak_list else _of_trace(spectrum)


def _of_trace(spectrum: Spectrum) -> ProcessedSpectrum:
    spectrum = with_omitted_zeros(spectrum)
    kept = _mass_range(spectrum.masses, _FEWEST_POINTS)
    roots = np.sqrt(spectrum.intensities)
    smoothed = smooth(roots)
    residuals = roots[kept] - smoothed[kept]
    heights = without_baseline(smoothed, _BASELINE_WIDTHS_POINTS)
    # The recipe normalises before it trims, so the area includes what lies outside the range.
    area = float(np.trapezoid(heights, spectrum.masses))
    if not (area > 0 and heights.max() > _ROUNDING * smoothed.max()):
        raise empty_spot()
    masses, heights = spectrum.masses[kept], heights[kept]
    # Peaks are picked before dividing, or the rounding of the masses could decide a tie.
    peaks = find_peaks(heights, _LEAST_PEAK_TO_NOISE * robust_deviation(heights))
    return ProcessedSpectrum(
        bins=sum_in_bins(masses, heights, BIN_WIDTH_DA) / area,
        peak_masses=masses[peaks],
        peak_heights=heights[peaks] / area,
        noise=float(np.sqrt(np.mean(residuals**2))) / area,
        first_mass_da=float(masses[0]),
        last_mass_da=float(masses[-1]),
        point_count=len(masses),
    )


def _of_peak_list(spectrum: Spectrum) -> ProcessedSpectrum:
    """Keeps the listed peaks as they are, since there is no trace to smooth."""
    is_peak = spectrum.intensities > 0
    masses, heights = spectrum.masses[is_peak], spectrum.intensities[is_peak]
    kept = _mass_range(masses, 1)
    masses, heights = masses[kept], heights[kept]
    first, last = float(masses[0]), float(masses[-1])
    return ProcessedSpectrum(None, masses, heights, 0.0, first, last, len(masses))


def _mass_range(masses: Floats, fewest_points: int) -> slice:
    """Returns the points from 2,000 to 20,000 Da, or raises `Refusal` if there are too few."""
    start = int(np.searchsorted(masses, LOWEST_MASS_DA))
    stop = int(np.searchsorted(masses, HIGHEST_MASS_DA, "right"))
    if stop - start < fewest_points:
        raise unsuitable(
            f"has only {stop - start} points from {LOWEST_MASS_DA:,} to {HIGHEST_MASS_DA:,} Da",
            "acquire it over that range",
        )
    return slice(start, stop)


def sum_in_bins(masses: Floats, values: Floats, width_da: int) -> Floats:
    """Adds up the values of masses within the range. A bin includes its lower edge."""
    count = (HIGHEST_MASS_DA - LOWEST_MASS_DA) // width_da
    numbers = ((masses - LOWEST_MASS_DA) / width_da).astype(np.intp)
    return np.asarray(np.bincount(np.minimum(numbers, count - 1), values, count), np.float64)


def empty_spot() -> Refusal:
    """Returns the refusal of a spectrum that shows no sample."""
    return unsuitable("has no clear peaks, as from an empty spot", "spot the isolate again")


def unsuitable(problem: str, remedy: str) -> Refusal:
    """Returns the refusal of a poor spectrum. `problem` follows the words "The spectrum"."""
    return Refusal(RefusalCode.UNSUITABLE_SPECTRUM, "", f"The spectrum {problem}: {remedy}.")
