"""A task's inputs and outcome."""

import hashlib
from functools import cached_property
from typing import Literal

import orjson

from labwatt.record import Record


class Field(Record):
    """One input, and one column of the feature matrix.

    In the matrix a number is in `unit`, a word is its index in `words`, and NaN is missing.
    """

    name: str
    kind: Literal["number", "grade", "category"]
    unit: str = ""
    words: tuple[str, ...] = ()
    codes: tuple[str, ...] = ()
    required: bool = True
    plausible_min: float | None = None
    plausible_max: float | None = None
    missing_rate: float = 0.0
    extreme_rate: float = 0.0


class Schema(Record):
    fields: tuple[Field, ...]

    @cached_property
    def hash(self) -> str:
        """Identifies the layout of the feature matrix."""
        layout = [(field.name, field.kind, field.unit, field.words) for field in self.fields]
        return hashlib.sha256(orjson.dumps(layout)).hexdigest()[:16]


class Target(Record):
    """The outcome that a task predicts. Of two classes, the second is the positive one."""

    column: str
    classes: tuple[str, ...]
    class_of_word: dict[str, str]
