"""Searches boxed fields with an exported graph, using the same code that will serve it."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from labwatt.backends.vision import picking
from labwatt.backends.vision.scanner import Scan, Scanner
from labwatt.bundle.image import ImageSpec
from labwatt.core.arrays import Floats32
from labwatt.evaluation.detection import LEAST_SCORE
from labwatt.imaging.appearance import appearance_of
from labwatt.imaging.boxes import Boxes
from labwatt.imaging.suitability import problem_of
from labwatt.training.detector.architecture import OBJECT_PIXELS
from labwatt.training.detector.fields import BoxedField

_MOST_CANDIDATES = 1000
# The published method's patches are 20 pixels wide where an object is about 16.
_PATCH_PIXELS = OBJECT_PIXELS * 20 // 16


@dataclass(frozen=True)
class FieldSearch:
    """What was found in a field, and the logits of its windows on objects and on background."""

    found: Boxes
    on_objects: Floats32
    on_background: Floats32
    refused: bool


def candidates(scan: Scan, field: BoxedField, least_score: float) -> Boxes:
    """Returns the boxes of a scan that have at least this score, best first."""
    peaks = picking.peaks(scan, least_score)[:_MOST_CANDIDATES]
    return picking.suppress(peaks).within(*field.picture.rgb.size)


def find_objects(scanner: Scanner, threshold: float, rgb: Image.Image) -> Boxes:
    """Returns what the detector finds in a shrunken image, even if serving would refuse it."""
    scan = scanner.scan(rgb, appearance_of(rgb).background)
    return picking.suppress(picking.peaks(scan, threshold)[:_MOST_CANDIDATES])


def search(scanner: Scanner, field: BoxedField, spec: ImageSpec) -> FieldSearch:
    """Searches a field as serving would. In a refused field, every object counts as missed."""
    scan = scanner.scan(field.picture.rgb, field.appearance.background)
    found, patches = candidates(scan, field, LEAST_SCORE), _patch_logits(scan, field.boxes)
    refused = problem_of(field.appearance, spec) is not None
    return FieldSearch(found[:0] if refused else found, *patches, refused)


def _patch_logits(scan: Scan, truth: Boxes) -> tuple[Floats32, Floats32]:
    """Returns the logits at each object's centre, and on a grid of patches that touch no box."""
    logits = scan.outputs[: -picking.BOX_OUTPUTS].max(axis=0)
    last = np.array(logits.shape[::-1]) - 1
    columns, rows = np.minimum(np.round(truth.centres / scan.step_pixels).astype(int), last).T
    spacing = _PATCH_PIXELS // 2 // scan.step_pixels
    grid = np.mgrid[0 : last[0] + 1 : spacing, 0 : last[1] + 1 : spacing].reshape(2, -1).T
    distances = np.abs(grid[:, None] * scan.step_pixels - truth.centres)
    clear = grid[(distances >= (truth.sizes + _PATCH_PIXELS) / 2).any(axis=2).all(axis=1)]
    return logits[rows, columns], logits[clear[:, 1], clear[:, 0]]
