"""What a bundle records about an image task."""

from typing import Literal

from labwatt.record import Record


class ImageSpec(Record):
    kind: Literal["image"] = "image"
    labels: tuple[str, ...]
