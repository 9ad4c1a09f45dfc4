"""Units that a file gives in cells of their own: in a row below the header, or in a column."""

import re
from collections.abc import Sequence

from labwatt.lab.measures import is_unit, measure, same_unit
from labwatt.lab.values import unit_after_number

_NUMBER = re.compile(r"[<>]?[0-9]+(?:[.,][0-9]+)?")
_UNIT_MARKS = set("/%°")


def units_in_row(cells: Sequence[str], rows_below: Sequence[Sequence[str]]) -> dict[int, str]:
    """By column, or nothing if this is no row of units. An unknown one above numbers is kept."""
    if any(map(_is_result, cells)):
        return {}
    texts = {index: text for index, text in enumerate(map(_bare, cells)) if text}
    if not is_unit(texts.get(0, "")):
        texts.pop(0, None)  # the row's own label
    above_numbers = {
        i for i in texts if any(_NUMBER.fullmatch(row[i]) for row in rows_below if i < len(row))
    }
    units = {i for i, t in texts.items() if is_unit(t) and (i in above_numbers or "/" in t)}
    if not units or 2 * len(units) < len(texts):
        return {}
    return {i: text for i, text in texts.items() if is_unit(text) or i in above_numbers}


def _is_result(text: str) -> bool:
    """`5` and `5 g/L` are, but not `10*9/L` or `1/min`."""
    if _NUMBER.fullmatch(text.partition(" ")[0]):
        return True
    return unit_after_number(text) is not None and not measure(text)


def _bare(unit: str) -> str:
    """Without the brackets around it. A dash is no unit."""
    return unit[1:-1] if unit[:1] + unit[-1:] in ("()", "[]") else unit.strip("-")


def holds_units(texts: set[str]) -> bool:
    """Returns whether most of a column's distinct texts are units.

    Single letters do not count on their own, since they are more often a sex or a flag.
    """
    if _UNIT_MARKS.isdisjoint("".join(texts)):
        return False
    units = [text for text in texts if text and measure(text) and not _is_result(text)]
    return 2 * len(units) > len(texts - {""}) and any(_UNIT_MARKS & set(unit) for unit in units)


def with_unit(text: str, unit: str) -> str:
    """A number gains the unit. If it had another it now has both, and will be refused."""
    if not unit or text[-1:].isdigit():
        return f"{text} {unit}".rstrip()
    written = unit_after_number(text)
    return text if written is None or same_unit(written, unit) else f"{text} {unit}"
