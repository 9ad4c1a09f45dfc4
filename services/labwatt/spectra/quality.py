"""The checks of a spectrum's signal, against limits that training's spectra set.

They say whether the measurement is sound. Whether the organism is one that the model knows is
another question, which the task's guard answers from the features.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from pydantic import model_validator

from labwatt.core.record import Record
from labwatt.spectra.landmarks import Landmarks
from labwatt.spectra.recipe import ProcessedSpectrum, empty_spot, unsuitable

# The signal is the height of this peak, counted from the tallest, so that a few spikes are none.
_SIGNAL_PEAK_RANK = 10
# Noise alone reaches about 2.
_LEAST_SIGNAL_TO_NOISE = 3
# A limit starts from this quantile of training's spectra, so that a few bad ones do not set it.
_TAIL_SHARE = 0.02
_SIGNAL_MARGIN = 0.6
# Calibration moves the ends of the acquired range a little.
_RANGE_MARGIN = 0.02
_POINT_COUNT_MARGIN = 1.25
_SHIFT_MARGIN = 1.5
_ALWAYS_ALLOWED_SHIFT_PPM = 1000
# Peaks also meet landmarks by chance, so a shifted fit must be clearly the better one.
_LEAST_GAIN_BY_SHIFT = 1.2
_MATCH_MARGIN = 0.7


class SpectrumLimits(Record):
    """What a spectrum must be like for a model's figures to hold. A bundle stores this."""

    takes_peak_lists: bool
    # A trace must cover this range, with a number of points between these two.
    first_mass_da: float
    last_mass_da: float
    fewest_points: int
    most_points: int
    least_signal_to_noise: float
    landmark_masses_da: tuple[float, ...]
    landmark_weights: tuple[float, ...]
    most_shift_ppm: float
    # A spectrum that fits the landmarks worse than this at every shift is of another organism.
    least_match: float

    @model_validator(mode="after")
    def _check_landmarks(self) -> "SpectrumLimits":
        if len(self.landmark_masses_da) != len(self.landmark_weights):
            raise ValueError("each landmark needs one weight")
        return self

    @classmethod
    def learn(cls, spectra: Sequence[ProcessedSpectrum]) -> "SpectrumLimits":
        """Sets the limits from spectra that pass `check_has_signal`: all traces, or all lists."""
        landmarks = Landmarks.of(spectra)
        shifts_ppm, best_matches = [], []
        for spectrum in spectra:
            shifts, matches = landmarks.matches(spectrum)
            shifts_ppm.append(abs(shifts[matches.argmax()]))
            best_matches.append(matches.max())
        point_counts = [spectrum.point_count for spectrum in spectra]
        return cls(
            takes_peak_lists=spectra[0].is_peak_list,
            first_mass_da=_high([s.first_mass_da for s in spectra]) * (1 + _RANGE_MARGIN),
            last_mass_da=_low([s.last_mass_da for s in spectra]) * (1 - _RANGE_MARGIN),
            fewest_points=int(_low(point_counts) / _POINT_COUNT_MARGIN),
            most_points=int(_high(point_counts) * _POINT_COUNT_MARGIN),
            least_signal_to_noise=_low([signal_to_noise(s) for s in spectra]) * _SIGNAL_MARGIN,
            landmark_masses_da=tuple(landmarks.masses.round(2).tolist()),
            landmark_weights=tuple(landmarks.weights.round(3).tolist()),
            most_shift_ppm=max(
                _ALWAYS_ALLOWED_SHIFT_PPM, float(np.quantile(shifts_ppm, 0.9)) * _SHIFT_MARGIN
            ),
            least_match=_low(best_matches) * _MATCH_MARGIN,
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
        shifts_ppm, matches = self._landmarks.matches(spectrum)
        best = matches.argmax()
        is_convincing = matches[best] >= max(
            self.least_match, _LEAST_GAIN_BY_SHIFT * matches[len(matches) // 2]
        )
        if is_convincing and abs(shifts_ppm[best]) > self.most_shift_ppm:
            side = "above" if shifts_ppm[best] > 0 else "below"
            raise unsuitable(
                f"has its peaks about {abs(shifts_ppm[best]):,.0f} ppm {side} those of training, "
                f"where {self.most_shift_ppm:,.0f} is allowed",
                "calibrate the instrument, and acquire it again",
            )

    @cached_property
    def _landmarks(self) -> Landmarks:
        return Landmarks(np.array(self.landmark_masses_da), np.array(self.landmark_weights))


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
