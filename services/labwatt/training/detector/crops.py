"""Draws batches of augmented crops. A crop holds many windows, and has a target for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from labwatt.backends.vision.picking import BOX_OUTPUTS, OFFSET_UNIT_PIXELS, SIZE_UNIT_PIXELS
from labwatt.backends.vision.scanner import input_gain
from labwatt.core.arrays import Floats, Floats32
from labwatt.imaging.boxes import Boxes
from labwatt.training.detector.architecture import STEP_PIXELS, WINDOW_PIXELS
from labwatt.training.detector.fields import BoxedField

WINDOWS_ACROSS = 8
CROP_PIXELS = WINDOW_PIXELS + (WINDOWS_ACROSS - 1) * STEP_PIXELS

_OBJECT_SHARE, _MINED_SHARE = 0.4, 0.35  # The other crops lie anywhere.
_JITTER_PIXELS = 0.4 * WINDOWS_ACROSS * STEP_PIXELS
_MAX_LOG_ZOOM = 0.2
# A stain is changed by mixing its colours, and in contrast and tint, with these deviations.
_MIXING, _LOG_CONTRAST, _TINT = 0.06, 0.2, 0.08
# A window's target falls off from a box's centre as a bell with a flat top.
_BELL_WIDTH, _BELL_HEIGHT, _LEAST_BELL_PIXELS = 0.22, 1.3, 0.6 * STEP_PIXELS
_SUREST_MISTAKE = 0.3  # A surer false alarm is often an unboxed object, so it weighs no more.

_ACROSS = (np.arange(WINDOWS_ACROSS) - (WINDOWS_ACROSS - 1) / 2) * STEP_PIXELS
_WINDOW_CENTRES = np.stack(np.meshgrid(_ACROSS, _ACROSS), axis=-1)


class Crops(NamedTuple):
    """Pixels, and the random change of stain to apply to them.

    The network's input is `pixels @ mixing + tint`. JAX computes that, since it can fuse the steps.
    """

    pixels: NDArray[np.uint8]
    mixing: Floats32
    tint: Floats32


class Targets(NamedTuple):
    """The scores and the box that each window should give, and how much that box counts."""

    scores: Floats32
    shapes: Floats32
    shape_weights: Floats32


class _Places:
    """Points in fields, to be drawn in proportion to their weights."""

    def __init__(self, boxes: Sequence[Boxes], weights: Floats | Floats32) -> None:
        self._fields = np.repeat(np.arange(len(boxes)), [len(part) for part in boxes])
        self._centres = np.concatenate([part.centres for part in boxes])
        self._cumulative = np.cumsum(weights, dtype=float)

    def draw(self, rng: np.random.Generator) -> tuple[int, Floats32]:
        index = np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1])
        return self._fields[index], self._centres[index]


class Sampler:
    """Draws crops from around objects, around false alarms, and from anywhere in the fields."""

    def __init__(
        self, fields: Sequence[BoxedField], classes: int, rng: np.random.Generator
    ) -> None:
        self.fields, self._classes, self._rng = fields, classes, rng
        indices = np.concatenate([field.boxes.classes for field in fields])
        favouring_rare_classes = np.bincount(indices)[indices] ** -0.5
        self._objects = _Places([field.boxes for field in fields], favouring_rare_classes)
        self._mistakes: _Places | None = None

    def mine(self, found: Sequence[Boxes]) -> None:
        """Notes the false alarms among each field's detections, so that later crops show them."""
        alarms = []
        for boxes, field in zip(found, self.fields, strict=True):
            is_on_an_object = field.boxes.contain(boxes.centres).any(axis=1)
            alarms.append(boxes[~is_on_an_object])
        weights = np.concatenate([np.clip(boxes.scores, 0.1, _SUREST_MISTAKE) for boxes in alarms])
        if len(weights) >= len(self.fields):  # A mere handful would be learned by heart.
            self._mistakes = _Places(alarms, weights)

    def batch(self, size: int) -> tuple[Crops, Targets]:
        """Returns this many random crops with their targets, stacked along the first axis."""
        crops, targets = zip(*(self._example() for _ in range(size)), strict=True)
        return (
            Crops._make(map(np.stack, zip(*crops, strict=True))),
            Targets._make(map(np.stack, zip(*targets, strict=True))),
        )

    def _example(self) -> tuple[Crops, Targets]:
        rng = self._rng
        index, place = self._place()
        field = self.fields[index]
        centre = np.round(place + rng.uniform(-_JITTER_PIXELS, _JITTER_PIXELS, 2))
        # A quarter turn keeps pixels and boxes exact; any other leaves a box's size unknown.
        square = rng.random() < 0.5
        angle = rng.integers(4) * np.pi / 2 if square else rng.uniform(0, 2 * np.pi)
        zoom = 1 if square else np.exp(rng.uniform(-_MAX_LOG_ZOOM, _MAX_LOG_ZOOM))
        rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        to_field = rotation * [rng.choice((-1, 1)), 1] * zoom
        corner = centre - to_field @ np.full(2, CROP_PIXELS / 2)
        background = field.appearance.background
        pixels = field.picture.rgb.transform(
            (CROP_PIXELS, CROP_PIXELS),
            Image.Transform.AFFINE,
            np.column_stack([to_field, corner]).ravel().tolist(),
            Image.Resampling.NEAREST if square else Image.Resampling.BICUBIC,
            fillcolor=tuple(background.round().astype(int)),
        )
        crop = Crops(np.asarray(pixels), *self._restaining(background))
        return crop, _targets(field.boxes, self._classes, centre, to_field, sizes_known=square)

    def _place(self) -> tuple[int, Floats | Floats32]:
        draw = self._rng.random()
        if draw < _OBJECT_SHARE:
            return self._objects.draw(self._rng)
        if self._mistakes and draw < _OBJECT_SHARE + _MINED_SHARE:
            return self._mistakes.draw(self._rng)
        index = int(self._rng.integers(len(self.fields)))
        return index, self._rng.random(2) * self.fields[index].picture.rgb.size

    def _restaining(self, background: Floats32) -> tuple[Floats32, Floats32]:
        gain = input_gain(background) * np.exp(self._rng.normal(0, _LOG_CONTRAST))
        mixing = (np.eye(3) + self._rng.normal(0, _MIXING, (3, 3))) * gain
        tint = self._rng.normal(0, _TINT, 3) - background @ mixing
        return mixing.astype(np.float32), tint.astype(np.float32)


def _targets(
    boxes: Boxes, classes: int, centre: Floats, to_field: Floats, *, sizes_known: bool
) -> Targets:
    """Returns the targets of a crop's windows. Each window answers for its nearest box.

    `to_field` takes an offset from the crop's centre to an offset from `centre` in the field.
    """
    scores = np.zeros((WINDOWS_ACROSS, WINDOWS_ACROSS, classes), np.float32)
    shapes = np.zeros((WINDOWS_ACROSS, WINDOWS_ACROSS, BOX_OUTPUTS), np.float32)
    weights = np.zeros_like(shapes)
    boxes = boxes[(np.abs(boxes.centres - centre) < CROP_PIXELS + boxes.sizes).all(axis=1)]
    if len(boxes):
        windows = _WINDOW_CENTRES @ to_field.T + centre
        widths = np.maximum(boxes.sizes * _BELL_WIDTH, _LEAST_BELL_PIXELS)
        distances = np.square((boxes.centres - windows[:, :, None]) / widths).sum(axis=-1)
        nearest = distances.argmin(axis=-1)
        bell = np.minimum(_BELL_HEIGHT * np.exp(-distances.min(axis=-1) / 2), 1)[..., None]
        to_crop = np.linalg.inv(to_field).T
        scores[:] = bell * np.eye(classes)[boxes.classes[nearest]]
        shapes[..., :2] = (boxes.centres[nearest] - windows) @ to_crop / OFFSET_UNIT_PIXELS
        shapes[..., 2:] = np.log(boxes.sizes[nearest] @ np.abs(to_crop) / SIZE_UNIT_PIXELS)
        weights[:] = bell * [0.5, 0.5, sizes_known, sizes_known]
    return Targets(scores, shapes, weights)
