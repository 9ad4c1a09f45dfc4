"""The detector's network in JAX. It has no padding, so it runs on a window or a whole image."""

import io
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from labwatt.backends.vision.picking import BOX_OUTPUTS
from labwatt.core.arrays import Floats32
from labwatt.core.errors import InputError
from labwatt.training.detector.architecture import LAYERS, Convolution, LayerShape

_EPSILON = 1e-5
_HEAD_GAIN = 0.3
_FIRST_LOGIT = -3.0  # Nearly every window is empty, so starting there saves the first steps.


class LayerParameters(NamedTuple):
    """A convolution and its batch normalisation. The weights are a matrix, as Muon needs them."""

    weights: Floats32
    gain: Floats32
    shift: Floats32


class Statistics(NamedTuple):
    """A layer's mean and variance, which normalise it, and its largest input of either sign."""

    mean: Array
    variance: Array
    input_peak: Array


Parameters = list[LayerParameters]


def initial_parameters(classes: int, rng: np.random.Generator) -> Parameters:
    """Returns random parameters for a network that finds this many classes."""
    blocks, inputs = [], 3
    for layer in LAYERS:
        channels = layer.channels or classes + BOX_OUTPUTS
        fan_in = layer.kernel**2 * inputs
        weights = rng.normal(0, fan_in**-0.5, (fan_in, channels)).astype(np.float32)
        gain, shift = np.ones(channels, np.float32), np.zeros(channels, np.float32)
        if layer.is_head:
            gain[:], shift[:classes] = _HEAD_GAIN, _FIRST_LOGIT
        blocks.append(LayerParameters(weights, gain, shift))
        inputs = channels
    return blocks


def pack_body(parameters: Parameters) -> bytes:
    """Returns an .npz file of every layer but the head, which belongs to one task's classes."""
    archive = io.BytesIO()
    np.savez(archive, *jax.tree.leaves(parameters[:-1]))
    return archive.getvalue()


def with_body(parameters: Parameters, packed: bytes) -> Parameters:
    """Returns the parameters with all but the head replaced by those that `pack_body` packed."""
    own, structure = jax.tree.flatten(parameters[:-1])
    given = list(np.load(io.BytesIO(packed), allow_pickle=False).values())
    if [array.shape for array in given] != [array.shape for array in own]:
        raise InputError("--init-from names a network of another shape: train that one again.")
    return [*jax.tree.unflatten(structure, given), parameters[-1]]


@jax.jit
def forward(
    parameters: Parameters, images: Array | Floats32, fixed: list[Statistics] | None = None
) -> tuple[Array, list[Statistics]]:
    """Returns each window's outputs, and each layer's statistics.

    The layers are normalised by `fixed`, or else by this batch's own statistics.
    """
    statistics, values = [], jnp.asarray(images)
    for index, (layer, block) in enumerate(zip(LAYERS, parameters, strict=True)):
        input_peak = jnp.abs(values).max()
        values = _convolve(values, block.weights, layer)
        mean, variance = fixed[index][:2] if fixed else _moments(values, layer)
        # The factor is kept positive, so that it can be folded into the weights across the pooling.
        factor = jnp.abs(block.gain) * lax.rsqrt(variance + _EPSILON)
        values = values * factor + (block.shift - mean * factor)
        if not layer.is_head:
            values = jax.nn.relu(values)
        statistics.append(Statistics(mean, variance, input_peak))
    return values, statistics


def _convolve(values: Array, weights: Floats32, layer: LayerShape) -> Array:
    values = lax.conv_general_dilated(
        values,
        jnp.reshape(weights, (layer.kernel, layer.kernel, -1, weights.shape[1])),
        (layer.stride, layer.stride),
        "VALID",
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )
    if layer.pools:  # On a CPU, a reshape differentiates three times as fast as reduce_window.
        count, height, width, channels = values.shape
        values = values.reshape(count, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))
    return values


def _moments(values: Array, layer: LayerShape) -> tuple[Array, Array]:
    if layer.is_head:
        return jnp.zeros(values.shape[-1]), jnp.ones(values.shape[-1])
    mean = values.mean(axis=(0, 1, 2))
    return mean, jnp.maximum(jnp.square(values).mean(axis=(0, 1, 2)) - jnp.square(mean), 0)


@dataclass(frozen=True)
class DetectorNetwork:
    """A trained network, whose normalisation no longer depends on the batch."""

    parameters: Parameters
    statistics: list[Statistics]

    def judge(self, windows: Floats32) -> Floats32:
        """Returns the outputs for some windows, given as count x rows x columns x colours."""
        return np.asarray(forward(self.parameters, windows, self.statistics)[0])[:, 0, 0]

    def convolutions(self) -> list[Convolution]:
        """Returns the layers with their batch normalisation folded in, ready for export."""
        folded = []
        for layer, block, (mean, variance, input_peak) in zip(
            LAYERS, jax.device_get(self.parameters), self.statistics, strict=True
        ):
            factor = np.abs(block.gain) / np.sqrt(variance + _EPSILON)
            kernels = block.weights.reshape(layer.kernel, layer.kernel, -1, len(factor))
            weights, bias = kernels.transpose(3, 2, 0, 1), block.shift - mean * factor
            folded.append(Convolution(layer, weights, factor, bias, float(input_peak)))
        return folded
