"""Reading boxed images: Pascal VOC (with the Makerere variant) and COCO."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element

import pydantic
from defusedxml import ElementTree

from labwatt.core.errors import InputError
from labwatt.core.record import first_problem
from labwatt.imaging.images import image_files

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_TURNED = ("cx", "cy", "w", "h", "angle")
_VOC_ROTATIONS = ("attributes/attribute[name='rotation']/value", "rotation", "bndbox/rotation")


@dataclass(frozen=True)
class Mark:
    """An object's class, and the x0, y0, x1 and y1 of an upright box around it."""

    label: str
    corners: tuple[float, ...]


@dataclass(frozen=True)
class Annotated:
    """An image with every object in it boxed. `size` is what the annotation says, if anything."""

    image: Path
    source: Path
    size: tuple[int, int] | None
    marks: list[Mark] = field(default_factory=list)
    # What else the annotation says of the image, such as its slide.
    details: dict[str, str] = field(default_factory=dict)


def read_annotations(folder: Path) -> list[Annotated]:
    """Every annotated image under `folder`, in order of path. Other images are left out."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder: give the one that holds images and boxes.")
    images = _Images(folder)
    found: dict[Path, Annotated] = {}
    for path in sorted(folder.rglob("*")):
        reader = _READERS.get(path.suffix.lower())
        if reader is None or path.name.startswith(".") or not path.is_file():
            continue
        for annotated in reader(path, images):
            earlier = found.setdefault(annotated.image, annotated)
            if earlier is not annotated:
                raise InputError(
                    f"{annotated.image} is annotated twice, in {earlier.source} and in {path}:"
                    " keep one."
                )
    if not found:
        raise InputError(
            f"{folder} holds no Pascal VOC (.xml) or COCO (.json) annotations: export the boxes"
            " in one of these formats."
        )
    return [found[image] for image in sorted(found)]


class _Images:
    """Finds the image that an annotation means, wherever the exporting tool put it."""

    def __init__(self, folder: Path) -> None:
        self._by_stem: defaultdict[str, list[Path]] = defaultdict(list)
        for path in image_files(folder):
            self._by_stem[path.stem].append(path)

    def __contains__(self, stem: str) -> bool:
        return stem in self._by_stem

    def named(self, name: str, source: Path) -> Path:
        """The image that ends most like `name`, and of those the nearest to the annotation."""
        wanted = PureWindowsPath(name)  # reads either kind of slash

        def likeness(path: Path) -> tuple[int, int]:
            return (
                _shared_parts(path.parts[::-1], wanted.parts[::-1]),
                _shared_parts(path.parts, source.parts),
            )

        matches = sorted(self._by_stem.get(wanted.stem, []), key=likeness, reverse=True)
        if not matches:
            raise InputError(
                f"{source} describes the image {wanted.stem!r}, which is not in the folder: add"
                " the image or remove its annotation."
            )
        if len(matches) > 1 and likeness(matches[0]) == likeness(matches[1]):
            raise InputError(f"{source} could mean {matches[0]} or {matches[1]}: rename one.")
        return matches[0]


def _shared_parts(one: tuple[str, ...], other: tuple[str, ...]) -> int:
    pairs = list(zip(one, other, strict=False))
    return next((index for index, (a, b) in enumerate(pairs) if a != b), len(pairs))


def _read_voc(path: Path, images: _Images) -> Iterator[Annotated]:
    try:
        root = ElementTree.fromstring(path.read_bytes())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path} is not plain XML ({error}): export it again.") from error
    if root.tag != "annotation":
        return
    # Files get renamed in pairs, which leaves <filename> stale, so the file's own name comes first.
    name = path.name if path.stem in images else root.findtext("filename") or path.name
    size = None
    if root.findtext("size/width") and root.findtext("size/height"):
        width, height = (int(_number(root, f"size/{side}", path)) for side in ("width", "height"))
        size = (width, height) if width and height else None
    marks = [_voc_mark(element, path) for element in root.findall("object")]
    details = {child.tag: (child.text or "").strip() for child in root if not len(child)}
    yield Annotated(images.named(name.strip(), path), path, size, marks, details)


def _voc_mark(element: Element, path: Path) -> Mark:
    label = (element.findtext("name") or element.findtext("label") or "").strip()
    if not label:
        raise InputError(f"{path} has an object without a <name>: give it its class.")
    if element.find("robndbox") is not None:  # roLabelImg's, whose angle is in radians
        x, y, width, height, radians = (_number(element, f"robndbox/{k}", path) for k in _TURNED)
        corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        return Mark(label, _around_rotated(corners, math.degrees(radians)))
    places = [place for place in _VOC_ROTATIONS if element.findtext(place)]
    degrees = _number(element, places[0], path) if places else 0
    drawn = [_number(element, f"bndbox/{corner}", path) for corner in _CORNERS]
    return Mark(label, _around_rotated(drawn, degrees))


def _around_rotated(corners: Sequence[float], degrees: float) -> tuple[float, ...]:
    """The upright box around one that is rotated about its centre, as CVAT's may be."""
    if not degrees:
        return tuple(corners)
    x0, y0, x1, y1 = corners
    x, y, half_width, half_height = (x0 + x1) / 2, (y0 + y1) / 2, abs(x1 - x0) / 2, abs(y1 - y0) / 2
    cosine, sine = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    across, down = (
        half_width * cosine + half_height * sine,
        half_width * sine + half_height * cosine,
    )
    return x - across, y - down, x + across, y + down


def _number(element: Element, where: str, path: Path) -> float:
    try:
        return _FINITE.validate_python((element.findtext(where) or "").strip())
    except pydantic.ValidationError as error:
        raise InputError(f"{path} has no number in <{where}>: correct the file.") from error


class _CocoImage(pydantic.BaseModel, extra="allow"):
    id: int | str
    file_name: str
    width: int = 0
    height: int = 0


class _CocoCategory(pydantic.BaseModel):
    id: int | str
    name: str


class _CocoAttributes(pydantic.BaseModel):
    rotation: pydantic.FiniteFloat | None = None


class _CocoBox(pydantic.BaseModel):
    image_id: int | str
    category_id: int | str
    bbox: list[pydantic.FiniteFloat] = pydantic.Field(min_length=4, max_length=4)
    iscrowd: bool = False
    rotation: pydantic.FiniteFloat | None = None
    # Some tools list attributes in another shape, which holds no rotation.
    attributes: _CocoAttributes | list[object] | None = None

    @property
    def degrees(self) -> float:
        listed = self.attributes.rotation if isinstance(self.attributes, _CocoAttributes) else None
        return listed or self.rotation or 0


class _Coco(pydantic.BaseModel):
    images: list[_CocoImage]
    categories: list[_CocoCategory]
    annotations: list[_CocoBox]


def _read_coco(path: Path, images: _Images) -> Iterator[Annotated]:
    try:
        document = json.loads(path.read_bytes())
        if not (isinstance(document, dict) and "annotations" in document):
            return  # exporters leave notes and settings beside the boxes
        coco = _Coco.model_validate(document)
    except pydantic.ValidationError as error:
        raise InputError(f"{path} is not COCO ({first_problem(error)}): export it again.") from None
    except ValueError as error:
        raise InputError(f"{path} is not well-formed JSON ({error}): export it again.") from None
    labels = {category.id: category.name.strip() for category in coco.categories}
    by_id = {
        image.id: Annotated(
            images.named(image.file_name, path),
            path,
            (image.width, image.height) if image.width and image.height else None,
            details={k: str(v) for k, v in (image.model_extra or {}).items() if v is not None},
        )
        for image in coco.images
    }
    if len(by_id) < len(coco.images) or len(labels) < len(coco.categories):
        raise InputError(f"{path} gives two images or categories the same id: export it again.")
    for box in coco.annotations:
        if box.image_id not in by_id or box.category_id not in labels:
            raise InputError(
                f"{path} has a box of image {box.image_id} and category {box.category_id}, and"
                " does not list both: export it again."
            )
        if box.iscrowd:
            raise InputError(
                f"{path} boxes a crowd in image {box.image_id}, which cannot be counted: box each"
                " object or remove the image."
            )
        x, y, width, height = box.bbox
        corners = _around_rotated((x, y, x + width, y + height), box.degrees)
        mark = Mark(labels[box.category_id], corners)
        by_id[box.image_id].marks.append(mark)
    yield from by_id.values()


_FINITE: pydantic.TypeAdapter[float] = pydantic.TypeAdapter(pydantic.FiniteFloat)
_READERS = {".xml": _read_voc, ".json": _read_coco}
