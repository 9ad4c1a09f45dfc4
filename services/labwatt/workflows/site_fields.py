"""A site's annotated fields, read as training would read them, for a detector to be judged on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from labwatt.bundle.image import ImageSpec
from labwatt.core import formats
from labwatt.core.errors import InputError
from labwatt.files.source import checksum_of
from labwatt.imaging.boxes import Boxes
from labwatt.imaging.images import Picture, decode, exif_orientation, read_image
from labwatt.imaging.signature import are_among, signature_of
from labwatt.lab.names import quoted
from labwatt.lab.refusal import Refusal
from labwatt.training.detector.annotations.annotated import Annotated, folder_checksum
from labwatt.training.detector.dataset import annotations_in
from labwatt.training.detector.fields import Classes
from labwatt.training.detector.orientation import Placement, place_boxes, settle_boxes
from labwatt.workflows.notices import Notices
from labwatt.workflows.options import FieldOptions
from labwatt_client import pb

_MOST_NAMED = 5


@dataclass(frozen=True)
class SiteField:
    """One annotated image. If it cannot be decoded it has no picture, and a server refuses it."""

    path: Path
    # The path under the folder, as text that any page can hold.
    name: str
    picture: Picture | None
    # These are in the pixels of the shrunken picture.
    truth: Boxes


@dataclass(frozen=True)
class SiteFields:
    """The distinct annotated fields of a folder."""

    fields: list[SiteField]
    # One checksum for all the images and annotations that were read.
    sha256_by_folder: dict[str, str]

    @classmethod
    def read(
        cls, folder: Path, task: pb.Task, options: FieldOptions, notices: Notices
    ) -> "SiteFields":
        """Reads the folder for this version, or raises `InputError` if it cannot be judged."""
        spec = ImageSpec.model_validate_json(task.spec_json)
        texts: list[str] = []
        annotations = annotations_in(folder, texts)
        classes = _classes(annotations, spec, options.labels, task)
        checksums = {each.image: checksum_of(each.image) for each in annotations}
        shrink = spec.shrink * (options.scale or 1)
        fields: list[SiteField] = []
        originals: dict[str, SiteField] = {}
        for field in _load(folder, annotations, classes, shrink, options):
            original = originals.setdefault(checksums[field.path], field)
            # Damaged files, such as empty ones, may be equal and still stand for different fields.
            if original is field or field.picture is None:
                fields.append(field)
            else:
                texts.append(f"Left out {field.name}, a copy of {original.name}.")

        boxed = {index for field in fields for index in field.truth.classes.tolist()}
        if not boxed:
            raise InputError(f"No field in {folder} holds an object to find: add boxed fields.")
        for index, label in enumerate(spec.labels):
            if index not in boxed:
                texts.append(f"No {quoted(label)} is boxed, so nothing shows how well it is found.")
        for text in texts:
            notices.add(formats.printable(formats.as_unicode(text)))
        return cls(fields, folder_checksum(folder, annotations))

    def refuse_training_fields(self, task: pb.Task, notices: Notices) -> None:
        """Raises `InputError` if the version was trained on any of these fields."""
        trained_on = ImageSpec.model_validate_json(task.spec_json).trained_on
        if trained_on is None:
            notices.add(
                f"Version {task.version} cannot recognise the fields that it was trained on, so "
                "make sure that none of them is here."
            )
            return
        signatures = {
            field.name: signature_of(field.picture.rgb) for field in self.fields if field.picture
        }
        is_known = are_among(list(signatures.values()), trained_on)
        known = [name for name, found in zip(signatures, is_known, strict=True) if found]
        if known:
            names = ", ".join(known[:_MOST_NAMED]) + (" and others" if known[_MOST_NAMED:] else "")
            raise InputError(
                f"Version {task.version} of {task.name} was trained on {len(known):,} of these "
                f"{len(self.fields):,} fields ({formats.printable(names)}), which would flatter "
                "it: verify on fields that training never saw."
            )


def _classes(
    annotations: Sequence[Annotated], spec: ImageSpec, wanted: Sequence[str], task: pb.Task
) -> Classes:
    """Says which class each label stands for. A misspelt one must not pass for background."""
    counts = Counter(mark.label for annotated in annotations for mark in annotated.marks)
    class_by_label = spec.class_by_label or {label: label for label in spec.labels}
    by_label = {label: spec.labels.index(name) for label, name in class_by_label.items() if name}
    by_label = {label: index for index, label in enumerate(spec.labels)} | by_label
    if not wanted:
        if unknown := counts.keys() - by_label.keys() - class_by_label.keys():
            raise InputError(
                f"The annotations have the label {quoted(min(unknown))}, which {task.name} does "
                f"not know: spell it as one of {', '.join(map(quoted, by_label))}, or name the "
                "labels that count with --labels."
            )
        return Classes(spec.labels, by_label)
    for label in wanted:
        if label not in counts:
            known = ", ".join(map(quoted, counts))
            raise InputError(f"No box is labelled {quoted(label)}: choose --labels from {known}.")
        if label not in by_label and len(spec.labels) > 1:
            raise InputError(
                f"{quoted(label)} is none of the classes of {task.name}: spell it as one of "
                f"{', '.join(map(quoted, spec.labels))} in the annotations."
            )
    return Classes(spec.labels, {label: by_label.get(label, 0) for label in wanted})


def _load(
    folder: Path,
    annotations: Sequence[Annotated],
    classes: Classes,
    shrink: float,
    options: FieldOptions,
) -> list[SiteField]:
    placements: dict[Path, Placement] = {}
    for annotated in annotations:
        try:
            content = read_image(annotated.image)
            picture = decode(content, shrink)
        except Refusal:
            continue
        marked, orientation = classes.boxes_of(annotated), exif_orientation(content)
        placements[annotated.image] = place_boxes(annotated, marked, picture, orientation)
    settled = settle_boxes(list(placements.values()), options.boxes_on)
    truths = dict(zip(placements, settled, strict=True))

    fields = []
    for annotated in annotations:
        path = annotated.image
        name = formats.as_unicode(path.relative_to(folder))
        if path in placements:
            fields.append(SiteField(path, name, placements[path].picture, truths[path]))
        else:
            fields.append(SiteField(path, name, None, classes.boxes_of(annotated)))
    return fields
