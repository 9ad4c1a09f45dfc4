"""Tells the rows of a table from the other lines below its header."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from statistics import multimode

import numpy as np

from labwatt.core.errors import InputError
from labwatt.files.decimal_marks import count_possible_cuts
from labwatt.files.grid import Grid, NumberedRow
from labwatt.files.identifiers import named_by
from labwatt.files.unit_cells import has_dashes_for_units, units_in_row
from labwatt.lab.measures import is_unit
from labwatt.lab.names import fold, listed
from labwatt.lab.values import unit_after_number
from labwatt.lab.words import DASHES

_MOST_CLOSING_LINES = 20
_SUMMARY = re.compile(
    r"(?:(?P<total>(?:grand )?totals?)|sum|mean|average|median|count|min|max|sd)(?: ?\(.*\))?:?"
)
_UNDERLINE = re.compile(r"-{2,}|={2,}")


class Body:
    """The part of a file below its header."""

    def __init__(
        self, name: str, header: list[str], sample: Sequence[list[str]], is_comma_separated: bool
    ) -> None:
        """`header` is as it was written, and `sample` holds the first rows below it."""
        self._name = name
        self._header = header
        self._sample = sample
        self._is_comma_separated = is_comma_separated
        # The units in the row just below the header, by column.
        self.units = units_in_row(sample[0], sample[1:]) if sample else {}
        self._first_column = next(column for column, heading in enumerate(header) if heading)

    @cached_property
    def _usual_starts(self) -> Counter[str]:
        """Counts how the table's own rows begin, such as "S0" for S1, S2 and so on."""
        rows = [cells for cells in self._sample if not self._is_sparse(cells)]
        column = self._first_column
        return Counter(_pattern(cells[column]) for cells in rows if column < len(cells))

    @cached_property
    def _usual_length(self) -> int:
        """Returns how many cells most rows have, since some programs end each with a separator."""
        return min(multimode(map(len, self._sample)))

    def table_in(self, grids: Iterable[Grid], notices: list[str]) -> Iterator[Grid]:
        """Yields only the table's rows, and adds a notice that quotes any lines that close it."""
        closing: list[NumberedRow] = []
        for grid in self._without_headers(grids):
            rows_kept = len(grid)
            while rows_kept > max(len(grid) - _MOST_CLOSING_LINES, 0):
                if not self._could_close(grid.row(rows_kept - 1)[1]):
                    break
                rows_kept -= 1
            if rows_kept:
                if closing:  # The table goes on, so these were rows after all.
                    yield self._with_faults(Grid.of(closing, len(self._header)))
                    closing = []
                yield self._with_faults(grid.take(np.arange(len(grid)) < rows_kept))
            closing += map(grid.row, range(rows_kept, len(grid)))
        if closing and (notice := self._closing_notice(closing)) not in notices:
            notices.append(notice)

    def _without_headers(self, grids: Iterable[Grid]) -> Iterator[Grid]:
        """Passes over a row of units or dashes, and the headers that joined exports repeat."""
        follows_header = True
        for grid in filter(len, grids):
            is_header = grid.rows_equal_to(self._header)
            is_below_header = np.append(follows_header, is_header[:-1]) & ~is_header
            follows_header = bool(is_header[-1])
            for row in np.flatnonzero(is_below_header).tolist():
                line, cells = grid.row(row)
                if units_in_row(cells, self._sample[1:]) != self.units:
                    raise InputError(
                        f"{self._name}, line {line} starts an export whose row of units differs "
                        "from the first's: keep the two in separate files."
                    )
                is_below_header[row] = bool(self.units) or self._is_only_dashes(cells)
            yield grid.take(~(is_header | is_below_header))

    def _is_only_dashes(self, cells: list[str]) -> bool:
        """Returns whether a row underlines the header, or says that no column has a unit."""
        if _is_underline(cells):
            return True
        if not has_dashes_for_units(cells):
            return False
        first = self._first_column
        if named_by(self._header[first]):
            return True
        below = list(takewhile(lambda row: row != self._header, self._sample[1:]))
        # With no ids, the row may be a specimen's: among plus signs, a dash is a negative result.
        has_plus_signs = any(cell.endswith("+") for row in below for cell in row)
        starts_alike = any(DASHES.intersection(row[first : first + 1]) for row in below)
        return bool(below) and not has_plus_signs and not starts_alike

    def _could_close(self, cells: list[str]) -> bool:
        """Returns whether a last line would be a remark or a total, and not a specimen."""
        first = next(filter(None, cells))
        if cells.index(first) > self._first_column:
            return False
        if summary := _SUMMARY.fullmatch(fold(first)):
            return self._is_summary(first, cells, is_total=bool(summary["total"]))
        if _is_id_or_result(first) or not self._is_sparse(cells):
            return False
        # With no full row to compare it with, the line may be the only specimen.
        return bool(self._usual_starts) and _pattern(first) not in self._usual_starts

    def _is_summary(self, first: str, cells: list[str], is_total: bool) -> bool:
        """Returns whether a row that starts with a word such as `Max` sums up the others."""
        if self._usual_starts[_pattern(first)] > 1:
            return False
        starts = [start for start in self._usual_starts if not _SUMMARY.fullmatch(fold(start))]
        numbered = sum(self._usual_starts[start] for start in starts if "0" in start)
        if 2 * numbered > sum(self._usual_starts[start] for start in starts):
            return True
        # Where other rows start with words, `Max` may be a name, `SD` initials, `average` a result.
        has_words = any(cell[:1].isalpha() for cell in cells[cells.index(first) + 1 :])
        return self._is_sparse(cells) or (is_total and not has_words)

    def _is_sparse(self, cells: list[str]) -> bool:
        """Returns whether a row has one filled cell, or at most half the header's cells."""
        width = len(self._header)
        return sum(map(bool, cells)) == 1 or 2 * len(cells) <= width

    def _closing_notice(self, closing: list[NumberedRow]) -> str:
        texts = listed((" ".join(filter(None, cells)) for _, cells in closing), len(closing))
        return f"Passed over below the table in {self._name}, from line {closing[0][0]}: {texts}."

    def _with_faults(self, grid: Grid) -> Grid:
        """Judges the uneven rows. Only cells that are empty or have no heading may be ignored."""
        width, faults = len(self._header), {}
        for line, cells in grid.uneven.items():
            if any(cells[width:]):
                fix = "put quotation marks around any value that holds the separator"
            elif any(self._header[len(cells) :]):
                fix = "complete the row or remove it"
            else:
                continue
            count = "1 cell" if len(cells) == 1 else f"{len(cells)} cells"
            faults[line] = f"has {count} where the header has {width}: {fix}."
        if self._is_comma_separated:
            faults = dict(sorted((self._cut_numbers(grid) | faults).items()))
        return replace(grid, uneven={}, faults=faults)

    def _cut_numbers(self, grid: Grid) -> dict[int, str]:
        """Returns a fault for each row in which a number such as `5,4` may have become two cells.

        That moves the row's last cell to the right, where it would be ignored if it were empty or
        the header ended in a comma.
        """
        faults = {}
        for line, cells in grid.uneven.items():
            surplus = len(cells) - max(len(self._header), self._usual_length)
            if surplus > 0 and count_possible_cuts(cells) >= surplus:
                faults[line] = (
                    "has more cells than the other rows: put quotation marks around any number "
                    "that holds a comma, or remove the comma that ends the row."
                )
        has_unheaded_value = np.zeros(len(grid), np.bool_)
        for heading, column in zip(reversed(self._header), reversed(grid.columns), strict=True):
            if heading:
                break
            has_unheaded_value |= ~column.equals("")
        for line, cells in map(grid.row, np.flatnonzero(has_unheaded_value).tolist()):
            if count_possible_cuts(cells):
                faults[line] = (
                    "has a value beyond the last heading: put quotation marks around any number "
                    "that holds a comma, or give the last column a heading."
                )
        return faults


def _is_underline(cells: list[str]) -> bool:
    """Returns whether a row is the dashes that database tools print below their headings."""
    return all(map(_UNDERLINE.fullmatch, filter(None, cells)))


def _is_id_or_result(text: str) -> bool:
    """Returns True for `S12`, `250 H` and `5 mg/L`, but not for `12 rows`."""
    if " " not in text:
        return any(map(str.isdigit, text))
    unit = unit_after_number(text)
    return unit is not None and (not unit or is_unit(unit))


def _pattern(text: str) -> str:
    """Returns the text with each number as 0, so that ids and dates of one form are equal."""
    return re.sub(r"\d+", "0", text)
