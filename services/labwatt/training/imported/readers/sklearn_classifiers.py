"""Writes a whole scikit-learn estimator: the steps that prepare its columns, and its classifier."""

import math
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import xgboost
from scipy.sparse import issparse
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import HistGradientBoostingClassifier, StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.isotonic import IsotonicRegression
from sklearn.pipeline import Pipeline

from labwatt.training.export.graph import FeatureGraph
from labwatt.training.imported.columns import (
    GraphColumn,
    columns_of,
    replaced,
    write_both_classes,
    write_matrix,
    write_softmax,
)
from labwatt.training.imported.readers.lightgbm_model import LightGBMModel, is_lightgbm
from labwatt.training.imported.readers.sklearn_steps import through, write_converted, write_step
from labwatt.training.imported.readers.sklearn_trees import (
    FORESTS,
    write_histogram_boosting,
    write_votes,
)
from labwatt.training.imported.readers.xgboost_model import XGBoostModel


def unwrapped(estimator: Any) -> Any:
    """Returns the estimator that answers for a search, or for a frozen estimator."""
    if isinstance(estimator, FrozenEstimator):
        return unwrapped(estimator.estimator)
    if hasattr(estimator, "best_estimator_"):
        return unwrapped(estimator.best_estimator_)
    return estimator


def steps_of(estimator: Any) -> tuple[list[Any], Any]:
    """Returns the steps that prepare an estimator's columns, and the classifier at their end."""
    estimator = unwrapped(estimator)
    if isinstance(estimator, Pipeline):
        *first, last = (step for _, step in estimator.steps)
        further, classifier = steps_of(last)
        return [*first, *further], classifier
    # Histogram boosting codes its categories with a `ColumnTransformer` of its own.
    own_step = getattr(estimator, "_preprocessor", None)
    return [] if own_step is None else [own_step], estimator


def inner_estimators(classifier: Any) -> list[Any]:
    """Returns the estimators within a classifier that are each written as a whole."""
    if isinstance(classifier, VotingClassifier) or _stacks_probabilities(classifier):
        return list(classifier.estimators_)
    return [part.estimator for part in _calibrated_parts(classifier)]


def _stacks_probabilities(classifier: Any) -> bool:
    """Says whether it is a stack whose last estimator sees only the others' probabilities."""
    if not isinstance(classifier, StackingClassifier) or classifier.passthrough:
        return False
    return set(classifier.stack_method_) == {"predict_proba"}


def _calibrated_parts(classifier: Any) -> list[Any]:
    """Returns the calibrated copies within a classifier, or none if skl2onnx has to write it."""
    if not isinstance(classifier, CalibratedClassifierCV) or len(classifier.classes_) > 2:
        return []
    inner = steps_of(classifier.calibrated_classifiers_[0].estimator)[1]
    has_known_scores = hasattr(inner, "coef_") or hasattr(inner, "predict_proba")
    is_written_here = has_known_scores and classifier.method in ("sigmoid", "isotonic")
    return list(classifier.calibrated_classifiers_) if is_written_here else []


def write_estimator(
    graph: FeatureGraph, estimator: Any, columns: Sequence[GraphColumn], sample: Any
) -> str:
    """Adds the nodes of `predict_proba`. `sample` is a table that the estimator can score."""
    return _write_classifier(graph, *_prepared(graph, estimator, columns, sample))


def _prepared(
    graph: FeatureGraph, estimator: Any, columns: Sequence[GraphColumn], sample: Any
) -> tuple[Any, list[GraphColumn], Any]:
    """Returns the estimator's classifier, with the columns and the sample as they reach it."""
    steps, classifier = steps_of(estimator)
    prepared = list(columns)
    for step in steps:
        prepared = through(step, prepared, partial(write_step, graph))
        with warnings.catch_warnings(action="ignore"):
            sample = step.transform(sample) if hasattr(step, "transform") else sample
    return classifier, prepared, sample


def _write_classifier(
    graph: FeatureGraph, classifier: Any, columns: list[GraphColumn], sample: Any
) -> str:
    if isinstance(classifier, FORESTS):
        return write_votes(graph, classifier, columns)
    if isinstance(classifier, HistGradientBoostingClassifier):
        return write_histogram_boosting(graph, classifier, columns)
    if is_lightgbm(classifier):
        return LightGBMModel(classifier).write(graph, columns, ())
    if isinstance(classifier, xgboost.XGBModel):
        if issparse(sample):
            # XGBoost takes whatever a sparse matrix leaves out for a gap, and not for 0.
            columns = replaced(graph, columns, 0, [math.nan] * len(columns))
        return XGBoostModel(classifier).write(graph, columns, ())
    if isinstance(classifier, VotingClassifier):
        return _write_mean_vote(graph, classifier, columns, sample)
    if _stacks_probabilities(classifier):
        return _write_stack(graph, classifier, columns, sample)
    # With two classes, skl2onnx doubles this model's logit.
    if isinstance(classifier, LinearDiscriminantAnalysis) and len(classifier.classes_) == 2:
        return write_softmax(graph, _write_score(graph, classifier, columns, sample), 1)
    parts = _calibrated_parts(classifier)
    if not parts:
        return write_converted(graph, classifier, columns)[0]
    positives = []
    for part in parts:
        score = _write_score(graph, *_prepared(graph, part.estimator, columns, sample))
        positives.append(_write_calibrator(graph, part.calibrators[0], score))
    mean = np.full((len(parts), 1), 1 / len(parts))
    return write_both_classes(
        graph, graph.add("MatMul", graph.add("Concat", *positives, axis=1), mean)
    )


def _write_mean_vote(
    graph: FeatureGraph, voting: Any, columns: list[GraphColumn], sample: Any
) -> str:
    stated = [1] * len(voting.estimators) if voting.weights is None else voting.weights
    weights = [
        each for (_, voter), each in zip(voting.estimators, stated, strict=True) if voter != "drop"
    ]
    votes = [write_estimator(graph, voter, columns, sample) for voter in voting.estimators_]
    mean = np.kron(np.array(weights)[:, None] / sum(weights), np.eye(len(voting.classes_)))
    return graph.add("MatMul", graph.add("Concat", *votes, axis=1), mean)


def _write_stack(graph: FeatureGraph, stack: Any, columns: list[GraphColumn], sample: Any) -> str:
    classes = len(stack.classes_)
    stacked: list[GraphColumn] = []
    for estimator in stack.estimators_:
        shares = columns_of(write_estimator(graph, estimator, columns, sample), classes, "double")
        # Of two classes, a stack passes on only the second.
        stacked += shares[1:] if classes == 2 else shares
    return write_estimator(graph, stack.final_estimator_, stacked, stack.transform(sample))


def _write_score(
    graph: FeatureGraph, classifier: Any, columns: list[GraphColumn], sample: Any
) -> str:
    """Writes what a calibrator takes: the decision function, or else the positive probability."""
    has_decisions = hasattr(classifier, "decision_function")
    if has_decisions and hasattr(classifier, "coef_"):
        weights = np.array(classifier.coef_, float).reshape(-1, 1)
        sums = graph.add("MatMul", write_matrix(graph, columns, np.float64), weights)
        return graph.add("Add", sums, np.array(classifier.intercept_, float))
    probabilities = _write_classifier(graph, classifier, columns, sample)
    if has_decisions:
        return graph.add("MatMul", graph.add("Log", probabilities), np.array([[-1.0], [1.0]]))
    return _write_positive(graph, probabilities)


def _write_calibrator(graph: FeatureGraph, calibrator: Any, score: str) -> str:
    if not isinstance(calibrator, IsotonicRegression):
        logit = graph.add("Mul", score, np.array(-calibrator.a_, float))
        logit = graph.add("Sub", logit, np.array(calibrator.b_, float))
        return _write_positive(graph, write_softmax(graph, logit, 1))
    # The curve is its first value, plus each segment's rise times the share of it that was passed.
    scores, values = calibrator.X_thresholds_.astype(float), calibrator.y_thresholds_.astype(float)
    passed = graph.add("Div", graph.add("Sub", score, scores[:-1]), np.diff(scores))
    passed = graph.add("Clip", passed, np.array(0.0), np.array(1.0))
    return graph.add("Add", graph.add("MatMul", passed, np.diff(values)[:, None]), values[:1])


def _write_positive(graph: FeatureGraph, probabilities: str) -> str:
    return graph.add("MatMul", probabilities, np.array([[0.0], [1.0]]))
