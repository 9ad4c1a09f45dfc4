"""Reads a file's columns into the feature matrix of a schema."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.files.sheet import Sheet
from labwatt.files.source import TableSource
from labwatt.files.specimen_file import Block, SpecimenFile, open_specimens
from labwatt.lab.field_reader import FieldReader
from labwatt.lab.flags import split_suffix
from labwatt.lab.guard.limits import ANY_NUMBER, limits_of
from labwatt.lab.guard.other_units import unit_of_whole_column
from labwatt.lab.headings import headings_by_field, unit_in_heading
from labwatt.lab.names import fold, listed, quoted
from labwatt.lab.reader import NamedValue
from labwatt.lab.refusal import Refusal
from labwatt.lab.schema import Field, Schema
from labwatt.lab.values import read_number

_MOST_REMEMBERED_TEXTS = 200_000


@dataclass(frozen=True)
class SpecimenValues:
    """What a block of specimens holds, with a row for each and a column for each field."""

    features: NDArray[np.float32]
    # Which values came with a unit, for `TableGuard.check`.
    unit_certain: NDArray[np.bool_]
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
        try:
            self[text], unit_certain = self.reader.read(text, self.unit, self.decimal)
            if unit_certain:
                self.with_unit.add(text)
        except Refusal as refusal:
            self[text], self.refusals[text] = math.inf, refusal.with_traceback(None)
        return self[text]

    def forget(self) -> None:
        for remembered in (self, self.with_unit, self.refusals):
            remembered.clear()

    def named_value(self, text: str) -> NamedValue:
        """A server does not know the file's decimal mark, so a number is sent as a number."""
        field = self.reader.field
        if field.kind == "number" and math.isfinite(self[text]):
            try:
                number, suffix = read_number(text, self.decimal)
            except ValueError:
                return field.name, text, self.unit
            return field.name, number, split_suffix(suffix).unit or self.unit
        return field.name, text, self.unit


class MatrixReader:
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

    def _check_unit(
        self, column: _Column, values: NDArray[np.float32], unit_certain: NDArray[np.bool_]
    ) -> None:
        """Refuses the file if a whole column seems to be in another unit."""
        spread, bare = column.reader.field.spread, values[np.isfinite(values) & ~unit_certain]
        if spread and (unit := unit_of_whole_column(bare, column.limits, spread.median)):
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
        """Names the fields that the file lacks, and its columns that nothing accounts for."""
        sheet, fields = self.file.sheet, self.schema.fields
        used = {self.file.id_column, *(column.index for column in self._columns.values())}
        known = {"", *map(fold, (*expected, *self.schema.left_out))}
        ignored = [h for i, h in enumerate(sheet.header) if i not in used and fold(h) not in known]
        absent = [field.name for i, field in enumerate(fields) if i not in self._columns]
        notices = list(sheet.notices)
        if ignored:
            notices.append(f"Ignored in {sheet.name}, as no field of the task: {listed(ignored)}.")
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


def open_matrix(path: TableSource, options: FileOptions, schema: Schema) -> MatrixReader:
    positions = schema.columns_by_key()
    names = {key: schema.fields[position].name for key, position in positions.items()}
    file = open_specimens(path, options, names, schema.id_column)
    sources = one_column_each(file.sheet, headings_by_field(file.sheet.header, schema))
    lacking = [f for position, f in enumerate(schema.fields) if position not in sources]
    if not sources:
        some = listed((field.name for field in lacking), 3)
        raise InputError(
            f"{file.sheet.name} has none of the task's fields ({some}): "
            "check the task and the header, or add --long if the file has a row per result."
        )
    if (required := [field.name for field in lacking if field.required]) and not options.long:
        raise InputError(
            f"{file.sheet.name} has no column {listed(required)}, which the task requires: "
            "add it, or correct its heading."
        )
    return MatrixReader(file, schema, sources)
