"""Turns specimens, sent by name or packed, into rows of the feature matrix."""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from labwatt.core.arrays import Flags, Floats, Matrix
from labwatt.core.errors import InputError
from labwatt.lab.field_reader import FieldReader, check_lengths
from labwatt.lab.guard.gaps import missing_refusal
from labwatt.lab.headings import position_named, unit_of_value, unknown_field_refusal
from labwatt.lab.names import split_brackets
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.lab.schema import Schema
from labwatt.lab.values import LARGEST_NUMBER

# A field's name or code, its number or text (None when missing), and its unit (may be empty).
NamedValue = tuple[str, float | str | None, str]
# A field's column and unit, and the largest number that is used as it was sent.
_FastPath = tuple[int, str, float]

# No value is read as this very NaN, so `is` tells whether a field was already given.
_NOT_GIVEN = float("nan")
_MOST_CACHED = 50_000
_LONGEST_CACHED_TEXT = 32
_LONGEST_CACHED_NAME = 100
# Laboratories report no more significant digits than this.
_REPORTED_DIGITS = 5
_FLOAT32_ERROR = 2 * float(np.finfo(np.float32).eps)


class SpecimenReader:
    """Reads the specimens of a table task. Several threads may share one.

    Every request passes through here, so a plain number in its field's unit takes a fast path, and
    texts and names are cached. What is read must still pass the task's `TableGuard`.
    """

    def __init__(self, schema: Schema) -> None:
        self._readers = [FieldReader(field) for field in schema.fields]
        self._columns = schema.columns_by_key()
        self._blank_row = [_NOT_GIVEN] * len(schema.fields)
        self._fast_paths: list[_FastPath] = []
        # A name with brackets may state a unit, so it is not among these.
        self._by_plain_name: dict[str, _FastPath] = {}
        for column, reader in enumerate(self._readers):
            # Where a number may be a code, a negative limit keeps all of them off the fast path.
            is_coded = reader.field.words or reader.field.no_result_codes
            largest = -1.0 if is_coded else LARGEST_NUMBER
            self._fast_paths.append((column, reader.field.unit, largest))
            for name in (reader.field.name, *reader.field.codes):
                if not split_brackets(name)[1]:
                    self._by_plain_name[name] = self._fast_paths[column]
        # This caches `_find` by its arguments.
        self._found: dict[tuple[str, str], tuple[_FastPath, str]] = {}
        # This caches `_read_value` for texts, by column, text and unit.
        self._texts: dict[tuple[int, float | str | None, str], tuple[float, bool]] = {}

    def read(self, values: Iterable[NamedValue]) -> tuple[list[float], list[int]]:
        """Returns one specimen's row, and the columns whose value stated its unit.

        Raises `Refusal` for an unknown name, a field that is given twice, or an unreadable value.
        """
        row, with_unit, by_plain_name = self._blank_row.copy(), [], self._by_plain_name
        for name, value, unit in values:
            fast_path = by_plain_name.get(name)
            if fast_path is None:
                fast_path, unit = self._found.get((name, unit)) or self._find(name, unit)
            column, own_unit, largest = fast_path
            if row[column] is not _NOT_GIVEN:
                name = self._readers[column].field.name
                message = f"{name} was given twice: send one value for it."
                raise Refusal(RefusalCode.DUPLICATE_FIELD, name, message)
            if type(value) is float and abs(value) <= largest and (not unit or unit == own_unit):
                row[column], unit_stated = value, bool(unit)
            else:
                known = self._texts.get((column, value, unit))
                row[column], unit_stated = known or self._read_value(column, value, unit)
            if unit_stated:
                with_unit.append(column)
        return row, with_unit

    def convert_packed(self, features: Matrix, units: Mapping[str, str]) -> tuple[Matrix, Flags]:
        """Returns the matrix in the fields' own units, and which values stated theirs.

        `units` gives the unit of some columns, by name or heading. Raises `InputError`.
        """
        converted, unit_stated = features.copy(), np.zeros(features.shape, bool)
        for name, given_unit in units.items():
            try:
                (column, _, _), unit = self._find(name, given_unit)
                if not unit:
                    continue
                reader = self._readers[column]
                to_own_unit = reader.units.conversion_from(unit)
            except Refusal as refusal:
                raise InputError(f"In the packed specimens' units: {refusal}") from None
            if unit_stated[0, column]:
                raise InputError(f"{reader.field.name} is given two units: state one.")
            unit_stated[:, column] = True
            if unit == reader.field.unit:
                continue
            # A code for no result is left for the guard to find.
            results = ~np.isin(features[:, column], reader.codes_in(unit))
            if to_own_unit(2.0) != 2.0:
                numbers = to_own_unit(_as_reported(features[results, column].astype(np.float64)))
                with np.errstate(over="ignore"):
                    converted[results, column] = _as_reported(numbers)
        return converted, unit_stated

    def _find(self, name: str, unit: str) -> tuple[_FastPath, str]:
        """Returns the field that a name stands for, and the unit of a value sent under it."""
        check_lengths(name, unit)
        column = position_named(name, self._columns)
        if column is None:
            raise unknown_field_refusal(name)
        found = self._fast_paths[column], unit_of_value(name, unit, self._readers[column].field)
        is_short = len(name) + len(unit) <= _LONGEST_CACHED_NAME
        if is_short and len(self._found) < _MOST_CACHED:
            self._found[name, unit] = found
        return found

    def _read_value(self, column: int, value: float | str | None, unit: str) -> tuple[float, bool]:
        if value is None:
            return math.nan, False
        reader = self._readers[column]
        number, unit_stated = reader.read(value, unit.strip())
        # A word is no number, so there is no unit to doubt and none to note.
        reading = number, unit_stated and not reader.field.words
        if isinstance(value, str):
            if math.isnan(number) and reader.field.required:
                raise missing_refusal(reader.field, value.strip())
            is_short = len(value) + len(unit) <= _LONGEST_CACHED_TEXT
            if is_short and len(self._texts) < _MOST_CACHED:
                self._texts[column, value, unit] = reading
        return reading


def _as_reported(numbers: Floats) -> Floats:
    """Removes float32's rounding error from numbers that have few decimal digits.

    A tree splits exactly at values that it has seen, so that error could change its answer.
    """
    with np.errstate(all="ignore"):
        scale = 10 ** (_REPORTED_DIGITS - 1 - np.floor(np.log10(np.abs(numbers))))
        short = np.round(numbers * scale) / scale
        return np.where(np.abs(short - numbers) <= _FLOAT32_ERROR * np.abs(numbers), short, numbers)
