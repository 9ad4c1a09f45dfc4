"""Results as CSV, in which a user's text stays text in a spreadsheet or a terminal."""

from labwatt.core.formats import printable
from labwatt.lab.values import PLAIN_NUMBER

_FORMULA_STARTS = ("=", "+", "-", "@")
# Nine significant digits hold a float32 exactly.
NUMBER_FORMAT = "%.9g"


def csv_cell(value: str | float) -> str:
    """Returns a value as a cell that a spreadsheet or a terminal only shows.

    Control characters are spelt out, since one may start a new row, and text that would run as a
    formula gets an apostrophe.
    """
    if not isinstance(value, str):
        return NUMBER_FORMAT % value
    text = printable(value)
    is_formula = text.lstrip().startswith(_FORMULA_STARTS) and len(text) > 1
    return f"'{text}" if is_formula and not PLAIN_NUMBER.fullmatch(text) else text
