"""Finds the table in a file: its header, its units and its decimal mark."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from labwatt.core.errors import InputError
from labwatt.files.cells import Row, Rows, open_cells
from labwatt.files.header import header_position
from labwatt.files.options import FileOptions
from labwatt.files.source import TableSource
from labwatt.files.unit_cells import unit_columns, units_in_row
from labwatt.lab.measures import same_unit
from labwatt.lab.names import fold, listed, nearest_first, quoted, split_unit
from labwatt.lab.values import decimal_mark

_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Sheet:
    name: str
    header: list[str]
    # "." or ",", or empty where the file does not settle it.
    decimal: str
    # The rows below the header, each as wide as it. Read afresh at each call.
    rows: Rows
    # For a sheet that was rearranged: the line of the file on which a column first has a text.
    first_lines: dict[tuple[int, str], int] = field(default_factory=dict)
    notices: tuple[str, ...] = ()

    def find(self, name: str) -> int | None:
        """The column with this name, in any letter case and with or without its unit."""
        for headings in (self.header, [split_unit(heading)[0] for heading in self.header]):
            found = [index for index, text in enumerate(headings) if fold(text) == fold(name)]
            if len(found) > 1:
                raise InputError(f"{self.name} has two columns {quoted(name)}: rename one.")
            if found:
                return found[0]
        return None

    def column(self, name: str) -> int:
        if (index := self.find(name)) is None:
            names = listed(nearest_first(name, filter(None, self.header)))
            raise InputError(f"{self.name} has no column {quoted(name)}: it has {names}.")
        return index

    def unit_columns(self) -> list[int]:
        return unit_columns([cells for _, cells in islice(self.rows(), _SAMPLE_ROWS)])

    def place(self, column: int, text: str) -> str:
        """Names the first cell of a column that holds `text`."""
        lines = (line for line, cells in self.rows() if cells[column] == text)
        line = self.first_lines.get((column, text)) or next(lines)
        return f"{self.name}, line {line}, column {quoted(self.header[column])}"


def open_sheet(
    source: TableSource | bytes, options: FileOptions | None = None, *, name: str = ""
) -> Sheet:
    options = options or FileOptions()
    name = name or ("The file" if isinstance(source, bytes) else str(source))
    all_rows = open_cells(source, name, options)
    sample = list(islice(all_rows(), _SAMPLE_ROWS))
    if not sample:
        raise InputError(f"{name} is empty: export it again.")
    start = header_position([cells for _, cells in sample])
    written = sample[start][1]
    header = [" ".join(heading.split()) for heading in written]
    start += 1
    rows_below = [cells for _, cells in sample[start + 1 :]]
    units = units_in_row(sample[start][1], rows_below) if len(sample) > start else {}
    header = [_with_unit(heading, units.get(i, ""), name) for i, heading in enumerate(header)]

    def rows() -> Iterator[Row]:
        below_header = True
        for line, cells in islice(all_rows(), start, None):
            if cells == written:  # exports that were joined repeat their header
                below_header = True
                continue
            if below_header:
                below_header = False
                if units_in_row(cells, rows_below) != units:
                    raise InputError(
                        f"{name}, line {line} starts an export whose row of units differs from "
                        "the first's: keep the two in separate files."
                    )
                if units:
                    continue
            is_whole = len(cells) == len(written)
            yield line, cells if is_whole else _fitted(cells, written, f"{name}, line {line}")

    return Sheet(name, header, options.decimal or _decimal(sample[start:], name), rows)


def _with_unit(heading: str, unit: str, name: str) -> str:
    own = split_unit(heading)[1]
    if own and unit and not same_unit(own, unit):
        raise InputError(f"{name} has {quoted(unit)} below {quoted(heading)}: keep one unit.")
    return f"{heading} [{unit}]" if heading and unit and not own else heading


def _fitted(cells: list[str], header: list[str], place: str) -> list[str]:
    """Only cells that are empty, or have no heading, may be added or left off."""
    if any(cells[len(header) :]) or any(header[len(cells) :]):
        fix = (
            "put quotation marks around any value that holds the separator"
            if len(cells) > len(header)
            else "complete the row or remove it"
        )
        raise InputError(
            f"{place} has {len(cells)} cells where the header has {len(header)}: {fix}."
        )
    return (cells + [""] * len(header))[: len(header)]


def _decimal(sample: Sequence[Row], name: str) -> str:
    """A comma, if some number can only have a decimal comma and none only a decimal point."""
    lines = {cell: line for line, cells in reversed(sample) for cell in cells}
    if not any("," in cell for cell in lines):
        return ""
    examples = {decimal_mark(cell): cell for cell in lines}
    if (",", True) not in examples:
        return ""
    if doubtful := examples.get((".", False)):
        raise InputError(
            f"{name} has decimal commas, so the point in {quoted(doubtful)} on line "
            f"{lines[doubtful]} may or may not mark thousands: add --decimal comma if it does, "
            "or --decimal point."
        )
    return "" if (".", True) in examples else ","
