"""A task's inputs and outcome."""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from typing import Literal, Self

import orjson
from pydantic import ConfigDict, model_validator

from labwatt.core.errors import InputError
from labwatt.core.record import Record
from labwatt.lab.analytes import NO_ANALYTE, analyte_named
from labwatt.lab.names import fold, listed, quoted
from labwatt.lab.values import FIRST_DATE_SERIAL, numbers_among
from labwatt.lab.words import DASHES, NO_RESULT, TRUTH_VALUES, outcome_key, word_key

Kind = Literal["number", "grade", "category"]


class Spread(Record):
    """Percentiles of a field's training values. A value beyond the outermost is extreme."""

    p0_1: float
    p1: float
    median: float
    p99: float
    p99_9: float
    # The only numbers that a field of codes or small scores may have. Format version 1 stores None.
    levels: tuple[int, ...] | None = None

    @property
    def percentiles(self) -> tuple[float, ...]:
        """The five percentiles, from the lowest to the highest."""
        return self.p0_1, self.p1, self.median, self.p99, self.p99_9

    @property
    def is_whole(self) -> bool:
        """Whether every percentile is a whole number."""
        return all(each.is_integer() for each in self.percentiles)


class FieldBins(Record):
    """How a field's training values fell into a few bins, which later values are compared with."""

    # A bin holds the values above one edge, up to and including the next.
    edges: tuple[float, ...]
    # These go from the lowest bin to the highest, and the gaps come last.
    counts: tuple[int, ...]

    @model_validator(mode="after")
    def _counts_every_bin(self) -> Self:
        if len(self.counts) != len(self.edges) + 2:
            raise ValueError("the counts do not match the edges")
        return self


class Field(Record):
    """One input, and one column of the feature matrix.

    In the matrix a number is in `unit`, a word is its index in `words`, and NaN is missing.
    """

    name: str
    kind: Kind
    unit: str = ""
    # This names the analyte where the field's name does not, and is "none" where that misleads.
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
    # Only the user sets these three, which replace what the guard would work out from training.
    reach_min: float | None = None
    reach_max: float | None = None
    always_in_unit: bool = False
    # Whether H, L or A after a number is a flag even where it could be hours, litres or years.
    has_flags: bool = False
    # Whether it holds small counts that are written as ranges, such as 1-3.
    in_ranges: bool = False
    spread: Spread | None = None
    missing_rate: float = 0.0
    extreme_rate: float = 0.0
    # The field's share of what moves the best models' scores. Only tasks that allow gaps learn it.
    influence: float = 0.0
    # Only the fields of a table task have these, and none in a bundle of format version 1.
    bins: FieldBins | None = None

    @property
    def no_result_codes(self) -> list[float]:
        """The numbers in `missing`, such as -999. A field of words has none."""
        return [] if self.words else sorted(numbers_among(self.missing))

    @property
    def highest_plausible(self) -> float | None:
        """The schema's limit, or else one that keeps out the dates which Excel makes of ranges."""
        if self.plausible_max is None and self.in_ranges:
            return FIRST_DATE_SERIAL - 1
        return self.plausible_max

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
        if self.kind != "number" and (self.reach_min, self.reach_max) != (None, None):
            raise ValueError(f"a {self.kind} has no reach")
        if (
            self.reach_min is not None
            and self.reach_max is not None
            and self.reach_min > self.reach_max
        ):
            raise ValueError("reach_min is above reach_max")
        if self.analyte not in ("", NO_ANALYTE) and analyte_named(self.analyte) is None:
            raise ValueError(f"the analyte {quoted(self.analyte)} is not known")
        return self


class Likeness(Record):
    """What the rows of a wide table were like in training. See `lab.guard.likeness`."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    # The positions of the fields that are compared.
    columns: tuple[int, ...]
    # A matrix of little-endian float32, with the shape `[columns, directions]`.
    directions: bytes
    most_novelty: float
    least_squared_length: float
    most_squared_length: float


class Schema(Record):
    """A task's fields, and all that the guard needs to judge a specimen of them."""

    fields: tuple[Field, ...]
    # These describe the training file, so that a file like it is read without a notice.
    id_column: str = ""
    left_out: tuple[str, ...] = ()
    # A specimen is refused if its missing fields have more influence together.
    max_missing_influence: float | None = None
    # So is one that lacks all the fields of one of these sets, which are given by position.
    harmful_gaps: tuple[tuple[int, ...], ...] = ()
    check_likeness: bool = True
    likeness: Likeness | None = None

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
        """A digest of the feature matrix's layout, with which packed specimens are labelled."""
        layout = [(field.name, field.kind, field.unit, field.words) for field in self.fields]
        return hashlib.sha256(orjson.dumps(layout)).hexdigest()[:16]

    def columns_by_key(self) -> dict[str, int]:
        """Returns each field's column, by its folded name and by each of its codes."""
        columns = {}
        for column, field in enumerate(self.fields):
            for name in (field.name, *field.codes):
                columns[fold(name)] = column
        return columns

    def with_required(self, required: Mapping[str, bool]) -> Self:
        """Returns a copy in which the named fields are required, or not, as `required` says."""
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
        indexes = {outcome_key(word): self.classes.index(name) for word, name in names.items()}
        written = set(map(outcome_key, self.class_of_word or self.classes))
        # Beside any other outcome, such as 2, a 1 need not mean true.
        if written <= {word for pair in TRUTH_VALUES for word in pair}:
            for same_words in zip(*TRUTH_VALUES, strict=True):
                meanings = {indexes[word] for word in same_words if word in indexes}
                if len(meanings) == 1:
                    indexes |= dict.fromkeys(same_words, meanings.pop())
        return indexes

    def class_of(self, word: str) -> int | None:
        """Returns an outcome's index in `classes`, or None if the word says there is none.

        Raises `InputError` for a word that training never saw.
        """
        key = outcome_key(word)
        if key not in self._index_by_key and key not in NO_RESULT and key not in DASHES:
            raise InputError(
                f"The outcome {quoted(word)} is not one that the task was trained on: "
                f"write one of {listed(self.class_of_word or self.classes)}."
            )
        return self._index_by_key.get(key)
