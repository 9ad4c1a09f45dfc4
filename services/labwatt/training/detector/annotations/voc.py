"""Reads Pascal VOC XML, with the variants of Makerere University, CVAT and roLabelImg."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element

import pydantic
from defusedxml import ElementTree

from labwatt.core.errors import InputError
from labwatt.training.detector.annotations.annotated import Annotated, Mark, box_around_rotated
from labwatt.training.detector.annotations.image_index import ImageIndex

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_ROTATED_BOX = ("cx", "cy", "w", "h", "angle")
_ROTATIONS = ("attributes/attribute[name='rotation']/value", "rotation", "bndbox/rotation")
_FINITE: pydantic.TypeAdapter[float] = pydantic.TypeAdapter(pydantic.FiniteFloat)


def read_voc(path: Path, images: ImageIndex) -> list[Annotated]:
    """Returns the one image that an XML file describes, or none if it is not an annotation."""
    try:
        root = ElementTree.fromstring(path.read_bytes())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not plain XML ({error}): export it again.") from error
    if root.tag != "annotation":
        return []
    # Files get renamed in pairs, which leaves <filename> stale, so the file's own name comes first.
    name = path.name if path.stem in images else root.findtext("filename") or path.name
    size = None
    if root.findtext("size/width") and root.findtext("size/height"):
        width, height = (int(_number(root, f"size/{side}", path)) for side in ("width", "height"))
        size = (width, height) if width and height else None
    marks = [_mark(element, path) for element in root.findall("object")]
    details = {child.tag: (child.text or "").strip() for child in root if not len(child)}
    return [Annotated(images.find(name.strip(), path), path, size, marks, details)]


def _mark(element: Element, path: Path) -> Mark:
    label = (element.findtext("name") or element.findtext("label") or "").strip()
    if not label:
        raise InputError(f"{path} has an object without a <name>: give it its class.")
    if element.find("robndbox") is not None:  # roLabelImg writes this, with radians.
        numbers = [_number(element, f"robndbox/{name}", path) for name in _ROTATED_BOX]
        x, y, width, height, radians = numbers
        corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        return Mark(label, box_around_rotated(corners, math.degrees(radians)))
    places = [place for place in _ROTATIONS if element.findtext(place)]
    degrees = _number(element, places[0], path) if places else 0
    drawn = [_number(element, f"bndbox/{corner}", path) for corner in _CORNERS]
    return Mark(label, box_around_rotated(drawn, degrees))


def _number(element: Element, where: str, path: Path) -> float:
    try:
        return _FINITE.validate_python((element.findtext(where) or "").strip())
    except pydantic.ValidationError as error:
        raise InputError(f"{path} has no number in <{where}>: correct the file.") from error
