"""How signs move: regularity, fluctuation, texture, correlation and spectrum.

A window is a column of an array: evenly spaced values, oldest first. Each step works on whole rows,
so one NumPy call serves every hour of every sign.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from labwatt.core.arrays import Flags, Floats, Indices
from labwatt.series.history import ratio

LEAST_POINTS = 8
LEVELS = 5
BOX_LENGTHS = (4, 6, 8, 12)
BANDS_HZ = {"low-frequency power": (0.04, 0.15), "high-frequency power": (0.15, 0.4)}
LEAST_SAMPLING_HZ = 0.8
SPECTRUM_SECONDS = 300
# A spread below this share of the values is rounding, not movement.
_FLAT = 1e-9
# Two points match for approximate entropy if they are within this many standard deviations.
_TOLERANCE = 0.2
# For a larger product of matrices, BLAS would wake threads that then spin, and waste CPU time.
_WINDOWS_PER_PRODUCT = 1600
_LEVEL_EDGES = np.arange(1, LEVELS) - LEVELS / 2 - _FLAT
_SQUARED_STEPS = np.subtract.outer(np.arange(LEVELS), np.arange(LEVELS)).ravel() ** 2.0
_LOG_LENGTHS = np.log(BOX_LENGTHS) - np.log(BOX_LENGTHS).mean()


@dataclass(frozen=True, slots=True)
class StandardWindows:
    """Windows that are scaled to a mean of 0 and a standard deviation of 1.

    Every measure of a window with too few points is NaN.
    """

    # These are 0 before a sign's first reading, and throughout a flat window.
    scores: Floats
    present: Flags
    # How many points each window has, or NaN if that is too few.
    points: Floats

    @classmethod
    def of(cls, values: Floats, points: Indices) -> "StandardWindows":
        """Scales the last `points` values of each column. Overwrites `values`, which has no NaN."""
        present = np.arange(len(values), 0, -1)[:, None] <= points
        absent, divisors = ~present, np.maximum(points, 1.0)
        np.copyto(values, 0, where=absent)
        mean = values.sum(0) / divisors
        values -= mean
        np.copyto(values, 0, where=absent)
        deviation = np.sqrt(np.square(values).sum(0) / divisors)
        values /= np.where(deviation > _FLAT * np.abs(mean), deviation, np.inf)
        return cls(values, present, np.where(points < LEAST_POINTS, np.nan, points))

    def take(self, columns: Indices) -> "StandardWindows":
        """Returns only some of the windows."""
        scores, present = self.scores.take(columns, 1), self.present.take(columns, 1)
        return StandardWindows(scores, present, self.points[columns])

    def shape(self) -> dict[str, Floats]:
        """Returns the skewness and the kurtosis."""
        squares = np.square(self.scores)
        return {
            "skewness": (squares * self.scores).sum(0) / self.points,
            "kurtosis": np.einsum("ij,ij->j", squares, squares) / self.points,
        }

    def approximate_entropy(self) -> Floats:
        """Returns Pincus's approximate entropy, for runs of 2 points that match within 0.2 SD."""
        scores = self.scores.astype(np.float32)
        np.copyto(scores, np.nan, where=~self.present)
        # These count the runs that match each run of 2 or 3 points. Every run matches itself.
        pair_matches = np.ones(scores[1:].shape, np.uint8)
        triple_matches = np.ones(scores[2:].shape, np.uint8)
        for lag in range(1, len(scores) - 1):
            distances = scores[lag:] - scores[:-lag]
            close = (np.abs(distances, out=distances) <= _TOLERANCE).view(np.uint8)
            pairs = close[1:] & close[:-1]
            triples = pairs[1:] & close[:-2]
            # A match counts for both the earlier run and the later one.
            pair_matches[lag:] += pairs
            pair_matches[:-lag] += pairs
            triple_matches[lag:] += triples
            triple_matches[:-lag] += triples
        of_pairs = _mean_log_share(pair_matches, self.points - 1)
        return of_pairs - _mean_log_share(triple_matches, self.points - 2)

    def fluctuation_exponent(self) -> Floats:
        """Returns the exponent of detrended fluctuation analysis.

        It is about 0.5 for noise, and higher for a sign that wanders.
        """
        size, windows = self.scores.shape
        slope = np.zeros(windows)
        for length, log_length in zip(BOX_LENGTHS, _LOG_LENGTHS, strict=True):
            boxes = self.scores.reshape(size // length, length, windows)
            box_squares = np.empty((size // length, windows))
            for start in range(0, windows, _WINDOWS_PER_PRODUCT):
                some = slice(start, start + _WINDOWS_PER_PRODUCT)
                residuals = _detrender(length) @ boxes[..., some]
                box_squares[:, some] = np.einsum("bij,bij->bj", residuals, residuals)
            # Only the boxes that begin at or after the first reading count.
            squares = (box_squares * self.present[::length]).sum(0)
            variance = ratio(squares, np.floor(self.points / length) * length)
            slope += np.log(np.where(variance > _FLAT, variance, np.nan)) / 2 * log_length
        return slope / float(_LOG_LENGTHS @ _LOG_LENGTHS)

    def co_occurrence(self) -> dict[str, Floats]:
        """Returns texture measures of the table that counts which level follows which.

        A level is one standard deviation wide.
        """
        levels = _count(self.scores >= _LEVEL_EDGES[:, None, None])
        # The cells are numbered from 1, which leaves 0 for a step from before the first reading.
        cells = (levels[:-1] * LEVELS + levels[1:] + 1) * self.present[:-1]
        numbers = np.arange(1, LEVELS**2 + 1, dtype=np.uint8)
        table = _count(cells[:, None] == numbers[:, None]).astype(np.float64)
        steps = self.points - 1
        return {
            "energy": np.einsum("ij,ij->j", table, table) / steps**2,
            "inertia": np.einsum("i,ij->j", _SQUARED_STEPS, table) / steps,
            "homogeneity": np.einsum("i,ij->j", 1 / (1 + _SQUARED_STEPS), table) / steps,
        }


def _count(flags: Flags) -> NDArray[np.uint8]:
    """Counts the flags along the first axis, in single bytes, which is many times as fast."""
    return np.asarray(flags.view(np.uint8).sum(0, dtype=np.uint8))


def _mean_log_share(matches: NDArray[np.uint8], runs: Floats) -> Floats:
    """Returns the mean logarithm of the share of runs that match. An absent run has 1 match."""
    # One logarithm of a product replaces a logarithm for each run.
    mean = np.log(matches.prod(0, dtype=np.float64)) / runs - np.log(runs)
    # A steady sign must give exactly 0, or else rounding could choose the branch of a tree.
    return np.where(mean > -_FLAT, 0, mean)


@cache
def _detrender(length: int) -> Floats:
    """Returns the matrix that gives a column's running sum, less its least-squares line."""
    line = np.vander(np.arange(float(length)), 2)
    return np.asarray((np.eye(length) - line @ np.linalg.pinv(line)) @ np.tri(length))


def band_powers(hours: Floats, values: Floats, cut_hours: Indices) -> dict[str, Floats]:
    """Returns a sign's variance in each frequency band, over the five minutes before each cut."""
    powers = {band: np.full(len(cut_hours), np.nan) for band in BANDS_HZ}
    starts = np.searchsorted(hours, cut_hours - SPECTRUM_SECONDS / 3600, "right")
    ends = np.searchsorted(hours, cut_hours, "right")
    seconds = np.arange(1 - SPECTRUM_SECONDS, 1)
    frequencies_hz = np.fft.rfftfreq(SPECTRUM_SECONDS)
    taper = np.hanning(SPECTRUM_SECONDS)
    for cut in np.flatnonzero(ends - starts >= LEAST_SAMPLING_HZ * SPECTRUM_SECONDS):
        span = slice(starts[cut], ends[cut])
        even = np.interp(cut_hours[cut] + seconds / 3600, hours[span], values[span])
        spectrum = np.abs(np.fft.rfft((even - even.mean()) * taper)) ** 2
        variances = 2 * spectrum / (SPECTRUM_SECONDS * (taper**2).sum())
        for band, (low_hz, high_hz) in BANDS_HZ.items():
            inside = (frequencies_hz >= low_hz) & (frequencies_hz < high_hz)
            powers[band][cut] = variances[inside].sum()
    low, high = powers.values()
    return powers | {"ratio of low to high": ratio(low, high, _FLAT)}
