"""Judges whether a spectrum shows an organism that training saw, and whether replicates agree.

A spectrum's pattern is its intensities in coarse bins, scaled to unit length. Training's patterns
lie near a few directions, and a spectrum's novelty is the share of its pattern outside them.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import ConfigDict

from labwatt.core.arrays import Floats, Integers, Matrix
from labwatt.core.record import Record
from labwatt.lab.guard.likeness import main_directions, squared_lengths_and_outside
from labwatt.spectra.features import FeatureSet
from labwatt.spectra.recipe import ProcessedSpectrum

# Bins of 12 Da hardly feel the ordinary scatter of calibration, and keep the bundle small.
_BINS_JOINED = 4
_MOST_DIRECTIONS = 32
_SPECTRA_PER_DIRECTION = 4
_FOLDS = 5
# A limit starts from this quantile, so that a few contaminated spots in training do not set it.
_USUAL_QUANTILE = 0.98
# A rare class may look unlike the rest, so the limit also starts from this quantile of each.
_CLASS_QUANTILE = 0.9
# Training may all be from one day, which shows too little of how good spectra vary.
_LOWEST_LIMIT = 0.1


class SpectrumLikeness(Record):
    """What training's spectra were like as a whole. A bundle stores this."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    # A matrix of little-endian float32, with a row for each bin of a pattern.
    directions: bytes
    direction_count: int
    most_novelty: float
    # How far two replicates may differ, as 1 minus the cosine of their patterns.
    most_difference: float

    @classmethod
    def learn(cls, isolates: Sequence[Matrix], labels: Integers, groups: Integers) -> Self:
        """Learns from each isolate's patterns, its class and its group.

        The limit comes from spectra that were held back with their whole group, since directions
        fit their own spectra far better than new ones.
        """
        patterns, sizes = np.vstack(isolates), list(map(len, isolates))
        labels = np.repeat(labels, sizes)
        folds = np.repeat(np.unique(groups, return_inverse=True)[1] % _FOLDS, sizes)
        count = min(_MOST_DIRECTIONS, len(patterns) // _SPECTRA_PER_DIRECTION)
        count = max(count, len(np.unique(labels)))
        novelty = np.empty(len(patterns))
        for fold in np.unique(folds):
            directions = main_directions(patterns[folds != fold], count)
            _, novelty[folds == fold] = squared_lengths_and_outside(
                patterns[folds == fold], directions
            )
        usual = [np.quantile(novelty, _USUAL_QUANTILE)]
        for label in np.unique(labels):
            usual.append(np.quantile(novelty[labels == label], _CLASS_QUANTILE))
        most_novelty = most_difference = _with_margin(float(max(usual)))

        pairs = [differences(each)[np.triu_indices(len(each), 1)] for each in isolates]
        if max(sizes) > 1:
            most_difference = _with_margin(np.quantile(np.hstack(pairs), _USUAL_QUANTILE).item())
        directions = main_directions(patterns, count)
        return cls(
            directions=directions.astype("<f4").tobytes(),
            direction_count=directions.shape[1],
            most_novelty=most_novelty,
            most_difference=most_difference,
        )

    def is_familiar(self, patterns: Matrix) -> list[bool]:
        """Says for each pattern whether it is like training's."""
        _, novelty = squared_lengths_and_outside(patterns, self._directions)
        return [each <= self.most_novelty for each in novelty.tolist()]

    @cached_property
    def _directions(self) -> Matrix:
        return np.frombuffer(self.directions, "<f4").reshape(-1, self.direction_count)


def patterns_of(spectra: Sequence[ProcessedSpectrum]) -> Matrix:
    """Returns a row of unit length for each spectrum. That of a peak list marks its peaks."""
    rows = []
    for spectrum in spectra:
        if spectrum.bins is None:
            rows.append(FeatureSet.PEAKS.row(spectrum))
        else:
            rows.append(spectrum.bins.reshape(-1, _BINS_JOINED).sum(axis=1))
    patterns = np.array(rows, np.float64)
    return np.asarray(patterns / np.linalg.norm(patterns, axis=1, keepdims=True), np.float32)


def differences(patterns: Matrix) -> Floats:
    """Returns 1 minus the cosine of every pair of patterns."""
    rows = patterns.astype(np.float64)
    return np.asarray(1 - np.vecdot(rows[:, np.newaxis], rows))


def _with_margin(share: float) -> float:
    """Doubles a share, but takes it no more than a quarter of the way to 1."""
    return max(_LOWEST_LIMIT, min(2 * share, share + (1 - share) / 4))
