"""Classifiers whose score is a baseline plus one table look-up for each field."""

from collections.abc import Sequence
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, softmax
from sklearn.utils import check_random_state, check_scalar

from labwatt.core.arrays import Floats, Indices
from labwatt.learners.base import TableClassifier
from labwatt.learners.evidence import Histogram, as_scores, deal_folds
from labwatt.learners.weights import Weights


class AdditiveClassifier(TableClassifier):
    """Two classes have one score, the log-odds of the second; more have one each, for a softmax.

    Attributes:
        baseline_: The scores of a row with every field missing.
        bins_: Each field's bins.
        tables_: Each field's contributions, bins x scores.
        weights_: Scores x fields; how far each field's evidence is trusted.
        bandwidths_: By field, in standard deviations; NaN where nothing is smoothed.
    """

    max_bins: int
    random_state: int | np.random.RandomState | None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        check_scalar(self.max_bins, "max_bins", Integral, min_val=2, max_val=1024)
        rows, labels = self._read_training(X, y)
        folds = deal_folds(labels, check_random_state(self.random_state))
        fields = [
            Histogram(np.ascontiguousarray(values), labels, folds, categorical, self.max_bins)
            for values, categorical in zip(rows.T, self.is_categorical_, strict=True)
        ]
        prior = as_scores(np.log(np.bincount(labels) / len(labels)))
        unweighted = Weights(prior, np.zeros((len(prior), len(fields))))
        bandwidths, weights = self._learn(fields, labels, unweighted)

        self.baseline_, self.weights_ = weights.baseline, weights.by_field
        self.bandwidths_ = np.where([field.is_smooth for field in fields], bandwidths, np.nan)
        self.bins_ = [field.bins for field in fields]
        self.tables_ = [
            field.table(bandwidth) * weight
            for field, bandwidth, weight in zip(fields, bandwidths, self.weights_.T, strict=True)
        ]
        return self

    def _learn(
        self, fields: Sequence[Histogram], labels: Indices, start: Weights
    ) -> tuple[Floats, Weights]:
        """Each field's bandwidth, and the weights. `start` is the prior with no evidence."""
        raise NotImplementedError

    def contributions(self, X: ArrayLike) -> Floats:
        """Rows x fields x scores. With `baseline_` they add up to `decision_function`."""
        return np.stack(
            [
                table[bins.locate(values)]
                for values, bins, table in zip(
                    self._read(X).T, self.bins_, self.tables_, strict=True
                )
            ],
            axis=1,
        )

    def decision_function(self, X: ArrayLike) -> Floats:
        scores: Floats = self.contributions(X).sum(axis=1) + self.baseline_
        return scores[:, 0] if len(self.baseline_) == 1 else scores

    def predict_proba(self, X: ArrayLike) -> Floats:
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return np.column_stack([expit(-scores), expit(scores)])
        return np.asarray(softmax(scores, axis=1))
