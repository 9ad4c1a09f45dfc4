"""One detector, trained once on drawn smears for all the tests that need it."""

import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import labwatt
from labwatt.bundle.store import Store
from labwatt.cli.demo.smears import draw_smear, draw_smears
from labwatt.imaging.boxes import Boxes
from tests.support.shared import made_once

TASK = "rods"


@dataclass(frozen=True)
class Detector:
    smears: Path
    store: Path

    @property
    def bundle(self):
        return Store(self.store).bundle(TASK, "1")

    @property
    def spec(self):
        return self.bundle.manifest.spec


def trained_detector(tmp_path_factory):
    pytest.importorskip("jax")
    folder = made_once(tmp_path_factory, "detector", _train)
    return Detector(folder / "smears", folder / "models")


def _train(folder):
    draw_smears(folder / "smears", 30)
    labwatt.train_detector(folder / "smears", task=TASK, out=folder / "models", quick=True)


def boxes(corners, scores=None, classes=None):
    count = len(corners)
    return Boxes(
        np.array(corners, np.float32).reshape(count, 4),
        np.array(classes or [0] * count, np.intp),
        np.array(scores or [1] * count, np.float32),
    )


def new_smear(seed=100):
    """A field that training never saw, and its true boxes."""
    image, corners = draw_smear(np.random.default_rng(seed))
    return image, boxes(corners)


class _NoRods:
    """A random generator that picks no place for a rod, and is otherwise NumPy's."""

    def __init__(self, seed):
        self._rng = np.random.default_rng(seed)

    def __getattr__(self, name):
        return getattr(self._rng, name)

    def choice(self, *_, **__):
        return []


def negative_smear(seed):
    """A field with cells and specks, and nothing to find."""
    return draw_smear(_NoRods(seed))[0]


def through_eyepiece(image):
    """The image inside the circle that an eyepiece leaves lit."""
    down, across = np.indices((image.height, image.width))
    lit = np.hypot(across - image.width / 2, down - image.height / 2) < 0.52 * image.height
    return Image.fromarray(np.where(lit[..., None], image, 3).astype(np.uint8))


def encoded(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()
