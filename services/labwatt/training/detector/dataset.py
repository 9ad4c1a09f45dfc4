"""The fields that train a detector, those that set its threshold, and those that test it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labwatt.backends.vision.appearance import is_suitable
from labwatt.backends.vision.images import image_files
from labwatt.bundle.image import ImageSpec, Stain
from labwatt.errors import InputError
from labwatt.training.detector.annotations import Annotated, read_annotations
from labwatt.training.detector.architecture import WINDOW_PIXELS
from labwatt.training.detector.fields import (
    Classes,
    Field,
    choose_classes,
    choose_shrink,
    hold_out,
    load_field,
)
from labwatt.training.detector.stain import learn_stain
from labwatt.training.progress import Progress

LEAST_FIELDS_PER_CLASS = 10
TEST_SHARE, VALIDATION_SHARE = 0.2, 0.15


@dataclass(frozen=True)
class Dataset:
    spec: ImageSpec
    training: list[Field]
    validation: list[Field]
    test: list[Field]
    # How the test fields were obtained, in a sentence.
    evaluation: str
    notices: list[str]


def load_dataset(
    folder: Path,
    test_folder: Path | None,
    labels: Sequence[str],
    merged_name: str | None,
    rng: np.random.Generator,
    progress: Progress,
) -> Dataset:
    notices: list[str] = []
    annotations = _annotations(folder, notices)
    classes = choose_classes(annotations, labels, merged_name)
    shrink = choose_shrink(annotations, classes)
    fields = _load(annotations, classes, shrink, progress)
    _require_examples(fields, classes)
    if test_folder is None:
        fields, test = hold_out(fields, TEST_SHARE, rng)
        evaluation = f"Tested on {len(test)} whole fields, held out at random."
    else:
        test_annotations = _annotations(test_folder, notices)
        known = {mark.label for annotated in annotations for mark in annotated.marks}
        _require_known_labels(test_annotations, known)
        test = _load(test_annotations, classes, shrink, progress)
        _require_unseen(test, fields)
        evaluation = f"Tested on {len(test)} whole fields of a separate folder."
    # A field without objects may be a blank one, which must not become acceptable.
    stain = learn_stain([field.appearance for field in fields if len(field.boxes)])
    training, validation = hold_out(_suitable(fields, stain, notices), VALIDATION_SHARE, rng)
    for part, name in ((training, "training"), (validation, "validation"), (test, "test")):
        if not any(len(field.boxes) for field in part):
            raise InputError(f"No {name} field holds an object to find: add boxed fields.")
    sizes = Counter(field.picture.full_size for field in fields)
    if len({tuple(sorted(size)) for size in sizes}) > 1:
        notices.append(f"The images have {len(sizes)} sizes, and are taken to share one scale.")
    for notice in notices:
        progress.notice(notice)
    (width, height), _ = sizes.most_common(1)[0]
    spec = ImageSpec(
        labels=classes.names,
        width_pixels=width,
        height_pixels=height,
        shrink=shrink,
        window_pixels=WINDOW_PIXELS,
        stain=stain,
    )
    return Dataset(spec, training, validation, test, evaluation, notices)


def _annotations(folder: Path, notices: list[str]) -> list[Annotated]:
    annotations = read_annotations(folder)
    if left_out := len(image_files(folder)) - len(annotations):
        notices.append(
            f"Left out {left_out} of the images in {folder.resolve().name}, which no annotation "
            "describes. A field without objects needs an annotation without boxes."
        )
    return annotations


def _load(
    annotations: Sequence[Annotated], classes: Classes, shrink: float, progress: Progress
) -> list[Field]:
    fields = []
    for done, annotated in enumerate(annotations):
        progress.step("Reading images", done, len(annotations))
        fields.append(load_field(annotated, classes, shrink))
    return fields


def _suitable(fields: Sequence[Field], stain: Stain, notices: list[str]) -> list[Field]:
    if unfit := [field.path.name for field in fields if not is_suitable(field.appearance, stain)]:
        notices.append(
            "Did not train on images that are black, blank, blurred or unlike the rest, which "
            f"serving would refuse: {', '.join(unfit)}."
        )
    return [field for field in fields if is_suitable(field.appearance, stain)]


def _require_examples(fields: Sequence[Field], classes: Classes) -> None:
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


def _require_unseen(test: Sequence[Field], others: Sequence[Field]) -> None:
    seen = {field.digest: field.path for field in others}
    for field in test:
        if field.digest in seen:
            raise InputError(
                f"The test image {field.path} is the training image {seen[field.digest]}, which "
                "would flatter the figures: keep the two folders apart."
            )
