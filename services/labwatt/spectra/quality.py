"""The checks of a spectrum's signal, against limits that training's spectra set.

They say whether the measurement is sound. Whether the organism is one that the model knows is
another question, which the task's guard answers from the features.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from pydantic import PositiveFloat

from labwatt.core.record import Record
from labwatt.spectra.landmarks import Landmarks, find_patterns
from labwatt.spectra.recipe import ProcessedSpectrum, empty_spot, unsuitable

# The signal is the height of this peak, counted from the tallest, so that a few spikes are none.
_SIGNAL_PEAK_RANK = 10
# Noise alone gives 1.5 to 2.3.
_LEAST_SIGNAL_TO_NOISE = 3
# A limit starts from this quantile of training's spectra, so that a few bad ones do not set it.
_TAIL_SHARE = 0.02
_SIGNAL_MARGIN = 0.6
# Calibration moves the ends of the acquired range a little.
_RANGE_MARGIN = 0.02
_POINT_COUNT_MARGIN = 1.25
_USUAL_SHIFT_QUANTILE, _SHIFT_MARGIN = 0.9, 1.5
_ALWAYS_ALLOWED_SHIFT_PPM = 1000


class SpectrumLimits(Record):
    """What a spectrum must be like for a model's figures to hold. A bundle stores this."""

    takes_peak_lists: bool
    # A trace must cover this range, with a number of points between these two.
    first_mass_da: float
    last_mass_da: float
    fewest_points: int
    most_points: int
    least_signal_to_noise: float
    # The masses of the tallest peaks of each kind of spectrum, against which a shift is measured.
    peak_patterns_da: tuple[tuple[PositiveFloat, ...], ...]
    most_shift_ppm: float

    @classmethod
    def learn(cls, spectra: Sequence[ProcessedSpectrum]) -> "SpectrumLimits":
        """Sets the limits from spectra that pass `check_has_signal`: all traces, or all lists."""
        patterns = [tuple(masses.round(1).tolist()) for masses in find_patterns(spectra)]
        fits = map(Landmarks(patterns).fit, spectra)
        shifts_ppm = [abs(fit.shift_ppm) for fit in fits if fit]
        usual_shift_ppm = float(np.quantile(shifts_ppm or [0], _USUAL_SHIFT_QUANTILE))
        point_counts = [spectrum.point_count for spectrum in spectra]
        return cls(
            takes_peak_lists=spectra[0].is_peak_list,
            first_mass_da=_high([s.first_mass_da for s in spectra]) * (1 + _RANGE_MARGIN),
            last_mass_da=_low([s.last_mass_da for s in spectra]) * (1 - _RANGE_MARGIN),
            fewest_points=int(_low(point_counts) / _POINT_COUNT_MARGIN),
            most_points=int(_high(point_counts) * _POINT_COUNT_MARGIN),
            least_signal_to_noise=_low([signal_to_noise(s) for s in spectra]) * _SIGNAL_MARGIN,
            peak_patterns_da=tuple(patterns),
            most_shift_ppm=max(_ALWAYS_ALLOWED_SHIFT_PPM, usual_shift_ppm * _SHIFT_MARGIN),
        )

    def check(self, spectrum: ProcessedSpectrum) -> None:
        """Raises `Refusal` for a spectrum that is empty, noisy, cut short or miscalibrated."""
        if spectrum.is_peak_list != self.takes_peak_lists:
            wanted = "peak lists" if self.takes_peak_lists else "raw spectra"
            given = "a peak list" if spectrum.is_peak_list else "a raw trace"
            raise unsuitable(f"is {given}, but the model was trained on {wanted}", "send those")
        if not spectrum.is_peak_list:
            self._check_acquisition(spectrum)
        check_has_signal(spectrum)
        if (ratio := signal_to_noise(spectrum)) < self.least_signal_to_noise:
            raise unsuitable(
                f"is too noisy, with a signal of {ratio:.1f} times the noise where the model needs "
                f"{self.least_signal_to_noise:.1f}",
                "acquire more shots, or spot the isolate again",
            )
        self._check_calibration(spectrum)

    def _check_acquisition(self, spectrum: ProcessedSpectrum) -> None:
        first, last = spectrum.first_mass_da, spectrum.last_mass_da
        if first > self.first_mass_da or last < self.last_mass_da:
            raise unsuitable(
                f"covers only {first:,.0f} to {last:,.0f} Da, and the model needs "
                f"{self.first_mass_da:,.0f} to {self.last_mass_da:,.0f}",
                "acquire it with the method that was used for training",
            )
        if not self.fewest_points <= spectrum.point_count <= self.most_points:
            raise unsuitable(
                f"has {spectrum.point_count:,} points in the mass range, and the model needs "
                f"{self.fewest_points:,} to {self.most_points:,}",
                "acquire it at training's sampling rate, and export it without resampling",
            )

    def _check_calibration(self, spectrum: ProcessedSpectrum) -> None:
        fit = self._landmarks.fit(spectrum)
        if fit and abs(fit.shift_ppm) > self.most_shift_ppm:
            side = "above" if fit.shift_ppm > 0 else "below"
            raise unsuitable(
                f"has its peaks about {abs(fit.shift_ppm):,.0f} ppm {side} those of training, "
                f"where {self.most_shift_ppm:,.0f} is allowed",
                "calibrate the instrument, and acquire it again",
            )

    @cached_property
    def _landmarks(self) -> Landmarks:
        return Landmarks(self.peak_patterns_da)


def check_has_signal(spectrum: ProcessedSpectrum) -> None:
    """Raises `Refusal` for an empty spot. It needs no limits, so training can apply it first."""
    if len(spectrum.peak_masses) < _SIGNAL_PEAK_RANK:
        raise empty_spot()
    if not spectrum.is_peak_list and signal_to_noise(spectrum) < _LEAST_SIGNAL_TO_NOISE:
        raise empty_spot()


def signal_to_noise(spectrum: ProcessedSpectrum) -> float:
    """Returns the tenth tallest peak's height over the noise, or 0 if either is unknown."""
    if len(spectrum.peak_heights) < _SIGNAL_PEAK_RANK or not spectrum.noise:
        return 0.0
    return float(np.sort(spectrum.peak_heights)[-_SIGNAL_PEAK_RANK]) / spectrum.noise


def _low(values: Sequence[float]) -> float:
    return float(np.quantile(values, _TAIL_SHARE))


def _high(values: Sequence[float]) -> float:
    return float(np.quantile(values, 1 - _TAIL_SHARE))
