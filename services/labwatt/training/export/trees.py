"""Exports any ensemble of trees, and preserves the side that each split sends missing values to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray
from onnx.numpy_helper import from_array

from labwatt.core.arrays import Flags, Floats, Floats32, Integers
from labwatt.training.export.graph import ML_DOMAIN, FeatureGraph, float32

# This is added to each share of the votes, so that the logarithm of a zero share is finite.
VOTE_FLOOR = 1e-3
_BRANCH_LT = 1


@dataclass(frozen=True)
class TreeArrays:
    """A tree as arrays with an entry for each node, of which the first is the root.

    A row goes left if `value < threshold`. A leaf has -1 in `left`.
    """

    feature: Integers
    threshold: Floats | Floats32
    left: Integers
    right: Integers
    missing_goes_left: Flags
    # This is shaped [nodes, outputs], and only the leaves' rows are read.
    values: Floats


def sklearn_tree(estimator: Any) -> TreeArrays:
    """Converts a scikit-learn classification tree. Its values are the classes' shares."""
    tree = estimator.tree_
    return TreeArrays(
        tree.feature,
        # scikit-learn sends `value <= threshold` left, so the threshold moves up by one step. It
        # uses an infinite threshold to split missing values from the rest.
        np.nextafter(tree.threshold, np.inf),
        tree.children_left,
        tree.children_right,
        tree.missing_go_to_left.astype(bool),
        tree.value[:, 0],
    )


def write_booster(graph: FeatureGraph, booster: Any) -> str:
    """Adds nodes that give the margins of an XGBoost `Booster` whose splits are all numeric."""
    return write_sum(graph, *booster_trees(orjson.loads(booster.save_raw("json"))["learner"]))


def booster_trees(model: dict[str, Any]) -> tuple[list[TreeArrays], Floats]:
    """Returns the trees in the "learner" of XGBoost's JSON, and the margins that they add to."""
    outputs = max(1, int(model["learner_model_param"]["num_class"]))
    base = np.ravel(orjson.loads(model["learner_model_param"]["base_score"]))
    if model["objective"]["name"] == "binary:logistic":
        base = np.log(base / (1 - base))
    ensemble = model["gradient_booster"]["model"]
    trees = []
    for tree, output in zip(ensemble["trees"], ensemble["tree_info"], strict=True):
        arrays = TreeArrays(
            np.array(tree["split_indices"]),
            float32(tree["split_conditions"]),
            np.array(tree["left_children"]),
            np.array(tree["right_children"]),
            np.array(tree["default_left"], bool),
            # A leaf keeps its value where a split keeps its threshold.
            np.outer(tree["split_conditions"], np.arange(outputs) == output),
        )
        trees.append(arrays)
    return trees, np.broadcast_to(base, outputs)


def vote_scores(shares: Floats) -> Floats:
    """Turns a forest's class shares into the same scores that `write_forest` gives."""
    logs: Floats = np.log(shares + VOTE_FLOOR)
    return np.diff(logs) if shares.shape[1] == 2 else logs


def write_forest(
    graph: FeatureGraph, trees: Sequence[TreeArrays], inputs: str = FeatureGraph.features
) -> str:
    """Adds nodes that average trees whose values are class shares, and turn that into scores."""
    classes = trees[0].values.shape[1]
    if classes > 2:
        shares = [replace(tree, values=tree.values / len(trees)) for tree in trees]
        return graph.log(write_sum(graph, shares, np.full(classes, VOTE_FLOOR), inputs))
    # With two classes one share gives the other, and the runtime sums a single output faster.
    votes = _write_leaf_sums(
        graph, [replace(tree, values=tree.values[:, 1:]) for tree in trees], inputs
    )
    both = graph.affine(votes, np.array([[-1, 1]]) / len(trees), [1 + VOTE_FLOOR, VOTE_FLOOR])
    return graph.affine(graph.log(both), [[-1], [1]], [0])


def write_sum(
    graph: FeatureGraph,
    trees: Sequence[TreeArrays],
    base: Floats,
    inputs: str = FeatureGraph.features,
) -> str:
    """Adds nodes that sum `base` and the leaves that a row reaches, shaped `[rows, outputs]`."""
    # The runtime drops its own `base_values` for an output that no reached leaf has a weight for.
    return graph.add("Add", _write_leaf_sums(graph, trees, inputs), float32(base))


def write_double_sum(
    graph: FeatureGraph, trees: Sequence[TreeArrays], base: Floats, inputs: str
) -> str:
    """Does as `write_sum` does, for float64 inputs and leaves that each add to one output.

    The tree kernel cannot run these, so they are only for thresholds that float32 would blur.
    """
    sums = _write_compact(graph, list(map(_with_a_split, trees)), inputs, in_doubles=True)
    return graph.add("Add", sums, np.asarray(base, float))


def _write_leaf_sums(graph: FeatureGraph, trees: Sequence[TreeArrays], inputs: str) -> str:
    """Uses ONNX's newer tree operator where it can, since that takes half the memory.

    The newer operator cannot hold a leaf that adds to more than one output, and no version of ONNX
    has both operators.
    """
    fits = all(np.count_nonzero(tree.values[tree.left < 0], axis=1).max() <= 1 for tree in trees)
    if fits and not graph.has("TreeEnsembleRegressor"):
        return _write_compact(graph, list(map(_with_a_split, trees)), inputs)
    return _write_general(graph, trees, inputs)


def _with_a_split(tree: TreeArrays) -> TreeArrays:
    """Gives a tree that is a single leaf a dummy split, which the newer operator requires."""
    if tree.left[0] >= 0:
        return tree
    nothing, left, right = np.zeros(3, int), np.array([1, -1, -1]), np.array([2, -1, -1])
    return TreeArrays(nothing, nothing * 0.0, left, right, nothing > 0, tree.values[nothing])


def _write_compact(
    graph: FeatureGraph, trees: Sequence[TreeArrays], inputs: str, *, in_doubles: bool = False
) -> str:
    sizes = [len(tree.left) for tree in trees]
    roots = np.cumsum(sizes) - sizes
    is_leaf = np.concatenate([tree.left < 0 for tree in trees])
    # This operator numbers the splits and the leaves separately.
    numbers = np.where(is_leaf, np.cumsum(is_leaf), np.cumsum(~is_leaf)) - 1
    values = np.concatenate([tree.values for tree in trees])[is_leaf]

    def of_splits(field: str) -> NDArray[Any]:
        return np.concatenate([getattr(tree, field) for tree in trees])[~is_leaf]

    root_of_split = np.repeat(roots, sizes)[~is_leaf]
    left, right = root_of_split + of_splits("left"), root_of_split + of_splits("right")
    thresholds, weights = of_splits("threshold"), values.sum(axis=1)
    return graph.add(
        "TreeEnsemble",
        inputs,
        domain=ML_DOMAIN,
        n_targets=values.shape[1],
        tree_roots=numbers[roots].tolist(),
        nodes_modes=from_array(np.full(len(left), _BRANCH_LT, np.uint8)),
        nodes_featureids=of_splits("feature").tolist(),
        nodes_splits=from_array(thresholds if in_doubles else _rounded_up(thresholds)),
        nodes_truenodeids=numbers[left].tolist(),
        nodes_trueleafs=is_leaf[left].tolist(),
        nodes_falsenodeids=numbers[right].tolist(),
        nodes_falseleafs=is_leaf[right].tolist(),
        nodes_missing_value_tracks_true=of_splits("missing_goes_left").tolist(),
        leaf_targetids=np.abs(values).argmax(axis=1).tolist(),
        leaf_weights=from_array(weights if in_doubles else float32(weights)),
    )


def _write_general(graph: FeatureGraph, trees: Sequence[TreeArrays], inputs: str) -> str:
    tree_ids = np.repeat(np.arange(len(trees)), [len(tree.left) for tree in trees])
    node_ids = np.concatenate([np.arange(len(tree.left)) for tree in trees])
    is_leaf = np.concatenate([tree.left < 0 for tree in trees])
    values = np.concatenate([tree.values for tree in trees])

    def of_splits(field: str) -> NDArray[Any]:
        return np.where(is_leaf, 0, np.concatenate([getattr(tree, field) for tree in trees]))

    is_written = is_leaf[:, None] & (values != 0)
    # The operator needs at least one weight, even if all are zero.
    is_written[is_leaf.argmax(), 0] |= not is_written.any()
    leaves, outputs = np.nonzero(is_written)
    return graph.add(
        "TreeEnsembleRegressor",
        inputs,
        domain=ML_DOMAIN,
        n_targets=values.shape[1],
        nodes_treeids=tree_ids.tolist(),
        nodes_nodeids=node_ids.tolist(),
        nodes_modes=[b"LEAF" if leaf else b"BRANCH_LT" for leaf in is_leaf.tolist()],
        nodes_featureids=of_splits("feature").tolist(),
        nodes_values=_rounded_up(of_splits("threshold")).tolist(),
        nodes_truenodeids=of_splits("left").tolist(),
        nodes_falsenodeids=of_splits("right").tolist(),
        nodes_missing_value_tracks_true=of_splits("missing_goes_left").tolist(),
        target_treeids=tree_ids[leaves].tolist(),
        target_nodeids=node_ids[leaves].tolist(),
        target_ids=outputs.tolist(),
        target_weights=float32(values[leaves, outputs]).tolist(),
    )


def _rounded_up(thresholds: Floats) -> Floats32:
    """Returns the float32 thresholds that split float32 values exactly as the given ones do."""
    nearest = float32(thresholds)
    return np.where(nearest < thresholds, np.nextafter(nearest, np.float32(np.inf)), nearest)
