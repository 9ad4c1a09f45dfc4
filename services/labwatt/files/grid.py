"""The forms in which cells of text are passed on: row by row, or column by column."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, BinaryIO, Protocol, overload

import numpy as np

from labwatt.core.arrays import Flags, Integers

# A line number, and that line's cells without the spaces around them.
NumberedRow = tuple[int, list[str]]
# Opens a file's content from its start.
Opener = Callable[[], AbstractContextManager[BinaryIO]]

_CELLS_PER_GRID = 1_000_000
_MOST_ROWS_PER_GRID = 20_000


@dataclass(frozen=True, eq=False)
class TextColumn(Sequence[str]):
    """A column that stores each text once, so that the work on a text is done once.

    A text may still be listed twice in `texts`, or belong to no row.
    """

    texts: list[str]
    # For each row, the index of its text.
    codes: Integers

    @classmethod
    def of(cls, cells: Sequence[str]) -> "TextColumn":
        """Returns the column that has these cells."""
        code_of = {text: code for code, text in enumerate(dict.fromkeys(cells))}
        codes = np.fromiter(map(code_of.__getitem__, cells), np.int32, len(cells))
        return cls(list(code_of), codes)

    def __len__(self) -> int:
        return len(self.codes)

    @overload
    def __getitem__(self, row: int) -> str: ...
    @overload
    def __getitem__(self, row: slice) -> list[str]: ...
    def __getitem__(self, row: int | slice) -> str | list[str]:
        if isinstance(row, slice):
            return list(TextColumn(self.texts, self.codes[row]))
        return self.texts[int(self.codes[row])]

    def __iter__(self) -> Iterator[str]:
        return map(self.texts.__getitem__, self.codes.tolist())

    def combined(self, other: "TextColumn", combine: Callable[[str, str], str]) -> "TextColumn":
        """Returns the column that `combine` makes of this one's cells and the other's."""
        pairs = self.codes.astype(np.int64) * len(other.texts) + other.codes
        _, examples, codes = np.unique(pairs, return_index=True, return_inverse=True)
        return TextColumn([combine(self[row], other[row]) for row in examples.tolist()], codes)

    def equals(self, text: str) -> Flags:
        """Returns whether each row holds exactly this text."""
        if text not in self.texts:
            return np.zeros(len(self), np.bool_)
        return np.array([each == text for each in self.texts]).take(self.codes)


def codes_of(encoded: Any) -> Integers:
    """Returns the indexes of an Arrow dictionary array that has no nulls, without copying."""
    # Arrow's own `to_numpy` would import pandas where it is installed, which is slow.
    return np.frombuffer(encoded.buffers()[1], np.int32, len(encoded), 4 * encoded.offset)


@dataclass(frozen=True)
class Grid:
    """Some consecutive rows of a table, column by column."""

    lines: Integers
    columns: list[TextColumn]
    # The cells as written of each row that has more or fewer than there are columns, by line.
    uneven: dict[int, list[str]] = field(default_factory=dict)
    # Once those rows have been judged: what is wrong with each that cannot be read, by line.
    faults: dict[int, str] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Sequence[NumberedRow], width: int) -> "Grid":
        """Returns these rows, cut or padded to `width` columns."""
        uneven = {line: cells for line, cells in rows if len(cells) != width}
        padding = [""] * width
        even = [(cells + padding)[:width] if line in uneven else cells for line, cells in rows]
        columns = [TextColumn.of(cells) for cells in zip(*even, strict=True)]
        lines = np.array([line for line, _ in rows], np.int64)
        return cls(lines, columns or [TextColumn.of([])] * width, uneven)

    def __len__(self) -> int:
        return len(self.lines)

    def rows(self) -> Iterator[NumberedRow]:
        """Yields each row as it was written."""
        for line, *cells in zip(self.lines.tolist(), *self.columns, strict=True):
            yield line, self.uneven.get(line, cells)

    def row(self, index: int) -> NumberedRow:
        """Returns one row as it was written."""
        line = int(self.lines[index])
        return line, self.uneven.get(line) or [column[index] for column in self.columns]

    def take(self, chosen: Flags) -> "Grid":
        """Returns only the chosen rows."""
        if chosen.all():
            return self
        lines = self.lines[chosen]
        columns = [TextColumn(column.texts, column.codes[chosen]) for column in self.columns]
        kept = set(lines.tolist())
        uneven = {line: cells for line, cells in self.uneven.items() if line in kept}
        faults = {line: fault for line, fault in self.faults.items() if line in kept}
        return Grid(lines, columns, uneven, faults)

    def faulty_rows(self) -> Flags:
        """Returns whether each row has a fault."""
        return np.isin(self.lines, list(self.faults))

    def rows_equal_to(self, cells: Sequence[str]) -> Flags:
        """Returns whether each row has exactly these cells."""
        equal = np.ones(len(self), np.bool_)
        for column, text in zip(self.columns, cells, strict=True):
            equal &= column.equals(text)
            if not equal.any():
                break
        return equal

    def blank_rows(self) -> Flags:
        """Returns whether each row has only empty cells."""
        return self.rows_equal_to([""] * len(self.columns))


class Cells(Protocol):
    """All the cells of a file or frame, with no regard yet to which of them are headings."""

    def rows(self) -> Iterator[NumberedRow]:
        """Yields the rows that are not blank, from the top."""

    def grids(self, first_line: int, width: int) -> Iterator[Grid]:
        """Yields the rows from `first_line` on that are not blank, in `width` columns."""


@dataclass(frozen=True)
class HeldCells:
    """The cells of a workbook or a short file, which are held in memory."""

    held: list[NumberedRow]

    def rows(self) -> Iterator[NumberedRow]:
        """Yields the rows, none of which is blank."""
        return iter(self.held)

    def grids(self, first_line: int, width: int) -> Iterator[Grid]:
        """Yields the rows from `first_line` on, in `width` columns."""
        return grids_of((row for row in self.held if row[0] >= first_line), width)


def grids_of(rows: Iterable[NumberedRow], width: int) -> Iterator[Grid]:
    """Yields the rows column by column, some thousands at a time."""
    remaining = iter(rows)
    while some := list(islice(remaining, rows_per_grid(width))):
        yield Grid.of(some, width)


def rows_per_grid(width: int) -> int:
    """Returns enough rows that the work on each column is worth starting, in little memory."""
    return min(_CELLS_PER_GRID // max(width, 1) + 1, _MOST_ROWS_PER_GRID)
