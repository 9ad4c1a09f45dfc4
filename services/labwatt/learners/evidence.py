"""What one field's value says about the class, from a kernel-smoothed histogram.

Evidence is ln p(class | value) - ln p(class), or for two classes the one column of log-odds.
A missing value and an unseen category have none. Distances between bins are normal scores of
their ranks, so a bandwidth is in standard deviations however skewed the analyte is.
"""

import numpy as np
from scipy.special import ndtri

from labwatt.core.arrays import Floats, Indices, Matrix
from labwatt.learners.bins import Bins

FOLDS = 10
# Every bin gets this many extra rows, divided among the classes in their usual shares.
_PSEUDO_ROWS = 2.0
_BANDWIDTH_FACTORS = 2.0 ** np.arange(-4, 3)


def deal_folds(labels: Indices, random: np.random.RandomState) -> Indices:
    """Returns a fold for each row, with every class spread evenly, however rare it is."""
    folds = np.empty_like(labels)
    folds[np.lexsort((random.permutation(len(labels)), labels))] = np.arange(len(labels)) % FOLDS
    return folds


def as_scores(by_class: Floats) -> Floats:
    """Turns log-probabilities on the last axis into scores. Two classes need only a difference."""
    return by_class[..., 1:] - by_class[..., :1] if by_class.shape[-1] == 2 else by_class


class Histogram:
    """One field's training rows, counted by fold, bin and class."""

    def __init__(
        self, values: Matrix, labels: Indices, folds: Indices, categorical: bool, most_bins: int
    ) -> None:
        self.bins = (
            Bins.of_categories(values) if categorical else Bins.of_numbers(values, most_bins)
        )
        self.rows = len(labels)
        class_shares = np.bincount(labels) / self.rows
        shape = (FOLDS, len(self.bins), len(class_shares))
        self._cells = (folds * len(self.bins) + self.bins.locate(values)).astype(np.int32)
        counts = np.bincount(self._cells * shape[2] + labels, minlength=np.prod(shape))
        self._counts = counts.reshape(shape).astype(np.float64)
        self._counts[:, -1] = 0
        self._total = self._counts.sum(axis=0)

        # Only rows that have the field set its prior: that a test was ordered is no evidence.
        by_bin, known = self._total.sum(axis=1), self._total.sum()
        self._prior = (self._total.sum(axis=0) + class_shares) / (known + 1)
        self.is_smooth = not categorical and len(self.bins.edges) > 1
        self.silverman_bandwidth = float(1.06 * max(known, 1) ** -0.2)
        if self.is_smooth:
            self._positions = ndtri((by_bin.cumsum() - by_bin / 2)[:-1] / known)

    def table(self, bandwidth: float) -> Floats:
        """Returns the evidence from all rows, with the shape [bins, scores]."""
        return as_scores(self._log_ratio(self._smooth(self._total, bandwidth)))

    def held_out(self, bandwidth: float) -> Floats:
        """Returns each row's evidence from the other folds, so its own label cannot leak in."""
        tables = as_scores(self._log_ratio(self._smooth(self._total - self._counts, bandwidth)))
        return tables.reshape(-1, tables.shape[-1]).take(self._cells, axis=0)

    def held_out_slope(self, bandwidth: float) -> Floats:
        """Returns the derivative of `held_out` with respect to the bandwidth's logarithm."""
        others = self._total - self._counts
        squares = self._squared_distances(bandwidth)
        smoothed = self._smooth(others, bandwidth) + _PSEUDO_ROWS * self._prior
        growth = np.zeros_like(others)
        growth[:, :-1] = (np.exp(-squares / 2) * squares) @ others[:, :-1]
        overall = growth.sum(axis=-1, keepdims=True) / smoothed.sum(axis=-1, keepdims=True)
        slopes = as_scores(growth / smoothed - overall)
        return slopes.reshape(-1, slopes.shape[-1]).take(self._cells, axis=0)

    def likeliest_bandwidth(self) -> float:
        """Returns the bandwidth with which this field alone best predicts the held-out folds."""
        if not self.is_smooth:
            return self.silverman_bandwidth

        def likelihood(bandwidth: float) -> float:
            others = self._smooth(self._total - self._counts, bandwidth)
            return float((self._counts * self._log_ratio(others)).sum())

        return float(max(self.silverman_bandwidth * _BANDWIDTH_FACTORS, key=likelihood))

    def _squared_distances(self, bandwidth: float) -> Floats:
        distances: Floats = np.subtract.outer(self._positions, self._positions) / bandwidth
        return distances * distances

    def _smooth(self, counts: Floats, bandwidth: float) -> Floats:
        if not self.is_smooth:
            return counts
        smoothed = np.zeros_like(counts)
        smoothed[..., :-1, :] = (
            np.exp(-self._squared_distances(bandwidth) / 2) @ counts[..., :-1, :]
        )
        return smoothed

    def _log_ratio(self, counts: Floats) -> Floats:
        """Returns ln p(class | bin) - ln p(class), in a form that is exactly 0 for an empty bin."""
        rows = counts.sum(axis=-1, keepdims=True)
        ratio = np.log1p(counts / (_PSEUDO_ROWS * self._prior)) - np.log1p(rows / _PSEUDO_ROWS)
        return np.asarray(ratio)
