"""`labwatt detect`."""

import io
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from itertools import count, takewhile
from json import dumps
from pathlib import Path
from typing import Annotated

import typer

from labwatt.bundle.image import ImageSpec
from labwatt.core import formats
from labwatt.core.errors import InputError
from labwatt.files.source import checksum_of
from labwatt.imaging.images import decode_whole, image_files, read_image
from labwatt.lab.refusal import Refusal
from labwatt.reports import drawing
from labwatt.reports.slide import Field, slide_page, total
from labwatt.service.refusals import refusal_message
from labwatt.workflows.options import RouteOptions, SourceOptions
from labwatt.workflows.pages import check_page
from labwatt_client import pb

_DRAWN_SUFFIX = ".boxes.jpg"


def detect(
    images: Annotated[list[Path], typer.Argument(help="JPEG, PNG or TIFF files, or folders.")],
    task: Annotated[str, typer.Option(help="The detector's task.")],
    source: SourceOptions,
    route: RouteOptions,
    threshold: Annotated[
        float | None, typer.Option(help="The least score to keep, in place of the model's own.")
    ] = None,
    scale: Annotated[
        float | None, typer.Option(help="How many times as large objects appear as in training.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print every box, as JSON.")] = False,
    draw: Annotated[
        Path | None, typer.Option(help="Write each image with its boxes to this folder.")
    ] = None,
    slide: Annotated[
        bool, typer.Option("--slide", help="Total the fields, and write a page of ranked crops.")
    ] = False,
    page: Annotated[
        Path | None, typer.Option(help="Where --slide writes (default TASK-FOLDER.html).")
    ] = None,
) -> None:
    """Box and count objects in microscope images."""
    if page and not slide:
        raise InputError("--page is where --slide writes: add --slide.")
    check_page(page)
    paths = _without_copies(_expand(images)) if slide else _expand(images)
    folder = Path(os.path.commonpath([path.absolute().parent for path in paths]))
    fields: list[Field] = []
    with source.connect() as client:
        described = client.task(task, route.version)
        if described.kind != "image":
            raise InputError(f"{task} is not a detector: use `labwatt predict`.")
        # Pinned, so that a promotion cannot change the model halfway through a slide.
        request = pb.DetectRequest(
            task=task,
            version=described.version,
            constraints=route.constraints(),
            threshold=threshold,
            scale=scale,
        )
        for path in paths:
            response = _search(client.detect, request, path)
            fields.append((path, response))
            if not json:
                line = f"{path}: {_summary(response, described.classes)}"
                print(formats.printable(line), flush=True)
            if draw and response.HasField("detection"):
                _draw(path, response, draw / path.absolute().relative_to(folder))
    spec = ImageSpec.model_validate_json(described.spec_json)
    doubts = list(_other_sizes(fields, spec)) if scale is None else []
    for doubt in doubts:
        print(doubt, file=sys.stderr)
    result: object = [_as_json(*field) for field in fields]
    if slide:
        page = _write_page(
            page, f"{task}-{folder.resolve().name}", slide_page(folder, described, fields, doubts)
        )
        totals = total(fields, described.classes)
        result = {"images": result, "slide": asdict(totals) | {"page": _as_utf8(page)}}
        if not json:
            print(totals)
            print(formats.printable(f"This is not a diagnosis. Confirm the candidates in {page}"))
    if json:
        print(dumps(result, indent=2))  # in ASCII, so that no name can steer a terminal
    if refused := sum(response.HasField("refusal") for _, response in fields):
        raise InputError(f"{refused} of {len(fields)} images were refused, and so not searched.")


def _expand(images: Sequence[Path]) -> list[Path]:
    """Each image once, and none of `--draw`'s own, since either would be counted twice."""
    paths: dict[Path, Path] = {}
    for given in images:
        found = [given] if given.is_file() else image_files(given)
        found = [path for path in found if not path.name.endswith(_DRAWN_SUFFIX)]
        if not found:
            name = formats.printable(str(given))
            raise InputError(f"{name} is no image, nor a folder that holds one: check the path.")
        for path in found:
            paths.setdefault(path.resolve(), path)
    return list(paths.values())


def _without_copies(paths: Sequence[Path]) -> list[Path]:
    originals: dict[str, Path] = {}
    for path in paths:
        original = originals.setdefault(checksum_of(path), path)
        if original != path:
            print(formats.printable(f"Left out {path}, a copy of {original}."), file=sys.stderr)
    return list(originals.values())


def _write_page(named: Path | None, stem: str, html: str) -> Path:
    content = html.encode(errors="backslashreplace")  # a file's name need not be UTF-8
    if named is None:
        return _write_new(Path(stem), ".html", content)
    named.parent.mkdir(parents=True, exist_ok=True)
    named.write_bytes(content)
    return named


def _numbered_paths(stem: Path, suffix: str) -> Iterator[Path]:
    """`a.html`, `a-2.html` and so on, since another slide may have had the same name."""
    for number in count(1):
        yield Path(f"{stem}-{number}{suffix}" if number > 1 else f"{stem}{suffix}")


def _write_new(stem: Path, suffix: str, content: bytes) -> Path:
    """Writes under the first free name, so that no file is ever replaced."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    for path in _numbered_paths(stem, suffix):
        with suppress(FileExistsError), path.open("xb") as file:
            file.write(content)
            break
    return path


def _search(
    call: Callable[[pb.DetectRequest], pb.DetectResponse], request: pb.DetectRequest, path: Path
) -> pb.DetectResponse:
    try:
        request.id, request.image = _as_utf8(path.name), read_image(path)
    except Refusal as refusal:
        return pb.DetectResponse(refusal=refusal_message(refusal))
    return call(request)


def _as_utf8(name: Path | str) -> str:
    """A file's name may hold bytes that JSON and protobuf cannot, and those are spelt out."""
    return os.fsencode(name).decode(errors="backslashreplace")


def _summary(response: pb.DetectResponse, classes: Sequence[str]) -> str:
    if response.HasField("refusal"):
        return f"refused. {response.refusal.message}"
    counts = Counter(box.label for box in response.detection.boxes)
    found = ", ".join(f"{counts[label]} {label}" for label in classes)
    energy = f"{formats.joules(response.receipt.joules)}, {response.receipt.energy_source}"
    return f"{found} ({response.model} on {response.device}; {energy})"


def _as_json(path: Path, response: pb.DetectResponse) -> dict[str, object]:
    """A refused image has null for its boxes, so that it cannot be read as an empty one."""
    refused, detection = response.HasField("refusal"), response.detection
    boxes = [
        {"label": box.label, "score": round(box.score, 6)}
        | {corner: round(getattr(box, corner), 1) for corner in ("x0", "y0", "x1", "y1")}
        for box in detection.boxes
    ]
    code = pb.RefusalCode.Name(response.refusal.code).removeprefix("REFUSAL_CODE_").lower()
    return {
        "image": _as_utf8(path),
        "model": response.model,
        "version": response.version,
        "device": response.device,
        "joules": response.receipt.joules,
        "energy_source": response.receipt.energy_source,
        "size": None if refused else [detection.width_pixels, detection.height_pixels],
        "threshold": None if refused else detection.threshold,
        "boxes": None if refused else boxes,
        "refusal": {"code": code, "message": response.refusal.message} if refused else None,
    }


def _draw(path: Path, response: pb.DetectResponse, stem: Path) -> None:
    """Writes the image with its boxes, unless the same drawing is there already."""
    image = decode_whole(read_image(path))
    for box in response.detection.boxes:
        caption = formats.printable(f"{box.label} {box.score:.2f}")
        drawing.draw_box(image, (box.x0, box.y0, box.x1, box.y1), drawing.FOUND, caption)
    drawn = io.BytesIO()
    image.save(drawn, "JPEG", quality=92)
    earlier = list(takewhile(Path.is_file, _numbered_paths(stem, _DRAWN_SUFFIX)))
    if any(each.read_bytes() == drawn.getvalue() for each in earlier):
        return
    written = _write_new(stem, _DRAWN_SUFFIX, drawn.getvalue())
    if earlier:
        notice = f"{earlier[0]} holds another drawing, so {path} was drawn in {written}."
        print(formats.printable(notice), file=sys.stderr)


def _other_sizes(fields: Sequence[Field], spec: ImageSpec) -> Iterator[str]:
    """Serving cannot always tell a crop from another camera's view of the same field."""
    trained = spec.width_pixels, spec.height_pixels
    detections = (response.detection for _, response in fields if response.HasField("detection"))
    for size in sorted({(each.width_pixels, each.height_pixels) for each in detections}):
        if sorted(size) != sorted(trained):
            yield (
                f"Images of {size[0]} x {size[1]} were searched at the magnification of the "
                f"training images, which are {trained[0]} x {trained[1]}. If they show the same "
                f"field of view, add --scale {max(size) / max(trained):.3g}."
            )
