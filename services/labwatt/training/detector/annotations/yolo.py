"""Reads YOLO labels: a text file for each image, and one file that names the classes.

Each line is a class's number and then fractions of the image's width and height. They are either
a box's centre and size, or the points of an outline or of a rotated box.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import yaml

from labwatt.core.errors import InputError
from labwatt.imaging.images import read_image, upright_size
from labwatt.lab.refusal import Refusal
from labwatt.training.detector.annotations.annotated import Annotated, Mark
from labwatt.training.detector.annotations.image_index import ImageIndex

# These list one class a line. They come from labelImg and Label Studio, CVAT, and Roboflow.
_NAME_LISTS = ("classes.txt", "*.names", "_darknet.labels")
_ULTRALYTICS_SETTINGS = ("*.yaml", "*.yml")
_MOST_FRACTION = 1.5  # A box may overhang its image, but a larger number must be in pixels.


def read_yolo(paths: Sequence[Path], folder: Path, images: ImageIndex) -> list[Annotated]:
    """Returns the images that these text files describe. A file named after no image is skipped."""
    annotations = []
    names_by_folder: dict[Path, dict[str, str]] = {}
    for path in paths:
        if path.stem not in images:
            continue
        if path.parent not in names_by_folder:
            names_by_folder[path.parent] = _class_names(path, folder)
        # Ultralytics keeps the labels of images/train/a.jpg in labels/train/a.txt.
        beside_image = ["images" if part == "labels" else part for part in path.parts]
        image = images.find(str(Path(*beside_image)), path)
        marks = _marks(path, names_by_folder[path.parent], _size_of(image))
        annotations.append(Annotated(image, path, None, marks, was_in_fractions=True))
    return annotations


def _class_names(labels: Path, folder: Path) -> dict[str, str]:
    """Returns the classes by their numbers, from the nearest file that names them.

    That file may be just above `folder`, where a set's training and test folders share it.
    """
    places = [folder / parent for parent in labels.relative_to(folder).parents]
    for place in [*places, folder.resolve().parent]:
        for path in _matching(place, _NAME_LISTS):
            return _numbered(_read_text(path).splitlines())
        for path in _matching(place, _ULTRALYTICS_SETTINGS):
            if names := _names_in_settings(path):
                return names
    raise InputError(
        f"{labels} looks like YOLO labels, but no file names their classes: add a classes.txt with"
        " one name a line, or export the boxes as Pascal VOC or COCO."
    )


def _matching(folder: Path, patterns: Sequence[str]) -> list[Path]:
    paths = []
    for pattern in patterns:
        paths += sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))
    return paths


def _names_in_settings(path: Path) -> dict[str, str]:
    try:
        # The base loader makes only text, so a class named `no` or `1` keeps its name.
        settings = yaml.load(path.read_bytes(), yaml.BaseLoader)
    except yaml.YAMLError:
        raise InputError(f"{path} is not well-formed YAML: export it again.") from None
    if not isinstance(settings, dict):
        return {}
    if "kpt_shape" in settings:  # Their lines could pass for outlines.
        raise InputError(f"{path} describes key points: export the labels as boxes.")
    names = settings.get("names")
    if isinstance(names, dict):
        return {number: str(name).strip() for number, name in names.items()}
    return _numbered(names) if isinstance(names, list) else {}


def _numbered(names: Sequence[object]) -> dict[str, str]:
    return {str(number): str(name).strip() for number, name in enumerate(names)}


def _marks(path: Path, names: dict[str, str], size: tuple[int, int]) -> list[Mark]:
    marks = []
    for line_number, line in enumerate(_read_text(path).splitlines(), start=1):
        if not line.strip():
            continue
        place = f"Line {line_number} of {path}"
        number, *words = line.split()
        corners = _corners(words, size)
        if corners is None:
            raise InputError(
                f"{place} is not a YOLO box: give a class's number, and then the box's centre,"
                " width and height as fractions of the image."
            )
        label = names.get(number.removesuffix(".0"))
        if not label:
            raise InputError(f"{place} has the class {number}, which has no name: add its name.")
        marks.append(Mark(label, corners))
    return marks


def _corners(words: list[str], size: tuple[int, int]) -> tuple[float, ...] | None:
    """Returns x0, y0, x1 and y1 in pixels, or None unless the words are a box or an outline."""
    try:
        pairs = np.array(words, float).reshape(-1, 2)
    except ValueError:
        return None
    if len(pairs) < 2 or not (np.abs(pairs) <= _MOST_FRACTION).all():
        return None
    points = pairs * size
    if len(points) == 2:
        centre, sides = points
        points = np.array([centre - sides / 2, centre + sides / 2])
    return (*points.min(axis=0).tolist(), *points.max(axis=0).tolist())


def _size_of(image: Path) -> tuple[int, int]:
    try:
        return upright_size(read_image(image))
    except Refusal as refusal:
        raise InputError(f"{image}: {refusal}") from None


def _read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8.") from None
