"""Shows what a detector found, for a microscopist to confirm. It never states a diagnosis."""

import io
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from labwatt.core import formats
from labwatt.imaging.images import decode_whole, read_image
from labwatt.reports import drawing
from labwatt.reports.page import render
from labwatt_client import pb

MOST_CROPS = 120
_CROP_PIXELS = 200
_CONTEXT = 2.2  # A crop's side is this many times its object's length.


@dataclass(frozen=True)
class FieldResult:
    """One image, the classes that were looked for in it, and the detector's response."""

    path: Path
    classes: tuple[str, ...]
    response: pb.DetectResponse

    @property
    def name(self) -> str:
        """The image's path, as text that any file format can hold."""
        return formats.as_unicode(self.path)

    @property
    def refusal(self) -> str | None:
        """Why the image was not searched, or None if it was."""
        return self.response.refusal.message if self.response.HasField("refusal") else None

    @property
    def refusal_code(self) -> str | None:
        """The kind of refusal, such as `unreadable_image`, or None if the image was searched."""
        code = pb.RefusalCode.Name(self.response.refusal.code)
        return code.removeprefix("REFUSAL_CODE_").lower() if self.refusal else None

    @property
    def counts(self) -> dict[str, int]:
        """The number of objects of each class. A refused image has no counts, rather than zeros."""
        found = Counter(box.label for box in self.response.detection.boxes)
        return {} if self.refusal else {label: found[label] for label in self.classes}


@dataclass(frozen=True)
class SlideTotals:
    """How many fields were searched and refused, and what was found in those that were searched."""

    searched: int
    refused: int
    # These list every class, found or not. They are empty if no field was searched.
    objects: dict[str, int]
    fields_with: dict[str, int]

    def __str__(self) -> str:
        lines = [f"Fields: {self.searched} searched, {self.refused} refused."]
        for label, count in self.objects.items():
            name = formats.printable(label)
            lines.append(f"{name}: {count} to confirm, in {self.fields_with[label]} of them.")
        return "\n".join(lines)


@dataclass(frozen=True)
class _Candidate:
    image: Path
    box: pb.Box


def slide_page(
    folder: Path,
    task: pb.Task,
    fields: Sequence[FieldResult],
    totals: SlideTotals,
    doubts: Sequence[str],
) -> str:
    """Returns the HTML of a slide's review page.

    The fields must lie under `folder`, and all have gone to this version with the same constraints.
    """
    candidates = []
    for field in fields:
        candidates += [_Candidate(field.path, box) for box in field.response.detection.boxes]
    candidates.sort(key=lambda candidate: -candidate.box.score)
    shown = candidates[:MOST_CROPS]
    answer = next((field.response for field in fields if not field.refusal), pb.DetectResponse())
    html = render(
        "slide.html",
        folder=folder,
        doubts=doubts,
        task=task,
        model=next((model for model in task.models if model.name == answer.model), None),
        threshold=answer.detection.threshold,
        totals=totals,
        refusals=[(field.path, field.response.refusal) for field in fields if field.refusal],
        crops=list(zip(shown, _crops(shown), strict=True)),
        candidates=len(candidates),
    )
    return formats.as_unicode(html)


def draw_field(field: FieldResult) -> bytes:
    """Returns a JPEG of the upright image, with each box drawn and captioned."""
    image = decode_whole(read_image(field.path))
    for box in field.response.detection.boxes:
        caption = formats.printable(f"{box.label} {box.score:.2f}")
        drawing.draw_box(image, (box.x0, box.y0, box.x1, box.y1), drawing.FOUND, caption)
    file = io.BytesIO()
    image.save(file, "JPEG", quality=92)
    return file.getvalue()


def _crops(candidates: Sequence[_Candidate]) -> list[str]:
    """Returns each candidate's picture. Each field is decoded once, and one is held at a time."""
    ranks_by_image = defaultdict(list)
    for rank, candidate in enumerate(candidates):
        ranks_by_image[candidate.image].append(rank)
    crops: dict[int, str] = {}
    for path, ranks in ranks_by_image.items():
        image = decode_whole(read_image(path))
        crops |= {rank: _crop(image, candidates[rank].box) for rank in ranks}
    return [crops[rank] for rank in range(len(candidates))]


def _crop(image: Image.Image, box: pb.Box) -> str:
    side = max(round(_CONTEXT * max(box.x1 - box.x0, box.y1 - box.y0)), 1)
    left, top = round((box.x0 + box.x1 - side) / 2), round((box.y0 + box.y1 - side) / 2)
    crop = image.crop((left, top, left + side, top + side)).resize((_CROP_PIXELS, _CROP_PIXELS))
    corners = box.x0 - left, box.y0 - top, box.x1 - left, box.y1 - top
    drawing.draw_box(crop, [corner * _CROP_PIXELS / side for corner in corners], drawing.FOUND)
    return drawing.data_uri(crop)
