"""The value mapping as a site writes it. docs/mapping.md describes each key."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, ValidationError, model_validator

from labwatt.core.errors import InputError
from labwatt.core.record import Record, first_problem
from labwatt.core.toml import load_toml

# A drafted entry has this wherever a person must decide, and cannot be loaded until one has.
UNDECIDED = "?"


class Absence(Record):
    """What it means that a final panel has no result for a field."""

    # This other field is always reported when the examination is done. Without it, an
    # examination that found nothing would look like one that is still to come.
    beside: str = Field(min_length=1)
    means: str = Field(min_length=1)


class ValueMapping(Record):
    """How one site's results become one task's fields: a `[tasks.NAME]` table."""

    # The field of each test code, and the codes that are known to be no field.
    fields: dict[str, str] = {}
    ignore: tuple[str, ...] = ()
    # The fields that are filled from the patient's record.
    age: str = ""
    sex: str = ""
    # Each of the rest is keyed by a field's name. This is the unit of numbers that state none.
    units: dict[str, str] = {}
    # The task's word for each of the site's texts and value codes.
    values: dict[str, dict[str, str]] = {}
    # The site's texts and value codes that say there is no result.
    missing: dict[str, tuple[str, ...]] = {}
    # For each unit, the task's word for each band of numbers.
    bands: dict[str, dict[str, dict[str, str]]] = {}
    absent: dict[str, Absence] = {}

    @property
    def field_names(self) -> set[str]:
        """The name of every field that an entry is about."""
        names = {*self.fields.values(), self.age, self.sex, *self.units, *self.values}
        return (names | {*self.missing, *self.bands, *self.absent}) - {""}

    @model_validator(mode="after")
    def _is_no_draft(self) -> Self:
        for place in _undecided(self.model_dump(exclude={"ignore", "missing"})):
            raise ValueError(f'{place} is a draft: replace its "{UNDECIDED}", or remove it')
        return self


class MappingFile(Record):
    """A whole mapping file."""

    format_version: Literal[1]
    tasks: dict[str, ValueMapping] = {}


def load_mapping(path: Path) -> MappingFile:
    """Reads a mapping file, and raises `InputError` with its first problem."""
    try:
        return MappingFile.model_validate(load_toml(path))
    except ValidationError as error:
        raise InputError(f"{path}: {first_problem(error)}.") from None


def _undecided(table: dict[str, object]) -> Iterator[str]:
    """Yields the dotted key of each entry that still has its draft's placeholder."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from (f"{key}.{inner}" for inner in _undecided(value))
        elif UNDECIDED in (key, value):
            yield key
