"""What the estimators share: a matrix of numbers and category codes, with NaN for missing."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from labwatt.core.arrays import Floats, Indices, Matrix

# Up to here, float32 can tell a code from the halves on either side of it.
_LARGEST_CODE = 2**22
_AS_MATRIX = {"dtype": np.float32, "ensure_all_finite": "allow-nan"}


class TableClassifier(ClassifierMixin, BaseEstimator):
    """A classifier of float32 rows, the precision in which its exported graph will read them.

    `categorical` lists the columns that hold category codes: whole numbers in no order.
    """

    categorical: Sequence[int]

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Returns the likeliest class of each row."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Returns each row's probability of each class, in the order of `classes_`."""
        raise NotImplementedError

    def _read_training(self, X: ArrayLike, y: ArrayLike) -> tuple[Matrix, Indices]:
        """Sets `classes_` and `is_categorical_`, and returns the rows and their class indices."""
        rows, y = validate_data(self, X, y, **_AS_MATRIX)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y holds only one class; a classifier needs at least two.")
        columns = range(self.n_features_in_)
        if any(isinstance(c, bool | np.bool_) or c not in columns for c in self.categorical):
            raise ValueError(f"categorical must list column numbers from 0 to {columns[-1]}.")
        self.is_categorical_ = np.isin(columns, list(self.categorical))
        self._check_codes(rows)
        return rows, labels

    def _read(self, X: ArrayLike) -> Matrix:
        check_is_fitted(self)
        rows: Matrix = validate_data(self, X, reset=False, **_AS_MATRIX)
        self._check_codes(rows)
        return rows

    def _check_codes(self, rows: Matrix) -> None:
        codes = rows[:, self.is_categorical_]
        unusable = ((np.floor(codes) < codes) | (np.abs(codes) > _LARGEST_CODE)).any(axis=0)
        if unusable.any():
            column = np.flatnonzero(self.is_categorical_)[unusable.argmax()]
            raise ValueError(
                f"Categorical column {column} must hold whole numbers up to {_LARGEST_CODE}."
            )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
