"""Writes trained convolutions as ONNX graphs that take an image of any size."""

from collections.abc import Callable, Sequence

import numpy as np
from onnx import TensorProto, helper

from labwatt.core.arrays import Floats32
from labwatt.training.detector.architecture import FINE_STEP_PIXELS, LAYERS, Convolution
from labwatt.training.export.graph import GraphBuilder, Operand, float32

_INPUT = "image"
# Weights have seven bits, because processors without VNNI add pairs of products in 16 bits,
# which eight-bit weights would overflow.
_MAX_INT_WEIGHT = 63

# A way to store a convolution's weights. It takes the convolution and its input tensor, and returns
# the input and weights of the Conv node.
WeightFormat = Callable[[GraphBuilder, str, Convolution], tuple[str, Operand]]


def as_floats(graph: GraphBuilder, values: str, convolution: Convolution) -> tuple[str, Operand]:
    """Stores the weights as they are, in float32."""
    return values, _folded(convolution)


def as_codebook(graph: GraphBuilder, values: str, convolution: Convolution) -> tuple[str, Operand]:
    """Stores a layer's few distinct weights, and a four-bit index for each place.

    The runtime expands them once, when it loads the graph.
    """
    if convolution.layer.is_head:
        return as_floats(graph, values, convolution)
    codebook, indices = np.unique(convolution.weights, return_inverse=True)
    pairs = indices.astype(np.uint8).reshape(-1, 2)
    packed = (pairs[:, 0] | pairs[:, 1] << 4).tobytes()
    nibbles = helper.make_tensor("", TensorProto.UINT4, convolution.weights.shape, packed, raw=True)
    weights = graph.add("Gather", codebook, graph.add("Cast", nibbles, to=TensorProto.INT32))
    return values, graph.add("Mul", weights, _per_output(convolution.factor))


def as_int8(graph: GraphBuilder, values: str, convolution: Convolution) -> tuple[str, Operand]:
    """Quantizes the input and the weights to 8-bit integers."""
    # Only the image has negative values, since every later input has been through a ReLU.
    integers = np.int8 if convolution.layer == LAYERS[0] else np.uint8
    step = graph.constant(float32(convolution.input_peak / np.iinfo(integers).max))
    zero = graph.constant(np.array(0, integers))
    quantized = graph.add("QuantizeLinear", values, step, zero)
    values = graph.add("DequantizeLinear", quantized, step, zero)
    weights = _folded(convolution)
    scales = np.maximum(np.abs(weights).max(axis=(1, 2, 3)), 1e-12) / _MAX_INT_WEIGHT
    levels = np.round(weights / _per_output(scales)).astype(np.int8)
    zeros = np.zeros(len(scales), np.int8)
    return values, graph.add("DequantizeLinear", levels, scales, zeros, axis=0)


def export(
    convolutions: Sequence[Convolution], weight_format: WeightFormat, step_pixels: int
) -> bytes:
    """Returns an ONNX file that scores a window every `step_pixels` in one pass over an image."""
    graph = GraphBuilder(_INPUT, ["n", 3, "height", "width"])
    values, dilation, must_pool = _INPUT, 1, False
    for convolution in convolutions:
        layer = convolution.layer
        values, weights = weight_format(graph, values, convolution)
        # Pooling after any quantizing gives the same values as before it, and costs less.
        if must_pool:
            # For the finer step, pooling keeps every position and later layers are dilated.
            stride, dilation = (1, 2) if step_pixels == FINE_STEP_PIXELS else (2, 1)
            values = graph.add("MaxPool", values, kernel_shape=[2, 2], strides=[stride] * 2)
        values = graph.add(
            "Conv",
            values,
            weights,
            np.asarray(convolution.bias),
            strides=[layer.stride] * 2,
            dilations=[dilation] * 2,
        )
        if not layer.is_head:
            values = graph.add("Relu", values)
        must_pool = layer.pools
    return graph.finish(outputs=(values, ["n", len(convolutions[-1].bias), None, None]))


def _folded(convolution: Convolution) -> Floats32:
    """Returns the weights with batch normalisation's factor multiplied in."""
    return convolution.weights * _per_output(convolution.factor)


def _per_output(values: Floats32) -> Floats32:
    return values.reshape(-1, 1, 1, 1)
