"""Joins short files that have the same header, so that they are read as one table.

Finding a file's encoding, separator and header costs more than reading a stay's few hundred rows.
Joining must never change what is read, so the joined table is used only if it is plain: every line
below a header is a whole row. Otherwise the reader opens each file alone.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from labwatt.core.arrays import Integers
from labwatt.files.grid import Grid
from labwatt.files.options import FileOptions
from labwatt.files.sheet import Sheet
from labwatt.files.stays.sources import SHORT_FILE_BYTES, StayTable

_BYTES_AT_ONCE = 2 << 20


@dataclass(frozen=True)
class JoinedTables:
    """The rows of several files, below one header."""

    sheet: Sheet
    # The line of the joined table on which each file's rows begin.
    first_lines: Integers


def runs_of_one_header(tables: Iterable[StayTable]) -> Iterator[list[StayTable]]:
    """Yields the tables in order, in lists. A list of several holds text files of one header."""
    run: list[StayTable] = []
    run_header, run_bytes = b"", 0
    for table in tables:
        header, rows = _header_and_rows(table) if _is_short_text(table.content) else (b"", b"")
        if run and (not rows or header != run_header or run_bytes > _BYTES_AT_ONCE):
            yield run
            run, run_bytes = [], 0
        if header and rows:
            run.append(table)
            run_header, run_bytes = header, run_bytes + len(rows)
        else:
            yield [table]
    if run:
        yield run


def join(run: Sequence[StayTable], options: FileOptions) -> JoinedTables | None:
    """Returns a run of files as one table, or None if any of them may be read otherwise alone."""
    header = _header_and_rows(run[0])[0]
    bodies = [_header_and_rows(table)[1] for table in run]
    bounds = 2 + np.cumsum([0, *(body.count(b"\n") + 1 for body in bodies)])
    sheet = replace(run[0], content=b"\n".join([header, *bodies])).open(options)
    grids = list(sheet.grids())
    lines = np.concatenate([np.empty(0, np.intp), *(grid.lines for grid in grids)])
    if not np.array_equal(lines, np.arange(2, bounds[-1])):
        return None
    for grid in grids:
        # Each file shows its own decimal mark.
        has_comma = any("," in "".join(column.texts) for column in grid.columns)
        if (has_comma and not options.decimal) or not _ends_are_rows(grid, bounds):
            return None
    return JoinedTables(replace(sheet, grids=lambda: iter(grids)), bounds[:-1])


def _ends_are_rows(grid: Grid, bounds: Integers) -> bool:
    """Returns whether no file begins or ends with what may be a row of units, remarks or totals."""
    is_end = np.isin(grid.lines, bounds) | np.isin(grid.lines + 1, bounds)
    for _, (first, *others) in grid.take(is_end).rows():
        # A row of totals may have a number too, as in `Mean (n=12)`.
        if not (any(map(str.isdigit, first)) and any(others)) or "(" in first:
            return False
    return True


def _is_short_text(content: object) -> bool:
    """Returns whether a file is short, in UTF-8, and has a line feed after each line."""
    if not isinstance(content, bytes) or len(content) > SHORT_FILE_BYTES or b"\0" in content:
        return False
    try:
        content.decode()
    except UnicodeDecodeError:
        return False
    # A lone carriage return ends a line too, and would upset the count of each file's lines.
    return b"\r" not in content or content.count(b"\r") == content.count(b"\r\n")


def _header_and_rows(table: StayTable) -> tuple[bytes, bytes]:
    assert isinstance(table.content, bytes)
    # A Ctrl-Z ends a file only while it is the last character.
    header, _, rows = table.content.rstrip(b"\x1a").rstrip(b"\r\n").partition(b"\n")
    return header, rows
