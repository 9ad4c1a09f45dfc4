"""Reads COCO JSON, in which one file describes many images."""

import json
from pathlib import Path

import pydantic

from labwatt.core.errors import InputError
from labwatt.core.record import first_problem
from labwatt.training.detector.annotations.annotated import Annotated, Mark, box_around_rotated
from labwatt.training.detector.annotations.image_index import ImageIndex


class _CocoImage(pydantic.BaseModel, extra="allow"):
    id: int | str
    file_name: str
    width: int = 0
    height: int = 0


class _CocoCategory(pydantic.BaseModel):
    id: int | str
    name: str


class _CocoAttributes(pydantic.BaseModel):
    """CVAT adds these to each annotation."""

    occluded: object = None
    rotation: pydantic.FiniteFloat | None = None


class _CocoBox(pydantic.BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: list[pydantic.FiniteFloat] = pydantic.Field(min_length=4, max_length=4)
    iscrowd: bool = False
    segmentation: object = None
    rotation: pydantic.FiniteFloat | None = None
    # Some tools list attributes in another shape, which holds no rotation.
    attributes: _CocoAttributes | list[object] | None = None

    @property
    def degrees(self) -> float:
        listed = self.attributes.rotation if isinstance(self.attributes, _CocoAttributes) else None
        return listed or self.rotation or 0

    @property
    def is_from_cvat(self) -> bool:
        attributes = self.attributes
        return isinstance(attributes, _CocoAttributes) and attributes.occluded is not None


class _Coco(pydantic.BaseModel):
    images: list[_CocoImage]
    categories: list[_CocoCategory]
    annotations: list[_CocoBox]


def read_coco(path: Path, images: ImageIndex) -> list[Annotated]:
    """Returns the images that a JSON file describes, or none if the file is not about boxes."""
    coco = _parse(path)
    if coco is None:
        return []
    labels = {category.id: category.name.strip() for category in coco.categories}
    by_id = {image.id: _without_boxes(image, path, images) for image in coco.images}
    if len(by_id) < len(coco.images) or len(labels) < len(coco.categories):
        raise InputError(f"{path} gives two images or categories the same id: export it again.")
    _refuse_crowds(coco.annotations, path)
    for box in coco.annotations:
        if box.image_id not in by_id or box.category_id not in labels:
            raise InputError(
                f"{path} has a box of image {box.image_id} and category {box.category_id}, and"
                " does not list both: export it again."
            )
        x, y, width, height = box.bbox
        corners = box_around_rotated((x, y, x + width, y + height), box.degrees)
        by_id[box.image_id].marks.append(Mark(labels[box.category_id], corners))
    return list(by_id.values())


def _parse(path: Path) -> _Coco | None:
    try:
        document = json.loads(path.read_bytes())
        if not (isinstance(document, dict) and "annotations" in document):
            return None  # Exporters leave notes and settings beside the boxes.
        return _Coco.model_validate(document)
    except pydantic.ValidationError as error:
        raise InputError(f"{path} is not COCO ({first_problem(error)}): export it again.") from None
    except ValueError as error:
        raise InputError(f"{path} is not well-formed JSON ({error}): export it again.") from None


def _without_boxes(image: _CocoImage, path: Path, images: ImageIndex) -> Annotated:
    size = (image.width, image.height) if image.width and image.height else None
    extras = image.model_extra or {}
    details = {key: str(value) for key, value in extras.items() if value is not None}
    return Annotated(images.find(image.file_name, path), path, size, details=details)


def _refuse_crowds(boxes: list[_CocoBox], path: Path) -> None:
    """Raises `InputError` for a box around many objects, which cannot be counted.

    COCO keeps pixel masks for crowds, so some tools set `iscrowd` on every mask, even of one
    object. The flag then says nothing. That is so in CVAT's files, and wherever all boxes have it.
    """
    all_are_flagged = all(box.iscrowd for box in boxes)
    for box in boxes:
        is_single_mask = box.segmentation and (all_are_flagged or box.is_from_cvat)
        if box.iscrowd and not is_single_mask:
            raise InputError(
                f"{path} marks a box in image {box.image_id} as a crowd, which cannot be counted:"
                " box each of its objects, or set its iscrowd to 0 if it is a single object."
            )
