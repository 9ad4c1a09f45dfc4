"""`labwatt detect`"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from labwatt.core import formats
from labwatt.core.errors import InputError
from labwatt.core.keywords import keywords_of
from labwatt.workflows.options import DetectOptions, RouteOptions, SourceOptions

if TYPE_CHECKING:
    from labwatt.reports.slide import FieldResult
    from labwatt.workflows.detect import Detections

EXAMPLE = """
labwatt detect field.jpg --task tuberculosis --models models --draw drawn
labwatt detect slide-17/ --task tuberculosis --server 127.0.0.1:50051 --slide
"""


def detect(
    images: Annotated[
        list[Path], typer.Argument(help="JPEG, PNG or TIFF files, or folders that hold them.")
    ],
    options: DetectOptions,
    source: SourceOptions,
    route: RouteOptions,
    as_json: Annotated[bool, typer.Option("--json", help="Print every box, as JSON.")] = False,
) -> None:
    """Find and count objects in microscope images, and print a line for each image.

    If an image is refused, the others are still searched and the exit status is 1.
    """
    from labwatt.workflows import detect as workflow

    on_field = None if as_json else _print_field
    keywords = keywords_of(options, source, route)
    result = workflow.detect(images, on_field=on_field, verbose=True, **keywords)
    if as_json:
        # This is ASCII, so no file's name can send control characters to a terminal.
        print(json.dumps(_result_as_json(result), indent=2))
    elif result.page:
        print(result.totals)
        advice = f"This is not a diagnosis. Confirm the candidates in {result.page}"
        print(formats.printable(formats.as_unicode(advice)))
    if refused := result.totals.refused:
        raise InputError(
            f"{refused} of {len(result.fields)} images were refused, and so not searched."
        )


def _print_field(field: "FieldResult") -> None:
    response = field.response
    if field.refusal:
        summary = f"refused. {field.refusal}"
    else:
        found = ", ".join(f"{count} {label}" for label, count in field.counts.items())
        energy = f"{formats.joules(response.receipt.joules)}, {response.receipt.energy_source}"
        summary = f"{found} ({response.model} on {response.device}; {energy})"
    print(formats.printable(f"{field.name}: {summary}"), flush=True)


def _result_as_json(result: "Detections") -> object:
    images = [_field_as_json(field) for field in result.fields]
    if result.page is None:
        return images
    slide = asdict(result.totals) | {"page": formats.as_unicode(result.page)}
    return {"images": images, "slide": slide}


def _field_as_json(field: "FieldResult") -> dict[str, object]:
    response, detection = field.response, field.response.detection
    described: dict[str, object] = {
        "image": field.name,
        "model": response.model,
        "version": response.version,
        "device": response.device,
        "joules": response.receipt.joules,
        "energy_source": response.receipt.energy_source,
    }
    if field.refusal:
        # The boxes are null, so that a refused image cannot be read as an empty one.
        refusal = {"code": field.refusal_code, "message": field.refusal}
        return described | {"size": None, "threshold": None, "boxes": None, "refusal": refusal}
    boxes = []
    for box in detection.boxes:
        corners = {name: round(getattr(box, name), 1) for name in ("x0", "y0", "x1", "y1")}
        boxes.append({"label": box.label, "score": round(box.score, 6), **corners})
    return described | {
        "size": [detection.width_pixels, detection.height_pixels],
        "threshold": detection.threshold,
        "boxes": boxes,
        "refusal": None,
    }
