"""Finds units that have cells of their own: in a row below the header, or in a column."""

import re
from collections.abc import Sequence

from labwatt.lab.measures import is_unit, measure, same_unit
from labwatt.lab.names import fold
from labwatt.lab.values import unit_after_number
from labwatt.lab.words import DASHES

_NUMBER = re.compile(r"[<>]?[0-9]+(?:[.,][0-9]+)?")
_UNIT_MARKS = set("/%°")


def units_in_row(cells: Sequence[str], rows_below: Sequence[Sequence[str]]) -> dict[int, str]:
    """Returns each column's unit, or nothing if this is not a row of units.

    An unknown unit above numbers is kept, so that it is refused and not overlooked.
    """
    if any(map(_is_result, cells)):
        return {}
    texts = {index: text for index, text in enumerate(map(_bare, cells)) if text}
    if not is_unit(texts.get(0, "")):
        texts.pop(0, None)  # This is the row's own label, such as "Units".
    units, known_count = {}, 0
    for column, text in texts.items():
        below = (row[column] for row in rows_below if column < len(row))
        is_above_numbers = any(map(_NUMBER.fullmatch, below))
        if is_unit(text) or is_above_numbers:
            units[column] = text
        # Above words, a letter such as M or L is likelier a result than a unit.
        if is_unit(text) and (is_above_numbers or "/" in text):
            known_count += 1
    return units if known_count and 2 * known_count >= len(texts) else {}


def _is_result(text: str) -> bool:
    """Returns True for results such as `5` and `5 g/L`, but not for `10*9/L` or `1/min`."""
    if _NUMBER.fullmatch(text.partition(" ")[0]):
        return True
    return unit_after_number(text) is not None and not measure(text)


def _bare(unit: str) -> str:
    """Returns a unit without the brackets around it, and "" for a dash."""
    inner = unit[1:-1] if unit[:1] + unit[-1:] in ("()", "[]") else unit.strip("-")
    return "" if inner in DASHES else inner


def has_dashes_for_units(cells: Sequence[str]) -> bool:
    """Returns whether a row has nothing but dashes, after any label such as `Units`."""
    is_labelled = fold(cells[0]).rstrip(":") in ("unit", "units")
    return not any(map(_bare, cells[1:] if is_labelled else cells))


def holds_units(texts: set[str]) -> bool:
    """Returns whether most of a column's distinct texts are units.

    Single letters do not count on their own, since they are more often a sex or a flag.
    """
    if _UNIT_MARKS.isdisjoint("".join(texts)):
        return False
    units = [text for text in texts if text and measure(text) and not _is_result(text)]
    return 2 * len(units) > len(texts - {""}) and any(_UNIT_MARKS & set(unit) for unit in units)


def with_unit(text: str, unit: str) -> str:
    """Returns a number with the unit after it. One that had another gets both, and is refused."""
    if not unit or text[-1:].isdigit():
        return f"{text} {unit}".rstrip()
    written = unit_after_number(text)
    return text if written is None or same_unit(written, unit) else f"{text} {unit}"
