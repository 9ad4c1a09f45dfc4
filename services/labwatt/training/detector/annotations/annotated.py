"""What an annotation says of an image, whichever format it came in."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from labwatt.core.formats import as_unicode
from labwatt.files.source import checksum_of


@dataclass(frozen=True)
class Mark:
    """An object's class, and the x0, y0, x1 and y1 of an upright box around it."""

    label: str
    corners: tuple[float, ...]


@dataclass(frozen=True)
class Annotated:
    """An image in which every object is boxed, and the file (`source`) that holds those boxes."""

    image: Path
    source: Path
    # The width and height that the annotation gives for the image, if it gives any.
    size: tuple[int, int] | None
    marks: list[Mark] = field(default_factory=list)
    # What else the annotation says of the image, such as its slide.
    details: dict[str, str] = field(default_factory=dict)
    # Whether the file gave fractions of the image, which were multiplied by its upright size.
    was_in_fractions: bool = False


def folder_checksum(folder: Path, annotations: Sequence[Annotated]) -> dict[str, str]:
    """Returns one SHA-256 for a folder's images and annotations, under the name for a page."""
    paths = {path for each in annotations for path in (each.image, each.source)}
    checksums = "".join(sorted(map(checksum_of, paths)))
    name = as_unicode(f"{folder} (its images and annotations)")
    return {name: hashlib.sha256(checksums.encode()).hexdigest()}


def box_around_rotated(corners: Sequence[float], degrees: float) -> tuple[float, ...]:
    """Returns the upright box around one that is rotated about its centre, as CVAT's may be."""
    if not degrees:
        return tuple(corners)
    x0, y0, x1, y1 = corners
    x, y = (x0 + x1) / 2, (y0 + y1) / 2
    half_width, half_height = abs(x1 - x0) / 2, abs(y1 - y0) / 2
    cosine, sine = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    across = half_width * cosine + half_height * sine
    down = half_width * sine + half_height * cosine
    return x - across, y - down, x + across, y + down
