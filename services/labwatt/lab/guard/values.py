"""Judges values one at a time: possible, in a known unit, and within reach of training."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from labwatt.lab.guard.limits import Range, limits_of
from labwatt.lab.guard.other_units import suspects_by_unit
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.lab.schema import Field
from labwatt.lab.values import LARGEST_NUMBER, numbers_among

# Adding and then subtracting this rounds a float32 to a whole number.
_FLOAT32_ROUNDER = 1.5 * 2**23
# As a multiple of the highest value in training.
_STEEPEST_RISE = 3


class ValueStatus(IntEnum):
    """What is to be said of a value. Those after `EXTREME` are not scored."""

    ORDINARY = 0
    EXTREME = 1
    OUT_OF_REACH = 2
    IMPOSSIBLE = 3
    SUSPECT_UNIT = 4
    # Only a packed matrix can hold such a number: the readers of text and names never make one.
    UNREADABLE = 5


class ValueCheck:
    """Works in float32, in which the ranges were learned. Thread-safe."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self._fields = fields
        self.limits = [limits_of(field) for field in fields]
        self._possible = _ends([each.possible for each in self.limits])
        self._reach = _ends([each.reach for each in self.limits])
        self._unsuspected = _ends([each.unsuspected for each in self.limits])
        self._usual = _ends([each.usual for each in self.limits])
        self._ordinary = _ends([each.ordinary for each in self.limits])
        self._has_words = np.array([bool(field.words) for field in fields])
        self._is_whole = np.array([each.whole_numbers for each in self.limits])
        self._rounder = (_FLOAT32_ROUNDER * self._is_whole).astype(np.float32)
        self._no_result_codes = {
            column: np.array(sorted(codes), np.float32)
            for column, field in enumerate(fields)
            if not field.words and (codes := numbers_among(field.missing))
        }

    def nearest_ordinary(self, features: NDArray[np.float32]) -> NDArray[np.float32]:
        """A matrix that differs from `features` only where a value is missing or needs judging.

        Most specimens have no such value, and this finds that out in a few array operations.
        """
        nearest: NDArray[np.float32] = np.fmin(
            np.fmax(features, self._ordinary[0]), self._ordinary[1]
        )
        nearest += self._rounder
        nearest -= self._rounder
        for column, codes in self._no_result_codes.items():
            nearest[np.isin(features[:, column], codes), column] = np.inf
        return nearest

    def statuses(
        self,
        numbers: NDArray[np.float32],
        columns: NDArray[np.intp],
        unit_stated: NDArray[np.bool_],
    ) -> NDArray[np.int8]:
        """The `ValueStatus` on each number, given its field's column. A NaN is ordinary."""

        def outside(ends: NDArray[np.float32]) -> NDArray[np.bool_]:
            return np.asarray((numbers < ends[0][columns]) | (numbers > ends[1][columns]))

        statuses = np.zeros(len(numbers), np.int8)
        is_fraction = self._is_whole[columns] & (numbers > np.floor(numbers))
        impossible = outside(self._possible)
        statuses[outside(self._usual)] = ValueStatus.EXTREME
        statuses[outside(self._reach) | is_fraction] = ValueStatus.OUT_OF_REACH
        statuses[impossible] = ValueStatus.IMPOSSIBLE

        doubtful = outside(self._unsuspected) & ~unit_stated
        for column in set(columns[doubtful].tolist()):
            positions = np.flatnonzero(doubtful & (columns == column))
            for suspects in suspects_by_unit(numbers[positions], self.limits[column]).values():
                statuses[positions[suspects]] = ValueStatus.SUSPECT_UNIT

        unreadable = self._has_words[columns] & (impossible | is_fraction)
        unreadable |= np.abs(numbers) > LARGEST_NUMBER
        for column, codes in self._no_result_codes.items():
            unreadable |= (columns == column) & np.isin(numbers, codes)
        statuses[unreadable] = ValueStatus.UNREADABLE
        return statuses

    def statuses_in_history(
        self,
        numbers: NDArray[np.float32],
        columns: NDArray[np.intp],
        unit_stated: NDArray[np.bool_],
    ) -> NDArray[np.int8]:
        """Like `statuses`, for one patient's readings, where some show the unit of the others.

        A lactate of 8 after 1.3 and 1.5 is a crisis, and a refusal would hold back its alarm. So a
        rise is taken to be in the unit of the field's ordinary readings, unless it is very steep.
        """
        statuses = self.statuses(numbers, columns, unit_stated)
        if not (suspect := statuses == ValueStatus.SUSPECT_UNIT).any():
            return statuses
        shows_unit = (statuses == ValueStatus.ORDINARY) & ~unit_stated & (numbers > 0)
        highest = self._usual[1][columns]
        is_rise = (numbers > highest) & (numbers <= _STEEPEST_RISE * highest)
        is_rise &= numbers <= self._possible[1][columns]
        statuses[suspect & is_rise & np.isin(columns, columns[shows_unit])] = ValueStatus.EXTREME
        return statuses

    def refusal(self, status: int, column: int, number: float) -> Refusal:
        """Says why a number with this status is not scored, and what to do about it."""
        explain = {
            ValueStatus.OUT_OF_REACH: self._out_of_reach,
            ValueStatus.IMPOSSIBLE: self._impossible,
            ValueStatus.SUSPECT_UNIT: self._suspect,
            ValueStatus.UNREADABLE: self._unreadable,
        }[ValueStatus(status)]
        return explain(column, number)

    def _out_of_reach(self, column: int, number: float) -> Refusal:
        field, limits = self._fields[column], self.limits[column]
        if number < self._reach[0, column]:
            schema_line = f"reach_min = {_exactly(number)}"
        else:
            schema_line = f"reach_max = {_exactly(max(number, limits.reach.high))}"
        if limits.whole_numbers:
            problem = f"but training had only the codes {_amounts(limits.reach, field)}"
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
            side, limit, key, stated = "below", low, "plausible_min", field.plausible_min
        else:
            side, limit, key, stated = "above", high, "plausible_max", field.plausible_max
        message = (
            f"{field.name} is {_amount(number, field)}, and no value {side} {limit:.4g} is "
            "plausible: correct it, or leave it out if there is no result."
        )
        schema_line = f"{key} = {_exactly(number)}" if limit == stated else 'analyte = "none"'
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


def _ends(ranges: Sequence[Range]) -> NDArray[np.float32]:
    """The low ends in one row and the high ends in another."""
    return np.ascontiguousarray(np.array(ranges, np.float32).reshape(-1, 2).T)


def _exactly(number: float) -> str:
    """The shortest text that gives this float32 back."""
    return np.format_float_positional(np.float32(number), trim="-")


def _amount(number: float, field: Field) -> str:
    return f"{number:g} {field.unit}".strip()


def _amounts(span: Range, field: Field) -> str:
    return f"{span.low:.4g} to {span.high:.4g} {field.unit}".strip()
