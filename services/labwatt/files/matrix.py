"""Reads a file's columns into the feature matrix of a schema."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from labwatt.core.arrays import Flags, Floats32, Matrix
from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.files.sheet import Sheet
from labwatt.files.source import TableSource
from labwatt.files.specimen_file import Block, SpecimenFile, open_specimens
from labwatt.lab.field_reader import FieldReader
from labwatt.lab.guard.limits import ANY_NUMBER, limits_of
from labwatt.lab.guard.other_units import unit_of_whole_column
from labwatt.lab.headings import headings_by_field, unit_in_heading
from labwatt.lab.names import fold, listed, quoted
from labwatt.lab.reader import NamedValue
from labwatt.lab.refusal import Refusal
from labwatt.lab.result_flags import split_suffix
from labwatt.lab.schema import Field, Schema
from labwatt.lab.values import read_number

_MOST_REMEMBERED_TEXTS = 200_000


@dataclass(frozen=True)
class SpecimenValues:
    """What a block of specimens holds, with a row for each and a column for each field."""

    features: Matrix
    # Which values came with a unit, for `TableGuard.check`.
    unit_certain: Flags
    # Rows with a cell that cannot be read. They are all NaN.
    unread: dict[int, Refusal]


class _Column(dict[str, float]):
    """What each text in one column of the file stands for, worked out when it is first met."""

    def __init__(self, field: Field, index: int, unit: str, decimal: str) -> None:
        self.reader = FieldReader(field)
        self.limits = limits_of(field)
        self.index = index
        self.unit = unit
        self.decimal = decimal
        self.with_unit: set[str] = set()
        self.refusals: dict[str, Refusal] = {}

    def __missing__(self, text: str) -> float:
        # No result is infinite, so infinity can stand for a text that is refused.
        try:
            self[text], unit_certain = self.reader.read(text, self.unit, self.decimal)
            if unit_certain:
                self.with_unit.add(text)
        except Refusal as refusal:
            self[text], self.refusals[text] = math.inf, refusal.with_traceback(None)
        return self[text]

    def forget(self) -> None:
        """Drops what was remembered, so that a long file of measurements takes flat memory."""
        for remembered in (self, self.with_unit, self.refusals):
            remembered.clear()

    def named_value(self, text: str) -> NamedValue:
        """Returns a cell for a request: a number as a number, since its decimal mark is known."""
        field = self.reader.field
        if field.kind == "number" and math.isfinite(self[text]):
            try:
                number, suffix = read_number(text, self.decimal)
            except ValueError:
                return field.name, text, self.unit
            return field.name, number, split_suffix(suffix).unit or self.unit
        return field.name, text, self.unit


class MatrixReader:
    """Turns the blocks of one file into the values that a schema's models take."""

    def __init__(self, file: SpecimenFile, schema: Schema, sources: Mapping[int, int]) -> None:
        """`sources` gives the file's column for each field that has one."""
        self.file = file
        self.schema = schema
        self._columns = {
            position: _open_column(file.sheet, index, schema.fields[position])
            for position, index in sorted(sources.items())
        }

    def read(self, block: Block) -> SpecimenValues:
        """Returns the block's values in the schema's order and units, with NaN for a gap."""
        # These have a row for each field until the end, so that each column is written in one run.
        features = np.full((len(self.schema.fields), len(block.ids)), np.nan, np.float32)
        unit_certain = np.zeros(features.shape, np.bool_)
        unread, uneven_rows = dict(block.refusals), list(block.refusals)
        for position, column in self._columns.items():
            if len(column) * len(self._columns) > _MOST_REMEMBERED_TEXTS:
                column.forget()
            cells, values = block.columns[column.index], features[position]
            distinct = np.fromiter(map(column.__getitem__, cells.texts), np.float32)
            values[:] = distinct.take(cells.codes)
            if uneven_rows:
                values[uneven_rows] = np.nan
            if column.with_unit and column.reader.field.kind == "number":
                has_unit = np.fromiter(map(column.with_unit.__contains__, cells.texts), np.bool_)
                unit_certain[position] = has_unit.take(cells.codes)
            if column.limits.unsuspected != ANY_NUMBER:
                self._check_unit(column, values, unit_certain[position])
            if column.refusals:
                for row in np.flatnonzero(np.isinf(values)).tolist():
                    unread.setdefault(row, column.refusals[cells[row]])
        features[:, list(unread)] = np.nan
        return SpecimenValues(features.T.copy(), unit_certain.T.copy(), unread)

    def _check_unit(self, column: _Column, values: Floats32, unit_certain: Flags) -> None:
        """Refuses the file if a whole column seems to be in another unit."""
        spread = column.reader.field.spread
        if spread is None:
            return
        without_unit = values[np.isfinite(values) & ~unit_certain]
        if unit := unit_of_whole_column(without_unit, column.limits, spread.median):
            sheet = self.file.sheet
            raise InputError(
                f"In {sheet.name}, the values of {quoted(sheet.header[column.index])} may all be "
                f"in {unit}, or else are far from training's: put their unit in the heading, or "
                "after each value."
            )

    def named_values(self, block: Block, row: int) -> list[NamedValue]:
        """Returns one specimen's cells as a request would name them."""
        if row in block.refusals:
            return []
        cells = ((column, block.columns[column.index][row]) for column in self._columns.values())
        return [column.named_value(text) for column, text in cells if text]

    def notices(self, expected: Sequence[str] = ()) -> list[str]:
        """Returns sentences on what the file lacks, and on what in it is not read.

        The headings in `expected` are no fields, but need no remark.
        """
        sheet, fields = self.file.sheet, self.schema.fields
        used = {self.file.id_column, *(column.index for column in self._columns.values())}
        known = {"", *map(fold, (*expected, *self.schema.left_out))}
        unused = [heading for column, heading in enumerate(sheet.header) if column not in used]
        ignored = [heading for heading in unused if fold(heading) not in known]
        absent = [field.name for i, field in enumerate(fields) if i not in self._columns]
        notices = list(sheet.notices)
        if ignored:
            notices.append(f"Ignored in {sheet.name}, as no field of the task: {listed(ignored)}.")
        if self.file.id_column is None and not sheet.header[0]:
            # It is not taken unasked, since it may hold patients' numbers, and ids are audited.
            notices.append(
                f"The first column of {sheet.name} has no heading, so specimens are numbered "
                "from 1: if it holds their ids, head it 'Specimen ID'."
            )
        if absent:
            notices.append(f"Not in {sheet.name}, so missing throughout: {listed(absent)}.")
        return notices


def _open_column(sheet: Sheet, index: int, field: Field) -> _Column:
    heading = sheet.header[index]
    try:
        return _Column(field, index, unit_in_heading(heading, field), sheet.decimal)
    except Refusal as refusal:
        raise InputError(f"{sheet.name}, column {quoted(heading)}: {refusal}") from None


def one_column_each(sheet: Sheet, columns_by_field: Mapping[int, list[int]]) -> dict[int, int]:
    """Returns each field's only column, and raises `InputError` for a field that has several."""
    for columns in columns_by_field.values():
        if len(columns) > 1:
            both = " and ".join(quoted(sheet.header[column]) for column in columns[:2])
            raise InputError(f"{sheet.name} has two columns for one field, {both}: remove one.")
    return {position: columns[0] for position, columns in columns_by_field.items()}


def open_matrix(source: TableSource, options: FileOptions, schema: Schema) -> MatrixReader:
    """Opens a table to be read as `schema` says. Raises `InputError` if it lacks the fields."""
    positions = schema.columns_by_key()
    names = {key: schema.fields[position].name for key, position in positions.items()}
    file = open_specimens(source, options, names, schema.id_column)
    sources = one_column_each(file.sheet, headings_by_field(file.sheet.header, schema))
    lacking = [field for position, field in enumerate(schema.fields) if position not in sources]
    if not sources:
        some = listed((field.name for field in lacking), 3)
        raise InputError(
            f"{file.sheet.name} has none of the task's fields ({some}): "
            "check the task and the header, or add --long if the file has a row per result."
        )
    required = [field.name for field in lacking if field.required]
    # In a file with a row per result, it may be that no specimen happens to have a test.
    if required and not options.long:
        raise InputError(
            f"{file.sheet.name} has no column {listed(required)}, which the task requires: "
            "add it, or correct its heading."
        )
    return MatrixReader(file, schema, sources)
