"""The two ways of turning a preprocessed spectrum into a model's row."""

from enum import StrEnum, auto

import numpy as np

from labwatt.core.arrays import Floats32, Integers
from labwatt.spectra.recipe import (
    BIN_WIDTH_DA,
    HIGHEST_MASS_DA,
    LOWEST_MASS_DA,
    ProcessedSpectrum,
    sum_in_bins,
    unsuitable,
)

_PEAK_BIN_WIDTH_DA = 10


class FeatureSet(StrEnum):
    """What a model's columns hold."""

    # The summed intensity in each 3 Da, as in DRIAMS.
    BINS = auto()
    # Whether one of the 50 tallest peaks lies in each 10 Da, as in the MRSA study.
    PEAKS = auto()

    @property
    def width_da(self) -> int:
        return BIN_WIDTH_DA if self is FeatureSet.BINS else _PEAK_BIN_WIDTH_DA

    def lower_edges_da(self) -> Integers:
        """Returns the mass at which each column begins."""
        return np.arange(LOWEST_MASS_DA, HIGHEST_MASS_DA, self.width_da)

    def row(self, spectrum: ProcessedSpectrum) -> Floats32:
        """Returns a spectrum's features. Raises `Refusal` if asked for the bins of a peak list."""
        if self is FeatureSet.PEAKS:
            masses = spectrum.strongest_peak_masses()
            counts = sum_in_bins(masses, np.ones(len(masses)), self.width_da)
            return (counts > 0).astype(np.float32)
        if spectrum.bins is None:
            raise unsuitable("is a peak list, which has no bins", "send the raw spectrum")
        return spectrum.bins.astype(np.float32)
