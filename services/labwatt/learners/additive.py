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
    """The base of the classifiers that add up one contribution for each field.

    Two classes have one score, which is the log-odds of the second. More classes have one score
    each, and a softmax turns those into probabilities.

    Attributes:
        baseline_: The scores of a row with every field missing.
        bins_: Each field's bins.
        tables_: Each field's contributions, with the shape [bins, scores].
        weights_: How far each field's evidence is trusted, with the shape [scores, fields].
        bandwidths_: Each field's bandwidth in standard deviations, or NaN if it is not smoothed.
    """

    max_bins: int
    random_state: int | np.random.RandomState | None

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learns a look-up table for each column of `X`, and returns the estimator."""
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
        """Returns each field's bandwidth, and the weights. `start` is the prior alone."""
        raise NotImplementedError

    def contributions(self, X: ArrayLike) -> Floats:
        """Returns what each field adds to each score, with the shape [rows, fields, scores].

        With `baseline_`, a row's contributions add up to its `decision_function`.
        """
        rows, by_field = self._read(X), []
        for values, bins, table in zip(rows.T, self.bins_, self.tables_, strict=True):
            by_field.append(table[bins.locate(values)])
        return np.stack(by_field, axis=1)

    def decision_function(self, X: ArrayLike) -> Floats:
        """Returns each row's log-odds for two classes, or its score for each of more."""
        scores: Floats = self.contributions(X).sum(axis=1) + self.baseline_
        return scores[:, 0] if len(self.baseline_) == 1 else scores

    def predict_proba(self, X: ArrayLike) -> Floats:
        scores = self.decision_function(X)
        if scores.ndim == 1:
            return np.column_stack([expit(-scores), expit(scores)])
        return np.asarray(softmax(scores, axis=1))
