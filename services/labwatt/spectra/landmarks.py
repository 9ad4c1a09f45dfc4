"""Measures how far a spectrum's masses are off, against the peaks that recur in training.

A fault of calibration moves every peak by about the same share of its mass, whereas another strain
moves only a few. Masses are therefore compared as logarithms, in parts per million (ppm).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from labwatt.core.arrays import Floats
from labwatt.spectra.recipe import HIGHEST_MASS_DA, LOWEST_MASS_DA, ProcessedSpectrum
from labwatt.spectra.signal import find_peaks

_STEP_PPM = 50
_WIDEST_SHIFT_PPM = 30_000
_SHIFTS_PPM = np.arange(-_WIDEST_SHIFT_PPM, _WIDEST_SHIFT_PPM + 1, _STEP_PPM)
# One peak's mass scatters by about this much between well calibrated linear-mode spectra.
_SCATTER_PPM = 300
_NEARNESS = np.exp(-0.5 * (np.arange(-1000, 1001, _STEP_PPM) / _SCATTER_PPM) ** 2)
_MOST_LANDMARKS = 400


@dataclass(frozen=True, eq=False)
class Landmarks:
    """The masses at which training's spectra often have one of their tallest peaks."""

    masses: Floats
    # The root of the share of spectra that have each, so that a rare organism's peaks still count.
    weights: Floats

    @classmethod
    def of(cls, spectra: Sequence[ProcessedSpectrum]) -> "Landmarks":
        """Finds the commonest peaks of these spectra."""
        masses = np.concatenate([spectrum.strongest_peak_masses() for spectrum in spectra])
        steps = np.rint(_ppm(masses) / _STEP_PPM).astype(np.intp)
        counts = np.bincount(steps, minlength=int(_ppm(np.array(HIGHEST_MASS_DA)) / _STEP_PPM))
        shares = np.convolve(counts, _NEARNESS, "same") / len(spectra)
        summits = find_peaks(shares, 0)
        commonest = np.sort(summits[np.argsort(-shares[summits], kind="stable")[:_MOST_LANDMARKS]])
        return cls(LOWEST_MASS_DA * np.exp(commonest * _STEP_PPM / 1e6), np.sqrt(shares[commonest]))

    def matches(self, spectrum: ProcessedSpectrum) -> tuple[Floats, Floats]:
        """Returns shifts in ppm, and how well the peaks fit if they are off by each of them."""
        offsets = _ppm(spectrum.strongest_peak_masses())[:, None] - _ppm(self.masses)
        peaks, landmarks = np.nonzero(np.abs(offsets) <= _WIDEST_SHIFT_PPM)
        steps = np.rint((offsets[peaks, landmarks] + _WIDEST_SHIFT_PPM) / _STEP_PPM)
        votes = np.bincount(steps.astype(np.intp), self.weights[landmarks], len(_SHIFTS_PPM))
        return _SHIFTS_PPM.astype(np.float64), np.convolve(
            np.asarray(votes, np.float64), _NEARNESS, "same"
        )


def _ppm(masses: Floats) -> Floats:
    return 1e6 * np.log(masses / LOWEST_MASS_DA)
