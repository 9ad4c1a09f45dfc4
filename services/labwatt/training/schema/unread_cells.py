"""Stops training at a cell that cannot be read, and says how to mend it."""

from labwatt.core.dates import is_date, is_date_without_year
from labwatt.core.errors import InputError
from labwatt.files.sheet import Sheet
from labwatt.lab.field_reader import FieldReader
from labwatt.lab.names import listed
from labwatt.lab.refusal import Refusal
from labwatt.lab.schema import Field
from labwatt.lab.values import FIRST_DATE_SERIAL
from labwatt.training.schema.survey import Survey


def check_cells(sheet: Sheet, column: int, field: Field, survey: Survey) -> None:
    """Raises `InputError` for the first cell of a column that its field cannot read."""
    reader = FieldReader(field)
    refusals: dict[str, Refusal] = {}
    for text in survey.counts:
        try:
            number, _ = reader.read(text, "", sheet.decimal)
        except Refusal as refusal:
            refusals[text] = refusal
            continue
        if field.in_ranges and field.plausible_max is None and number >= FIRST_DATE_SERIAL:
            raise InputError(
                f"{sheet.place(column, text)}: {text} among ranges is how Excel stores a range "
                "that it took for a date: export the column again as text."
            )
    if refusals:
        text, *others = refusals
        also = f" (nor can {listed(others, 4)} be read)" if others else ""
        problem = refusals[text].message.removesuffix(".")
        advice = _advice(text, refusals[text], survey, field)
        raise InputError(f"{sheet.place(column, text)}: {problem}{advice}{also}.")


def _advice(text: str, refusal: Refusal, survey: Survey, field: Field) -> str:
    """Returns what training can add to the refusal's own message, with its punctuation."""
    if refusal.schema_line:
        return f", or give the field `{refusal.schema_line}` in a --schema file"
    if is_date(text) or is_date_without_year(text):
        return "" if field.kind == "number" else ": export the column again as text"
    if text in survey.numbers and field.kind == "number":
        return "" if survey.numbers[text][1] else ": add --decimal point or --decimal comma"
    if field.kind == "number":
        return ": correct it, or give the field `missing`, `numbers` or a `kind` in a --schema file"
    return ": correct it, or add it to `words`, `synonyms` or `missing` in the --schema file"
