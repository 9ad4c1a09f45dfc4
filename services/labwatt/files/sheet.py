"""Finds the table in a file: its sheet, its header, its units and its decimal mark."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import numpy as np

from labwatt.core.errors import InputError
from labwatt.files.body import Body
from labwatt.files.cells import open_cells
from labwatt.files.decimal_marks import are_halves_of_numbers, decimal_of, held_to
from labwatt.files.formats.text import TextCells
from labwatt.files.grid import Cells, Grid, HeldCells, NumberedRow
from labwatt.files.header import header_position
from labwatt.files.options import FileOptions
from labwatt.files.source import TableSource
from labwatt.files.unit_cells import holds_units
from labwatt.lab.measures import same_unit
from labwatt.lab.names import fold, listed, nearest_first, quoted, split_brackets, split_unit

_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Sheet:
    """A table with one row of headings, whatever kind of file it came from."""

    name: str
    header: list[str]
    # "." or ",", or empty where the file does not settle it.
    decimal: str
    # Yields the rows below the header, some thousands at a time. It reads afresh at each call.
    grids: Callable[[], Iterator[Grid]]
    # For a sheet that was rearranged: the line of the file on which a column first has a text.
    first_lines: dict[tuple[int, str], int] = field(default_factory=dict)
    # What was passed over. A long file adds to these when its end is read.
    notices: list[str] = field(default_factory=list)
    # Whether its two columns may be the halves of numbers such as `5,4`. Only a task can tell.
    may_be_one_column: bool = False

    def rows(self) -> Iterator[NumberedRow]:
        """Yields the rows below the header. Raises `InputError` if one does not fit it."""
        for grid in self.grids():
            self.check_even(grid)
            yield from grid.rows()

    def check_even(self, grid: Grid) -> None:
        """Raises `InputError` if a row has too few or too many cells."""
        for line, fault in grid.faults.items():
            raise InputError(f"{self.name}, line {line} {fault}")

    def find(self, name: str) -> int | None:
        """Returns the column with this name, in any letter case and with or without its unit."""
        for headings in (self.header, [split_unit(heading)[0] for heading in self.header]):
            found = [index for index, text in enumerate(headings) if fold(text) == fold(name)]
            if len(found) > 1:
                raise InputError(f"{self.name} has two columns {quoted(name)}: rename one.")
            if found:
                return found[0]
        return None

    def column(self, name: str) -> int:
        """Returns the column as `find` does, but raises `InputError` if there is none."""
        if (index := self.find(name)) is None:
            names = listed(nearest_first(name, filter(None, self.header)))
            raise InputError(f"{self.name} has no column {quoted(name)}: it has {names}.")
        return index

    def unit_columns(self) -> list[int]:
        """Returns the columns whose first rows hold mostly units."""
        grid = next(self.grids(), None)
        if grid is None:
            return []
        sample = grid.take((np.arange(len(grid)) < _SAMPLE_ROWS) & ~grid.faulty_rows())
        return [index for index, cells in enumerate(sample.columns) if holds_units(set(cells))]

    def place(self, column: int, text: str) -> str:
        """Names the first cell of a column that holds `text`, for a message."""
        lines = (line for line, cells in self.rows() if cells[column] == text)
        line = self.first_lines.get((column, text)) or next(lines)
        return f"{self.name}, line {line}, column {quoted(self.header[column])}"


def open_sheet(
    source: TableSource | bytes,
    options: FileOptions | None = None,
    *,
    name: str = "",
    wanted: Collection[str] = (),
) -> Sheet:
    """Returns the table in a file, a data frame or a file's content.

    Of a workbook's several sheets, it is the one that has the `wanted` columns.
    """
    options = options or FileOptions()
    name = name or ("The file" if isinstance(source, bytes) else str(source))
    cells, notices = _chosen(open_cells(source, name, options), name, wanted)
    is_comma_separated = isinstance(cells, TextCells) and cells.separator == ","
    is_cut_at_commas = is_comma_separated and options.separator is None
    sample = list(islice(cells.rows(), _SAMPLE_ROWS))
    if not sample:
        raise InputError(f"{name} is empty: export it again.")
    if len(sample) < _SAMPLE_ROWS:  # This is the whole file, so it need not be read again.
        cells = HeldCells(sample)

    position = header_position([row for _, row in sample])
    written, below = sample[position][1], sample[position + 1 :]
    body = Body(name, written, [row for _, row in below], is_comma_separated)
    header = [
        _with_unit(" ".join(heading.split()), body.units.get(column, ""), name)
        for column, heading in enumerate(written)
    ]

    def grids() -> Iterator[Grid]:
        if below:
            yield from body.table_in(cells.grids(below[0][0], len(header)), notices)

    decimal = options.decimal or decimal_of(below, name)
    is_settled = options.decimal or len(sample) < _SAMPLE_ROWS
    checked = grids if is_settled else partial(held_to, decimal, grids, name)
    may_be_one = is_cut_at_commas and len(header) == 2 and are_halves_of_numbers(below)
    return Sheet(name, header, decimal, checked, notices=notices, may_be_one_column=may_be_one)


def _chosen(
    sheets: Mapping[str, Cells], name: str, wanted: Collection[str]
) -> tuple[Cells, list[str]]:
    """Returns the only sheet that has the wanted columns, and a notice if there were others."""
    if len(sheets) <= 1:
        return next(iter(sheets.values()), HeldCells([])), []
    keys = set(map(fold, wanted))
    counts = {title: len(keys & _heading_keys(cells)) for title, cells in sheets.items()}
    # A sheet of notes may share a heading or two, but another month's results share most.
    rivals = [title for title, count in counts.items() if 2 * count >= max(counts.values())]
    if len(rivals) > 1:
        raise InputError(f"{name} has several sheets: choose --sheet from {listed(rivals)}.")
    [title] = rivals
    return sheets[title], [f"Read only the sheet {quoted(title)} of {name}: it has the columns."]


def _heading_keys(cells: Cells) -> set[str]:
    rows = [row for _, row in islice(cells.rows(), _SAMPLE_ROWS)]
    header = rows[header_position(rows)] if rows else []
    return {fold(text) for heading in header for text in (heading, split_brackets(heading)[0])}


def _with_unit(heading: str, unit: str, name: str) -> str:
    own = split_unit(heading)[1]
    if own and unit and not same_unit(own, unit):
        raise InputError(f"{name} has {quoted(unit)} below {quoted(heading)}: keep one unit.")
    return f"{heading} [{unit}]" if heading and unit and not own else heading
