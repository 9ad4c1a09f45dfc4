"""The schema as a TOML file, which a user can edit and pass back to `train --schema`."""

from pathlib import Path
from typing import Annotated, Literal

import tomli_w
from pydantic import Field, ValidationError

from labwatt.core.errors import InputError
from labwatt.core.record import Record, first_problem
from labwatt.core.toml import load_toml
from labwatt.lab.names import fold, quoted
from labwatt.lab.schema import Kind, Schema

SCHEMA_FILE = "schema.toml"
# Version 2 only adds keys, so a file of version 1 is read as it is.
FORMAT_VERSION = 2

_GUIDE = """\
# What labwatt made of each column. Edit a copy, and pass it to `labwatt train --schema`.
# To drop a field, remove its table and add its name to left_out.
#
#   kind           "number", "grade" or "category"
#   unit           the unit of numbers that come without one; others are converted to it
#   analyte        such as "glucose", where the name does not say; "none" where it misleads
#   words          the allowed words; a grade's run from low to high
#   synonyms       your own spellings of those words, as { "straw" = "yellow" }
#   numbers        words that stand for a number, as { "trace" = 15 }
#   missing        your own words for no result, as ["-999", "ND"]
#   codes          LOINC and local codes that also name the field
#   required       whether a specimen without it is refused
#   plausible_min, plausible_max    numbers outside these are refused as impossible
#   reach_min, reach_max            replace the learned limits on how far from training they may be
#   always_in_unit                  true if a number without a unit is never in another one
#   has_flags                       true if H and L after a number are never hours and litres
#   in_ranges                       true for ranges such as 1-3, which Excel may turn into dates
#
# Above the first table:
#
#   max_missing_influence   the share of what the model goes by that a specimen may lack
#   check_likeness          false to score a wide table's rows however unlike training they are

"""


class FieldEdits(Record):
    """What a schema file says of one field.

    With `kind`, this is all that there is to the field. Without it, it amends what is learned.
    """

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
    reach_min: float | None = None
    reach_max: float | None = None
    always_in_unit: bool = False
    has_flags: bool = False
    in_ranges: bool = False


class SchemaEdits(Record):
    """All that a schema file says."""

    format_version: Literal[1, 2] = 2
    left_out: tuple[str, ...] = ()
    max_missing_influence: Annotated[float, Field(ge=0, le=1)] | None = None
    check_likeness: bool = True
    fields: dict[str, FieldEdits] = {}

    def stated_required(self) -> dict[str, bool]:
        """Returns whether each field is required, for the fields of which the file says so."""
        return {name: f.required for name, f in self.fields.items() if f.required is not None}

    def names_by_key(self) -> dict[str, str]:
        """Returns each field's name, by its folded name and by each of its codes."""
        names = {}
        for name, field in self.fields.items():
            for key in (name, *field.codes):
                names[fold(key)] = name
        return names


def dump_schema(schema: Schema, edits: SchemaEdits | None = None) -> bytes:
    """Returns a whole schema file. It keeps the guard's settings from the user's `edits`."""
    fields = {}
    for field in schema.fields:
        always = {"kind", "codes", "required", "unit" if field.kind == "number" else "words"}
        stated = field.model_dump(include=set(FieldEdits.model_fields), exclude_defaults=True)
        stated |= field.model_dump(include=always)
        # Only the edits have the codes that an imported model is given for a field's words.
        if edits and field.words and (codes := edits.fields.get(field.name, FieldEdits()).numbers):
            stated["numbers"] = codes
        fields[field.name] = {key: stated[key] for key in FieldEdits.model_fields if key in stated}
    document = {"format_version": FORMAT_VERSION, "left_out": schema.left_out}
    if edits:
        guard_keys = {"max_missing_influence", "check_likeness"}
        document |= edits.model_dump(include=guard_keys, exclude_defaults=True)
    return (_GUIDE + tomli_w.dumps(document | {"fields": fields})).encode()


def dump_edits(edits: SchemaEdits) -> str:
    """Returns TOML that says only what these edits change."""
    stated = edits.model_dump(exclude_defaults=True, exclude={"format_version"})
    return tomli_w.dumps({"format_version": FORMAT_VERSION} | stated)


def load_edits(path: Path) -> SchemaEdits:
    """Reads a schema file, and raises `InputError` for any mistake in it."""
    document = load_toml(path)
    version = document.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to "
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
