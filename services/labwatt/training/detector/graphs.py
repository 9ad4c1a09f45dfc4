"""Writes trained convolutions as ONNX graphs that take an image of any size."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from labwatt.core.arrays import Floats32
from labwatt.training.detector.architecture import FINE_STEP_PIXELS, Convolution

_OPSET, _IR_VERSION = 21, 10  # the first with four-bit tensors
_INPUT = "image"
# Seven bits: processors without VNNI add pairs of products in 16 bits, which eight would overflow.
_MAX_INT_WEIGHT = 63


class Builder:
    """Names values by number, since names would be a tenth of the shared-weight graph."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, values: ArrayLike) -> str:
        return self.tensor(numpy_helper.from_array(np.asarray(values)))

    def tensor(self, tensor: TensorProto) -> str:
        tensor.name = f"c{len(self.constants)}"
        self.constants.append(tensor)
        return tensor.name

    def node(self, operator: str, *inputs: str, **attributes: int | list[int]) -> str:
        name = f"v{len(self.nodes)}"
        node = helper.make_node(operator, inputs, [name])
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        self.nodes.append(node)
        return name


# Gives a convolution's input and weights. The layer before it is None for the first.
Encoding = Callable[[Builder, str, Convolution, Convolution | None], tuple[str, str]]


def as_floats(
    builder: Builder, values: str, convolution: Convolution, before: Convolution | None
) -> tuple[str, str]:
    return values, builder.constant(_folded(convolution))


def as_codebook(
    builder: Builder, values: str, convolution: Convolution, before: Convolution | None
) -> tuple[str, str]:
    """A layer's few distinct weights, and four bits for each place. Loading expands them."""
    if convolution.layer.is_head:
        return as_floats(builder, values, convolution, before)
    codebook, indices = np.unique(convolution.weights, return_inverse=True)
    pairs = indices.astype(np.uint8).reshape(-1, 2)
    packed = (pairs[:, 0] | pairs[:, 1] << 4).tobytes()
    nibbles = helper.make_tensor("", TensorProto.UINT4, convolution.weights.shape, packed, raw=True)
    places = builder.node("Cast", builder.tensor(nibbles), to=TensorProto.INT32)
    weights = builder.node("Gather", builder.constant(codebook), places)
    return values, builder.node("Mul", weights, builder.constant(_per_output(convolution.factor)))


def as_int8(
    builder: Builder, values: str, convolution: Convolution, before: Convolution | None
) -> tuple[str, str]:
    """The first layer and the head stay in floats: they cost little, and suffer most."""
    if before is None or convolution.layer.is_head:
        return as_floats(builder, values, convolution, before)
    grid = builder.constant(np.float32(before.peak / 255)), builder.constant(np.uint8(0))
    values = builder.node("DequantizeLinear", builder.node("QuantizeLinear", values, *grid), *grid)
    weights = _folded(convolution)
    scales = np.maximum(np.abs(weights).max(axis=(1, 2, 3)), 1e-12) / _MAX_INT_WEIGHT
    levels = np.round(weights / _per_output(scales)).astype(np.int8)
    parts = map(builder.constant, (levels, scales, np.zeros(len(scales), np.int8)))
    return values, builder.node("DequantizeLinear", *parts, axis=0)


def export(convolutions: Sequence[Convolution], encoding: Encoding, step_pixels: int) -> bytes:
    builder, values, dilation = Builder(), _INPUT, 1
    for before, convolution in zip([None, *convolutions], convolutions, strict=False):
        layer = convolution.layer
        values = builder.node(
            "Conv",
            *encoding(builder, values, convolution, before),
            builder.constant(convolution.bias),
            strides=[layer.stride] * 2,
            dilations=[dilation] * 2,
        )
        if not layer.is_head:
            values = builder.node("Relu", values)
        if layer.pools:
            stride, dilation = (1, 2) if step_pixels == FINE_STEP_PIXELS else (2, 1)
            values = builder.node("MaxPool", values, kernel_shape=[2, 2], strides=[stride] * 2)
    outputs = len(convolutions[-1].bias)
    graph = helper.make_graph(
        builder.nodes,
        "detector",
        [helper.make_tensor_value_info(_INPUT, TensorProto.FLOAT, ["n", 3, "height", "width"])],
        [helper.make_tensor_value_info(values, TensorProto.FLOAT, ["n", outputs, None, None])],
        builder.constants,
    )
    opsets = [helper.make_opsetid("", _OPSET)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    return bytes(model.SerializeToString())


def _folded(convolution: Convolution) -> Floats32:
    return convolution.weights * _per_output(convolution.factor)


def _per_output(values: Floats32) -> Floats32:
    return values.reshape(-1, 1, 1, 1)
