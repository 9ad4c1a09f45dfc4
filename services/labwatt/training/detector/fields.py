"""Loads boxed images at the network's scale, and splits them for testing."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from labwatt.core.errors import InputError
from labwatt.core.formats import as_unicode
from labwatt.core.progress import Progress
from labwatt.imaging.appearance import Appearance, appearance_of
from labwatt.imaging.boxes import Boxes
from labwatt.imaging.images import Picture, decode, exif_orientation, read_image
from labwatt.lab.refusal import Refusal
from labwatt.training.detector.annotations.annotated import Annotated
from labwatt.training.detector.architecture import OBJECT_PIXELS
from labwatt.training.detector.orientation import BoxFrame, place_boxes, settle_boxes

_LEAST_SHRINK = 0.5


@dataclass(frozen=True)
class Classes:
    """The classes that the detector finds, and the index of each label's class.

    A label that is not in `by_label` is background.
    """

    names: tuple[str, ...]
    by_label: dict[str, int]

    def name_of(self, label: str) -> str | None:
        """Returns the class that a label stands for, or None if it is background."""
        return self.names[self.by_label[label]] if label in self.by_label else None

    def boxes_of(self, annotated: Annotated) -> Boxes:
        """Returns an annotation's boxes of these classes, in the pixels that it gives."""
        marks = [mark for mark in annotated.marks if mark.label in self.by_label]
        ends = np.array([mark.corners for mark in marks], np.float32).reshape(-1, 2, 2)
        classes = np.array([self.by_label[mark.label] for mark in marks], np.intp)
        # A box dragged up or to the left has its corners the other way round.
        corners = np.sort(ends, axis=1).reshape(-1, 4)
        boxes = Boxes(corners, classes, np.ones(len(marks), np.float32))
        return boxes[(boxes.sizes > 0).all(axis=1)]  # A stray click is no object.


@dataclass(frozen=True)
class BoxedField:
    """A training image, upright and shrunk, with its true boxes."""

    path: Path
    digest: bytes  # Copies of a file have the same one.
    picture: Picture
    appearance: Appearance
    boxes: Boxes  # These are in the shrunken picture's pixels.
    group: str | None = None  # This is its slide or patient, if that is known.

    @property
    def name(self) -> str:
        """The file's name, as a report can show it."""
        return as_unicode(self.path.name)


def choose_classes(
    annotations: Sequence[Annotated], wanted: Sequence[str], merged_name: str | None
) -> Classes:
    """Returns a class for each wanted label, or one class for all if there is a `merged_name`.

    Every label is wanted if `wanted` is empty.
    """
    counts = Counter(mark.label for annotated in annotations for mark in annotated.marks)
    if not counts:
        raise InputError("The annotations hold no box: box the objects that are to be found.")
    for label in wanted:
        if label not in counts:
            known = ", ".join(f"{name} ({count})" for name, count in counts.most_common())
            raise InputError(f"No box is labelled {label!r}: choose --labels from {known}.")
    labels = tuple(dict.fromkeys(wanted or sorted(counts)))
    if merged_name:
        return Classes((merged_name,), dict.fromkeys(labels, 0))
    return Classes(labels, {label: index for index, label in enumerate(labels)})


def choose_shrink(annotations: Sequence[Annotated], classes: Classes) -> float:
    """Returns the factor that shrinks a typical box to about `OBJECT_PIXELS`.

    It is a power of two, since those are the sizes at which a JPEG decodes quickly.
    """
    boxes = [classes.boxes_of(annotated) for annotated in annotations]
    log_sides = np.concatenate([np.log2(part.sizes).mean(axis=1) for part in boxes])
    indices = np.concatenate([part.classes for part in boxes])
    if not len(indices):
        raise InputError("Every box is empty: check the annotations' corners.")
    typical = np.mean([np.median(log_sides[indices == index]) for index in np.unique(indices)])
    if typical < 1:
        raise InputError("The boxes are under two pixels wide: give pixels, not fractions.")
    return max(2.0 ** round(typical - np.log2(OBJECT_PIXELS)), _LEAST_SHRINK)


def load_fields(
    annotations: Sequence[Annotated],
    classes: Classes,
    shrink: float,
    boxes_on: BoxFrame | None,
    progress: Progress,
) -> list[BoxedField]:
    """Returns each image, upright and shrunk, with its boxes where its objects then lie."""
    placements, digests = [], []
    for done, annotated in enumerate(annotations):
        progress.step("Reading images", done, len(annotations))
        try:
            content = read_image(annotated.image)
            picture = decode(content, shrink)
        except Refusal as refusal:
            raise InputError(f"{annotated.image}: {refusal}") from None
        marked = classes.boxes_of(annotated)
        placements.append(place_boxes(annotated, marked, picture, exif_orientation(content)))
        digests.append(hashlib.sha256(content).digest())
    fields = []
    settled = settle_boxes(placements, boxes_on)
    for placement, digest, boxes in zip(placements, digests, settled, strict=True):
        path, picture = placement.annotated.image, placement.picture
        fields.append(BoxedField(path, digest, picture, appearance_of(picture.rgb), boxes))
    return fields


def hold_out(
    fields: Sequence[BoxedField], share: float, rng: np.random.Generator
) -> tuple[list[BoxedField], list[BoxedField]]:
    """Returns the fields that are kept, and the `share` of them that is held out.

    The fields of a slide or patient stay on one side, and so do an image's copies.
    """
    counts = Counter(index for field in fields for index in field.boxes.classes.tolist())
    units = _inseparable_units(fields)
    # Each unit's rarest class, as that class's count and index.
    rarest: dict[int, tuple[float, int]] = dict.fromkeys(units, (np.inf, 0))
    for unit, field in zip(units, fields, strict=True):
        for index in field.boxes.classes.tolist():
            rarest[unit] = min(rarest[unit], (counts[index], index))
    distinct = list(rarest)
    shuffled = [distinct[index] for index in rng.permutation(len(distinct))]
    # Taking units evenly along the order of rarity puts each class on both sides.
    ordered = sorted(shuffled, key=rarest.__getitem__)
    spacing = 1 / share
    held = {ordered[int(place)] for place in np.arange(spacing / 2, len(ordered), spacing)}
    # Few units, or few with objects, may all fall between those places.
    with_objects = [unit for unit in ordered if rarest[unit][0] < np.inf]
    if len(with_objects) > 1 and held.isdisjoint(with_objects):
        held.add(with_objects[-1])
    return (
        [field for unit, field in zip(units, fields, strict=True) if unit not in held],
        [field for unit, field in zip(units, fields, strict=True) if unit in held],
    )


def _inseparable_units(fields: Sequence[BoxedField]) -> list[int]:
    """Returns a number for each field, the same for those that a group or a copy links."""
    units = DisjointSet(range(len(fields)))
    first_with: dict[bytes | str, int] = {}
    for index, field in enumerate(fields):
        units.merge(first_with.setdefault(field.digest, index), index)
        if field.group:
            units.merge(first_with.setdefault(field.group, index), index)
    return [units[index] for index in range(len(fields))]
