"""Random kitchen sinks (Rahimi and Recht, 2007): a Gaussian-kernel model that keeps no rows."""

from collections.abc import Sequence
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression
from sklearn.utils import check_scalar

from labwatt.learners.base import Floats, Matrix, TableClassifier


class RandomKitchenSinksClassifier(TableClassifier):
    """Logistic regression on cosines of random projections of the row.

    Numbers are standardised, with the mean for a missing one. Each category is a 0-or-1 column.

    Args:
        n_components: The number of cosines.
        gamma: The kernel is exp(-gamma * squared distance / number of fields).
        C: The inverse strength of the L2 penalty.
        categorical: The columns that hold category codes.
        random_state: Seeds the projections.
    """

    def __init__(
        self,
        n_components: int = 500,
        *,
        gamma: float = 0.5,
        C: float = 10.0,
        categorical: Sequence[int] = (),
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.n_components = n_components
        self.gamma = gamma
        self.C = C
        self.categorical = categorical
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        check_scalar(self.gamma, "gamma", Real, min_val=0, include_boundaries="neither")
        rows, labels = self._read_training(X, y)
        numbers = np.ma.masked_invalid(rows[:, ~self.is_categorical_].astype(np.float64))
        self.means_ = np.ma.filled(numbers.mean(axis=0), 0.0)
        deviations = np.ma.filled(numbers.std(axis=0), 0.0)
        # A number that never varied has taught nothing, so it must not move a later row.
        self.scales_ = 1 / np.where(deviations > 0, deviations, np.inf)
        categories = [
            (column, code)
            for column in np.flatnonzero(self.is_categorical_)
            for code in np.unique(rows[~np.isnan(rows[:, column]), column])
        ]
        self.category_columns_ = np.array([column for column, _ in categories], np.int64)
        self.category_codes_ = np.array([code for _, code in categories], np.float32)

        self.sampler_ = RBFSampler(
            gamma=self.gamma / self.n_features_in_,
            n_components=self.n_components,
            random_state=self.random_state,
        )
        cosines = self.sampler_.fit_transform(self._encode(rows))
        self.linear_ = LogisticRegression(C=self.C, max_iter=1000).fit(cosines, labels)
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        cosines = self._cosines(X)
        return np.asarray(self.linear_.decision_function(cosines))

    def predict_proba(self, X: ArrayLike) -> Floats:
        cosines = self._cosines(X)
        return np.asarray(self.linear_.predict_proba(cosines))

    def _cosines(self, X: ArrayLike) -> Floats:
        encoded = self._encode(self._read(X))
        return np.asarray(self.sampler_.transform(encoded))

    def _encode(self, rows: Matrix) -> Floats:
        numbers = np.nan_to_num((rows[:, ~self.is_categorical_] - self.means_) * self.scales_)
        return np.hstack([numbers, rows[:, self.category_columns_] == self.category_codes_])
