"""What each model of a bundle costs on one machine."""

from datetime import datetime
from typing import Literal

from pydantic import PositiveFloat

from labwatt.core.record import Record


class Cost(Record):
    """What a model costs for each specimen, in batches and alone. Routing uses `joules`."""

    joules: PositiveFloat
    seconds: PositiveFloat
    joules_alone: PositiveFloat
    seconds_alone: PositiveFloat


class Profile(Record):
    """The cost of each model by its name, and where and how that was measured."""

    format_version: Literal[1] = 1
    measured: datetime
    machine: str
    energy_source: str
    costs: dict[str, Cost]
