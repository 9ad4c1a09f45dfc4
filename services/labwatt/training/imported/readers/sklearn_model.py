"""Reads a fitted scikit-learn classifier, alone or at the end of a pipeline."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xgboost
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from labwatt.core.arrays import Floats
from labwatt.core.errors import InputError
from labwatt.training.export.graph import FeatureGraph
from labwatt.training.imported.columns import GraphColumn, is_gap, replaced
from labwatt.training.imported.readers.lightgbm_model import LightGBMModel, is_lightgbm
from labwatt.training.imported.readers.sklearn_steps import (
    ENCODERS,
    as_frame,
    imputer_sources,
    through,
    write_converted,
    write_step,
)
from labwatt.training.imported.readers.sklearn_trees import (
    FORESTS,
    write_histogram_boosting,
    write_votes,
)
from labwatt.training.imported.readers.xgboost_model import XGBoostModel
from labwatt.training.imported.user_model import (
    InputArrays,
    ModelInput,
    UserModel,
    regressor_error,
)

# Nearest neighbours, support vector machines and kernel methods keep specimens under these names.
_STORED_ROWS = {"_fit_X", "support_vectors_", "X_fit_", "X_train_", "component_indices_"}


class ScikitLearnModel(UserModel):
    """An estimator with `predict_proba`. Of a search, it is the best estimator."""

    def __init__(self, estimator: Any) -> None:
        """Raises `InputError` unless it is a fitted classifier that gives probabilities."""
        _check_kind(estimator)
        self._estimator = estimator
        *self._steps, self._classifier = _steps_of(estimator)
        kind = type(self._classifier).__name__
        self.origin = f"scikit-learn {'pipeline ending in ' if self._steps else ''}{kind}"
        self.classes = list(estimator.classes_)
        self.holds_training_rows = _stores_rows([*self._steps, self._classifier])
        self._names = getattr(estimator, "feature_names_in_", None)
        count = estimator.n_features_in_
        names = [None] * count if self._names is None else list(self._names)
        self.inputs = [ModelInput(name, is_used=False) for name in names]
        sources: list[int | None] = list(range(count))
        for step in self._preparation():
            sources = through(step, sources, self._trace)
        self._mark_used(sources)

    def predict(self, arrays: InputArrays) -> Floats:
        with warnings.catch_warnings(action="ignore"):
            return np.asarray(self._estimator.predict_proba(self._table(arrays)), float)

    def write(
        self, graph: FeatureGraph, columns: Sequence[GraphColumn], sample: InputArrays
    ) -> str:
        classifier, prepared = self._classifier, list(columns)
        for step in self._preparation():
            prepared = through(step, prepared, partial(write_step, graph))
        if isinstance(classifier, FORESTS):
            return write_votes(graph, classifier, prepared)
        if isinstance(classifier, HistGradientBoostingClassifier):
            return write_histogram_boosting(graph, classifier, prepared)
        if is_lightgbm(classifier):
            return LightGBMModel(classifier).write(graph, prepared, ())
        if not isinstance(classifier, xgboost.XGBModel):
            return write_converted(graph, classifier, prepared)[0]
        if self._is_sparse(sample):
            # XGBoost takes whatever a sparse matrix leaves out for a gap, and not for 0.
            prepared = replaced(graph, prepared, 0, [math.nan] * len(prepared))
        return XGBoostModel(classifier).write(graph, prepared, ())

    def _preparation(self) -> list[Any]:
        """Histogram boosting codes its categories with a `ColumnTransformer` of its own."""
        return [*self._steps, getattr(self._classifier, "_preprocessor", None)]

    def _table(self, arrays: InputArrays) -> Any:
        return np.column_stack(arrays) if self._names is None else as_frame(arrays, self._names)

    def _is_sparse(self, sample: InputArrays) -> bool:
        table = self._table(sample)
        with warnings.catch_warnings(action="ignore"):
            for step in self._steps:
                table = step.transform(table) if hasattr(step, "transform") else table
        return bool(issparse(table))

    def _trace(self, step: Any, sources: list[int | None]) -> list[int | None]:
        """Notes what a step shows of the inputs, and returns the input in each of its columns."""
        self._mark_used(sources)
        if isinstance(step, SimpleImputer):
            if isinstance(step.missing_values, str):
                self._add_categories(sources, [[step.missing_values]] * len(sources))
            elif step.missing_values is None:
                self._add_categories(sources, [[None]] * len(sources))
            filled, flagged = imputer_sources(step)
            return [*(sources[position] for position in filled), *[None] * len(flagged)]
        if isinstance(step, ENCODERS):
            self._add_categories(sources, [each.tolist() for each in step.categories_])
        try:
            return [None] * len(step.get_feature_names_out())
        except (AttributeError, ValueError):
            return [None] * len(sources)

    def _mark_used(self, sources: Sequence[int | None]) -> None:
        for source in sources:
            if source is not None:
                self.inputs[source] = replace(self.inputs[source], is_used=True)

    def _add_categories(self, sources: Sequence[int | None], words: Sequence[list[Any]]) -> None:
        for source, own_words in zip(sources, words, strict=True):
            if source is None:
                continue
            given = self.inputs[source]
            known = [word for word in own_words if not is_gap(word)]
            self.inputs[source] = replace(
                given,
                takes_words=True,
                categories=tuple(dict.fromkeys([*given.categories, *known])),
                gap=None if None in own_words else given.gap,
            )


def _check_kind(estimator: Any) -> None:
    kind = type(estimator).__name__
    try:
        check_is_fitted(estimator)
    except NotFittedError:
        raise InputError(f"This {kind} has not been fitted: call its fit() first.") from None
    if not is_classifier(estimator):
        raise regressor_error(f"This {kind}")
    if not hasattr(estimator, "predict_proba") or isinstance(estimator.classes_, list):
        raise InputError(
            f"This {kind} does not give the probabilities of one outcome: import a classifier "
            "that does, such as a CalibratedClassifierCV around it."
        )


def _steps_of(estimator: Any) -> list[Any]:
    """Returns the steps that prepare the columns, and then the classifier itself."""
    if isinstance(estimator, FrozenEstimator):
        return _steps_of(estimator.estimator)
    if hasattr(estimator, "best_estimator_"):
        return _steps_of(estimator.best_estimator_)
    if isinstance(estimator, Pipeline):
        *steps, last = (step for _, step in estimator.steps)
        return [*steps, *_steps_of(last)]
    return [estimator]


def _stores_rows(part: Any) -> bool:
    """Searches an estimator, and all those within it, for stored specimens."""
    if isinstance(part, list | tuple):
        return any(map(_stores_rows, part))
    if not isinstance(part, BaseEstimator) and not hasattr(part, "predict_proba"):
        return False
    attributes = getattr(part, "__dict__", {})
    return not _STORED_ROWS.isdisjoint(attributes) or _stores_rows(list(attributes.values()))
