"""What a bundle records about a series task."""

from typing import Literal

from labwatt.lab.schema import Target
from labwatt.record import Record


class SeriesSpec(Record):
    kind: Literal["series"] = "series"
    target: Target
