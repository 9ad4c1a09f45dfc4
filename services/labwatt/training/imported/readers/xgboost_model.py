"""Reads an XGBoost model, and writes its trees with labwatt's own exporter."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xgboost

from labwatt.core.arrays import Floats, Integers
from labwatt.core.errors import InputError
from labwatt.training.export.graph import FeatureGraph
from labwatt.training.export.trees import TreeArrays, booster_trees
from labwatt.training.imported.columns import GraphColumn, replaced, write_softmax
from labwatt.training.imported.readers.category_codes import coded_columns, coded_matrix
from labwatt.training.imported.splits import MEMBERSHIP_THRESHOLD, SplitColumns
from labwatt.training.imported.user_model import (
    InputArrays,
    ModelInput,
    UserModel,
    regressor_error,
)

_CLASSIFIERS = ("binary:logistic", "multi:softprob", "multi:softmax")
# Zeros are taken as numbers unasked if, as gaps, they put a table this many times as far from the
# training rows. For models that were trained on sparse matrices, the ratio is seldom above 1.
_CLEARLY_FARTHER = 1.25
# A tree with less than this share of the first one's weight was fitted to the few rows that were
# still in doubt, and says little about the rest.
_LEAST_WEIGHT_SHARE = 0.2
# If the reading matters to fewer rows than this, they may favour either by chance.
_FEWEST_MOVED_ROWS = 10


class XGBoostModel(UserModel):
    """A `Booster`, or an `XGBClassifier` with the settings that only it holds."""

    origin = "XGBoost model"

    def __init__(self, model: Any, rounds: int | None = None, zeros: str | None = None) -> None:
        """Raises `InputError` unless it is a classifier made of trees."""
        is_estimator = isinstance(model, xgboost.XGBModel)
        self._whole = model.get_booster() if is_estimator else model
        self._missing = model.missing if is_estimator else _stored_missing(model)
        if zeros == "number" and self._missing == 0:
            raise InputError("This XGBoost model has missing=0: leave out --zeros number.")
        self._zeros_are_gaps = zeros == "gap"
        # An estimator has names for its columns only if it was given a data frame, which is dense.
        was_given_frame = is_estimator and bool(self._whole.feature_names)
        self._are_zeros_known = bool(zeros) or was_given_frame or not math.isnan(self._missing)
        learner = _learner_of(self._whole)
        self._objective = learner["objective"]["name"]
        _check_kind(learner)
        self._rounds = rounds or _rounds_in_use(self._whole, is_estimator)
        if self._rounds > (available := self._whole.num_boosted_rounds()):
            raise InputError(f"The model has only {available} rounds: lower --rounds.")
        self.classes = list(range(max(2, int(learner["learner_model_param"]["num_class"]))))
        self.inputs = [
            replace(each, number_for_gap=self._missing) for each in _inputs_of(self._whole)
        ]

    def predict(self, arrays: InputArrays) -> Floats:
        matrix = self._matrix(arrays, self._zeros_are_gaps)
        # This objective predicts only labels, so its probabilities come from its margins.
        from_margins = self._objective == "multi:softmax"
        scores = self._whole.predict(
            matrix, output_margin=from_margins, iteration_range=(0, self._rounds)
        ).astype(float)
        if from_margins:
            scores = np.exp(scores - np.logaddexp.reduce(scores, axis=1, keepdims=True))
        return np.column_stack([1 - scores, scores]) if scores.ndim == 1 else np.asarray(scores)

    def are_zeros_in_doubt(self, arrays: InputArrays) -> bool:
        """XGBoost takes zeros for gaps in a sparse matrix or with `missing=0`, and stores neither.

        It does store how much of the training data reached each leaf. Read in the right way, a
        table's rows spread over the leaves much as those did.
        """
        if self._are_zeros_known:
            return False
        as_numbers, as_gaps = self._leaves(arrays, False), self._leaves(arrays, True)
        differs = as_numbers != as_gaps
        moved_rows = int(differs.any(axis=1).sum())
        if moved_rows < _FEWEST_MOVED_ROWS:
            return moved_rows > 0
        trees = _ensemble_of(_learner_of(self._whole))["trees"]
        from_numbers = from_gaps = 0.0
        for number in np.flatnonzero(differs.any(axis=0)):
            weights = np.array(trees[number]["sum_hessian"])
            if weights[0] >= _LEAST_WEIGHT_SHARE * trees[0]["sum_hessian"][0]:
                from_numbers += _distance(as_numbers[:, number], weights)
                from_gaps += _distance(as_gaps[:, number], weights)
        return not from_gaps > _CLEARLY_FARTHER * from_numbers

    def _leaves(self, arrays: InputArrays, zeros_are_gaps: bool) -> Integers:
        """Returns the node at which each row ends, as `[rows, trees]`."""
        matrix = self._matrix(arrays, zeros_are_gaps)
        leaves = self._whole.predict(matrix, pred_leaf=True, iteration_range=(0, self._rounds))
        return np.asarray(leaves, int).reshape(matrix.num_row(), -1)

    def _matrix(self, arrays: InputArrays, zeros_are_gaps: bool) -> xgboost.DMatrix:
        values = coded_matrix(self.inputs, arrays)
        return xgboost.DMatrix(
            np.where(values == 0, np.nan, values) if zeros_are_gaps else values,
            missing=self._missing,
            feature_names=self._whole.feature_names,
            feature_types=self._whole.feature_types,
            enable_categorical=True,
        )

    def write(
        self, graph: FeatureGraph, columns: Sequence[GraphColumn], sample: InputArrays
    ) -> str:
        columns = coded_columns(self.inputs, columns)
        if not math.isnan(self._missing):
            columns = replaced(graph, columns, self._missing, [math.nan] * len(columns))
        if self._zeros_are_gaps:
            columns = replaced(graph, columns, 0, [math.nan] * len(columns))
        splits = SplitColumns(graph, columns)
        learner = _learner_of(self._whole)
        # DART keeps an ordinary ensemble, and a weight for each of its trees.
        weights = learner["gradient_booster"].get("weight_drop")
        if "gbtree" in learner["gradient_booster"]:
            learner["gradient_booster"] = learner["gradient_booster"]["gbtree"]
        ensemble = learner["gradient_booster"]["model"]
        plain, base = booster_trees(learner)
        trees = []
        for number in range(ensemble["iteration_indptr"][self._rounds]):
            tree = _with_category_splits(plain[number], ensemble["trees"][number], splits)
            trees.append(replace(tree, values=tree.values * weights[number]) if weights else tree)
        return write_softmax(graph, splits.write_single(trees, base), len(base))


def _learner_of(booster: xgboost.Booster) -> Any:
    # Before version 3, a split on categories had NaN for its threshold, which orjson refuses.
    return json.loads(booster.save_raw("json"))["learner"]


def _ensemble_of(learner: dict[str, Any]) -> Any:
    """Returns the part of a model that lists its trees, which DART keeps one level deeper."""
    booster = learner["gradient_booster"]
    return booster.get("gbtree", booster)["model"]


def _distance(leaves: Integers, weights: Floats) -> float:
    """Returns the squared Hellinger distance between two spreads over a tree's leaves.

    One is of the rows that end at `leaves`. The other is of the training rows, whose weight at each
    node is in `weights`, with the root first.
    """
    shares = np.bincount(leaves, minlength=len(weights)) / len(leaves)
    return float(1 - np.sqrt(shares * weights / weights[0]).sum())


def _stored_missing(booster: xgboost.Booster) -> float:
    """Returns the number that stands for a gap. Only files from before version 2 record it."""
    missing = json.loads(booster.attr("scikit_learn") or "{}").get("missing")
    return math.nan if missing is None else float(missing)


def _check_kind(learner: dict[str, Any]) -> None:
    objective = learner["objective"]["name"]
    if objective.startswith("binary:") and objective not in _CLASSIFIERS:
        raise InputError(
            f"An XGBoost model with the objective {objective} gives no probabilities: "
            "train it with binary:logistic."
        )
    if objective not in _CLASSIFIERS:
        raise regressor_error(f"This XGBoost model ({objective})")
    trees = _ensemble_of(learner).get("trees")
    has_one_target = int(learner["learner_model_param"]["num_target"]) == 1
    if not (trees and has_one_target) or int(trees[0]["tree_param"]["size_leaf_vector"]) > 1:
        raise InputError(
            "This XGBoost model is linear, has several targets, or has a vector in each leaf: "
            "import one that is made of ordinary trees."
        )


def _rounds_in_use(booster: xgboost.Booster, is_estimator: bool) -> int:
    """An estimator stops at its best round, but a booster's caller has to ask for that."""
    total, best = booster.num_boosted_rounds(), booster.attr("best_iteration")
    if best is None or int(best) + 1 == total:
        return total
    if is_estimator:
        return int(best) + 1
    raise InputError(
        f"This XGBoost model stopped early: add --rounds {int(best) + 1} if you score with its "
        f"best round, as XGBClassifier does, or --rounds {total} if with all, as Booster.predict "
        "does."
    )


def _inputs_of(booster: xgboost.Booster) -> list[ModelInput]:
    names: Sequence[str | None] = booster.feature_names or [None] * booster.num_features()
    split_on = booster.get_score()
    kinds = booster.feature_types or [""] * len(names)
    inputs = []
    for position, (name, kind) in enumerate(zip(names, kinds, strict=True)):
        affects_answers = (name or f"f{position}") in split_on
        inputs.append(ModelInput(name, takes_codes=kind == "c", affects_answers=affects_answers))
    categories = booster.get_categories(export_to_arrow=True)
    if not categories.empty():
        for position, (_, words) in enumerate(categories.to_arrow()):
            if words is not None:
                known = tuple(words.to_pylist())
                inputs[position] = replace(inputs[position], takes_words=True, categories=known)
    return inputs


def _with_category_splits(
    tree: TreeArrays, stored: dict[str, Any], splits: SplitColumns
) -> TreeArrays:
    """XGBoost sends the categories that a split lists to the right."""
    feature, threshold = tree.feature.copy(), tree.threshold.copy()
    places = stored["categories_nodes"], stored["categories_segments"], stored["categories_sizes"]
    for node, start, size in zip(*places, strict=True):
        codes = stored["categories"][start : start + size]
        feature[node] = splits.membership(int(feature[node]), codes)
        threshold[node] = MEMBERSHIP_THRESHOLD
    return replace(tree, feature=feature, threshold=threshold)
