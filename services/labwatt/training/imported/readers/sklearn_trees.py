"""Writes scikit-learn's trees with labwatt's own exporter, which keeps the side that gaps take."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.tree import DecisionTreeClassifier

from labwatt.core.arrays import Floats
from labwatt.training.export.graph import FeatureGraph
from labwatt.training.export.trees import TreeArrays, sklearn_tree
from labwatt.training.imported.columns import GraphColumn, write_both_classes, write_softmax
from labwatt.training.imported.splits import MEMBERSHIP_THRESHOLD, SplitColumns

FORESTS = (DecisionTreeClassifier, RandomForestClassifier, ExtraTreesClassifier)


def write_votes(graph: FeatureGraph, forest: Any, columns: Sequence[GraphColumn]) -> str:
    """Adds nodes that average the class shares of a forest, or give those of one tree."""
    trees = [sklearn_tree(tree) for tree in getattr(forest, "estimators_", [forest])]
    has_two_classes = len(forest.classes_) == 2
    if has_two_classes:
        trees = [replace(tree, values=tree.values[:, 1:]) for tree in trees]
    # Whole votes add up exactly, so that 70 of 100 is not just below a cutoff of 0.7.
    votes = SplitColumns(graph, columns).write_single(trees, np.zeros(trees[0].values.shape[1]))
    shares = graph.add("Div", votes, np.array(float(len(trees))))
    return write_both_classes(graph, shares) if has_two_classes else shares


def write_histogram_boosting(
    graph: FeatureGraph, model: Any, columns: Sequence[GraphColumn]
) -> str:
    """Adds the nodes of a `HistGradientBoostingClassifier`, whose categories are already coded.

    Its trees have no public form. If a release changes the private one, the import's own check
    refuses the result.
    """
    splits, base = SplitColumns(graph, columns), np.ravel(model._baseline_prediction)
    trees = []
    for one_round in model._predictors:
        for output, tree in enumerate(one_round):
            trees.append(_histogram_tree(tree, splits, 1.0 * (np.arange(len(base)) == output)))
    return write_softmax(graph, splits.write_double(trees, base), len(base))


def _histogram_tree(tree: Any, splits: SplitColumns, weights: Floats) -> TreeArrays:
    nodes, is_leaf = tree.nodes, tree.nodes["is_leaf"] != 0
    feature, threshold = nodes["feature_idx"].astype(int), nodes["num_threshold"].copy()
    left = np.where(is_leaf, -1, nodes["left"].astype(int))
    right = np.where(is_leaf, -1, nodes["right"].astype(int))
    missing_goes_left = nodes["missing_go_to_left"] != 0
    for node in np.flatnonzero((nodes["is_categorical"] != 0) & ~is_leaf):
        bits = tree.raw_left_cat_bitsets[nodes["bitset_idx"][node]].astype("<u4").view(np.uint8)
        going_right = np.flatnonzero(np.unpackbits(bits, bitorder="little") == 0)
        feature[node] = splits.membership(int(feature[node]), going_right.tolist())
        threshold[node] = MEMBERSHIP_THRESHOLD
    values = np.outer(nodes["value"], weights)
    return TreeArrays(feature, threshold, left, right, missing_goes_left, values)
