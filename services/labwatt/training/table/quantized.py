"""Networks in 8-bit integers. Their scales are static, so no answer depends on its batch."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from labwatt.core.arrays import Floats, Floats32, Matrix
from labwatt.training.export.graph import RUNTIME_DOMAIN, FeatureGraph, float32
from labwatt.training.table.encoding import LIMIT, Encoding
from labwatt.training.table.family import LabelledRows
from labwatt.training.table.network import Network

# Without VNNI, x86 adds products in pairs in 16 bits and saturates silently. With weights of
# 7 bits no pair can: 2 × 255 × 63 is under 32,767.
LARGEST_WEIGHT = 63
_INPUT_STEP = np.float32(LIMIT / 126)
_INPUT_ZERO = 128
# This keeps a bias and its sum of products within 32 bits, even if the weights are near zero.
_LARGEST_BIAS = 2**30


@dataclass(frozen=True)
class IntegerLayer:
    """One quantized layer, which computes in NumPy exactly what the graph's QGemm node does."""

    weights: NDArray[np.int8]
    biases: NDArray[np.int32]
    # Each unit's factor from its integer sum to the next layer's input, or at the end to a score.
    multipliers: Floats32

    def __call__(self, inputs: Floats) -> Floats32:
        # Doubles hold these sums exactly, and numpy multiplies them far faster than integers.
        sums = inputs.astype(float) @ self.weights + self.biases
        return float32(sums) * self.multipliers


@dataclass(frozen=True)
class QuantizedNetwork:
    """A quantized copy of a `Network`, as a `Fitted` model."""

    encoding: Encoding
    layers: list[IntegerLayer]

    @classmethod
    def of(cls, network: Network, rows: LabelledRows) -> "QuantizedNetwork":
        """Quantizes a network, with scales that fit its activations on the training rows."""
        hidden = network.typical_inputs(rows)[1:]
        steps = [float(_INPUT_STEP), *(max(float(h.max()), 1e-6) / 255 for h in hidden), 1.0]
        layers = []
        for (weights, biases), step, next_step in zip(
            network.layers, steps, steps[1:], strict=False
        ):
            weight_steps = np.maximum(
                np.abs(weights).max(axis=0) / LARGEST_WEIGHT,
                np.abs(biases) / step / _LARGEST_BIAS + 1e-12,
            )
            layers.append(
                IntegerLayer(
                    np.rint(weights / weight_steps).astype(np.int8),
                    np.rint(biases / (step * weight_steps)).astype(np.int32),
                    float32(step * weight_steps / next_step),
                )
            )
        return cls(network.encoding, layers)

    def scores(self, features: Matrix) -> Floats:
        values = np.rint(self.encoding(features) / _INPUT_STEP)
        for layer in self.layers[:-1]:
            values = np.rint(layer(values)).clip(0, 255)
        return self.layers[-1](values).astype(np.float64)

    def write(self, graph: FeatureGraph) -> str:
        one, zero = float32(1), np.array(0, np.uint8)
        input_zero = np.array(_INPUT_ZERO, np.uint8)
        encoded = self.encoding.write(graph)
        tensor = graph.add("QuantizeLinear", encoded, float32(_INPUT_STEP), input_zero)
        for layer in self.layers:
            # Unsigned outputs are clipped at zero, which acts as the ReLU. The last layer is
            # given no output scale, and so returns floats.
            output_scale = () if layer is self.layers[-1] else (one, zero)
            tensor = graph.add(
                "QGemm",
                *(tensor, one, input_zero if layer is self.layers[0] else zero),
                *(layer.weights, layer.multipliers, np.zeros(len(layer.biases), np.int8)),
                layer.biases,
                *output_scale,
                domain=RUNTIME_DOMAIN,
            )
        return tensor
