"""Fits the network to crops, and then fits a copy with shared weights to imitate it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from scipy.cluster.vq import kmeans2

from labwatt.backends.vision.picking import BOX_OUTPUTS
from labwatt.core.arrays import Floats32, Integers
from labwatt.imaging.boxes import Boxes
from labwatt.training.detector.crops import Crops, Sampler, Targets
from labwatt.training.detector.network import DetectorNetwork, Parameters, forward

SHARED_VALUES = 16  # Each layer has this many, so that an index takes four bits.

_RATE, _SHARING_RATE, _WARM_UP_STEPS = 0.025, 0.002, 30
_MINING_POINTS = (0.15, 0.4, 0.7)  # False alarms are sought after these shares of the steps.
_STATISTICS_CROPS = 640
_K_MEANS_ROUNDS = 30
# Muon needs a fraction of Adam's steps on so small a network. Each step scales its rate.
_OPTIMISER = optax.contrib.muon(1.0, beta=0.9, weight_decay=0.02)


@dataclass(frozen=True)
class Effort:
    """How much work one training run does."""

    steps: int
    crops_per_step: int
    fields_per_fault: int  # These are searched to find how much of a fault the network tolerates.

    @property
    def sharing_steps(self) -> int:
        """The steps of fine-tuning that the copy with shared weights gets."""
        return self.steps // 8


class Fitter:
    """Trains networks on a sampler's crops, and calls `on_step` after each step."""

    def __init__(self, sampler: Sampler, effort: Effort, on_step: Callable[[], None]) -> None:
        self._sampler, self._effort, self._on_step = sampler, effort, on_step

    def fit(
        self, parameters: Parameters, search: Callable[[DetectorNetwork], list[Boxes]]
    ) -> DetectorNetwork:
        """Returns the network that training makes of these starting parameters.

        `search` gives what a network finds in the sampler's fields. It is called three times, so
        that later crops can show the network its own false alarms.
        """
        steps, state = self._effort.steps, _start(parameters)
        mining_steps = {int(point * steps) for point in _MINING_POINTS}
        for step in range(steps):
            if step in mining_steps:
                self._sampler.mine(search(self._settled(parameters, _STATISTICS_CROPS // 8)))
            rate = _RATE * min((step + 1) / _WARM_UP_STEPS, 1) * (1 - step / steps)
            crops, targets = self._batch()
            parameters, state = _step(parameters, parameters, state, _inputs(crops), targets, rate)
            self._on_step()
        return self._settled(parameters, _STATISTICS_CROPS)

    def share(self, teacher: DetectorNetwork) -> DetectorNetwork:
        """Clusters each layer's weights by k-means, and fine-tunes until it answers as before.

        Gradients are taken at the shared weights and applied to free ones, which lets a weight
        cross to another cluster.
        """
        free = teacher.parameters
        codebooks = [_k_means(np.asarray(block.weights).ravel()) for block in free[:-1]]
        steps, state = self._effort.sharing_steps, _start(free)
        for step in range(steps):
            images = _inputs(self._batch()[0])
            targets = Targets(*_imitating(forward(teacher.parameters, images)[0]))
            rate = _SHARING_RATE * (1 - step / steps)
            free, state = _step(free, _snapped(free, codebooks), state, images, targets, rate)
            self._on_step()
        return self._settled(_snapped(free, codebooks), _STATISTICS_CROPS)

    def _batch(self) -> tuple[Crops, Targets]:
        return self._sampler.batch(self._effort.crops_per_step)

    def _settled(self, parameters: Parameters, crops: int) -> DetectorNetwork:
        """Fixes the batch normalisation, from its statistics on about this many crops."""
        count = min(crops // self._effort.crops_per_step, self._effort.sharing_steps) or 1
        batches = [forward(parameters, _inputs(self._batch()[0]))[1] for _ in range(count)]
        return DetectorNetwork(
            parameters, jax.tree.map(lambda *each: np.mean(each, axis=0), *batches)
        )


_start = jax.jit(_OPTIMISER.init)


@jax.jit
def _inputs(crops: Crops) -> Array:
    pixels = jnp.asarray(crops.pixels, jnp.float32)
    return jnp.einsum("nhwc,ncd->nhwd", pixels, crops.mixing) + crops.tint[:, None, None]


@jax.jit
def _imitating(outputs: Array) -> tuple[Array, Array, Array]:
    """Returns the targets that ask for the same outputs as these."""
    scores, shapes = jax.nn.sigmoid(outputs[..., :-BOX_OUTPUTS]), outputs[..., -BOX_OUTPUTS:]
    weights = jnp.broadcast_to(scores.max(axis=-1, keepdims=True) / 4, shapes.shape)
    return scores, shapes, weights


def _loss(parameters: Parameters, images: Array, targets: Targets) -> Array:
    outputs, _ = forward(parameters, images)
    logits, shapes = outputs[..., :-BOX_OUTPUTS], outputs[..., -BOX_OUTPUTS:]
    finding: Array = optax.sigmoid_binary_cross_entropy(logits, targets.scores).sum(axis=-1)
    boxing = (jnp.abs(shapes - targets.shapes) * targets.shape_weights).sum(axis=-1)
    return (finding + boxing).mean()


@jax.jit
def _step(
    free: Parameters,
    used: Parameters,
    state: optax.OptState,
    images: Array,
    targets: Targets,
    rate: float,
) -> tuple[Parameters, optax.OptState]:
    """Takes the gradient at the `used` parameters, and applies it to the `free` ones."""
    updates, state = _OPTIMISER.update(jax.grad(_loss)(used, images, targets), state, free)
    return jax.tree.map(lambda value, update: value + rate * update, free, updates), state


def _k_means(weights: Floats32) -> Floats32:
    """Returns the values that a layer's weights will share, in ascending order."""
    # Evenly spaced starts keep centres on the few large weights, which matter most.
    low, high = np.quantile(weights, [0.001, 0.999])
    starts = np.linspace(low, high, SHARED_VALUES, dtype=np.float32)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # A cluster may be empty.
        centres, _ = kmeans2(weights, starts, iter=_K_MEANS_ROUNDS, minit="matrix")
    return np.sort(centres)


def _nearest(weights: Floats32, centres: Floats32) -> Integers:
    return np.searchsorted((centres[:-1] + centres[1:]) / 2, weights)


def _snapped(parameters: Parameters, codebooks: list[Floats32]) -> Parameters:
    """Moves each weight to its nearest shared value. The head has few, and keeps its own."""
    *body, head = parameters
    shared = [
        block._replace(weights=codebook[_nearest(np.asarray(block.weights), codebook)])
        for block, codebook in zip(body, codebooks, strict=True)
    ]
    return [*shared, head]
