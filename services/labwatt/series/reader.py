"""Turns a patient's observations into a history, for training and serving alike."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import repeat

import numpy as np

from labwatt.core.arrays import Flags, Floats, Indices
from labwatt.lab.field_reader import FieldReader, check_lengths
from labwatt.lab.guard.gaps import missing_refusal
from labwatt.lab.guard.values import ValueCheck, ValueStatus
from labwatt.lab.headings import position_named, unit_of_value, unknown_field_refusal
from labwatt.lab.names import fold, listed, quoted, split_unit
from labwatt.lab.reader import NamedValue
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.lab.schema import Field, Schema
from labwatt.lab.values import LARGEST_NUMBER, PLAIN_NUMBER
from labwatt.series.blood_pressure import (
    PARTS,
    is_reversed,
    names_a_pressure,
    part_name,
    split_pressure,
)
from labwatt.series.features import HOURS, Sign
from labwatt.series.history import MAX_HOURS, MAX_OBSERVATIONS, History

_LEFT_OUT = -1
_NOT_PLAIN = -2
# When most readings of a field are impossible, and there are this many, they are not mere slips.
_LEAST_SYSTEMATIC = 3
# Readings from longer than this before admission may say little of the patient at hour 0.
_RECENT_HOURS = 24


@dataclass(frozen=True, slots=True)
class Readings:
    """A patient's observations as numbers in their fields' units, before any is judged."""

    hours: Floats
    columns: Indices
    # This is NaN where an observation has no value.
    numbers: Floats
    unit_stated: Flags
    # The positions of the parts of blood pressures such as `76/124`, which are impossible together.
    reversed_parts: Sequence[int]

    def history(self, left_out: Flags | None = None) -> History:
        """Returns the history of the readings, less any that `left_out` marks."""
        numbers = self.numbers if left_out is None else np.where(left_out, np.nan, self.numbers)
        return History.of(self.hours, self.columns, numbers)


@dataclass(frozen=True, slots=True)
class PatientChart:
    """A history that can be scored, and the names of the fields that its answer must mention."""

    history: History
    missing: list[str]
    extreme: list[str]
    dropped: list[str]


def check_size(observations: int) -> None:
    """Raises `Refusal` for a history with more observations than the limit."""
    if observations > MAX_OBSERVATIONS:
        message = f"The history has over {MAX_OBSERVATIONS:,} observations: send fewer."
        raise Refusal(RefusalCode.TOO_LARGE, "", message)


class HistoryReader:
    """Reads and checks the histories of one task. It is thread-safe, and raises `Refusal`."""

    def __init__(self, schema: Schema, signs: Sequence[Sign] = ()) -> None:
        fields = self._fields = schema.fields
        # A number that stands for no result is read as it is, so that it is left out and named.
        self._readers = [FieldReader(_without_codes(field)) for field in fields]
        self._check = ValueCheck(fields)
        self._by_key = dict.fromkeys(map(fold, schema.left_out), _LEFT_OUT)
        self._by_key |= schema.columns_by_key()
        self._plain_numbers = {f.name: column for column, f in enumerate(fields) if not f.words}
        self._lowest_vital_signs = np.zeros(len(fields))
        for column, limits in enumerate(self._check.limits):
            if limits.recognised and limits.recognised.analyte.is_vital_sign:
                self._lowest_vital_signs[column] = limits.possible.low
        self._names_by_analyte: dict[str, list[str]] = defaultdict(list)
        for field, limits in zip(fields, self._check.limits, strict=True):
            if limits.recognised:
                self._names_by_analyte[limits.recognised.analyte.name].append(field.name)
        self._timed = np.ones(len(fields), bool)
        self._timed[[sign.fields[0] for sign in signs if sign.pace == "fixed"]] = False
        self._charted = np.zeros(len(fields), bool)
        for sign in signs:
            self._charted[list(sign.fields)] |= sign.pace in ("charted", "monitored")

    def read(self, hours: Sequence[float], values: Sequence[NamedValue]) -> PatientChart:
        """Converts the observations and judges them."""
        return self.chart(self.convert(hours, values))

    def convert(self, hours: Sequence[float], values: Sequence[NamedValue]) -> Readings:
        """Finds each value's field, and its number in that field's unit."""
        check_size(len(values))
        return self.convert_columns(hours, *_as_columns(values))

    def convert_columns(
        self,
        hours: Sequence[float],
        names: Sequence[str],
        values: Sequence[float | str | None],
        units: Sequence[str],
    ) -> Readings:
        """Does what `convert` does, given a sequence for each part of the observations."""
        unusual_names = set(names) - self._plain_numbers.keys()
        reversed_parts: list[int] = []
        if pressures := set(filter(self._is_whole_pressure, sorted(unusual_names))):
            named = zip(names, values, units, strict=True)
            hours, parts, reversed_parts = self._with_pressures_split(hours, named, pressures)
            names, values, units = _as_columns(parts)
        times, count = _checked_times(hours), len(names)

        # A number with no unit, under a field's own name, is already what the model takes.
        plain_columns = map(self._plain_numbers.get, names, repeat(_NOT_PLAIN))
        columns = np.fromiter(plain_columns, np.intp, count)
        floats = [value if type(value) is float else math.inf for value in values]
        numbers = np.fromiter(floats, np.float64, count)
        needs_reading = (columns == _NOT_PLAIN) | (np.abs(numbers) > LARGEST_NUMBER)
        if any(units):
            needs_reading |= np.fromiter(map(bool, units), bool, count)

        unit_stated = np.zeros(count, bool)
        if others := np.flatnonzero(needs_reading).tolist():
            # A chart repeats the same few values. A zero keeps its sign, which a cache would lose.
            once = cache(self._convert_one)
            converted = [
                (once if values[at] else self._convert_one)(names[at], values[at], units[at])
                for at in others
            ]
            columns[others], numbers[others], unit_stated[others] = zip(*converted, strict=True)
        # A part whose field training left out has no number.
        reversed_parts = [at for at in reversed_parts if not math.isnan(numbers[at])]
        return Readings(times, columns, numbers, unit_stated, reversed_parts)

    def chart(self, readings: Readings) -> PatientChart:
        """Leaves out the impossible readings, so that a loose lead does not silence an alarm.

        A reading that may be true is never left out, since it may be the one that should raise the
        alarm. If it cannot be scored, the history is refused.
        """
        columns, numbers = readings.columns, readings.numbers.astype(np.float32)
        statuses = self._check.statuses_in_history(numbers, columns, readings.unit_stated)
        impossible = statuses == ValueStatus.IMPOSSIBLE
        left_out = impossible | (statuses == ValueStatus.NO_RESULT_CODE)
        if readings.reversed_parts:
            left_out[list(readings.reversed_parts)] = True
            self._check_reversed(readings, left_out)
        doubtful = np.flatnonzero((statuses > ValueStatus.EXTREME) & ~left_out)
        if doubtful.size:
            first = doubtful[0]
            raise self._check.refusal(statuses[first], columns[first], readings.numbers[first])
        if left_out.any():
            self._check_impossible(readings, impossible)
            self._check_monitor(readings, left_out)

        history = readings.history(left_out)
        present = np.bincount(history.columns, minlength=len(self._fields)) > 0
        if not (present & self._timed).any():
            message = "The history has no timed reading yet: send it again when it has one."
            raise Refusal(RefusalCode.NO_DATA, "", message)
        absent = np.flatnonzero(~present)
        for column in absent:
            if self._fields[column].required:
                raise missing_refusal(self._fields[column])
        extreme, dropped = columns[(statuses == ValueStatus.EXTREME) & ~left_out], columns[left_out]
        extreme_names = self._names(extreme) + ([HOURS] if _starts_early(readings.hours) else [])
        return PatientChart(history, self._names(absent), extreme_names, self._names(dropped))

    def leaves_out(self, name: str) -> bool:
        """Returns whether values of this name are passed over, as training passed them over."""
        return self._column_named(name) == _LEFT_OUT

    def parts_of(self, name: str, value: float | str | None, unit: str) -> list[NamedValue]:
        """Returns a value alone, or a whole blood pressure's parts. A reversed one has none."""
        if not self._is_whole_pressure(name):
            return [(name, value, unit)]
        parts = self._parts(name, value, unit)
        return [] if is_reversed(value) else parts

    def _with_pressures_split(
        self, hours: Sequence[float], values: Iterable[NamedValue], pressures: set[str]
    ) -> tuple[Sequence[float], Sequence[NamedValue], list[int]]:
        """Replaces each blood pressure such as `124/76` by an observation for each of its parts.

        It also returns the positions of the parts of those that are reversed.
        """
        split_hours: list[float] = []
        split_values: list[NamedValue] = []
        reversed_parts: list[int] = []
        for hour, observation in zip(hours, values, strict=True):
            parts = [observation]
            if observation[0] in pressures:
                parts = self._parts(*observation)
                if is_reversed(observation[1]):
                    reversed_parts += range(len(split_values), len(split_values) + len(parts))
            split_hours += [hour] * len(parts)
            split_values += parts
        return split_hours, split_values, reversed_parts

    def _is_whole_pressure(self, heading: str) -> bool:
        check_lengths(heading)
        if position_named(heading, self._by_key) is not None:
            return False
        name = split_unit(heading)[0]
        if fold(part_name(name, PARTS[0])) in self._by_key:
            return True
        return "systolic pressure" in self._names_by_analyte and names_a_pressure(name)

    def _parts(self, heading: str, value: float | str | None, unit: str) -> list[NamedValue]:
        name, heading_unit = split_unit(heading)
        suffix = f" [{heading_unit}]" if heading_unit else ""
        return [
            (self._field_for(name, part, number is not None) + suffix, number, unit)
            for part, number, unit in split_pressure(name, value, unit)
        ]

    def _field_for(self, name: str, part: str, has_value: bool) -> str:
        """Names the field that training made of this part, or else the task's only such field."""
        own = part_name(name, part)
        candidates = self._names_by_analyte.get(f"{part} pressure")
        if fold(own) in self._by_key or not candidates:
            return own
        if len(candidates) > 1 and has_value:
            message = (
                f"The task has no field {quoted(name)}, and its {part} pressure may belong to any "
                f"of {listed(candidates)}: send each pressure under its own field's name."
            )
            raise Refusal(RefusalCode.UNKNOWN_FIELD, name, message)
        return candidates[0]

    def _column_named(self, name: str) -> int | None:
        column = position_named(name, self._by_key)
        # Leaving out `Temp` also leaves out `Temp (°C)`, but says nothing of `Temp (oral)`.
        if column == _LEFT_OUT and not (fold(name) in self._by_key or split_unit(name)[1]):
            return None
        return column

    def _convert_one(
        self, name: str, value: float | str | None, unit: str
    ) -> tuple[int, float, bool]:
        column = self._plain_numbers.get(name)
        if column is None:
            check_lengths(name, unit)
            column = self._column_named(name)
            if column is None:
                raise unknown_field_refusal(name)
            if column != _LEFT_OUT:
                unit = unit_of_value(name, unit, self._fields[column])
        if column == _LEFT_OUT or value is None:
            return 0, math.nan, True
        return column, *self._readers[column].read(value, unit.strip())

    def _check_impossible(self, readings: Readings, impossible: Flags) -> None:
        """Refuses a history whose impossible readings may be more than slips."""
        columns, numbers = readings.columns, readings.numbers
        has_value = ~np.isnan(numbers)
        # Zero and below are what a monitor that is not connected gives, in any unit.
        strays = impossible & (numbers > 0)
        stray_counts = np.bincount(columns[strays], minlength=len(self._fields))
        counts = np.bincount(columns[has_value], minlength=len(self._fields))
        systematic = (2 * stray_counts > counts) & (stray_counts >= _LEAST_SYSTEMATIC)
        for column in np.flatnonzero(systematic):
            field, example = self._fields[column], numbers[strays & (columns == column)][0]
            message = (
                f"Most readings of {field.name}, such as {example:g}, are impossible in "
                f"{field.unit or 'the unit of training'}: give their unit, or convert them."
            )
            raise Refusal(RefusalCode.SUSPECT_UNIT, field.name, message)

        # A vital sign just below its limit is an artefact if another reading follows it. If none
        # does, the patient may be dying, and the answer from before it would say nothing of that.
        for position in np.flatnonzero(strays & (numbers < self._lowest_vital_signs[columns])):
            column, number = columns[position], numbers[position]
            is_later = (readings.hours > readings.hours[position]) & has_value
            if not (is_later & (columns == column)).any():
                name = self._fields[column].name
                message = (
                    f"The latest {name} is {number:g}, too low to be scored: check the patient "
                    "and the monitor, and send a new reading."
                )
                raise Refusal(RefusalCode.IMPLAUSIBLE_VALUE, name, message)

    def _check_reversed(self, readings: Readings, left_out: Flags) -> None:
        """Refuses a history that ends with a reversed pressure, which may hide a true one."""
        parts, hours = list(readings.reversed_parts), readings.hours
        is_same_pressure = np.isin(readings.columns, readings.columns[parts])
        is_sound = is_same_pressure & ~left_out & ~np.isnan(readings.numbers)
        if not (hours[is_sound] >= hours[parts].max()).any():
            message = (
                "The latest blood pressure has its systolic part below its diastolic, which is "
                "impossible: correct it, as in 124/76, or send a new reading."
            )
            name = self._fields[readings.columns[parts[0]]].name
            raise Refusal(RefusalCode.IMPLAUSIBLE_VALUE, name, message)

    def _check_monitor(self, readings: Readings, left_out: Flags) -> None:
        has_value = ~np.isnan(readings.numbers)
        charted = self._charted[readings.columns] & (readings.hours > 0) & has_value
        if charted.any() and left_out[charted].all():
            message = "Every reading of the charted signs is impossible: check the monitor."
            raise Refusal(RefusalCode.NO_DATA, "", message)

    def _names(self, columns: Indices) -> list[str]:
        return [self._fields[column].name for column in sorted(set(columns.tolist()))]


def _as_columns(
    values: Sequence[NamedValue],
) -> tuple[Sequence[str], Sequence[float | str | None], Sequence[str]]:
    names, contents, units = zip(*values, strict=True) if values else ((), (), ())
    return names, contents, units


def _without_codes(field: Field) -> Field:
    if not field.no_result_codes:
        return field
    words = tuple(text for text in field.missing if not PLAIN_NUMBER.fullmatch(text))
    return field.model_copy(update={"missing": words})


def _starts_early(hours: Floats) -> bool:
    """Returns whether a history begins long before admission, or has nothing from after it."""
    earliest = hours.min(initial=0)
    return bool(earliest < -_RECENT_HOURS or (earliest < 0 and hours.max() <= 0))


def _checked_times(hours: Sequence[float]) -> Floats:
    times = np.fromiter(hours, np.float64, len(hours))
    earliest, latest = times.min(initial=0), times.max(initial=0)
    if not earliest >= -MAX_HOURS:
        message = f"An observation is at {earliest:g} hours: count from 0 at admission."
        raise Refusal(RefusalCode.UNREADABLE_VALUE, "", message)
    if earliest < -_RECENT_HOURS and latest == 0:
        message = (
            f"The history begins at {earliest:g} hours and has nothing after admission, as if its "
            "times were counted back from its end: count from 0 at admission."
        )
        raise Refusal(RefusalCode.UNREADABLE_VALUE, "", message)
    if latest > MAX_HOURS:
        message = (
            f"The history runs to {latest:,.0f} hours, and the limit is {MAX_HOURS:,}: "
            "check that its times are hours since admission, and not dates stored as numbers."
        )
        raise Refusal(RefusalCode.TOO_LARGE, "", message)
    return times
