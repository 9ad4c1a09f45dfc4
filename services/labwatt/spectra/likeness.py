"""Judges whether a spectrum shows an organism that training saw, and whether replicates agree.

A spectrum's pattern is its intensities in coarse bins, scaled to unit length. Training's patterns
lie near a few directions, and a spectrum's novelty is the share of its pattern outside them.
A mixture of two classes lies along those same directions, so it has a check of its own.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from pydantic import ConfigDict

from labwatt.core.arrays import Floats, Floats32, Integers, Matrix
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
# No mixture of two classes reaches this if their means have a cosine above 0.96. So the check
# leaves alone the classes of one species, between which an ordinary isolate may well lie.
_LOWEST_MIXTURE_LIMIT = 0.02
_MOST_EXCEPTIONS = 64


class SpectrumLikeness(Record):
    """What training's spectra were like as a whole. A bundle stores this."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    # A matrix of little-endian float32, with a row for each bin of a pattern.
    directions: bytes
    direction_count: int
    most_novelty: float
    # How far two replicates may differ, as 1 minus the cosine of their patterns.
    most_difference: float
    # A matrix of little-endian float32, with a row for each class: its mean pattern at unit length.
    class_patterns: bytes
    # The share of a pattern that a second class may explain, beyond what the nearest one does.
    most_second_class: float
    # A matrix like `class_patterns`, of training's patterns that exceed that limit but are pure.
    exceptions: bytes

    @classmethod
    def learn(cls, isolates: Sequence[Matrix], labels: Integers, groups: Integers) -> Self:
        """Learns from each isolate's patterns, its class and its group.

        The limits come from spectra that were held back with their whole group, since directions
        fit their own spectra far better than new ones.
        """
        patterns, sizes = np.vstack(isolates), list(map(len, isolates))
        labels = np.repeat(labels, sizes)
        folds = np.repeat(np.unique(groups, return_inverse=True)[1] % _FOLDS, sizes)
        count = min(_MOST_DIRECTIONS, len(patterns) // _SPECTRA_PER_DIRECTION)
        count = max(count, len(np.unique(labels)))
        novelty, second_class = np.empty((2, len(patterns)))
        for fold in np.unique(folds):
            held = folds == fold
            directions = main_directions(patterns[~held], count)
            _, novelty[held] = squared_lengths_and_outside(patterns[held], directions)
            means = _class_patterns(patterns[~held], labels[~held])
            second_class[held] = [_class_shares(each, means)[1] for each in patterns[held]]
        most_novelty = most_difference = _with_margin(_usual(novelty, labels))

        pairs = [differences(each)[np.triu_indices(len(each), 1)] for each in isolates]
        if max(sizes) > 1:
            most_difference = _with_margin(np.quantile(np.hstack(pairs), _USUAL_QUANTILE).item())
        directions, means = main_directions(patterns, count), _class_patterns(patterns, labels)
        most_second_class = _with_margin(_usual(second_class, labels), _LOWEST_MIXTURE_LIMIT)
        exceptions = _exceptions(patterns, means, most_second_class, most_novelty)
        return cls(
            directions=directions.astype("<f4").tobytes(),
            direction_count=directions.shape[1],
            most_novelty=most_novelty,
            most_difference=most_difference,
            class_patterns=means.astype("<f4").tobytes(),
            most_second_class=most_second_class,
            exceptions=exceptions.astype("<f4").tobytes(),
        )

    def is_familiar(self, patterns: Matrix) -> list[bool]:
        """Says for each pattern whether it is like training's."""
        _, novelty = squared_lengths_and_outside(patterns, self._directions)
        return [each <= self.most_novelty for each in novelty.tolist()]

    def is_mixed(self, patterns: Matrix) -> list[bool]:
        """Says for each pattern whether it lies further between two classes than training's did."""
        means = np.frombuffer(self.class_patterns, "<f4").reshape(-1, patterns.shape[1])
        exceptions = np.frombuffer(self.exceptions, "<f4").reshape(-1, patterns.shape[1])
        return [_is_mixed(each, means, self.most_second_class, exceptions) for each in patterns]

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


def _class_patterns(patterns: Matrix, labels: Integers) -> Matrix:
    """Returns the mean pattern of each class that is present, at unit length."""
    means = np.array([patterns[labels == label].mean(axis=0) for label in np.unique(labels)])
    return np.asarray(means / np.linalg.norm(means, axis=1, keepdims=True), np.float32)


def _class_shares(pattern: Floats32, means: Matrix) -> tuple[float, float]:
    """Returns the share of a squared pattern that its nearest class explains, and a second adds.

    The second class is whichever adds most in a positive amount.
    """
    cosines = np.vecdot(means, pattern).astype(np.float64)
    nearest = cosines.argmax()
    overlaps = np.vecdot(means, means[nearest]).astype(np.float64)
    # Only the part of a class that is at right angles to the nearest one explains anything new.
    beyond = np.maximum(cosines - overlaps * cosines[nearest], 0)
    added = np.max(beyond**2 / np.maximum(1 - overlaps**2, 1e-6))
    return float(cosines[nearest] ** 2), float(added)


def _is_mixed(pattern: Floats32, means: Matrix, limit: float, exceptions: Matrix) -> bool:
    """Says whether a second class adds more than the limit, and no exception explains as much."""
    first, second = _class_shares(pattern, means)
    if second <= limit:
        return False
    return bool(first + second > np.vecdot(exceptions, pattern).max(initial=0) ** 2)


def _exceptions(patterns: Matrix, means: Matrix, limit: float, most_novelty: float) -> Matrix:
    """Returns examples of training's patterns that would wrongly count as mixed.

    A species that is rare within its class sets no limit, and would otherwise always be refused.
    It has peaks of its own, whereas two classes explain nearly all of a contaminated spot.
    """
    chosen: list[int] = []
    for row, pattern in enumerate(patterns):
        has_own_peaks = 1 - sum(_class_shares(pattern, means)) > most_novelty
        if has_own_peaks and _is_mixed(pattern, means, limit, patterns[chosen]):
            chosen.append(row)
            if len(chosen) == _MOST_EXCEPTIONS:
                break
    return patterns[chosen]


def _usual(shares: Floats, labels: Integers) -> float:
    """Returns the share that few of training's spectra exceed, as a whole or in any class."""
    quantiles = [np.quantile(shares, _USUAL_QUANTILE)]
    for label in np.unique(labels):
        quantiles.append(np.quantile(shares[labels == label], _CLASS_QUANTILE))
    return float(max(quantiles))


def _with_margin(share: float, lowest: float = _LOWEST_LIMIT) -> float:
    """Doubles a share, but takes it no more than a quarter of the way to 1."""
    return max(lowest, min(2 * share, share + (1 - share) / 4))
