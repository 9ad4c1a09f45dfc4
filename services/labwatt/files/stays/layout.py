"""Finds which columns of a table of observations hold the ids, times, fields and values."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from labwatt.core.arrays import Integers
from labwatt.core.dates import hours_in_duration, is_date, is_time_of_day
from labwatt.core.errors import InputError
from labwatt.files.grid import Grid, TextColumn
from labwatt.files.options import FileOptions
from labwatt.files.sheet import Sheet
from labwatt.lab.names import fold, listed, quoted, split_brackets
from labwatt.lab.values import read_number

# These headings are in lower case and without spaces. The likeliest comes first.
_IDS = (
    *("stayid", "icustayid", "encounterid", "admissionid", "hadmid", "visitid", "episodeid"),
    *("stay", "encounter", "admission", "visit", "id", "recordid"),
    *("patientid", "subjectid", "patient"),
)
_FIELDS = ("field", "parameter", "variable", "sign", "test", "code", "item", "name")
_VALUES = ("value", "result")
_UNITS = ("unit", "units", "uom")
_HOURS_PER_UNIT = {"hours": 1, "hour": 1, "hr": 1, "h": 1, "days": 24, "d": 24}
_UNITS_PER_HOUR = {"minutes": 60, "minute": 60, "min": 60, "seconds": 3600, "s": 3600}
TIME_HEADINGS = (
    "time",
    "timestamp",
    "datetime",
    "charttime",
    "hours",
    "hour",
    "minutes",
    "seconds",
)
_NUMBER = re.compile(r"-?[\d.,]*\d(?:[eE][-+]?\d+)?")
_SAMPLE_ROWS = 200


@dataclass(frozen=True)
class WrittenObservations:
    """Some observations as they are written, in the order of the file, column by column."""

    lines: Integers
    # This is None for a table with no column of ids.
    ids: TextColumn | None
    times: TextColumn
    fields: TextColumn
    values: TextColumn
    units: TextColumn


def names_an_id(heading: str) -> bool:
    """Returns whether a heading or a field's name is a usual one for a stay's or patient's id."""
    return _key(heading) in _IDS


@dataclass(frozen=True)
class StayColumns:
    """The position of each part of an observation in a table, or None if it has no such column.

    A long table has a row for each observation. A wide table has a row for each time and a column
    for each field, so its `field` and `value` are None.
    """

    sheet: Sheet
    id: int | None
    time: int
    date: int | None
    field: int | None
    value: int | None
    unit: int | None

    @classmethod
    def of(cls, sheet: Sheet, options: FileOptions) -> "StayColumns":
        """Finds the columns by their headings, unless the options name them."""
        id_, field, value, unit = (_find(sheet, keys) for keys in (_IDS, _FIELDS, _VALUES, _UNITS))
        if options.long:
            id_, field, value, *units = (sheet.column(n) for n in options.long.split(",") if n)
            unit = units[0] if units else unit
        if options.id:
            id_ = sheet.column(options.id)
        time, date = _find(sheet, TIME_HEADINGS), _find(sheet, ["date"])
        if time is None:
            time, date = date, None
        if time is None:
            raise InputError(
                f"{sheet.name} has {listed(sheet.header)}, but no column of times: name one 'time'."
            )
        if value is not None and field is None:
            raise InputError(
                f"{sheet.name} does not say what its values are: name that column 'field'."
            )
        columns = cls(sheet, id_, time, date, None if value is None else field, value, unit)
        if id_ is None and value is not None and (others := columns.other_columns()):
            raise InputError(
                f"{sheet.name} has no column 'id', so its rows may be several patients': "
                f"give --id, or remove {listed(sheet.header[column] for column in others)}."
            )
        columns._check_for_half_a_time()
        return columns

    def may_have_half_a_time(self) -> bool:
        """Returns whether any row may have its day in one column and its hour in another."""
        if self.date is not None or not (others := self.other_columns()):
            return False
        texts: set[str] = set()
        for grid in self.sheet.grids():
            for column in (self.time, *others):
                texts.update(grid.columns[column].texts)
        return any(map(_is_bare_date, texts))

    def _check_for_half_a_time(self) -> None:
        """Days without their hours, or hours without their days, would shuffle the history."""
        if self.date is not None or not (others := self.other_columns()):
            return
        rows = [cells for _, cells in islice(self.sheet.rows(), _SAMPLE_ROWS)]
        halves = {}
        for column in (self.time, *others):
            halves[column] = {_half(row[column]) for row in rows if row[column]}
        for other in others:
            if [halves[self.time], halves[other]] in ([{"date"}, {"time"}], [{"time"}, {"date"}]):
                both = listed(self.sheet.header[column] for column in (self.time, other))
                raise InputError(
                    f"{self.sheet.name} has {both}, which may be the two halves of each time: "
                    f"name them 'date' and 'time', or remove the second."
                )

    def other_columns(self) -> list[int]:
        """Returns the columns that play no fixed part. In a wide table, these are the fields."""
        known = {self.id, self.time, self.date}
        if self.value is not None:
            known |= {self.field, self.value, self.unit}
        return [i for i, heading in enumerate(self.sheet.header) if heading and i not in known]

    def observations_in(self, grid: Grid) -> WrittenObservations:
        """Returns the observations in some of the table's rows."""
        cells = grid.columns
        ids = None if self.id is None else cells[self.id]
        times = cells[self.time]
        if self.date is not None:
            times = cells[self.date].combined(times, _joined)
        if self.field is not None and self.value is not None:
            units = _blank(len(grid)) if self.unit is None else cells[self.unit]
            fields, values = cells[self.field], cells[self.value]
            return WrittenObservations(grid.lines, ids, times, fields, values, units)

        # A wide table's row holds an observation for each of its other columns.
        others = self.other_columns()
        texts: list[str] = []
        codes = np.empty((len(grid), len(others)), np.intp)
        for position, column in enumerate(others):
            codes[:, position] = cells[column].codes.astype(np.intp) + len(texts)
            texts += cells[column].texts
        headings = [self.sheet.header[column] for column in others]
        return WrittenObservations(
            lines=grid.lines.repeat(len(others)),
            ids=None if ids is None else TextColumn(ids.texts, ids.codes.repeat(len(others))),
            times=TextColumn(times.texts, times.codes.repeat(len(others))),
            fields=TextColumn(headings, np.tile(np.arange(len(others)), len(grid))),
            values=TextColumn(texts, codes.ravel()),
            units=_blank(codes.size),
        )

    def hours_since_admission(self, text: str) -> float:
        """Reads `36:15`, or a number in the heading's unit. Raises `ValueError` for all else."""
        if (hours := hours_in_duration(text)) is not None:
            return hours
        if not _NUMBER.fullmatch(text):
            raise ValueError(text)
        name, unit = split_brackets(fold(self.sheet.header[self.time]))
        if unit and unit not in _HOURS_PER_UNIT | _UNITS_PER_HOUR:
            raise InputError(
                f"{self.sheet.name} has its times in {quoted(unit)}: write h, min, s or d."
            )
        number = read_number(text, self.sheet.decimal)[0]
        return number * _HOURS_PER_UNIT.get(unit, 1) / _UNITS_PER_HOUR.get(unit or name, 1)


def _blank(rows: int) -> TextColumn:
    return TextColumn([""], np.zeros(rows, np.intp))


def _joined(date: str, time: str) -> str:
    """Returns the text of one moment, given the cells of a date column and a time column."""
    # A data frame's column of dates holds midnights.
    date = date.removesuffix(" 00:00:00")
    return time if date and time.startswith(date) else f"{date} {time}"


def _half(text: str) -> str:
    if is_time_of_day(text):
        return "time"
    return "date" if _is_bare_date(text) else ""


def _is_bare_date(text: str) -> bool:
    return ":" not in text and is_date(text)


def _key(heading: str) -> str:
    return fold(split_brackets(heading)[0]).replace(" ", "")


def _find(sheet: Sheet, keys: Iterable[str]) -> int | None:
    headings = list(map(_key, sheet.header))
    for key in keys:
        if headings.count(key) > 1:
            raise InputError(f"{sheet.name} has two columns {quoted(key)}: rename one.")
        if key in headings:
            return headings.index(key)
    return None
