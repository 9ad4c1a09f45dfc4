"""Reads a file's columns into the feature matrix of a schema."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from labwatt.core.arrays import Flags, Floats32, Matrix
from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.files.sheet import Sheet
from labwatt.files.source import TableSource
from labwatt.files.specimen_file import FIRST_COLUMN, Block, SpecimenFile, open_specimens
from labwatt.lab.field_reader import FieldReader
from labwatt.lab.guard.limits import ANY_NUMBER, limits_of
from labwatt.lab.guard.other_units import suspects_by_unit, unit_of_whole_column
from labwatt.lab.headings import headings_by_field, unit_in_heading
from labwatt.lab.names import fold, listed, quoted
from labwatt.lab.reader import NamedValue
from labwatt.lab.refusal import Refusal
from labwatt.lab.result_flags import split_suffix
from labwatt.lab.schema import Field, Schema
from labwatt.lab.values import read_number

_MOST_REMEMBERED_TEXTS = 200_000
# A column with more distinct texts than this holds measurements, which seldom come again.
_MOST_TEXTS_READ_SINGLY = 1000
# These are read alike by `float` and by a `FieldReader`, and are never too large or too long.
_BARE_NUMBER = r"-?[0-9]{1,9}(?:[%s][0-9]{1,50})?(?:[eE]-[0-9]{1,3})?"
_ROWS_IN_CACHE = 128


@dataclass(frozen=True)
class SpecimenValues:
    """What a block of specimens holds, with a row for each and a column for each field."""

    features: Matrix
    # Which values came with a unit, for `TableGuard.check`.
    unit_certain: Flags
    # Rows with a cell that cannot be read. They are all NaN.
    unread: dict[int, Refusal]
    # Rows whose answer depends on more than their numbers: on a unit in a cell that clears a doubt,
    # or on the text that says why a required field has no result.
    needs_cells: Flags
    # By name, the own unit of each field whose heading clears a doubt about some row.
    units_to_state: dict[str, str]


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
        # Whether a cell has said why it has no result, as "haemolysed" does.
        self.has_reasons = False
        self._bare_number = re.compile(_BARE_NUMBER % (decimal or "."))
        own_spellings = "".join((*field.numbers, *field.missing))
        self._takes_bare_numbers = unit in ("", field.unit) and not (
            field.words or any(map(str.isdigit, own_spellings))
        )

    def read(self, texts: list[str]) -> tuple[Floats32, Flags | None]:
        """Returns what each text stands for, and whether it has a unit, unless none has."""
        if len(texts) > _MOST_TEXTS_READ_SINGLY and self._takes_bare_numbers:
            return self._read_measurements(texts)
        numbers = np.fromiter(map(self.__getitem__, texts), np.float32, len(texts))
        if not self.with_unit or self.reader.field.kind != "number":
            return numbers, None
        return numbers, self._have_unit(texts)

    def doubts_cleared(self, numbers: Floats32, has_unit: Flags | None) -> Flags:
        """Marks the numbers that would seem to be in another unit, had they not stated theirs."""
        cleared = np.zeros(len(numbers), np.bool_)
        if has_unit is not None:
            for suspects in suspects_by_unit(numbers, self.limits).values():
                cleared |= suspects & has_unit
        return cleared

    def _read_measurements(self, texts: list[str]) -> tuple[Floats32, Flags]:
        """Reads the bare numbers as an array, and only the other texts one by one."""
        is_bare = list(map(bool, map(self._bare_number.fullmatch, texts)))
        bare: Iterable[str] = compress(texts, is_bare)
        if self.decimal == ",":
            bare = (text.replace(",", ".") for text in bare)
        chosen = np.array(is_bare)
        numbers, has_unit = np.empty(len(texts)), np.full(len(texts), bool(self.unit))
        numbers[chosen] = np.fromiter(map(float, bare), np.float64)
        if self.decimal == ",":
            numbers[chosen] += 0.0  # With a decimal comma, a `FieldReader` reads -0 as 0.
        others = list(compress(texts, (~chosen).tolist()))
        numbers[~chosen] = list(map(self.__getitem__, others))
        has_unit[~chosen] = self._have_unit(others)
        return numbers.astype(np.float32), has_unit

    def _have_unit(self, texts: list[str]) -> Flags:
        return np.fromiter(map(self.with_unit.__contains__, texts), np.bool_, len(texts))

    def __missing__(self, text: str) -> float:
        # No result is infinite, so infinity can stand for a text that is refused.
        try:
            self[text], unit_certain = self.reader.read(text, self.unit, self.decimal)
            if unit_certain:
                self.with_unit.add(text)
            if text and math.isnan(self[text]):
                self.has_reasons = True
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
        needs_cells, units_to_state = np.zeros(len(block.ids), np.bool_), {}
        unread, uneven_rows = dict(block.refusals), list(block.refusals)
        for position, column in self._columns.items():
            if len(column) * len(self._columns) > _MOST_REMEMBERED_TEXTS:
                column.forget()
            cells, values = block.columns[column.index], features[position]
            distinct, has_unit = column.read(cells.texts)
            # Every code is in range, and in any mode but "raise" NumPy writes straight to `out`.
            distinct.take(cells.codes, out=values, mode="clip")
            if uneven_rows:
                values[uneven_rows] = np.nan
            if has_unit is not None:
                unit_certain[position] = has_unit.take(cells.codes)
            if column.limits.unsuspected != ANY_NUMBER:
                self._check_unit(column, values, unit_certain[position])
                cleared = column.doubts_cleared(distinct, has_unit)
                field = column.reader.field
                if cleared.any() and column.unit and field.unit:
                    units_to_state[field.name] = field.unit
                elif cleared.any():
                    needs_cells |= cleared.take(cells.codes)
            if column.has_reasons and column.reader.field.required:
                needs_cells |= np.isnan(values) & ~cells.equals("")
            if column.refusals:
                for row in np.flatnonzero(np.isinf(values)).tolist():
                    unread.setdefault(row, column.refusals[cells[row]])
        features[:, list(unread)] = np.nan
        return SpecimenValues(
            _transposed(features), unit_certain.T, unread, needs_cells, units_to_state
        )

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

    @property
    def unused_headings(self) -> list[str]:
        """The headings of the columns that hold neither a field nor the specimens' ids."""
        used = {self.file.id_column, *(column.index for column in self._columns.values())}
        return [name for column, name in enumerate(self.file.sheet.header) if column not in used]

    def notices(self, expected: Sequence[str] = ()) -> list[str]:
        """Returns sentences on what the file lacks, and on what in it is not read.

        The headings in `expected` are no fields, but need no remark.
        """
        sheet, fields = self.file.sheet, self.schema.fields
        known = {"", *map(fold, (*expected, *self.schema.left_out))}
        ignored = [heading for heading in self.unused_headings if fold(heading) not in known]
        absent = [field.name for i, field in enumerate(fields) if i not in self._columns]
        notices = list(sheet.notices)
        if ignored:
            notices.append(f"Ignored in {sheet.name}, as no field of the task: {listed(ignored)}.")
        if self.file.id_column is None and not sheet.header[0]:
            # It is not taken unasked, since it may hold patients' numbers, and ids are audited.
            notices.append(
                f"The first column of {sheet.name} has no heading, so specimens are numbered "
                f"from 1: if it holds their ids, head it 'Specimen ID' or add --id {FIRST_COLUMN}."
            )
        if absent:
            notices.append(f"Not in {sheet.name}, so missing throughout: {listed(absent)}.")
        return notices


def _transposed(by_field: Floats32) -> Matrix:
    """Returns a row for each specimen. A few rows at a time stay within the processor's cache."""
    by_specimen = np.empty(by_field.shape[::-1], np.float32)
    for start in range(0, len(by_specimen), _ROWS_IN_CACHE):
        rows = slice(start, start + _ROWS_IN_CACHE)
        by_specimen[rows] = by_field[:, rows].T
    return by_specimen


def _open_column(sheet: Sheet, index: int, field: Field) -> _Column:
    heading = sheet.header[index]
    try:
        return _Column(field, index, unit_in_heading(heading, field), sheet.decimal)
    except Refusal as refusal:
        raise InputError(f"{sheet.name}, column {quoted(heading)}: {refusal}") from None


def _check_second_heading(sheet: Sheet, known: Sequence[str]) -> None:
    """Refuses `Glucose,fasting` above `5,4`, where an unknown column would take the decimals."""
    if fold(sheet.header[1]) not in map(fold, filter(None, known)):
        raise InputError(
            f"{sheet.name} may be one column with decimal commas, headed "
            f"{quoted(','.join(sheet.header))}: if so, take the comma out of the heading, and if "
            "it has two columns, add --separator comma."
        )


def one_column_each(sheet: Sheet, columns_by_field: Mapping[int, list[int]]) -> dict[int, int]:
    """Returns each field's only column, and raises `InputError` for a field that has several."""
    for columns in columns_by_field.values():
        if len(columns) > 1:
            both = " and ".join(quoted(sheet.header[column]) for column in columns[:2])
            raise InputError(f"{sheet.name} has two columns for one field, {both}: remove one.")
    return {position: columns[0] for position, columns in columns_by_field.items()}


def open_matrix(
    source: TableSource, options: FileOptions, schema: Schema, expected: Sequence[str] = ()
) -> MatrixReader:
    """Opens a table to be read as `schema` says. Raises `InputError` if it lacks the fields.

    The headings in `expected` are no fields, but are known to be columns of their own.
    """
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
    if file.sheet.may_be_one_column and 1 not in (*sources.values(), file.id_column):
        _check_second_heading(file.sheet, [*expected, *schema.left_out])
    required = [field.name for field in lacking if field.required]
    # In a file with a row per result, it may be that no specimen happens to have a test.
    if required and not options.long:
        raise InputError(
            f"{file.sheet.name} has no column {listed(required)}, which the task requires: "
            "add it, or correct its heading."
        )
    return MatrixReader(file, schema, sources)
