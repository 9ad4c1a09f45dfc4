"""Reads all the annotations in a folder, whichever format they are in."""

from pathlib import Path

from labwatt.core.errors import InputError
from labwatt.training.detector.annotations.annotated import Annotated
from labwatt.training.detector.annotations.coco import read_coco
from labwatt.training.detector.annotations.image_index import ImageIndex
from labwatt.training.detector.annotations.voc import read_voc
from labwatt.training.detector.annotations.yolo import read_yolo


def read_annotations(folder: Path) -> list[Annotated]:
    """Returns every annotated image under `folder`, in order of path. Other images are left out."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder: give the one that holds images and boxes.")
    images = ImageIndex(folder)
    found = []
    for path in _files(folder, ".xml"):
        found += read_voc(path, images)
    for path in _files(folder, ".json"):
        found += read_coco(path, images)
    # Beside another format, text files are a second copy of the boxes, or a camera's notes.
    found = found or read_yolo(_files(folder, ".txt"), folder, images)
    if not found:
        raise InputError(
            f"{folder} holds no Pascal VOC (.xml), COCO (.json) or YOLO (.txt) annotations: export"
            " the boxes in one of these formats."
        )
    _refuse_repeats(found)
    return sorted(found, key=lambda annotated: annotated.image)


def _files(folder: Path, suffix: str) -> list[Path]:
    paths = [path for path in folder.rglob("*") if path.suffix.lower() == suffix]
    return sorted(path for path in paths if path.is_file() and not path.name.startswith("."))


def _refuse_repeats(annotations: list[Annotated]) -> None:
    by_image: dict[Path, Annotated] = {}
    for annotated in annotations:
        earlier = by_image.setdefault(annotated.image, annotated)
        if earlier is not annotated:
            raise InputError(
                f"{annotated.image} is annotated twice, in {earlier.source} and in"
                f" {annotated.source}: keep one."
            )
