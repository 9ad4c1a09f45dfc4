"""Reads a file of specimens, in any shape, as a row for each specimen."""

import re
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from labwatt.core.errors import InputError
from labwatt.files.grid import Grid, TextColumn
from labwatt.files.long import widen
from labwatt.files.options import FileOptions
from labwatt.files.sheet import Sheet, open_sheet
from labwatt.files.source import TableSource
from labwatt.files.unit_cells import with_unit
from labwatt.lab.names import fold, quoted
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.lab.words import outcome_key

# This is what `--id` calls a first column that has no heading.
FIRST_COLUMN = "1"
# A patient's number is not among these, since it must not reach the audit log unasked.
_SPECIMEN_ID = re.compile(r"id|accession|(?:specimen|sample|accession|lab) ?(?:id|no\.?|number)")
_UNIT_WORD = re.compile(r"\b(?:units?|uom)\b(?: of(?: measure\w*)?)?(?:\.\d+)?")


@dataclass(frozen=True)
class Block:
    """Some thousands of consecutive specimens, column by column."""

    ids: list[str]
    lines: list[int]
    columns: Sequence[TextColumn]
    # The rows that have too few or too many cells, so that no cell is sure of its column.
    refusals: dict[int, Refusal]


@dataclass(frozen=True)
class SpecimenFile:
    """A sheet that has a row for each specimen."""

    sheet: Sheet
    # If there is no such column, specimens are numbered from 1.
    id_column: int | None

    def blocks(self, *, keep_uneven: bool = False) -> Iterator[Block]:
        """Yields every specimen, from the top.

        A row with too few or too many cells raises `InputError`. With `keep_uneven` it is refused
        in its place, unless the file begins with nothing but such rows.
        """
        count = 0
        for grid in self.sheet.grids():
            if not keep_uneven or (not count and len(grid.faults) == len(grid)):
                self.sheet.check_even(grid)
            if self.id_column is None:
                ids = list(map(str, range(count + 1, count + len(grid) + 1)))
            else:
                ids = list(grid.columns[self.id_column])
            lines, refusals = grid.lines.tolist(), {}
            for row in np.flatnonzero(grid.faulty_rows()).tolist():
                message = f"Line {lines[row]} {grid.faults[lines[row]]}"
                refusals[row] = Refusal(RefusalCode.UNREADABLE_VALUE, "", message)
            yield Block(ids, lines, grid.columns, refusals)
            count += len(grid)
        if not count:
            raise InputError(f"{self.sheet.name} has a header but no specimens: export it again.")

    def outcomes(self, target: str, options: FileOptions) -> list[str]:
        """Returns each specimen's outcome as written, from this file or from `--outcomes`."""
        if options.outcomes is None:
            column = self.sheet.column(target)
            return [text for block in self.blocks() for text in block.columns[column]]
        if self.id_column is None:
            raise InputError(f"--outcomes needs the ids in {self.sheet.name}: add --id COLUMN.")
        by_id = outcomes_by_id(options.outcomes, self.sheet.header[self.id_column], target, options)
        ids = [specimen_id for block in self.blocks() for specimen_id in block.ids]
        if by_id.keys().isdisjoint(ids):
            raise InputError(
                f"{options.outcomes} has none of the ids in {self.sheet.name}, such as "
                f"{quoted(ids[0])}: give the id column the same name in both."
            )
        return [by_id.get(specimen_id, "") for specimen_id in ids]


def open_specimens(
    source: TableSource,
    options: FileOptions,
    names_by_key: Mapping[str, str],
    usual_id: str = "",
    *,
    target: str = "",
) -> SpecimenFile:
    """Opens a table as a row for each specimen, and finds its column of ids.

    `names_by_key` gives the name of each known field, by its folded name and codes. The fields,
    or for training the `target`, tell a workbook's sheet of specimens from its other sheets.
    """
    if options.long:
        wanted = options.long.split(",")
    else:
        wanted = [target] if target and options.outcomes is None else list(names_by_key)
    sheet = open_sheet(source, options, wanted=wanted)
    sheet = widen(sheet, options.long, names_by_key) if options.long else _joining_units(sheet)
    if options.id == FIRST_COLUMN and not sheet.header[0]:
        return SpecimenFile(sheet, 0)
    if options.id or options.long:
        return SpecimenFile(sheet, sheet.column(options.id) if options.id else 0)
    return SpecimenFile(sheet, find_id_column(sheet, usual_id, names_by_key))


def find_id_column(sheet: Sheet, usual_id: str, field_keys: Container[str]) -> int | None:
    """Returns the column that training's ids were in, or else the first that is named like ids."""
    keys = [fold(heading) for heading in sheet.header]
    if usual_id and fold(usual_id) in keys:
        return keys.index(fold(usual_id))
    for column, key in enumerate(keys):
        if _SPECIMEN_ID.fullmatch(key) and key not in field_keys:
            return column
    return None


def _joining_units(sheet: Sheet) -> Sheet:
    """Returns the sheet with each column of units joined to the numbers that it describes."""
    owners = {column: _owner_of_units(sheet, column) for column in sheet.unit_columns()}
    kept = [column for column in range(len(sheet.header)) if column not in owners]

    def grids() -> Iterator[Grid]:
        for grid in sheet.grids():
            columns = list(grid.columns)
            for column, owner in owners.items():
                columns[owner] = columns[owner].combined(columns[column], with_unit)
            yield replace(grid, columns=[columns[column] for column in kept])

    return replace(sheet, header=[sheet.header[column] for column in kept], grids=grids)


def _owner_of_units(sheet: Sheet, column: int) -> int:
    """Returns `Calcium` for `Calcium unit`, and the column on the left for a bare `Unit`."""
    name = _UNIT_WORD.sub("", fold(sheet.header[column])).strip(" -.()")
    owner = sheet.find(name) if name else column - 1
    if owner is None or owner in (column, -1):
        raise InputError(
            f"In {sheet.name}, {quoted(sheet.header[column])} holds units: name it after their "
            "column, as in 'Calcium unit', or add --long if the file has a row per result."
        )
    return owner


def outcomes_by_id(
    source: TableSource, id_name: str, target: str, options: FileOptions
) -> dict[str, str]:
    """Returns the outcomes in `target` by id, from the column `id_name` or else the first."""
    sheet = open_sheet(source, FileOptions(encoding=options.encoding), wanted=[target])
    id_column, target_column = sheet.find(id_name) or 0, sheet.column(target)
    outcomes: dict[str, str] = {}
    for line, cells in sheet.rows():
        specimen_id, outcome = cells[id_column], cells[target_column]
        if not specimen_id or not outcome:
            continue
        earlier = outcomes.setdefault(specimen_id, outcome)
        if earlier != outcome and outcome_key(earlier) != outcome_key(outcome):
            raise InputError(
                f"{sheet.name}, line {line} gives {quoted(outcome)} to a specimen that already "
                f"has {quoted(earlier)}: keep one outcome for each id."
            )
    return outcomes
