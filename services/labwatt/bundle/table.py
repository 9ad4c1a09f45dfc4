"""What a bundle records about a table task."""

from typing import Literal

from labwatt.bundle.fingerprint import Fingerprint
from labwatt.lab.schema import Schema, Target
from labwatt.record import Record


class TableSpec(Record):
    kind: Literal["table"] = "table"
    inputs: Schema
    target: Target
    # None in a bundle of format version 1.
    trained_on: Fingerprint | None = None
