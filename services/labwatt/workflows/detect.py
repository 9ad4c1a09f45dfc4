"""Searches microscope images with a detector, and adds up a slide."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from labwatt.bundle.image import ImageSpec
from labwatt.core import formats
from labwatt.core.errors import InputError
from labwatt.core.keywords import with_keywords
from labwatt.files.source import checksum_of
from labwatt.imaging.images import image_files, read_image
from labwatt.lab.refusal import Refusal
from labwatt.reports.slide import FieldResult, SlideTotals, draw_field, slide_page
from labwatt.service.refusals import refusal_message
from labwatt.workflows.inputs.registry import adapter_for
from labwatt.workflows.notices import Notices
from labwatt.workflows.options import DetectOptions, RouteOptions, SourceOptions
from labwatt.workflows.pages import check_page, numbered_files, write_new, write_page
from labwatt.workflows.tasks import describe_task
from labwatt_client import pb

_DRAWN_SUFFIX = ".boxes.jpg"

ImagePaths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


@dataclass(frozen=True)
class Detections:
    """What a detector found in some images.

    `counts` and `boxes` are pandas frames, or pyarrow tables if pandas is not installed.
    """

    fields: list[FieldResult] = field(repr=False)
    totals: SlideTotals
    # The page of candidates, if `slide` asked for one.
    page: Path | None
    notices: list[str]

    @property
    def counts(self) -> Any:
        """A row for each image and class. A refused image has no `count`, and has a `refusal`."""
        rows = []
        for each in self.fields:
            for label in each.classes:
                rows.append((each.name, label, each.counts.get(label), each.refusal))
        return self._frame(rows, image="string", label="string", count="int64", refusal="string")

    @property
    def boxes(self) -> Any:
        """A row for each object, with its score and its corners in the upright image's pixels."""
        rows = []
        for each in self.fields:
            for box in each.response.detection.boxes:
                rows.append((each.name, box.label, box.score, box.x0, box.y0, box.x1, box.y1))
        numbers = dict.fromkeys(("score", "x0", "y0", "x1", "y1"), "float64")
        return self._frame(rows, image="string", label="string", **numbers)

    def _frame(self, rows: Sequence[tuple[object, ...]], **type_by_column: str) -> Any:
        # The command makes no frames, and starts sooner without these imports.
        import pyarrow as pa

        from labwatt.workflows.frames import as_frame

        named = [dict(zip(type_by_column, row, strict=True)) for row in rows]
        table = pa.Table.from_pylist(named, pa.schema(type_by_column))
        return as_frame(table, like=None, notices=self.notices)


@with_keywords
def detect(
    images: ImagePaths,
    options: DetectOptions,
    source: SourceOptions,
    route: RouteOptions,
    *,
    verbose: bool = False,
    on_field: Callable[[FieldResult], None] | None = None,
) -> Detections:
    """Finds and counts objects in microscope images.

    `images` is the path of an image or a folder, or a list of such paths. Say where the models are
    with `models=` or `server=`. The result has the frames `counts` and `boxes`, and `totals`.

    An image that cannot be searched raises no error. It has no count, and its `refusal` says why.
    `on_field` is called with each image's result as it arrives. `verbose=True` prints the notices,
    which are also in the result's `notices`.
    """
    if options.page and not options.slide:
        raise InputError("--page is where --slide writes: add --slide.")
    check_page(options.page)
    notices, paths = Notices(verbose), _find_images(images)
    if options.slide:
        paths = _without_copies(paths, notices)
    folder = Path(os.path.commonpath([path.absolute().parent for path in paths]))
    fields = []
    with source.connect() as client:
        task = describe_task(client, options.task, route.version, notices)
        if not adapter_for(task).is_detector:
            raise InputError(f"{task.name} is not a detector: use `labwatt predict`.")
        # The version is named, so that a promotion cannot change the model halfway through a slide.
        request = pb.DetectRequest(
            task=task.name,
            version=task.version,
            constraints=route.constraints(),
            threshold=options.threshold,
            scale=options.scale,
        )
        for path in paths:
            result = FieldResult(
                path, tuple(task.classes), search_image(client.detect, request, path)
            )
            fields.append(result)
            if on_field:
                on_field(result)
            if options.draw and not result.refusal:
                _write_drawing(result, options.draw / path.absolute().relative_to(folder), notices)
    responses = [each.response for each in fields]
    doubts = doubts_about_scale(responses, task) if options.scale is None else []
    for doubt in doubts:
        notices.add(doubt)
    totals, page = _add_up(fields), options.page
    if options.slide:
        html = slide_page(folder, task, fields, totals, doubts)
        if page:
            write_page(page, html)
        else:
            page = write_new(Path(f"{task.name}-{folder.resolve().name}"), ".html", html.encode())
    return Detections(fields, totals, page, notices.texts)


def _find_images(images: ImagePaths) -> list[Path]:
    """Returns each image once, and no earlier drawing, since either would be counted twice."""
    named = [images] if isinstance(images, str | os.PathLike) else images
    if not isinstance(named, Iterable):
        named = [named]
    paths: dict[Path, Path] = {}
    for name in named:
        if not isinstance(name, str | os.PathLike):
            raise InputError("Images are given by path: save them as files, and name those.")
        given = Path(name)
        found = [given] if given.is_file() else image_files(given)
        found = [path for path in found if not path.name.endswith(_DRAWN_SUFFIX)]
        if not found:
            shown = _shown(str(given))
            raise InputError(f"{shown} is no image, nor a folder that holds one: check the path.")
        for path in found:
            paths.setdefault(path.resolve(), path)
    if not paths:
        raise InputError("No image was named: give an image or a folder of them.")
    return list(paths.values())


def _without_copies(paths: Sequence[Path], notices: Notices) -> list[Path]:
    originals: dict[str, Path] = {}
    for path in paths:
        original = originals.setdefault(checksum_of(path), path)
        if original != path:
            notices.add(_shown(f"Left out {path}, a copy of {original}."))
    return list(originals.values())


def search_image(
    call: Callable[[pb.DetectRequest], pb.DetectResponse], request: pb.DetectRequest, path: Path
) -> pb.DetectResponse:
    """Sends the image in this request. A file that is too large to read is refused unsent."""
    try:
        request.id, request.image = formats.as_unicode(path.name), read_image(path)
    except Refusal as refusal:
        return pb.DetectResponse(refusal=refusal_message(refusal))
    return call(request)


def _write_drawing(result: FieldResult, stem: Path, notices: Notices) -> None:
    """Writes the image with its boxes, unless the same drawing is there already."""
    drawing = draw_field(result)
    earlier = numbered_files(stem, _DRAWN_SUFFIX)
    if any(path.read_bytes() == drawing for path in earlier):
        return
    written = write_new(stem, _DRAWN_SUFFIX, drawing)
    if earlier:
        notice = f"{earlier[0]} holds another drawing, so {result.path} was drawn in {written}."
        notices.add(_shown(notice))


def doubts_about_scale(responses: Sequence[pb.DetectResponse], task: pb.Task) -> list[str]:
    """Returns a warning for each size of image that differs from the training images'.

    Serving cannot always tell a crop from another camera's view of the whole field.
    """
    spec = ImageSpec.model_validate_json(task.spec_json)
    trained = spec.width_pixels, spec.height_pixels
    detections = [each.detection for each in responses if each.HasField("detection")]
    doubts = []
    for size in sorted({(each.width_pixels, each.height_pixels) for each in detections}):
        if sorted(size) != sorted(trained):
            doubts.append(
                f"Images of {size[0]} x {size[1]} were searched at the magnification of the "
                f"training images, which are {trained[0]} x {trained[1]}. If they show the same "
                f"field of view, add --scale {max(size) / max(trained):.3g}."
            )
    return doubts


def _add_up(fields: Sequence[FieldResult]) -> SlideTotals:
    searched = [each for each in fields if not each.refusal]
    objects: Counter[str] = Counter()
    fields_with: Counter[str] = Counter()
    for each in searched:
        for label, count in each.counts.items():
            objects[label] += count
            fields_with[label] += count > 0
    return SlideTotals(len(searched), len(fields) - len(searched), dict(objects), dict(fields_with))


def _shown(text: str) -> str:
    """Makes a sentence that quotes files' names safe to print."""
    return formats.printable(formats.as_unicode(text))
