"""Reads the trees out of either of the two ONNX operators that training writes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from labwatt.core.arrays import Flags, Floats32, Integers

_BRANCH_LT = 1
# An operator with any other attribute, such as `post_transform`, does more than sum its leaves.
_SHARED_ATTRIBUTES = {
    "n_targets",
    "nodes_modes",
    "nodes_featureids",
    "nodes_truenodeids",
    "nodes_falsenodeids",
    "nodes_missing_value_tracks_true",
}
_COMPACT_ATTRIBUTES = _SHARED_ATTRIBUTES | {
    "tree_roots",
    "nodes_splits",
    "nodes_trueleafs",
    "nodes_falseleafs",
    "leaf_targetids",
    "leaf_weights",
}
_GENERAL_ATTRIBUTES = _SHARED_ATTRIBUTES | {
    "nodes_treeids",
    "nodes_nodeids",
    "nodes_values",
    "target_treeids",
    "target_nodeids",
    "target_ids",
    "target_weights",
}


@dataclass(frozen=True)
class TreeNodes:
    """An ensemble whose splits are numbered from 0, and whose leaves are numbered after them.

    A row goes left if `value < threshold`.
    """

    roots: Integers
    # These five have an entry for each split.
    fields: Integers
    thresholds: Floats32
    missing_goes_left: Flags
    left: Integers
    right: Integers
    # This is shaped [leaves, outputs].
    weights: Floats32


def read_trees(node: NodeProto) -> TreeNodes | None:
    """Returns a node's trees, or None unless it is a plain sum of trees that split by `<`."""
    names = {attribute.name for attribute in node.attribute}
    trees = None
    if node.op_type == "TreeEnsemble" and names == _COMPACT_ATTRIBUTES:
        trees = _read_compact(_attributes(node))
    elif node.op_type == "TreeEnsembleRegressor" and names == _GENERAL_ATTRIBUTES:
        trees = _read_general(_attributes(node))
    return trees if trees and _is_sound(trees) else None


def _is_sound(trees: TreeNodes) -> bool:
    """Checks what the layout takes for granted, since the kernel checks no bounds."""
    reached = np.concatenate([trees.roots, trees.left, trees.right])
    splits = reached[reached < len(trees.left)]
    # A split that is reached in two ways is shared between branches, or is part of a loop.
    is_shared = len(np.unique(splits)) < len(splits)
    is_negative = (reached < 0).any() or (trees.fields < 0).any()
    return not (is_shared or is_negative or np.isnan(trees.thresholds).any())


def _attributes(node: NodeProto) -> dict[str, Any]:
    arrays = {}
    for attribute in node.attribute:
        value = helper.get_attribute_value(attribute)
        is_tensor = isinstance(value, TensorProto)
        arrays[attribute.name] = numpy_helper.to_array(value) if is_tensor else np.array(value)
    return arrays


def _read_compact(given: dict[str, Any]) -> TreeNodes | None:
    if (given["nodes_modes"] != _BRANCH_LT).any() or given["nodes_splits"].dtype != np.float32:
        return None
    split_count, leaf_count = len(given["nodes_splits"]), len(given["leaf_weights"])
    weights = np.zeros((leaf_count, given["n_targets"]), np.float32)
    weights[np.arange(leaf_count), given["leaf_targetids"]] = given["leaf_weights"]
    return TreeNodes(
        roots=given["tree_roots"],
        fields=given["nodes_featureids"],
        thresholds=given["nodes_splits"],
        missing_goes_left=given["nodes_missing_value_tracks_true"] != 0,
        left=given["nodes_truenodeids"] + split_count * given["nodes_trueleafs"],
        right=given["nodes_falsenodeids"] + split_count * given["nodes_falseleafs"],
        weights=weights,
    )


def _read_general(given: dict[str, Any]) -> TreeNodes | None:
    """This operator lists the trees in turn, and numbers each one's nodes from 0."""
    is_split, is_leaf = given["nodes_modes"] == b"BRANCH_LT", given["nodes_modes"] == b"LEAF"
    if not (is_split | is_leaf).all():
        return None
    split_count = is_split.sum()
    numbers = np.where(is_split, np.cumsum(is_split), split_count + np.cumsum(is_leaf)) - 1
    tree_starts = np.flatnonzero(given["nodes_nodeids"] == 0)
    own_starts = tree_starts[given["nodes_treeids"]]
    leaves = numbers[tree_starts[given["target_treeids"]] + given["target_nodeids"]] - split_count
    weights = np.zeros((is_leaf.sum(), given["n_targets"]), np.float32)
    weights[leaves, given["target_ids"]] = given["target_weights"]
    return TreeNodes(
        roots=numbers[tree_starts],
        fields=given["nodes_featureids"][is_split],
        thresholds=given["nodes_values"][is_split].astype(np.float32),
        missing_goes_left=given["nodes_missing_value_tracks_true"][is_split] != 0,
        left=numbers[(own_starts + given["nodes_truenodeids"])[is_split]],
        right=numbers[(own_starts + given["nodes_falsenodeids"])[is_split]],
        weights=weights,
    )
