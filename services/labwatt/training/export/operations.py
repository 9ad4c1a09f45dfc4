"""Counts the work that a model's graph does for one row.

A timing differs from run to run, and a count does not, so the count chooses the default model.
Its unit is one elementwise operation on one number.
"""

import math
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from labwatt.bundle.model import Model

# Rough costs in that unit, which need only rank models. Matrix products use vector instructions,
# while each step down a tree waits for the one before it.
_MULTIPLY_ADD = 0.1
_INTEGER_MULTIPLY_ADD = 0.05
_TREE_STEP = 9.0
_MATRIX_PRODUCTS = {"Gemm", "MatMul", "QGemm", "QLinearMatMul", "MatMulInteger"}


def with_operations(model: Model) -> Model:
    """The model, with the count of its graph's operations on its card."""
    card = model.card.model_copy(update={"operations": count_operations(model.graph)})
    return replace(model, card=card)


def count_operations(content: bytes) -> int:
    """Of an ONNX graph whose tensors have a row for each specimen."""
    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(content)).graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    # How many numbers each tensor holds for one row. The runtime's own operators hide the shapes
    # that follow them, which are then worked out below.
    widths = {
        value.name: math.prod(max(axis.dim_value, 1) for axis in shape)
        for value in (*graph.input, *graph.value_info, *graph.output)
        if (shape := value.type.tensor_type.shape.dim)
    }
    total = 0.0
    for node in graph.node:
        width = max((widths.get(name, 1) for name in node.input), default=1)
        if node.op_type.startswith("TreeEnsemble"):
            total += _TREE_STEP * _tree_steps(node)
        elif node.op_type in _MATRIX_PRODUCTS:
            stored = [constants[name] for name in node.input if name in constants]
            weights = max(map(numpy_helper.to_array, stored), key=np.size)
            is_float = weights.dtype.kind == "f"
            total += weights.size * (_MULTIPLY_ADD if is_float else _INTEGER_MULTIPLY_ADD)
            width = weights.shape[-1]
        for name in node.output:
            total += widths.setdefault(name, width)
    return round(total)


def _tree_steps(node: onnx.NodeProto) -> float:
    """The nodes that a row visits in all the trees, if each tree were balanced."""
    attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
    nodes = len(attributes["nodes_featureids"])
    if "tree_roots" in attributes:
        # The newer operator lists only the splits, and a tree has one leaf more than splits.
        trees = len(attributes["tree_roots"])
        leaves = nodes + trees
    else:
        trees = len(set(attributes["nodes_treeids"]))
        leaves = (nodes + trees) // 2
    return trees * (1 + math.log2(leaves / trees))
