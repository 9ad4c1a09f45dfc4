"""Random kitchen sinks (Rahimi and Recht, 2007): a Gaussian-kernel model that keeps no rows."""

from collections.abc import Sequence
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.kernel_approximation import RBFSampler
from sklearn.linear_model import LogisticRegression
from sklearn.utils import check_scalar

from labwatt.core.arrays import Floats, Matrix
from labwatt.learners.base import TableClassifier

# Numbers are held within this many standard deviations. Further out the cosines are noise, and the
# sickest patients' values lie there.
LIMIT = 4.0


class RandomKitchenSinksClassifier(TableClassifier):
    """Logistic regression on cosines of random projections of the row.

    Numbers are standardised and held within `LIMIT`, with the mean for a missing one. Each
    category is a 0-or-1 column.

    Args:
        n_components: The number of cosines.
        gamma: The kernel is exp(-gamma * squared distance / the columns' summed variance).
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
        """Draws the projections, fits the regression on them, and returns the estimator."""
        check_scalar(self.gamma, "gamma", Real, min_val=0, include_boundaries="neither")
        rows, labels = self._read_training(X, y)
        summaries = [_mean_and_scale(values) for values in rows.T[~self.is_categorical_]]
        self.means_, self.scales_ = np.reshape(summaries, (-1, 2)).T
        categories = []
        for column in np.flatnonzero(self.is_categorical_):
            codes = rows[:, column]
            categories += [(column, code) for code in np.unique(codes[~np.isnan(codes)])]
        self.category_columns_ = np.array([column for column, _ in categories], np.int64)
        self.category_codes_ = np.array([code for _, code in categories], np.float32)

        encoded = self._encode(rows)
        self.sampler_ = RBFSampler(
            gamma=self.gamma / (encoded.var(axis=0).sum() or 1),
            n_components=self.n_components,
            random_state=self.random_state,
        )
        cosines = self.sampler_.fit_transform(encoded)
        self.linear_ = LogisticRegression(C=self.C, max_iter=1000).fit(cosines, labels)
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """Returns each row's log-odds for two classes, or its score for each of more."""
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
        categories = rows[:, self.category_columns_] == self.category_codes_
        return np.hstack([numbers.clip(-LIMIT, LIMIT), categories])


def _mean_and_scale(column: Matrix) -> tuple[float, float]:
    values = column[~np.isnan(column)].astype(np.float64)
    distinct = np.unique(values)
    if len(distinct) < 2:
        # A constant column has taught nothing, so it must not move a later row.
        return 0.0, 0.0
    # Standardising a rare flag would set its rows far from all others.
    return values.mean(), 1 / (np.ptp(distinct) if len(distinct) == 2 else values.std())
