"""Reads a fitted scikit-learn classifier, alone or at the end of a pipeline."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xgboost
from scipy.sparse import csr_matrix, issparse
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from labwatt.core.arrays import Floats
from labwatt.core.errors import InputError
from labwatt.training.export.graph import FeatureGraph
from labwatt.training.imported.columns import GraphColumn, is_gap
from labwatt.training.imported.readers.sklearn_classifiers import (
    inner_estimators,
    steps_of,
    unwrapped,
    write_estimator,
)
from labwatt.training.imported.readers.sklearn_steps import (
    ENCODERS,
    as_frame,
    imputer_sources,
    parts_within,
    through,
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

    def __init__(self, estimator: Any, zeros: str | None = None) -> None:
        """Raises `InputError` unless it is a fitted classifier that gives probabilities."""
        _check_kind(estimator)
        self._estimator = estimator
        steps, classifier = steps_of(estimator)
        _check_no_threshold(classifier)
        is_pipeline = isinstance(unwrapped(estimator), Pipeline)
        kind = type(classifier).__name__
        self.origin = f"scikit-learn {'pipeline ending in ' if is_pipeline else ''}{kind}"
        self.classes = list(estimator.classes_)
        self.holds_training_rows = any(
            not _STORED_ROWS.isdisjoint(vars(part)) for part in parts_within([*steps, classifier])
        )
        self._names = getattr(estimator, "feature_names_in_", None)
        # A matrix without names may have been sparse, and XGBoost then took its zeros for gaps.
        self._may_be_sparse = self._names is None and isinstance(classifier, xgboost.XGBModel)
        self._zeros = zeros
        if zeros and not self._may_be_sparse:
            raise InputError("This model shows what it makes of zeros: leave out --zeros.")
        count = estimator.n_features_in_
        names = [None] * count if self._names is None else list(self._names)
        self.inputs = [ModelInput(name, is_used=False) for name in names]
        self._trace_estimator(estimator, list(range(count)))

    def predict(self, arrays: InputArrays) -> Floats:
        with warnings.catch_warnings(action="ignore"):
            return np.asarray(self._estimator.predict_proba(self._table(arrays)), float)

    def are_zeros_in_doubt(self, arrays: InputArrays) -> bool:
        if self._zeros or not self._may_be_sparse or any(each.takes_words for each in self.inputs):
            return False
        steps, classifier = steps_of(self._estimator)
        table = self._table(arrays)
        for step in steps:
            table = step.transform(table)
        if issparse(table):
            return False
        return XGBoostModel(classifier).are_zeros_in_doubt(list(np.asarray(table).T))

    def write(
        self, graph: FeatureGraph, columns: Sequence[GraphColumn], sample: InputArrays
    ) -> str:
        return write_estimator(graph, self._estimator, columns, self._table(sample))

    def _table(self, arrays: InputArrays) -> Any:
        if self._names is not None:
            return as_frame(arrays, self._names)
        matrix = np.column_stack(arrays)
        return csr_matrix(matrix) if self._zeros == "gap" else matrix

    def _trace_estimator(self, estimator: Any, sources: list[int | None]) -> None:
        """Follows the inputs to the classifier. `sources` has the input in each column, if any."""
        steps, classifier = steps_of(estimator)
        for step in steps:
            sources = through(step, sources, self._trace)
        parts = inner_estimators(classifier)
        for part in parts:
            self._trace_estimator(part, sources)
        if not parts:
            self._mark_used(sources)

    def _trace(self, step: Any, sources: list[int | None]) -> list[int | None]:
        """Notes what a step shows of the inputs, and returns the input in each of its columns."""
        if isinstance(step, SimpleImputer):
            if isinstance(step.missing_values, str):
                self._add_categories(sources, [[step.missing_values]] * len(sources))
            elif step.missing_values is None:
                self._add_categories(sources, [[None]] * len(sources))
            filled, flagged = imputer_sources(step)
            self._mark_used([sources[position] for position in flagged])
            return [*(sources[position] for position in filled), *[None] * len(flagged)]
        self._mark_used(sources)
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


def _check_no_threshold(classifier: Any) -> None:
    """Such a threshold may be on another score or for another class, so the user restates it."""
    if isinstance(classifier, FixedThresholdClassifier | TunedThresholdClassifierCV):
        threshold = getattr(classifier, "best_threshold_", None) or classifier.threshold
        raise InputError(
            f"This {type(classifier).__name__} has a threshold of its own ({threshold}): import "
            "its `estimator_` in its place, with the positive probability's threshold as `cutoff`."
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
