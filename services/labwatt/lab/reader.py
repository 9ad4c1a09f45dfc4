"""Turns specimens into rows of the feature matrix, for training and serving alike."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from labwatt.lab.field_reader import FieldReader
from labwatt.lab.names import fold, quoted
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.lab.schema import Schema

# A field's name or code, its number or text (None when missing), and its unit (may be empty).
NamedValue = tuple[str, float | str | None, str]

# A NaN that no value is read as, so that `is` tells whether a field was already given.
_NOT_GIVEN = float("nan")
_MOST_REMEMBERED_TEXTS = 50_000
_LONGEST_REMEMBERED_TEXT = 32


@dataclass(slots=True)
class Findings:
    """What is notable about some rows of a matrix, by row. Ordinary rows appear nowhere."""

    refusals: dict[int, Refusal] = field(default_factory=dict)
    missing: dict[int, list[str]] = field(default_factory=dict)
    extreme: dict[int, list[str]] = field(default_factory=dict)
    # In a history: the fields of which an impossible reading was left out.
    dropped: dict[int, list[str]] = field(default_factory=dict)


class SpecimenReader:
    """Thread-safe. Every request passes through here, so ordinary values take a short cut."""

    def __init__(self, schema: Schema) -> None:
        self._readers = [FieldReader(field) for field in schema.fields]
        self._columns = schema.columns_by_key()
        self._blank_row = [_NOT_GIVEN] * len(schema.fields)
        # By exact name: the column, its unit, the numbers that stand as sent, and texts once read.
        self._short_cuts: dict[str, tuple[int, str, float, float, dict[str, float]]] = {}
        for column, reader in enumerate(self._readers):
            is_coded = reader.field.words or reader.missing_numbers
            low, high = (math.inf, -math.inf) if is_coded else reader.trusted
            for name in (reader.field.name, *reader.field.codes):
                self._short_cuts[name] = column, reader.field.unit, low, high, {}
        self._texts_per_name = _MOST_REMEMBERED_TEXTS // max(len(self._short_cuts), 1)
        ordinary = np.array([reader.ordinary for reader in self._readers], np.float32)
        self._low, self._high = np.ascontiguousarray(ordinary.reshape(-1, 2).T[:, np.newaxis])
        # Adding and subtracting 2**23 rounds a float32 to a whole number, and 0 leaves it as it is.
        self._rounding = np.array([[2**23 * bool(f.words) for f in schema.fields]], np.float32)

    def read(self, values: Iterable[NamedValue]) -> list[float]:
        """One row, which `check(..., unit_certain=True)` must still pass. Raises `Refusal`."""
        row, short_cuts = self._blank_row.copy(), self._short_cuts
        for name, value, unit in values:
            column, own_unit, low, high, texts = short_cuts.get(name) or self._find(name)
            if row[column] is not _NOT_GIVEN:
                name = self._readers[column].field.name
                raise Refusal(RefusalCode.DUPLICATE_FIELD, name, f"{name} was given twice.")
            if unit and unit != own_unit:
                row[column] = self._read_value(column, value, unit)
            elif type(value) is float and low <= value <= high:
                row[column] = value
            elif value in texts:
                row[column] = texts[value]
            else:
                row[column] = number = self._read_value(column, value, unit)
                # What was read with a unit may be suspect without one.
                if type(value) is str and (not unit or low <= number <= high):
                    self._remember(texts, value, number)
        return row

    def _find(self, name: str) -> tuple[int, str, float, float, dict[str, float]]:
        if (column := self._columns.get(fold(name))) is None:
            raise Refusal(RefusalCode.UNKNOWN_FIELD, name, f"The task has no field {quoted(name)}.")
        return self._short_cuts[self._readers[column].field.name]

    def _remember(self, texts: dict[str, float], text: str, number: float) -> None:
        if len(texts) < self._texts_per_name and len(text) <= _LONGEST_REMEMBERED_TEXT:
            texts[text] = number

    def _read_value(self, column: int, value: float | str | None, unit: str) -> float:
        if value is None:
            return math.nan
        reader = self._readers[column]
        number, unit_certain = reader.read(value, unit.strip())
        if math.isnan(number) and reader.field.required and isinstance(value, str):
            raise reader.missing_refusal(value.strip())
        if not unit_certain and (refusal := reader.suspect(number)):
            raise refusal
        return number

    def check(
        self, features: NDArray[np.float32], unit_certain: bool | NDArray[np.bool_] = False
    ) -> Findings:
        """Checks rows from `read`, or packed by a caller.

        `unit_certain` says, for all values or for each, that it is not to be suspected of being in
        another unit: it came with one, or `read` has judged it.
        """
        nearest_ordinary = np.fmin(np.fmax(features, self._low), self._high)
        nearest_ordinary += self._rounding
        nearest_ordinary -= self._rounding
        if nearest_ordinary.tobytes() == features.tobytes():
            return Findings()
        rows, columns = np.nonzero(nearest_ordinary != features)
        certain = (
            [unit_certain] * len(rows)
            if isinstance(unit_certain, bool)
            else unit_certain[rows, columns].tolist()
        )
        values = features[rows, columns].tolist()
        return self._judge(zip(rows.tolist(), columns.tolist(), values, certain, strict=True))

    def _judge(self, cells: Iterable[tuple[int, int, float, bool]]) -> Findings:
        findings = Findings()
        for row, column, value, unit_certain in cells:
            reader = self._readers[column]
            if math.isnan(value):
                findings.missing.setdefault(row, []).append(reader.field.name)
                if reader.field.required and row not in findings.refusals:
                    findings.refusals[row] = reader.missing_refusal()
            elif refusal := (not unit_certain and reader.suspect(value)) or reader.impossible(
                value
            ):
                findings.refusals.setdefault(row, refusal)
            elif reader.is_extreme(value):
                findings.extreme.setdefault(row, []).append(reader.field.name)
        for row, names in findings.missing.items():
            if len(names) == len(self._readers):
                findings.refusals[row] = Refusal(RefusalCode.NO_DATA, "", "Every value is missing.")
        for row in findings.refusals:
            findings.missing.pop(row, None)
            findings.extreme.pop(row, None)
        return findings
