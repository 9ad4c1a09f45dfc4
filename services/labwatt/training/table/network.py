"""Fully connected networks. They are trained in NumPy, so that weights and units can be removed."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.special import expit, softmax

from labwatt.core.arrays import Floats, Floats32, Matrix
from labwatt.training.export.graph import FeatureGraph, float32
from labwatt.training.table.encoding import Encoding
from labwatt.training.table.family import LabelledRows

LEARNING_RATE = 3e-3
WEIGHT_DECAY = 0.1
HIDDEN_DROPOUT = 0.1
_SAMPLE_ROWS = 4096

# A layer's weights are shaped [inputs, outputs], and its biases [outputs].
Layer = tuple[Floats32, Floats32]


@dataclass(frozen=True)
class Network:
    """A trained network of rectified linear layers, as a `Fitted` model."""

    encoding: Encoding
    layers: list[Layer]
    # Fine-tuning follows these settings of the first training.
    epochs: int
    input_dropout: float

    @classmethod
    def train(
        cls, rows: LabelledRows, widths: list[int], epochs: int, input_dropout: float
    ) -> "Network":
        """Trains a network from random weights. `widths` are the sizes of its hidden layers."""
        random = np.random.default_rng(0)
        sizes = [len(rows.encoding.fields), *widths, 1 if rows.classes == 2 else rows.classes]
        layers = [
            (float32(random.normal(0, shape[0] ** -0.5, shape)), np.zeros(shape[1], np.float32))
            for shape in pairwise(sizes)
        ]
        return _descend(cls(rows.encoding, layers, epochs, input_dropout), rows, epochs)

    def scores(self, features: Matrix) -> Floats:
        weights, biases = self.layers[-1]
        return self.layer_inputs(features)[-1] @ weights + biases

    def write(self, graph: FeatureGraph) -> str:
        tensor = self.encoding.write(graph)
        for layer in self.layers[:-1]:
            tensor = graph.add("Relu", graph.affine(tensor, *layer))
        return graph.affine(tensor, *self.layers[-1])

    def layer_inputs(self, features: Matrix) -> list[Floats32]:
        """Returns what each layer receives for these rows, from the first layer to the last."""
        inputs = [self.encoding(features)]
        for weights, biases in self.layers[:-1]:
            inputs.append(np.maximum(inputs[-1] @ weights + biases, 0))
        return inputs

    def typical_inputs(self, rows: LabelledRows) -> list[Floats32]:
        """Returns `layer_inputs` for an evenly spaced sample of the rows."""
        return self.layer_inputs(rows.features[:: len(rows) // _SAMPLE_ROWS + 1])

    def pruned(self, rows: LabelledRows, share: float) -> "Network":
        """Sets this share of all weights, the smallest, to zero, and fine-tunes the rest."""
        sizes = np.concatenate([np.abs(weights).ravel() for weights, _ in self.layers])
        least = np.quantile(sizes, share)
        layers = [(weights * (np.abs(weights) > least), biases) for weights, biases in self.layers]
        return self._fine_tuned(layers, rows)

    def slimmed(self, rows: LabelledRows, share: float) -> "Network":
        """Removes this share of each layer's units, the least influential, and fine-tunes."""
        layers = list(self.layers)
        for index, outputs in enumerate(self.typical_inputs(rows)[1:]):
            (weights, biases), (next_weights, next_biases) = layers[index : index + 2]
            influence = outputs.std(axis=0) * np.linalg.norm(next_weights, axis=1)
            gone, kept = np.split(np.argsort(influence), [int(share * len(influence))])
            layers[index] = weights[:, kept], biases[kept]
            # What the removed units passed on, on average, stays in the next layer's biases.
            layers[index + 1] = (
                next_weights[kept],
                next_biases + outputs[:, gone].mean(0) @ next_weights[gone],
            )
        return self._fine_tuned(layers, rows)

    def _fine_tuned(self, layers: list[Layer], rows: LabelledRows) -> "Network":
        return _descend(replace(self, layers=layers), rows, math.ceil(self.epochs / 3))


def _descend(network: Network, rows: LabelledRows, epochs: int) -> Network:
    """Trains by AdamW on a cosine schedule. A weight that starts at zero stays at zero."""
    random = np.random.default_rng(0)
    encoded = network.encoding(rows.features)
    outputs = len(network.layers[-1][1])
    targets = np.eye(rows.classes, dtype=np.float32)[rows.labels, -outputs:]
    # All parameters lie in one vector, so that a step takes a few operations at any depth.
    parameters = _flat(network.layers)
    layers = _views(parameters, network.layers)
    free = _flat([(float32(weights != 0), np.ones_like(biases)) for weights, biases in layers])
    decays = WEIGHT_DECAY * _flat([(np.ones_like(w), np.zeros_like(b)) for w, b in layers])
    mean, mean_square = np.zeros_like(parameters), np.zeros_like(parameters)

    per_epoch = math.ceil(len(rows) / np.clip(len(rows) // 24, 32, 256))
    orders = (random.permutation(len(rows)) for _ in range(epochs))
    batches = (batch for order in orders for batch in np.array_split(order, per_epoch))
    for step, batch in enumerate(batches, 1):
        inputs = encoded[batch] * _dropout(encoded[batch].shape, network.input_dropout, random)
        gradient = _gradient(layers, inputs, targets[batch], random) * free
        mean += 0.1 * (gradient - mean)
        mean_square += 0.01 * (gradient * gradient - mean_square)
        rate = LEARNING_RATE * (1 + math.cos(math.pi * (step - 1) / (epochs * per_epoch))) / 2
        unbiasing = math.sqrt(1 - 0.99**step) / (1 - 0.9**step)
        parameters -= rate * (
            unbiasing * mean / (np.sqrt(mean_square) + 1e-8) + decays * parameters
        )
    return replace(network, layers=layers)


def _gradient(
    layers: list[Layer], batch: Floats32, targets: Floats32, random: np.random.Generator
) -> Floats32:
    """Returns the gradient of the mean log-loss, by back-propagation."""
    inputs, gates = [batch], []
    for weights, biases in layers[:-1]:
        sums = inputs[-1] @ weights + biases
        gates.append((sums > 0) * _dropout(sums.shape, HIDDEN_DROPOUT, random))
        inputs.append(sums * gates[-1])
    scores = inputs[-1] @ layers[-1][0] + layers[-1][1]
    probabilities = expit(scores) if scores.shape[1] == 1 else softmax(scores, axis=1)
    error = (probabilities - targets) / len(batch)
    gradients = []
    for weights, _ in reversed(layers):
        gradients.append((inputs.pop().T @ error, error.sum(axis=0)))
        if gates:
            error = (error @ weights.T) * gates.pop()
    return _flat(gradients[::-1])


def _dropout(shape: tuple[int, ...], share: float, random: np.random.Generator) -> Floats32:
    """Returns a mask that zeroes this share of the values and scales up the rest."""
    if not share:
        return float32(1)
    kept = random.random(shape, np.float32) >= share
    return float32(kept * float32(1 / (1 - share)))


def _flat(layers: list[Layer]) -> Floats32:
    return np.concatenate([array.ravel() for layer in layers for array in layer])


def _views(parameters: Floats32, like: list[Layer]) -> list[Layer]:
    """Returns layers of the same shapes as `like` that share their memory with `parameters`."""
    ends = np.cumsum([array.size for layer in like for array in layer])
    parts = iter(np.split(parameters, ends[:-1]))
    return [(next(parts).reshape(weights.shape), next(parts)) for weights, _ in like]
