"""The schema as a TOML file, which a user can edit and pass back to `train --schema`."""

import tomllib
from pathlib import Path
from typing import Literal

import tomli_w
from pydantic import ValidationError

from labwatt.errors import InputError
from labwatt.lab.names import fold, quoted
from labwatt.lab.schema import Kind, Schema
from labwatt.record import Record, first_problem

SCHEMA_FILE = "schema.toml"
FORMAT_VERSION = 1

_GUIDE = """\
# What labwatt made of each column. Edit a copy, and pass it to `labwatt train --schema`.
# To drop a field, remove its table and add its name to left_out.
#
#   kind           "number", "grade" or "category"
#   unit           the unit of numbers that come without one; others are converted to it
#   analyte        such as "glucose", for converting units where the name does not say
#   words          the allowed words; a grade's run from low to high
#   synonyms       your own spellings of those words, as { "straw" = "yellow" }
#   numbers        words that stand for a number, as { "trace" = 15 }
#   missing        your own words for no result, as ["-999", "ND"]
#   codes          LOINC and local codes that also name the field
#   required       whether a specimen without it is refused
#   plausible_min, plausible_max    numbers outside these are refused

"""


class FieldEdits(Record):
    """With `kind`, all that there is to the field. Without it, changes to what is learned."""

    kind: Kind | None = None
    unit: str = ""
    analyte: str = ""
    words: tuple[str, ...] = ()
    synonyms: dict[str, str] = {}
    numbers: dict[str, float] = {}
    missing: tuple[str, ...] = ()
    codes: tuple[str, ...] = ()
    required: bool | None = None
    plausible_min: float | None = None
    plausible_max: float | None = None


class SchemaEdits(Record):
    format_version: Literal[1] = 1
    left_out: tuple[str, ...] = ()
    fields: dict[str, FieldEdits] = {}

    def names_by_key(self) -> dict[str, str]:
        return {fold(key): name for name, f in self.fields.items() for key in (name, *f.codes)}


def dump_schema(schema: Schema) -> bytes:
    fields = {}
    for field in schema.fields:
        always = {"kind", "codes", "required", "unit" if field.kind == "number" else "words"}
        stated = field.model_dump(include=set(FieldEdits.model_fields), exclude_none=True)
        fields[field.name] = {
            key: value for key, value in stated.items() if key in always or value or value == 0
        }
    document = {"format_version": FORMAT_VERSION, "left_out": schema.left_out, "fields": fields}
    return (_GUIDE + tomli_w.dumps(document)).encode()


def load_edits(path: Path) -> SchemaEdits:
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not TOML in UTF-8 ({error}): correct it.") from None
    if (version := document.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version!r}, and this release reads version "
            f"{FORMAT_VERSION}: upgrade labwatt."
        )
    try:
        edits = SchemaEdits.model_validate(document)
    except ValidationError as error:
        raise InputError(f"{path} has a mistake ({first_problem(error)}): correct it.") from None
    names = edits.names_by_key()
    for name, field in edits.fields.items():
        if shared := [key for key in (name, *field.codes) if names[fold(key)] != name]:
            raise InputError(f"In {path}, {quoted(shared[0])} names two fields: keep it for one.")
    return edits
