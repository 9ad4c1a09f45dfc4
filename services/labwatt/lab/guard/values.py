"""Judges values one at a time: possible, in a known unit, and within reach of training."""

from collections.abc import Mapping, Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from labwatt.core.arrays import Flags, Floats32, Indices, Matrix
from labwatt.lab.guard.limits import Range, limits_of
from labwatt.lab.guard.other_units import suspects_by_unit
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.lab.schema import Field
from labwatt.lab.values import LARGEST_NUMBER

# Adding and then subtracting this rounds a float32 to a whole number.
_FLOAT32_ROUNDER = 1.5 * 2**23
# A reading in a history may be this many times above training's highest, or below its lowest,
# and still be taken to share the unit of the patient's other readings.
_STEEPEST_RISE, _STEEPEST_FALL = 3, 2


class ValueStatus(IntEnum):
    """What is to be said of a value. Those after `EXTREME` are not scored."""

    ORDINARY = 0
    EXTREME = 1
    OUT_OF_REACH = 2
    IMPOSSIBLE = 3
    SUSPECT_UNIT = 4
    # In a table these two come only from a packed matrix, since a reader never makes them.
    UNREADABLE = 5
    NO_RESULT_CODE = 6


class _NumbersByColumn:
    """A few special numbers for some of the columns, to be looked for in all at once."""

    def __init__(self, numbers: Mapping[int, Sequence[float]]) -> None:
        """`numbers` has an entry, which may be empty, for every column."""
        # The table is padded with NaN, which equals nothing.
        most = max(map(len, numbers.values()), default=0) or 1
        self._table = np.full((most, len(numbers)), np.nan, np.float32)
        for column, own in numbers.items():
            self._table[: len(own), column] = own
        self.has_any = ~np.isnan(self._table[0])
        self.columns = np.flatnonzero(self.has_any)
        self.firsts = self._table[0, self.columns]
        self._of_columns = self._table[:, np.newaxis, self.columns]

    def found(self, numbers: Floats32, columns: Indices) -> Flags:
        """Returns whether each number is one of its column's."""
        return np.asarray((self._table[:, columns] == numbers).any(axis=0))

    def found_in_rows(self, features: Matrix) -> Flags:
        """Returns the same for whole rows, with a column for each of `self.columns`."""
        return np.asarray((self._of_columns == features[:, self.columns]).any(axis=0))


class ValueCheck:
    """Holds values against their fields' ranges. Several threads may share one.

    It works in float32, in which the ranges were learned.
    """

    def __init__(self, fields: Sequence[Field]) -> None:
        self._fields = fields
        self.limits = [limits_of(field) for field in fields]
        self._possible = _ends([each.possible for each in self.limits])
        self._reach = _ends([each.reach for each in self.limits])
        self._unsuspected = _ends([each.unsuspected for each in self.limits])
        self._usual = _ends([each.usual for each in self.limits])
        # This and the rounder are shaped as a row, so that a lone specimen needs no broadcasting.
        self._ordinary = tuple(_ends([each.ordinary for each in self.limits])[:, np.newaxis])
        self._has_words = np.array([bool(field.words) for field in fields])
        self._is_whole = np.array([bool(each.levels) for each in self.limits])
        self._rounder = (_FLOAT32_ROUNDER * self._is_whole[np.newaxis]).astype(np.float32)
        codes = {column: field.no_result_codes for column, field in enumerate(fields)}
        self._no_result_codes = _NumbersByColumn(codes)
        # Levels that skip numbers, such as 0, 1 and 9, cannot be checked by rounding.
        scattered: dict[int, Sequence[float]] = {}
        for column, limits in enumerate(self.limits):
            levels = limits.levels
            is_scattered = levels and len(levels) <= levels[-1] - levels[0]
            scattered[column] = levels if is_scattered else ()
        self._scattered_levels = _NumbersByColumn(scattered)

    def nearest_ordinary(self, features: Matrix) -> Matrix:
        """Returns a copy of `features` that differs only where a value is missing or unusual.

        Most specimens have no such value, and this finds that out in a few array operations.
        """
        nearest: Matrix = np.fmax(features, self._ordinary[0])
        np.fmin(nearest, self._ordinary[1], out=nearest)
        nearest += self._rounder
        nearest -= self._rounder
        codes, levels = self._no_result_codes, self._scattered_levels
        if len(codes.columns):
            nearest[:, codes.columns] += np.where(codes.found_in_rows(features), np.inf, 0)
        if len(levels.columns):
            nearest[:, levels.columns] = np.where(
                levels.found_in_rows(features), nearest[:, levels.columns], levels.firsts
            )
        return nearest

    def statuses(
        self,
        numbers: Floats32,
        columns: Indices,
        unit_stated: Flags,
    ) -> NDArray[np.int8]:
        """Returns each number's `ValueStatus`, given its field's column. A NaN is ordinary."""

        def outside(ends: Floats32) -> Flags:
            return np.asarray((numbers < ends[0][columns]) | (numbers > ends[1][columns]))

        statuses = np.zeros(len(numbers), np.int8)
        is_fraction = self._is_whole[columns] & (numbers > np.floor(numbers))
        is_no_level = is_fraction.copy()
        levels = self._scattered_levels
        if len(levels.columns):
            is_no_level |= levels.has_any[columns] & ~(
                levels.found(numbers, columns) | np.isnan(numbers)
            )
        impossible = outside(self._possible)
        statuses[outside(self._usual)] = ValueStatus.EXTREME
        statuses[outside(self._reach) | is_no_level] = ValueStatus.OUT_OF_REACH
        statuses[impossible] = ValueStatus.IMPOSSIBLE

        doubtful = outside(self._unsuspected) & ~unit_stated
        for column in set(columns[doubtful].tolist()):
            positions = np.flatnonzero(doubtful & (columns == column))
            for suspects in suspects_by_unit(numbers[positions], self.limits[column]).values():
                statuses[positions[suspects]] = ValueStatus.SUSPECT_UNIT

        unreadable = self._has_words[columns] & (impossible | is_fraction)
        unreadable |= np.abs(numbers) > LARGEST_NUMBER
        statuses[unreadable] = ValueStatus.UNREADABLE
        if len(self._no_result_codes.columns):
            statuses[self._no_result_codes.found(numbers, columns)] = ValueStatus.NO_RESULT_CODE
        return statuses

    def statuses_in_history(
        self,
        numbers: Floats32,
        columns: Indices,
        unit_stated: Flags,
    ) -> NDArray[np.int8]:
        """Returns the statuses of one patient's readings, where some show the unit of others.

        A lactate of 8 after 1.3 and 1.5 is a crisis, and a refusal would hold back its alarm. So a
        reading is taken to be in the unit of the field's ordinary ones, unless it is very far out.
        """
        statuses = self.statuses(numbers, columns, unit_stated)
        suspect = statuses == ValueStatus.SUSPECT_UNIT
        if not suspect.any():
            return statuses
        shows_unit = (statuses == ValueStatus.ORDINARY) & ~unit_stated & (numbers > 0)
        lowest, highest = self._usual[:, columns]
        least, most = self._possible[:, columns]
        is_near = (numbers >= lowest / _STEEPEST_FALL) & (numbers <= highest * _STEEPEST_RISE)
        is_near &= (numbers >= least) & (numbers <= most)
        statuses[suspect & is_near & np.isin(columns, columns[shows_unit])] = ValueStatus.EXTREME
        return statuses

    def refusal(self, status: int, column: int, number: float) -> Refusal:
        """Says why a number with this status is not scored, and what to do about it."""
        explain = {
            ValueStatus.OUT_OF_REACH: self._out_of_reach,
            ValueStatus.IMPOSSIBLE: self._impossible,
            ValueStatus.SUSPECT_UNIT: self._suspect,
            ValueStatus.UNREADABLE: self._unreadable,
            ValueStatus.NO_RESULT_CODE: self._unreadable,
        }[ValueStatus(status)]
        return explain(column, number)

    def _out_of_reach(self, column: int, number: float) -> Refusal:
        field, limits = self._fields[column], self.limits[column]
        if number < self._reach[0, column]:
            schema_line = f"reach_min = {_exactly(number)}"
        else:
            schema_line = f"reach_max = {_exactly(max(number, limits.reach.high))}"
        if limits.levels:
            problem = f"but the model knows only {', '.join(map(str, limits.levels))}"
        else:
            problem = (
                f"too far from training's {_amounts(limits.usual, field)} for the model to judge"
            )
        message = (
            f"{field.name} is {_amount(number, field)}, {problem}: check the value, and if it is "
            "right, assess the specimen without this model."
        )
        return Refusal(RefusalCode.OUT_OF_REACH, field.name, message, schema_line)

    def _impossible(self, column: int, number: float) -> Refusal:
        field, (low, high) = self._fields[column], self.limits[column].possible
        if number < low:
            side, limit, end, stated = "below", low, "min", field.plausible_min
        else:
            side, limit, end, stated = "above", high, "max", field.highest_plausible
        message = (
            f"{field.name} is {_amount(number, field)}, and no value {side} {limit:.4g} is "
            "plausible: correct it, or leave it out if there is no result."
        )
        schema_line = f"{'plausible' if limit == stated else 'reach'}_{end} = {_exactly(number)}"
        return Refusal(RefusalCode.IMPLAUSIBLE_VALUE, field.name, message, schema_line)

    def _suspect(self, column: int, number: float) -> Refusal:
        field, limits = self._fields[column], self.limits[column]
        by_unit = suspects_by_unit(np.array([number], np.float32), limits)
        units = " or ".join(unit for unit, suspects in by_unit.items() if suspects[0])
        fix = "give its unit"
        if not field.unit:
            fix = "give it in the unit of training, or train again with the field's unit stated"
        message = (
            f"{field.name} is {number:g} with no unit, outside training's "
            f"{_amounts(limits.usual, field)}, and may be in {units}: {fix}."
        )
        return Refusal(RefusalCode.SUSPECT_UNIT, field.name, message, "always_in_unit = true")

    def _unreadable(self, column: int, number: float) -> Refusal:
        field = self._fields[column]
        if field.words:
            problem = f"is not a word's index, from 0 to {len(field.words) - 1}"
        elif abs(number) > LARGEST_NUMBER:
            problem = "is too large to be a result"
        else:
            problem = "is a code for no result: pack NaN in its place"
        message = f"{field.name} is '{number:g}', which {problem}."
        return Refusal(RefusalCode.UNREADABLE_VALUE, field.name, message)


def _ends(ranges: Sequence[Range]) -> Floats32:
    """Returns the low ends in one row and the high ends in another."""
    return np.ascontiguousarray(np.array(ranges, np.float32).reshape(-1, 2).T)


def _exactly(number: float) -> str:
    """Returns the shortest text that gives this float32 back."""
    return np.format_float_positional(np.float32(number), trim="-")


def _amount(number: float, field: Field) -> str:
    return f"{number:g} {field.unit}".strip()


def _amounts(span: Range, field: Field) -> str:
    return f"{span.low:.4g} to {span.high:.4g} {field.unit}".strip()
