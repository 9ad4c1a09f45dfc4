"""A slide's totals, and its likeliest objects for a microscopist to confirm. Never a diagnosis."""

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
_CONTEXT = 2.2  # a crop's side, in lengths of its object

Field = tuple[Path, pb.DetectResponse]


@dataclass(frozen=True)
class _Candidate:
    image: Path
    box: pb.Box


@dataclass(frozen=True)
class Totals:
    searched: int
    refused: int
    # For every class of the task, found or not. Empty if no field was searched.
    objects: dict[str, int]
    fields_with: dict[str, int]

    def __str__(self) -> str:
        lines = [f"Fields: {self.searched} searched, {self.refused} refused."]
        for label, count in self.objects.items():
            name = formats.printable(label)
            lines.append(f"{name}: {count} to confirm, in {self.fields_with[label]} of them.")
        return "\n".join(lines)


def total(fields: Sequence[Field], classes: Sequence[str]) -> Totals:
    found = [
        Counter(box.label for box in response.detection.boxes)
        for _, response in fields
        if response.HasField("detection")
    ]
    classes = classes if found else ()
    return Totals(
        searched=len(found),
        refused=len(fields) - len(found),
        objects={label: sum(counts[label] for counts in found) for label in classes},
        fields_with={label: sum(label in counts for counts in found) for label in classes},
    )


def slide_page(folder: Path, task: pb.Task, fields: Sequence[Field], doubts: Sequence[str]) -> str:
    """The fields lie under `folder`, and all went to this version with the same constraints."""
    ranked = sorted(
        (_Candidate(path, box) for path, response in fields for box in response.detection.boxes),
        key=lambda candidate: -candidate.box.score,
    )
    shown = ranked[:MOST_CROPS]
    answer = next((each for _, each in fields if each.HasField("detection")), pb.DetectResponse())
    return render(
        "slide.html",
        folder=folder,
        doubts=doubts,
        task=task,
        model=next((model for model in task.models if model.name == answer.model), None),
        threshold=answer.detection.threshold,
        totals=total(fields, task.classes),
        refusals=[(path, each.refusal) for path, each in fields if each.HasField("refusal")],
        crops=list(zip(shown, _crops(shown), strict=True)),
        candidates=len(ranked),
    )


def _crops(candidates: Sequence[_Candidate]) -> list[str]:
    """Decodes each field once, and holds one at a time."""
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
