"""Says in a few words what was made of a column."""

import math
from typing import NamedTuple

from labwatt.lab.recognition import recognise
from labwatt.lab.schema import Field
from labwatt.lab.values import read_number
from labwatt.lab.words import word_key
from labwatt.training.schema.survey import Survey

_MOST_WORDS_SHOWN = 8


class ColumnNote(NamedTuple):
    """One line of the table of columns that training shows."""

    name: str
    # One of "number", "grade", "category", "outcome" and "left out".
    made: str
    detail: str


def field_note(heading: str, field: Field, survey: Survey | None = None) -> ColumnNote:
    """Describes an input by its words or its range, and says how often it is missing."""
    survey = survey or Survey(heading, decimal="")
    details = []
    if field.kind == "grade":
        details.append(" < ".join(field.words))
    elif field.kind == "category":
        more = len(field.words) - _MOST_WORDS_SHOWN
        rest = f" and {more} more" if more > 0 else ""
        details.append(", ".join(field.words[:_MOST_WORDS_SHOWN]) + rest)
    elif field.spread:
        low, high = _as_written(field.spread.p0_1, survey), _as_written(field.spread.p99_9, survey)
        details.append(f"{low} to {high} {field.unit}".strip())
        if known := recognise(field):
            details.append(f"known as {known.analyte.name}")
        seen = set(map(word_key, survey.results)) if field.numbers else set()
        for word, number in field.numbers.items():
            if word in seen:
                details.append(f"{word} = {number:g}")
    if field.missing_rate:
        details.append(f"missing in {field.missing_rate:.1%}")
    return ColumnNote(heading, field.kind, "; ".join(details))


def _as_written(number: float, survey: Survey) -> str:
    """Shows `>50` as that, and not as the number just above 50 that it is read as."""
    for text, (value, _) in survey.numbers.items():
        if text[0] in "<>" and "=" not in text and math.isclose(value, number, rel_tol=1e-6):
            return f"{text[0]}{read_number(text[1:].strip(), survey.decimal)[0]:.4g}"
    return f"{number:.4g}"
