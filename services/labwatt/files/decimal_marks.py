"""Tells a table's decimal mark from its first rows, and holds the later rows to it.

Only a number such as `1,234` or `1.234` depends on the mark, so only such a number is in doubt.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from labwatt.core.errors import InputError
from labwatt.files.grid import Grid, NumberedRow
from labwatt.lab.names import quoted
from labwatt.lab.values import decimal_mark

# These pass over most texts, such as dates and names, sooner than reading them as numbers would.
_WITH_ONE_MARK = {
    mark: re.compile(rf"(?<![\d{mark}])\d*[{mark}]\d+(?![\d{mark}])") for mark in ".,"
}


class _Example(NamedTuple):
    """A number that has a point or a comma."""

    text: str
    line: int
    # Whether its mark must be a decimal one, and so cannot stand between thousands.
    is_certain: bool


def decimal_of(sample: Sequence[NumberedRow], name: str) -> str:
    """Returns a comma, if some number can only have a decimal comma and none only a point."""
    lines = {cell: line for line, cells in reversed(sample) for cell in cells}
    if not any("," in cell for cell in lines):
        return ""
    examples = {decimal_mark(cell): cell for cell in lines}
    if (",", True) not in examples:
        return ""
    if doubtful := examples.get((".", False)):
        raise _doubt_about_point(name, doubtful, lines[doubtful])
    return "" if (".", True) in examples else ","


def are_halves_of_numbers(sample: Sequence[NumberedRow]) -> bool:
    """Returns whether most rows of two cells would be one number, were a comma put between them."""
    texts = [",".join(cells) for _, cells in sample if len(cells) == 2 and all(cells)]
    return 2 * sum(decimal_mark(text)[0] == "," for text in texts) > len(texts)


def count_possible_cuts(cells: Sequence[str]) -> int:
    """Counts the pairs of neighbours that would be one number, were a comma put between them."""
    count = 0
    for left, right in pairwise(cells):
        if left[-1:].isdigit() and right[:1].isdigit() and decimal_mark(f"{left},{right}")[0]:
            count += 1
    return count


def held_to(decimal: str, grids: Callable[[], Iterator[Grid]], name: str) -> Iterator[Grid]:
    """Yields the grids, and raises `InputError` where one puts the reading of a number in doubt.

    `decimal` is what `decimal_of` made of the first rows. A number with the other mark is rare,
    so the whole table is searched only when one is met.
    """
    assumed, other = (",", ".") if decimal == "," else (".", ",")
    was_searched = False
    for grid in grids():
        for text, line, is_certain in _examples(grid, other):
            if is_certain and not was_searched:
                _refuse_doubtful(grids(), assumed, name)
                was_searched = True
            # With no decimal mark known, a doubtful comma is refused in its own cell.
            if not is_certain and other == ".":
                raise _doubt_about_point(name, text, line)
        yield grid


def _refuse_doubtful(grids: Iterator[Grid], mark: str, name: str) -> None:
    """Raises `InputError` for the first number in which this mark may stand between thousands."""
    for grid in grids:
        for text, line, is_certain in _examples(grid, mark):
            if is_certain:
                continue
            if mark == ".":
                raise _doubt_about_point(name, text, line)
            raise InputError(
                f"{name} has decimal points as well as commas, so the comma in {quoted(text)} on "
                f"line {line} may or may not mark thousands: add --decimal point if it does, "
                "or --decimal comma."
            )


def _examples(grid: Grid, mark: str) -> Iterator[_Example]:
    """Yields a number of each kind, certain or not, from each column that has one with `mark`."""
    for column in grid.columns:
        if mark not in "".join(column.texts):
            continue
        kinds_seen = set()
        for text in filter(_WITH_ONE_MARK[mark].search, column.texts):
            found, is_certain = decimal_mark(text)
            if found == mark and is_certain not in kinds_seen:
                # A column's texts may include some of rows that were passed over.
                for line in grid.lines[column.equals(text)][:1].tolist():
                    kinds_seen.add(is_certain)
                    yield _Example(text, line, is_certain)


def _doubt_about_point(name: str, text: str, line: int) -> InputError:
    return InputError(
        f"{name} has decimal commas, so the point in {quoted(text)} on line {line} may or may not "
        "mark thousands: add --decimal comma if it does, or --decimal point."
    )
