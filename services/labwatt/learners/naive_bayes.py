"""Naive Bayes on kernel-smoothed histograms."""

from collections.abc import Sequence

import numpy as np

from labwatt.core.arrays import Floats, Indices
from labwatt.learners.additive import AdditiveClassifier
from labwatt.learners.evidence import Histogram
from labwatt.learners.weights import Weights


class NaiveBayesClassifier(AdditiveClassifier):
    """Density-based logistic regression with every weight held at 1.

    Args:
        max_bins: The most bins for a number.
        categorical: The columns that hold category codes.
        random_state: Seeds the folds that choose the bandwidths.
    """

    def __init__(
        self,
        *,
        max_bins: int = 64,
        categorical: Sequence[int] = (),
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.max_bins = max_bins
        self.categorical = categorical
        self.random_state = random_state

    def _learn(
        self, fields: Sequence[Histogram], labels: Indices, start: Weights
    ) -> tuple[Floats, Weights]:
        bandwidths = np.array([field.likeliest_bandwidth() for field in fields])
        return bandwidths, Weights(start.baseline, np.ones_like(start.by_field))
