"""Turns specimens, sent by name or packed, into rows of the feature matrix."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from labwatt.core.errors import InputError
from labwatt.lab.field_reader import FieldReader
from labwatt.lab.guard.gaps import missing_refusal
from labwatt.lab.names import fold, quoted
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.lab.schema import Schema
from labwatt.lab.values import LARGEST_NUMBER

# A field's name or code, its number or text (None when missing), and its unit (may be empty).
NamedValue = tuple[str, float | str | None, str]
# A field's column and unit, and the size up to which a number stands as it was sent.
_ShortCut = tuple[int, str, float]

# A NaN that no value is read as, so that `is` tells whether a field was already given.
_NOT_GIVEN = float("nan")
_MOST_REMEMBERED_TEXTS = 50_000
_LONGEST_REMEMBERED_TEXT = 32
# Laboratories report no more significant digits than this.
_REPORTED_DIGITS = 5
_FLOAT32_ERROR = 2 * float(np.finfo(np.float32).eps)


class SpecimenReader:
    """Thread-safe. Every request passes through here, so ordinary values take a short cut.

    What it reads must still pass the task's `TableGuard`.
    """

    def __init__(self, schema: Schema) -> None:
        self._readers = [FieldReader(field) for field in schema.fields]
        self._columns = schema.columns_by_key()
        self._blank_row = [_NOT_GIVEN] * len(schema.fields)
        self._short_cuts: dict[str, _ShortCut] = {}
        for column, reader in enumerate(self._readers):
            is_coded = reader.field.words or reader.field.no_result_codes
            largest = -1.0 if is_coded else LARGEST_NUMBER
            for name in (reader.field.name, *reader.field.codes):
                self._short_cuts[name] = column, reader.field.unit, largest
        # By column, text and unit: what was read, and whether it stated its unit.
        self._texts: dict[tuple[int, float | str | None, str], tuple[float, bool]] = {}

    def read(self, values: Iterable[NamedValue]) -> tuple[list[float], list[int]]:
        """One row, and the columns whose value stated its unit. Raises `Refusal`."""
        row, with_unit, short_cuts = self._blank_row.copy(), [], self._short_cuts
        for name, value, unit in values:
            column, own_unit, largest = short_cuts.get(name) or self._find(name)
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

    def convert_packed(
        self, features: NDArray[np.float32], units: Mapping[str, str]
    ) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """The matrix in the fields' own units, and which of its values stated theirs.

        `units` gives the unit of some columns by their field's name. Raises `InputError`.
        """
        converted, unit_stated = features.copy(), np.zeros(features.shape, bool)
        for name, unit in units.items():
            if not unit.strip():
                continue
            try:
                column = self._find(name)[0]
                reader = self._readers[column]
                to_own_unit = reader.units.conversion_from(unit.strip())
            except Refusal as refusal:
                raise InputError(f"In the packed specimens' units: {refusal}") from None
            if unit_stated[0, column]:
                raise InputError(f"{reader.field.name} is given two units: state one.")
            unit_stated[:, column] = True
            # A code for no result is left for the guard to find.
            results = ~np.isin(features[:, column], reader.codes_in(unit.strip()))
            if to_own_unit(2.0) != 2.0:
                numbers = to_own_unit(_as_reported(features[results, column].astype(np.float64)))
                with np.errstate(over="ignore"):
                    converted[results, column] = _as_reported(numbers)
        return converted, unit_stated

    def _find(self, name: str) -> _ShortCut:
        if (column := self._columns.get(fold(name))) is None:
            message = f"The task has no field {quoted(name)}: correct the name, or leave it out."
            raise Refusal(RefusalCode.UNKNOWN_FIELD, name, message)
        return self._short_cuts[self._readers[column].field.name]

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
            is_short = len(value) + len(unit) <= _LONGEST_REMEMBERED_TEXT
            if is_short and len(self._texts) < _MOST_REMEMBERED_TEXTS:
                self._texts[column, value, unit] = reading
        return reading


def _as_reported(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Takes away float32's rounding error from numbers that are short in decimal.

    A tree splits exactly at values that it has seen, so that error could change its answer.
    """
    with np.errstate(all="ignore"):
        scale = 10 ** (_REPORTED_DIGITS - 1 - np.floor(np.log10(np.abs(numbers))))
        short = np.round(numbers * scale) / scale
        return np.where(np.abs(short - numbers) <= _FLOAT32_ERROR * np.abs(numbers), short, numbers)
