"""Finds the row of headings, below any title."""

from collections.abc import Sequence

_SEARCH_ROWS = 50
# A title, or a row of group names, fills less of the table's width than this.
_HEADER_FILL = 0.75


def header_position(rows: Sequence[list[str]]) -> int:
    """Returns the header's index among `rows`, none of which is blank."""
    # The first column is not counted: titles stand in it, and row numbers often have no heading.
    filled = [sum(map(bool, cells[1:])) for cells in rows[:_SEARCH_ROWS]]
    # The upper quartile is the table's width, even where many rows are titles or have gaps.
    usual = sorted(filled)[len(filled) * 3 // 4]
    return next(index for index, count in enumerate(filled) if count >= _HEADER_FILL * usual)
