"""Reads a LightGBM model, and writes its trees with labwatt's own exporter."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from labwatt.core.arrays import Floats
from labwatt.core.errors import InputError
from labwatt.training.export.graph import FeatureGraph
from labwatt.training.export.trees import TreeArrays
from labwatt.training.imported.columns import GraphColumn, replaced, write_softmax
from labwatt.training.imported.readers.category_codes import coded_columns, coded_matrix
from labwatt.training.imported.splits import MEMBERSHIP_THRESHOLD, SplitColumns
from labwatt.training.imported.user_model import (
    InputArrays,
    ModelInput,
    UserModel,
    regressor_error,
)

_CLASSIFIERS = ("binary", "multiclass", "cross_entropy")
_UNNAMED = re.compile(r"Column_\d+")
_CATEGORY_COLUMNS = re.compile(r"^\[categorical_feature: ([\d,]+)\]$", re.MULTILINE)


class LightGBMModel(UserModel):
    """A `Booster` or an `LGBMClassifier`. Either stops at its best round, if it has one."""

    origin = "LightGBM model"

    def __init__(self, model: Any) -> None:
        """Raises `InputError` unless it is a classifier whose leaves are constants."""
        self._booster = getattr(model, "booster_", model)
        self._dump = self._booster.dump_model()
        objective = self._dump.get("objective", "custom").split()[0]
        if objective in ("custom", "multiclassova") or self._booster.params.get("linear_tree"):
            raise InputError(
                "This LightGBM model has linear trees, or a custom or one-against-all objective: "
                "import one whose objective is binary or multiclass, with ordinary trees."
            )
        if objective not in _CLASSIFIERS:
            raise regressor_error(f"This LightGBM model ({objective})")
        self.classes = list(getattr(model, "classes_", range(max(2, self._dump["num_class"]))))
        self.inputs = _inputs_of(self._booster)

    def predict(self, arrays: InputArrays) -> Floats:
        scores = self._booster.predict(coded_matrix(self.inputs, arrays))
        return np.column_stack([1 - scores, scores]) if scores.ndim == 1 else np.asarray(scores)

    def write(
        self, graph: FeatureGraph, columns: Sequence[GraphColumn], sample: InputArrays
    ) -> str:
        columns = coded_columns(self.inputs, columns)
        nodes_by_tree = [_nodes_of(tree["tree_structure"]) for tree in self._dump["tree_info"]]
        zero_is_gap = _features_where_zero_is_a_gap(nodes_by_tree)
        if zero_is_gap:
            zeros = [math.nan if each in zero_is_gap else 0 for each in range(len(columns))]
            columns = replaced(graph, columns, 0, zeros)
        splits = SplitColumns(graph, columns)

        outputs = self._dump["num_tree_per_iteration"]
        steepness = re.search(r"sigmoid:(\S+)", self._dump["objective"])
        scale = float(steepness[1]) if steepness else 1.0
        if self._dump["average_output"]:
            scale /= len(nodes_by_tree) // outputs
        trees = [
            _tree_of(nodes, splits, scale * (np.arange(outputs) == number % outputs))
            for number, nodes in enumerate(nodes_by_tree)
        ]
        return write_softmax(graph, splits.write_double(trees, np.zeros(outputs)), outputs)


def is_lightgbm(model: Any) -> bool:
    """Says whether an object is one of LightGBM's, without importing that optional library."""
    return any(kind.__module__.startswith("lightgbm.") for kind in type(model).__mro__)


def _inputs_of(booster: Any) -> list[ModelInput]:
    inputs = []
    for name, splits in zip(booster.feature_name(), booster.feature_importance(), strict=True):
        own_name = None if _UNNAMED.fullmatch(name) else name
        inputs.append(ModelInput(own_name, affects_answers=bool(splits)))
    if not booster.pandas_categorical:
        return inputs
    # LightGBM stores the words of each of a frame's categories, but not which columns had them.
    stated = _CATEGORY_COLUMNS.search(booster.model_to_string(num_iteration=1))
    positions = sorted(map(int, stated[1].split(","))) if stated else []
    if len(positions) != len(booster.pandas_categorical):
        raise InputError(
            "This LightGBM model does not say which of its columns had which categories: train it "
            "with unordered categories, and with just those columns as categorical_feature."
        )
    for position, words in zip(positions, booster.pandas_categorical, strict=True):
        inputs[position] = replace(inputs[position], takes_words=True, categories=tuple(words))
    return inputs


def _nodes_of(root: dict[str, Any]) -> list[dict[str, Any]]:
    """Lists a tree's nodes level by level, so that each split's children are neighbours."""
    nodes = [root]
    for node in nodes:
        if "split_feature" in node:
            nodes += node["left_child"], node["right_child"]
    return nodes


def _features_where_zero_is_a_gap(nodes_by_tree: Sequence[list[dict[str, Any]]]) -> set[int]:
    features = set()
    for nodes in nodes_by_tree:
        for node in nodes:
            if node.get("missing_type") == "Zero" and node["decision_type"] == "<=":
                features.add(node["split_feature"])
    return features


def _tree_of(nodes: list[dict[str, Any]], splits: SplitColumns, weights: Floats) -> TreeArrays:
    feature, threshold = np.zeros(len(nodes), int), np.zeros(len(nodes))
    left, right = np.full(len(nodes), -1), np.full(len(nodes), -1)
    missing_goes_left, next_child = np.zeros(len(nodes), bool), 1
    for number, node in enumerate(nodes):
        if "split_feature" not in node:
            continue
        left[number], right[number] = next_child, next_child + 1
        next_child += 2
        if node["decision_type"] == "==":
            # The listed categories go left, and everything else goes right, gaps included.
            codes = [int(code) for code in str(node["threshold"]).split("||")]
            feature[number] = splits.membership(node["split_feature"], codes)
            threshold[number], missing_goes_left[number] = MEMBERSHIP_THRESHOLD, True
            left[number], right[number] = right[number], left[number]
        else:
            feature[number], threshold[number] = node["split_feature"], node["threshold"]
            # Where training had no gaps, LightGBM reads a gap as 0.
            had_gaps = node["missing_type"] != "None"
            missing_goes_left[number] = node["default_left"] if had_gaps else node["threshold"] >= 0
    values = np.outer([node.get("leaf_value", 0) for node in nodes], weights)
    return TreeArrays(feature, threshold, left, right, missing_goes_left, values)
