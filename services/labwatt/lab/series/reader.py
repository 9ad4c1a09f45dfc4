"""Turns a patient's observations into a history, for training and serving alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from labwatt.lab.field_reader import FieldReader
from labwatt.lab.names import fold, quoted
from labwatt.lab.reader import NamedValue
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.lab.schema import Schema
from labwatt.lab.series import vitals
from labwatt.lab.series.features import Sign
from labwatt.lab.series.history import MAX_HOURS, MAX_OBSERVATIONS, Floats, History, Indices
from labwatt.lab.values import LARGEST_NUMBER

_LEFT_OUT = -1
# So many impossible readings of one field, when they are most of its readings, are no slip.
_LEAST_SYSTEMATIC = 3


@dataclass(frozen=True, slots=True)
class Chart:
    """A history, and the names of the fields that its reader should be told about."""

    history: History
    missing: list[str]
    extreme: list[str]
    dropped: list[str]


def check_size(observations: int) -> None:
    if observations > MAX_OBSERVATIONS:
        message = (
            f"The history has {observations:,} observations: send at most {MAX_OBSERVATIONS:,}."
        )
        raise Refusal(RefusalCode.TOO_LARGE, "", message)


class HistoryReader:
    """Thread-safe."""

    def __init__(self, schema: Schema, signs: Sequence[Sign] = ()) -> None:
        fields = self._fields = schema.fields
        self._readers = [FieldReader(field) for field in fields]
        self._by_key = dict.fromkeys(map(fold, schema.left_out), _LEFT_OUT)
        self._by_key |= schema.columns_by_key()
        self._numbers = {field.name: i for i, field in enumerate(fields) if not field.words}
        self._timed = np.ones(len(fields), bool)
        self._timed[[sign.fields[0] for sign in signs if sign.pace == "fixed"]] = False
        self._charted = np.zeros(len(fields), bool)
        for sign in signs:
            self._charted[list(sign.fields)] |= sign.pace in ("charted", "monitored")
        self._lowest = np.array([_limit(field.plausible_min, -math.inf) for field in fields])
        self._highest = np.array([_limit(field.plausible_max, math.inf) for field in fields])
        self._ordinary = np.array([reader.ordinary for reader in self._readers]).T

    def read(self, hours: Sequence[float], values: Sequence[NamedValue]) -> Chart:
        """Raises `Refusal`. One impossible reading is dropped: it must not silence an alarm."""
        check_size(len(values))
        times = _checked_times(hours)
        columns, numbers, unit_certain = self.convert(values)
        # As float32, in which the ranges were learned.
        low, high, rounded = *self._ordinary[:, columns], numbers.astype(np.float32)
        unusual = (rounded < low) | (rounded > high)
        impossible = (numbers < self._lowest[columns]) | (numbers > self._highest[columns])
        for column in np.unique(columns[unusual & ~unit_certain]).tolist():
            own = (columns == column) & ~np.isnan(numbers)
            bare = own & unusual & ~unit_certain
            self._check_unit(column, numbers[bare], int(own.sum()))
            impossible[bare] |= [bool(self._readers[column].suspect(n)) for n in numbers[bare]]

        history = History.of(times, columns, np.where(impossible, np.nan, numbers))
        present = np.bincount(history.columns, minlength=len(self._fields)) > 0
        if not (present & self._timed).any():
            raise Refusal(RefusalCode.NO_DATA, "", "The history has no timed reading yet.")
        charted = self._charted[columns] & (times > 0) & ~np.isnan(numbers)
        if charted.any() and impossible[charted].all():
            message = "Every reading of the charted signs is impossible: check the monitor."
            raise Refusal(RefusalCode.NO_DATA, "", message)
        absent = np.flatnonzero(~present)
        for column in absent:
            if self._fields[column].required:
                raise self._readers[column].missing_refusal()
        extreme, dropped = columns[unusual & ~impossible], columns[impossible]
        return Chart(history, self._names(absent), self._names(extreme), self._names(dropped))

    def convert(self, values: Sequence[NamedValue]) -> tuple[Indices, Floats, NDArray[np.bool_]]:
        """Each value's field, its number in that field's unit, and whether the unit is certain."""
        columns, numbers, certain = [], [], np.zeros(len(values), bool)
        for position, (name, value, unit) in enumerate(values):
            column = self._numbers.get(name)
            if column is None or unit or type(value) is not float or abs(value) > LARGEST_NUMBER:
                column, value, certain[position] = self._convert_one(name, value, unit)
            columns.append(column)
            numbers.append(value)
        return np.array(columns, np.intp), np.array(numbers, np.float64), certain

    def _convert_one(
        self, name: str, value: float | str | None, unit: str
    ) -> tuple[int, float, bool]:
        column = self._numbers.get(name)
        if column is None and (column := self._by_key.get(fold(name))) is None:
            raise Refusal(RefusalCode.UNKNOWN_FIELD, name, f"The task has no field {quoted(name)}.")
        if column == _LEFT_OUT or value is None:
            return 0, math.nan, True
        return column, *self._readers[column].read(value, unit.strip())

    def _check_unit(self, column: int, unusual: Floats, readings: int) -> None:
        """Refuses a field of which most readings look as if they were in another unit."""
        field, reader = self._fields[column], self._readers[column]
        if 2 * len(unusual) <= readings:
            return
        suspicions = [refusal for refusal in map(reader.suspect, unusual.tolist()) if refusal]
        if 2 * len(suspicions) > readings:
            raise suspicions[0]
        # Zero and below are what a monitor that is not connected gives, in any unit.
        beyond = (unusual < self._lowest[column]) | (unusual > self._highest[column])
        strays = unusual[beyond & (unusual > 0)]
        vital = vitals.recognise(field.name)
        on_a_scale = vital and any(
            ((strays >= scale.low) & (strays <= scale.high)).all() for scale in vital.scales
        )
        if 2 * len(strays) > readings and (on_a_scale or len(strays) >= _LEAST_SYSTEMATIC):
            message = (
                f"Most readings of {field.name}, such as {strays[0]:g}, are impossible in "
                f"{field.unit or 'the unit of training'}: give their unit, or convert them."
            )
            raise Refusal(RefusalCode.SUSPECT_UNIT, field.name, message)

    def _names(self, columns: Indices) -> list[str]:
        return [self._fields[column].name for column in np.unique(columns).tolist()]


def _limit(limit: float | None, otherwise: float) -> float:
    return otherwise if limit is None else limit


def _checked_times(hours: Sequence[float]) -> Floats:
    times = np.array(hours, np.float64)
    if len(wrong := times[~(times >= 0)]):
        message = f"An observation is at {wrong[0]:g} hours: count from 0 at admission."
        raise Refusal(RefusalCode.UNREADABLE_VALUE, "", message)
    if (last := times.max(initial=0)) > MAX_HOURS:
        message = (
            f"The history runs to {last:,.0f} hours, and the limit is {MAX_HOURS:,}: "
            "check that its times are hours since admission."
        )
        raise Refusal(RefusalCode.TOO_LARGE, "", message)
    return times
