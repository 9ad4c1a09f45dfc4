"""A task's inputs and outcome."""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from typing import Literal, Self

import orjson
from pydantic import model_validator

from labwatt.errors import InputError
from labwatt.lab.analytes import analyte_named
from labwatt.lab.names import fold, listed, quoted
from labwatt.lab.words import DASHES, NO_RESULT, outcome_key, word_key
from labwatt.record import Record

Kind = Literal["number", "grade", "category"]


class Spread(Record):
    """Percentiles of a field's training values. A value beyond the outermost is extreme."""

    p0_1: float
    p1: float
    median: float
    p99: float
    p99_9: float


class Field(Record):
    """One input, and one column of the feature matrix.

    In the matrix a number is in `unit`, a word is its index in `words`, and NaN is missing.
    """

    name: str
    kind: Kind
    unit: str = ""
    # For converting units, where the name does not say which analyte this is.
    analyte: str = ""
    words: tuple[str, ...] = ()
    # A site's own spellings: of one of `words`, of a number, and of "no result".
    synonyms: dict[str, str] = {}
    numbers: dict[str, float] = {}
    missing: tuple[str, ...] = ()
    codes: tuple[str, ...] = ()
    required: bool = True
    plausible_min: float | None = None
    plausible_max: float | None = None
    spread: Spread | None = None
    missing_rate: float = 0.0
    extreme_rate: float = 0.0

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        low, high = self.plausible_min, self.plausible_max
        keys = set(map(word_key, self.words))
        if self.kind == "number" and (self.words or self.synonyms):
            raise ValueError("a number has no words or synonyms")
        if self.kind != "number" and (self.numbers or low is not None or high is not None):
            raise ValueError(f"a {self.kind} has no numbers or plausible range")
        if self.kind != "number" and not self.words:
            raise ValueError(f"a {self.kind} needs its words")
        if len(keys) < len(self.words):
            raise ValueError("a word is listed twice")
        if strays := [word for word in self.synonyms.values() if word_key(word) not in keys]:
            raise ValueError(f"a synonym stands for {quoted(strays[0])}, which is not in words")
        if low is not None and high is not None and low > high:
            raise ValueError("plausible_min is above plausible_max")
        if self.analyte and analyte_named(self.analyte) is None:
            raise ValueError(f"the analyte {quoted(self.analyte)} is not known")
        return self


class Schema(Record):
    fields: tuple[Field, ...]
    # Of the training file, so that files like it are read without remark.
    id_column: str = ""
    left_out: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _names_one_field_each(self) -> Self:
        owners: dict[str, Field] = {}
        for field in self.fields:
            for name in (field.name, *field.codes):
                if owners.setdefault(fold(name), field) is not field:
                    raise ValueError(f"{quoted(name)} names two fields")
        return self

    @property
    def hash(self) -> str:
        """Identifies the layout of the feature matrix."""
        layout = [(field.name, field.kind, field.unit, field.words) for field in self.fields]
        return hashlib.sha256(orjson.dumps(layout)).hexdigest()[:16]

    def columns_by_key(self) -> dict[str, int]:
        """Each field's column, by its folded name and by each of its codes."""
        return {
            fold(name): column
            for column, field in enumerate(self.fields)
            for name in (field.name, *field.codes)
        }

    def with_required(self, required: Mapping[str, bool]) -> Self:
        fields = tuple(
            field.model_copy(update={"required": required.get(field.name, field.required)})
            for field in self.fields
        )
        return self.model_copy(update={"fields": fields})


class Target(Record):
    """The outcome that a task predicts. Of two classes, the second is the positive one."""

    column: str
    classes: tuple[str, ...]
    class_of_word: dict[str, str]

    @cached_property
    def _index_by_key(self) -> dict[str, int]:
        names = dict(zip(self.classes, self.classes, strict=True)) | self.class_of_word
        return {outcome_key(word): self.classes.index(name) for word, name in names.items()}

    def class_of(self, word: str) -> int | None:
        """An index into `classes`, or None for no outcome. An unknown word is an `InputError`."""
        key = outcome_key(word)
        if key not in self._index_by_key and key not in NO_RESULT and key not in DASHES:
            raise InputError(
                f"The outcome {quoted(word)} is not one that the task was trained on: "
                f"write one of {listed(self.class_of_word or self.classes)}."
            )
        return self._index_by_key.get(key)
