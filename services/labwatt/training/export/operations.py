"""Counts the work that a model's graph does for one row.

Timings differ from run to run and counts do not, so the count chooses the default model. Its unit
is one elementwise operation on one number.
"""

import math
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from labwatt.bundle.model import Model

# These costs are rough, since they only need to rank models. Matrix products are cheap because they
# use vector instructions, while each step down a tree has to wait for the one before it.
_MULTIPLY_ADD = 0.1
_INTEGER_MULTIPLY_ADD = 0.05
_TREE_STEP = 9.0
_MATRIX_PRODUCTS = {"Gemm", "MatMul", "QGemm", "QLinearMatMul", "MatMulInteger"}


def with_operations(model: Model) -> Model:
    """Returns the model with its graph's count of operations added to its card."""
    card = model.card.model_copy(update={"operations": count_operations(model.graph)})
    return replace(model, card=card)


def count_operations(content: bytes) -> int:
    """Returns the operations per row of an ONNX graph whose tensors have a row per specimen."""
    graph = onnx.shape_inference.infer_shapes(onnx.load_from_string(content)).graph
    constants = {tensor.name: tensor for tensor in graph.initializer}
    # A tensor's width is how many numbers it holds for one row. Shape inference stops at ONNX
    # Runtime's own operators, so the widths after those are worked out in the loop below.
    widths = {}
    for value in (*graph.input, *graph.value_info, *graph.output):
        shape = value.type.tensor_type.shape.dim
        if shape:
            widths[value.name] = math.prod(max(axis.dim_value, 1) for axis in shape)
    total = 0.0
    for node in graph.node:
        width = max((widths.get(name, 1) for name in node.input), default=1)
        if node.op_type.startswith("TreeEnsemble"):
            total += _TREE_STEP * _tree_steps(node)
        elif node.op_type in _MATRIX_PRODUCTS and not constants.keys().isdisjoint(node.input):
            stored = [constants[name] for name in node.input if name in constants]
            weights = max(map(numpy_helper.to_array, stored), key=np.size)
            is_float = weights.dtype.kind == "f"
            total += weights.size * (_MULTIPLY_ADD if is_float else _INTEGER_MULTIPLY_ADD)
            width = weights.shape[-1]
        for name in node.output:
            total += widths.setdefault(name, width)
    return round(total)


def _tree_steps(node: onnx.NodeProto) -> float:
    """Returns how many nodes a row would visit in all the trees, if each tree were balanced."""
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
