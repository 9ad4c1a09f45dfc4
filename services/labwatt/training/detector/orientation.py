"""Works out whether boxes were drawn before or after their image's EXIF rotation was applied.

Some labelling tools apply the rotation and some ignore it, and an annotation does not say which.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import Image

from labwatt.core.arrays import Floats32
from labwatt.core.errors import InputError
from labwatt.imaging.boxes import Boxes
from labwatt.imaging.images import SIDEWAYS, Picture
from labwatt.training.detector.annotations.annotated import Annotated

BoxFrame = Literal["upright", "stored"]

# The EXIF orientations that mirror each axis, once a sideways image has been transposed.
_MIRRORED_ACROSS, _MIRRORED_DOWN = (2, 3, 6, 7), (3, 4, 7, 8)
_LEAST_BOXES = 8
# Hotelling's statistic is about 3 for boxes that lie anywhere, and seldom over 20.
_LEAST_EVIDENCE, _LEAST_EVIDENCE_RATIO = 25, 4


@dataclass(frozen=True)
class Placement:
    """Where an annotation's boxes lie in the upright image, in each frame that they fit."""

    annotated: Annotated
    picture: Picture
    boxes_by_frame: dict[BoxFrame, Boxes]  # These are in the shrunken picture's pixels.


def place_boxes(
    annotated: Annotated, marked: Boxes, picture: Picture, orientation: int
) -> Placement:
    """Returns where the boxes would lie if drawn after the rotation, and if drawn before it.

    Raises `InputError` if they fit the image in neither frame.
    """
    width, height = picture.full_size
    stored_size = (height, width) if orientation in SIDEWAYS else (width, height)
    possible: dict[BoxFrame, Boxes] = {}
    # Some tools state the stored size for boxes that they drew on the upright image.
    if annotated.size in (None, stored_size, picture.full_size):
        possible["upright"] = marked
    if annotated.size in (None, stored_size) and orientation != 1 and len(marked):
        as_drawn = marked
        if annotated.was_in_fractions:
            as_drawn = marked.scaled(stored_size[0] / width, stored_size[1] / height)
        possible["stored"] = _turned_upright(as_drawn, orientation, picture.full_size)
    across, down = picture.shrink
    fitting = {}
    for frame, boxes in possible.items():
        inside = boxes.within(width, height)
        if len(inside) == len(marked):
            fitting[frame] = inside.scaled(1 / across, 1 / down)
    if not fitting:
        rotation = "" if orientation == 1 else " after its EXIF rotation"
        raise InputError(
            f"{annotated.source} was drawn on another size of image than {annotated.image.name}, "
            f"which is {width} x {height}{rotation}: use the image that was boxed."
        )
    return Placement(annotated, picture, fitting)


def settle_boxes(placements: Sequence[Placement], stated: BoxFrame | None) -> list[Boxes]:
    """Returns each image's boxes, in the one frame that they fit.

    Those that fit both take the `stated` frame, or else the one in which boxes lie on objects.
    """
    doubtful = [each for each in placements if len(each.boxes_by_frame) > 1]
    frame = stated or (_evident_frame(doubtful) if doubtful else "upright")
    settled = []
    for placement in placements:
        only = next(iter(placement.boxes_by_frame.values()))
        settled.append(placement.boxes_by_frame.get(frame, only))
    return settled


def _turned_upright(boxes: Boxes, orientation: int, upright_size: tuple[int, int]) -> Boxes:
    points = boxes.corners.reshape(-1, 2, 2)
    if orientation in SIDEWAYS:
        points = points[..., ::-1]
    mirrored = [orientation in _MIRRORED_ACROSS, orientation in _MIRRORED_DOWN]
    points = np.where(mirrored, upright_size - points, points).astype(np.float32)
    return Boxes(np.sort(points, axis=1).reshape(-1, 4), boxes.classes, boxes.scores)


def _evident_frame(doubtful: Sequence[Placement]) -> BoxFrame:
    upright, stored = _evidence(doubtful, "upright"), _evidence(doubtful, "stored")
    weaker, stronger = sorted([upright, stored])
    if stronger < max(_LEAST_EVIDENCE, _LEAST_EVIDENCE_RATIO * weaker):
        raise InputError(
            f"{len(doubtful)} images, such as {doubtful[0].annotated.image}, have an EXIF "
            "rotation, and it is not clear whether their boxes were drawn before or after it was "
            "applied: add --boxes-on upright if the labelling tool showed them as a photo viewer "
            "does, or else --boxes-on stored."
        )
    return "upright" if upright > stored else "stored"


def _evidence(placements: Sequence[Placement], frame: BoxFrame) -> float:
    """Returns Hotelling's statistic for how the boxes' colours differ from their surroundings'."""
    rows = []
    for placement in placements:
        for corners in placement.boxes_by_frame[frame].corners:
            rows.append(_contrast(placement.picture.rgb, corners))
    contrasts = np.array(rows)
    if len(contrasts) < _LEAST_BOXES:
        return 0
    mean = contrasts.mean(axis=0)
    # Adding the variance of one grey level makes sure that there is an inverse.
    covariance = np.cov(contrasts.T) + np.eye(3)
    return float(len(contrasts) * mean @ np.linalg.solve(covariance, mean))


def _contrast(rgb: Image.Image, corners: Floats32) -> Floats32:
    centre, size = (corners[:2] + corners[2:]) / 2, corners[2:] - corners[:2]
    colours = []
    for reach in (size / 4, size):
        left, top = np.maximum(np.floor(centre - reach), 0)
        right, bottom = np.minimum(np.ceil(centre + reach), rgb.size)
        colours.append(np.asarray(rgb.crop((left, top, right, bottom))).mean(axis=(0, 1)))
    return np.asarray(colours[0] - colours[1], np.float32)
