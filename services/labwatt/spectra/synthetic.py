"""Made-up spectra for the demo and for tests. They look like a bacterium's, but are of none."""

from dataclasses import dataclass

import numpy as np

from labwatt.core.arrays import Floats
from labwatt.spectra.spectrum import Spectrum

# A linear-mode instrument's timing, and its calibration: time = offset + slope × √mass.
DELAY_NS, STEP_NS, POINT_COUNT = 19_500, 2, 21_000
OFFSET_NS, SLOPE_NS = 450.0, 430.0
_MASSES = ((DELAY_NS + STEP_NS * np.arange(POINT_COUNT) - OFFSET_NS) / SLOPE_NS) ** 2
_PROTEIN_COUNT = 70
_PEAK_WIDTH_POINTS = 6
_PEAK_POINTS = np.arange(-5 * _PEAK_WIDTH_POINTS, 5 * _PEAK_WIDTH_POINTS + 1)
_PEAK_SHAPE = np.exp(-0.5 * (_PEAK_POINTS / _PEAK_WIDTH_POINTS) ** 2)
_CALIBRATION_SCATTER_PPM = 150


@dataclass(frozen=True, eq=False)
class Organism:
    """A made-up organism, as the masses of its proteins and the heights of their peaks."""

    masses: Floats
    heights: Floats

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Organism":
        """Returns a new species."""
        masses = np.exp(rng.uniform(np.log(2_100), np.log(13_000), _PROTEIN_COUNT))
        return cls(masses, rng.lognormal(np.log(1_500), 0.9, _PROTEIN_COUNT))

    def with_marker(self, mass_da: float, height: float = 5_000) -> "Organism":
        """Returns the organism with one more peak, such as a resistant lineage might have."""
        return Organism(np.append(self.masses, mass_da), np.append(self.heights, height))

    def isolate(self, rng: np.random.Generator) -> "Organism":
        """Returns one isolate, whose own heights make its replicates resemble each other."""
        return Organism(self.masses, self.heights * rng.lognormal(0, 0.35, len(self.heights)))

    def measure(
        self, rng: np.random.Generator, *, amount: float = 1, shift_ppm: float = 0
    ) -> Spectrum:
        """Returns one replicate. An `amount` of 0 is an empty spot, and 0.1 a noisy one."""
        shift = (shift_ppm + rng.normal(0, _CALIBRATION_SCATTER_PPM)) / 1e6
        heights = amount * self.heights * rng.lognormal(0, 0.12, len(self.heights))
        lines, _ = np.histogram(
            self.masses * (1 + shift), np.append(_MASSES, np.inf), weights=heights
        )
        baseline = 40 + 1_500 * np.exp(-_MASSES / 3_000)
        expected = baseline + np.convolve(np.maximum(lines, 0), _PEAK_SHAPE, "same")
        # Each ion gives the detector several counts.
        return Spectrum.of(_MASSES, 4 * rng.poisson(expected / 4))
