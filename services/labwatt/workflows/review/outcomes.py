"""Reads a table of outcomes, which may have a million rows, into arrays."""

from collections.abc import Container
from dataclasses import dataclass

import numpy as np

from labwatt.core.arrays import Floats, Integers
from labwatt.core.errors import InputError
from labwatt.evaluation.grouping import Grouping
from labwatt.files.details import Details, grouping_headings
from labwatt.files.grid import TextColumn
from labwatt.files.identifiers import named_by
from labwatt.files.options import FileOptions, SheetOptions
from labwatt.files.sheet import Sheet, open_sheet
from labwatt.files.source import TableSource
from labwatt.files.specimen_file import FIRST_COLUMN, find_id_column
from labwatt.files.times import read_dates
from labwatt.lab.names import listed
from labwatt.workflows.review.ids import GrowingIds, Ids
from labwatt.workflows.review.options import ReviewOptions


@dataclass(frozen=True)
class OutcomeTable:
    """The rows of a table of outcomes, with an entry in each array for each row."""

    sheet: Sheet
    lines: Integers
    ids: Ids
    # The outcomes as they were written.
    words: TextColumn
    # The specimens' dates. A row that has none has NaN.
    epoch_seconds: Floats
    # The columns to give figures by, under their headings.
    groups: dict[str, TextColumn]

    def groupings(self, rows: Integers) -> list[Grouping]:
        """Returns the groups into which each of those columns divides some of the rows."""
        groups = {
            name: TextColumn(each.texts, each.codes[rows]) for name, each in self.groups.items()
        }
        return Details(groups, decimal=self.sheet.decimal).groupings()


def open_outcomes(source: TableSource, options: SheetOptions, target: str) -> Sheet:
    """Opens the table, or raises `InputError` if it lacks the column `target`."""
    sheet = open_sheet(source, FileOptions(**dict(options)), wanted=[target])
    sheet.column(target)
    return sheet


def read_outcomes(
    sheet: Sheet, options: ReviewOptions, named_id: str | None, usual_id: str
) -> OutcomeTable:
    """Reads the columns that matter. The ids' heading is `named_id`, or likely `usual_id`."""
    target = sheet.column(options.target or "")
    dated = sheet.column(options.dated) if options.dated else None
    grouped = list(map(sheet.header.index, grouping_headings(sheet.header, options.by, sheet.name)))
    growing = {each: _GrowingColumn() for each in (target, dated, *grouped) if each is not None}
    id_column = _id_column(sheet, named_id, usual_id, growing)

    lines, ids = [np.zeros(0, int)], GrowingIds()
    for grid in sheet.grids():
        sheet.check_even(grid)
        lines.append(grid.lines)
        for text in grid.columns[id_column]:
            ids.append(text)
        for column, cells in growing.items():
            cells.extend(grid.columns[column])
    read = {column: cells.finish() for column, cells in growing.items()}
    moments = np.full(len(read[target]), np.nan)
    if dated is not None:
        moments = _moments(read[dated], sheet.header[dated])
    groups = {sheet.header[column]: read[column] for column in grouped}
    return OutcomeTable(sheet, np.concatenate(lines), ids.finish(), read[target], moments, groups)


def _id_column(sheet: Sheet, named: str | None, usual: str, taken: Container[int]) -> int:
    if named:
        return 0 if named == FIRST_COLUMN and not sheet.header[0] else sheet.column(named)
    if (column := find_id_column(sheet, usual, ())) is not None:
        return column
    others = [column for column, name in enumerate(sheet.header) if name and column not in taken]
    if len(others) > 1:
        others = [column for column in others if named_by(sheet.header[column])]
    if len(others) != 1:
        raise InputError(
            f"It is not clear which column of {sheet.name} has the ids that were sent with the "
            f"specimens: choose --id from {listed(filter(None, sheet.header))}."
        )
    return others[0]


def _moments(dates: TextColumn, heading: str) -> Floats:
    """A date has only to tell one year's specimen from another's, so its time zone is no matter."""
    moments = read_dates(filter(None, dates.texts), heading, lambda moments: moments)
    seconds = [moments[text].timestamp() if text else np.nan for text in dates.texts]
    return np.array(seconds, float)[dates.codes]


class _GrowingColumn:
    """Joins the pieces of a column, and keeps each different text once."""

    def __init__(self) -> None:
        self._code_by_text: dict[str, int] = {}
        self._codes = [np.zeros(0, np.int32)]

    def extend(self, cells: TextColumn) -> None:
        known = self._code_by_text
        codes = [known.setdefault(text, len(known)) for text in cells]
        self._codes.append(np.array(codes, np.int32))

    def finish(self) -> TextColumn:
        return TextColumn(list(self._code_by_text), np.concatenate(self._codes))
