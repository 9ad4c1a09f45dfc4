"""Says in a few words what was made of a column."""

from collections.abc import Iterable
from typing import NamedTuple

from labwatt.lab.recognition import recognise
from labwatt.lab.schema import Field
from labwatt.lab.words import word_key

_MOST_WORDS_SHOWN = 8


class ColumnNote(NamedTuple):
    name: str
    # "number", "grade", "category", "outcome" or "left out".
    made: str
    detail: str


def field_note(heading: str, field: Field, texts: Iterable[str]) -> ColumnNote:
    details = []
    if field.kind == "grade":
        details.append(" < ".join(field.words))
    elif field.kind == "category":
        more = len(field.words) - _MOST_WORDS_SHOWN
        rest = f" and {more} more" if more > 0 else ""
        details.append(", ".join(field.words[:_MOST_WORDS_SHOWN]) + rest)
    elif field.spread:
        details.append(f"{field.spread.p0_1:.4g} to {field.spread.p99_9:.4g} {field.unit}".strip())
        if known := recognise(field):
            details.append(f"known as {known.analyte.name}")
        seen = set(map(word_key, texts)) if field.numbers else set()
        details += [f"{w} = {number:g}" for w, number in field.numbers.items() if w in seen]
    if field.missing_rate:
        details.append(f"missing in {field.missing_rate:.1%}")
    return ColumnNote(heading, field.kind, "; ".join(details))
