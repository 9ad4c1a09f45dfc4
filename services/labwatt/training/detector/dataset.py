"""The fields that train a detector, those that set its threshold, and those that test it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

from labwatt.bundle.image import ImageSpec
from labwatt.core import formats
from labwatt.core.errors import InputError
from labwatt.core.progress import Progress
from labwatt.imaging.images import image_files
from labwatt.imaging.limits import Stain
from labwatt.imaging.suitability import gross_problem_of
from labwatt.training.detector.annotations.annotated import Annotated, folder_checksum
from labwatt.training.detector.annotations.folder import read_annotations
from labwatt.training.detector.architecture import WINDOW_PIXELS
from labwatt.training.detector.fields import (
    BoxedField,
    Classes,
    choose_classes,
    choose_shrink,
    hold_out,
    load_fields,
)
from labwatt.training.detector.groups import BY_IMAGE, LEAST_GROUPS, GroupRule, choose_grouping
from labwatt.training.detector.orientation import BoxFrame
from labwatt.training.detector.stain import learn_stain
from labwatt.training.overlap import Identities, apart_from_test

LEAST_FIELDS_PER_CLASS = 10
TEST_SHARE, VALIDATION_SHARE = 0.2, 0.15
_USUAL_NEGATIVE_SHARE = 0.2


@dataclass(frozen=True)
class FieldSplit:
    """The fields of one training run, and the description of the detector that they give."""

    spec: ImageSpec
    training: list[BoxedField]
    validation: list[BoxedField]
    test: list[BoxedField]
    # How the test fields were obtained, in a sentence.
    evaluation: str
    notices: list[str]
    sha256_by_folder: dict[str, str]


def load_dataset(
    folder: Path,
    test_folder: Path | None,
    labels: Sequence[str],
    merged_name: str | None,
    rng: np.random.Generator,
    progress: Progress,
    *,
    group: str | None = None,
    boxes_on: BoxFrame | None = None,
) -> FieldSplit:
    """Reads and splits the boxed images, and learns from all but the test how a field looks.

    Raises `InputError` if there are too few, or if the test would share images with training.
    """
    notices: list[str] = []
    annotations = annotations_in(folder, notices)
    classes = choose_classes(annotations, labels, merged_name)
    shrink = choose_shrink(annotations, classes)
    grouping = choose_grouping(annotations, folder, group)
    known = {mark.label for annotated in annotations for mark in annotated.marks}
    checksums: dict[str, str] = {}

    def load(annotations: Sequence[Annotated], folder: Path) -> list[BoxedField]:
        fields = load_fields(annotations, classes, shrink, boxes_on, progress)
        checksums.update(folder_checksum(folder, annotations))
        if grouping is None:
            return fields
        groups = grouping.groups_of(annotations, folder)
        return [replace(field, group=name) for field, name in zip(fields, groups, strict=True)]

    fields = load(annotations, folder)
    if test_folder is None:
        _require_examples(fields, classes)
        _require_groups(fields, grouping, LEAST_GROUPS)
        fields, test = hold_out(fields, TEST_SHARE, rng)
        evaluation = f"Tested on {len(test)} whole fields, held out at random"
    else:
        test_annotations = annotations_in(test_folder, notices)
        _require_known_labels(test_annotations, known)
        test = load(test_annotations, test_folder)
        fields = _apart_from_test(fields, test, grouping, progress)
        _require_examples(fields, classes)
        _require_groups(fields, grouping, LEAST_GROUPS - 1)
        evaluation = f"Tested on {len(test)} whole fields of a separate folder"
    if grouping and all(field.group for field in (*fields, *test)):
        evaluation += f", with each {formats.printable(grouping.noun)} kept on one side"
    elif grouping:
        notices.append(f"Some images name no {grouping.noun}, so each of those is split by itself.")
    stain = learn_stain([field.appearance for field in _typical(fields)])
    training, validation = hold_out(_suitable(fields, stain, notices), VALIDATION_SHARE, rng)
    for part, name in ((training, "training"), (validation, "validation"), (test, "test")):
        if not any(len(field.boxes) for field in part):
            raise InputError(f"No {name} field holds an object to find: add boxed fields.")
    sizes = Counter(field.picture.full_size for field in fields)
    if len({tuple(sorted(size)) for size in sizes}) > 1:
        notices.append(f"The images have {len(sizes)} sizes, and are taken to share one scale.")
    notices = [formats.as_unicode(notice) for notice in notices]
    for notice in notices:
        progress.notice(formats.printable(notice))
    (width, height), _ = sizes.most_common(1)[0]
    spec = ImageSpec(
        labels=classes.names,
        width_pixels=width,
        height_pixels=height,
        shrink=shrink,
        window_pixels=WINDOW_PIXELS,
        stain=stain,
        class_by_label={label: classes.name_of(label) for label in sorted(known)},
    )
    return FieldSplit(spec, training, validation, test, f"{evaluation}.", notices, checksums)


def annotations_in(folder: Path, notices: list[str]) -> list[Annotated]:
    """Returns the annotated images of a folder, and adds a notice if it has others."""
    annotations = read_annotations(folder)
    if left_out := len(image_files(folder)) - len(annotations):
        notices.append(
            f"Left out {left_out} of the images in {folder.resolve().name}, which no annotation "
            "describes. A field without objects needs an annotation without boxes."
        )
    return annotations


def _typical(fields: Sequence[BoxedField]) -> Sequence[BoxedField]:
    """Returns the fields from which the limits of light and colour are learned.

    A few fields without objects may be bad captures. If there are many, they show how a negative
    field looks.
    """
    with_objects = [field for field in fields if len(field.boxes)]
    has_negatives = len(with_objects) <= (1 - _USUAL_NEGATIVE_SHARE) * len(fields)
    if not with_objects:
        return fields
    if not has_negatives:
        return with_objects
    # A negative may be plainer than any field with an object, but is lit and framed like them.
    stain = learn_stain([field.appearance for field in with_objects])
    bad_captures = ("dark", "partly dark")
    return [each for each in fields if gross_problem_of(each.appearance, stain) not in bad_captures]


def _suitable(fields: Sequence[BoxedField], stain: Stain, notices: list[str]) -> list[BoxedField]:
    """Returns the fields that serving would accept, with a notice that names the others."""
    suitable, left_out = [], []
    for field in fields:
        if problem := gross_problem_of(field.appearance, stain):
            left_out.append(f"{field.name} ({problem})")
        else:
            suitable.append(field)
    if left_out:
        notices.append(f"Did not train on images that serving would refuse: {', '.join(left_out)}.")
    return suitable


def _require_groups(fields: Sequence[BoxedField], grouping: GroupRule | None, least: int) -> None:
    count = len({field.group or field.digest for field in fields if len(field.boxes)})
    if grouping and count < least:
        raise InputError(
            f"Keeping each {grouping.noun} on one side needs {least} that hold objects, and there "
            f"are {count}: add more, or split by image with --group {BY_IMAGE}."
        )


def _require_examples(fields: Sequence[BoxedField], classes: Classes) -> None:
    for index, name in enumerate(classes.names):
        count = len({field.digest for field in fields if index in field.boxes.classes})
        if count < LEAST_FIELDS_PER_CLASS:
            raise InputError(
                f"{name!r} is boxed in {count} distinct images, and a class needs "
                f"{LEAST_FIELDS_PER_CLASS}: box more, leave it out with --labels, or use --merge."
            )


def _require_known_labels(annotations: Sequence[Annotated], known: set[str]) -> None:
    """A label that is spelt otherwise would silently count as background."""
    for annotated in annotations:
        for mark in annotated.marks:
            if mark.label not in known:
                raise InputError(
                    f"{annotated.source} has the label {mark.label!r}, which no training image "
                    f"has: spell it as one of {', '.join(sorted(known))}."
                )


def _apart_from_test(
    fields: list[BoxedField],
    test: list[BoxedField],
    grouping: GroupRule | None,
    progress: Progress,
) -> list[BoxedField]:
    def identities(part: list[BoxedField]) -> Identities:
        digests, groups = [each.digest for each in part], [each.group or "" for each in part]
        return Identities(digests, groups, grouping.noun if grouping else "")

    advice = f" If only their names are alike, add --group {BY_IMAGE}." if grouping else ""
    kept = apart_from_test(identities(fields), identities(test), "images", progress, advice)
    return list(compress(fields, kept))
