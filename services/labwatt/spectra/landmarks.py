"""Measures how far a spectrum's masses are off, against the patterns of peaks in training.

A fault of calibration moves every peak by about the same share of its mass, whereas another strain
moves only a few. Masses are therefore compared as logarithms, in parts per million (ppm). Each
organism has its own pattern: among the pooled peaks of many, a spectrum would fit at any shift.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from labwatt.core.arrays import Floats
from labwatt.spectra.recipe import ProcessedSpectrum

_STEP_PPM = 100
_WIDEST_SHIFT_PPM = 20_000
# One peak's mass scatters by about this much between two linear-mode spectra.
_SCATTER_PPM = 300
_NEARNESS = np.exp(-0.5 * (np.arange(-5, 6) * _STEP_PPM / _SCATTER_PPM) ** 2)
# The margin keeps one pattern's votes from being smoothed into the next one's.
_UNSHIFTED_STEP = _WIDEST_SHIFT_PPM // _STEP_PPM + len(_NEARNESS)
_STEP_COUNT = 2 * _UNSHIFTED_STEP + 1
# By chance, up to 8 of 50 peaks meet another organism's at some shift.
_LEAST_SHARED_PEAKS = 11
# A spectrum that shares fewer than this with every pattern starts a new one.
_LEAST_SHARED_TO_JOIN = 14
# With fewer, a pattern's own calibration could not be trusted.
_FEWEST_SPECTRA_OF_PATTERN = 3
_MOST_CANDIDATES, _MOST_PATTERNS = 600, 200


class PatternFit(NamedTuple):
    """The pattern that a spectrum fits best, and the shift at which it does."""

    pattern: int
    shift_ppm: float
    # The number of peaks that meet the pattern's. One that is a little off counts for less.
    shared_peaks: float


class Landmarks:
    """Patterns, each of which is the masses of the tallest peaks of one kind of spectrum."""

    def __init__(self, patterns: Sequence[Sequence[float] | Floats]) -> None:
        self._pattern_count = len(patterns)
        positions = _ppm(np.concatenate([[], *patterns]))
        order = np.argsort(positions)
        self._positions_ppm = positions[order]
        self._owners = np.repeat(np.arange(len(patterns)), [len(p) for p in patterns])[order]

    def fit(self, spectrum: ProcessedSpectrum) -> PatternFit | None:
        """Returns the best fit at any shift, or None if the spectrum is like no pattern."""
        peaks_ppm = _ppm(spectrum.strongest_peak_masses())
        starts = np.searchsorted(self._positions_ppm, peaks_ppm - _WIDEST_SHIFT_PPM)
        counts = np.searchsorted(self._positions_ppm, peaks_ppm + _WIDEST_SHIFT_PPM) - starts
        if not counts.any():
            return None
        # Each landmark within reach of a peak votes for its pattern, at the shift between the two.
        ends = np.cumsum(counts)
        nearby = np.arange(ends[-1]) + np.repeat(starts - (ends - counts), counts)
        shifts_ppm = np.repeat(peaks_ppm, counts) - self._positions_ppm[nearby]
        steps = np.rint(shifts_ppm / _STEP_PPM).astype(np.intp) + _UNSHIFTED_STEP
        cells = self._owners[nearby] * _STEP_COUNT + steps
        votes = np.bincount(cells, minlength=self._pattern_count * _STEP_COUNT)
        shared = np.correlate(votes.astype(np.float64), _NEARNESS, "same")
        best = int(shared.argmax())
        if shared[best] < _LEAST_SHARED_PEAKS:
            return None
        pattern, step = divmod(best, _STEP_COUNT)
        return PatternFit(pattern, (step - _UNSHIFTED_STEP) * _STEP_PPM, float(shared[best]))


def find_patterns(spectra: Sequence[ProcessedSpectrum]) -> list[Floats]:
    """Returns the commonest patterns, each moved to the median calibration of its spectra."""
    candidates: list[Floats] = []
    shifts_ppm: list[list[float]] = []
    landmarks = Landmarks(candidates)
    for spectrum in spectra:
        fit = landmarks.fit(spectrum)
        if fit and fit.shared_peaks >= _LEAST_SHARED_TO_JOIN:
            shifts_ppm[fit.pattern].append(fit.shift_ppm)
        elif len(candidates) < _MOST_CANDIDATES:
            candidates.append(np.sort(spectrum.strongest_peak_masses()))
            shifts_ppm.append([0])
            landmarks = Landmarks(candidates)
    commonest = sorted(zip(candidates, shifts_ppm, strict=True), key=lambda pair: -len(pair[1]))
    return [
        masses * np.exp(np.median(shifts) / 1e6)
        for masses, shifts in commonest[:_MOST_PATTERNS]
        if len(shifts) >= _FEWEST_SPECTRA_OF_PATTERN
    ]


def _ppm(masses: Floats) -> Floats:
    return 1e6 * np.log(masses)
