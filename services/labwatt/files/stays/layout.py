"""Which columns of a table of observations hold what, and how its times are written."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.files.sheet import Sheet
from labwatt.lab.names import fold, listed, quoted, split_brackets
from labwatt.lab.values import is_date, read_number

# Headings in lower case and without spaces, the likeliest first.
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
_TIMES = ("time", "timestamp", "datetime", "charttime", "hours", "hour", "minutes", "seconds")
# As PhysioNet writes it, and as a spreadsheet's durations are read.
_ELAPSED = re.compile(r"(?:(\d{1,4}) days?, )?(\d{1,5}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_CLOCK = re.compile(r"(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d)?(?: ?[AaPp][Mm])?")
_SAMPLE_ROWS = 200

# The line, and the id, time, field, value and unit as written.
Observation = tuple[int, str, str, str, str, str]


def names_an_id(heading: str) -> bool:
    return _key(heading) in _IDS


@dataclass(frozen=True)
class Layout:
    """A row per observation, or without `field` a row per time and a column per field."""

    sheet: Sheet
    id: int | None
    time: int
    date: int | None
    field: int | None
    value: int | None
    unit: int | None

    @classmethod
    def of(cls, sheet: Sheet, options: FileOptions) -> "Layout":
        id_, field, value, unit = (_find(sheet, keys) for keys in (_IDS, _FIELDS, _VALUES, _UNITS))
        if options.long:
            id_, field, value, *units = (sheet.column(n) for n in options.long.split(",") if n)
            unit = units[0] if units else unit
        if options.id:
            id_ = sheet.column(options.id)
        time, date = _find(sheet, _TIMES), _find(sheet, ["date"])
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
        layout = cls(sheet, id_, time, date, None if value is None else field, value, unit)
        if id_ is None and value is not None and (others := layout.other_columns()):
            raise InputError(
                f"{sheet.name} has no column 'id', so its rows may be several patients': "
                f"give --id, or remove {listed(sheet.header[column] for column in others)}."
            )
        layout._check_for_half_a_time()
        return layout

    def _check_for_half_a_time(self) -> None:
        """Days without their hours, or hours without their days, would shuffle the history."""
        if self.date is not None or not (others := self.other_columns()):
            return
        rows = [cells for _, cells in islice(self.sheet.rows(), _SAMPLE_ROWS)]
        halves = {i: {_half(row[i]) for row in rows if row[i]} for i in (self.time, *others)}
        for other in others:
            if [halves[self.time], halves[other]] in ([{"date"}, {"time"}], [{"time"}, {"date"}]):
                both = listed(self.sheet.header[column] for column in (self.time, other))
                raise InputError(
                    f"{self.sheet.name} has {both}, which may be the two halves of each time: "
                    f"name them 'date' and 'time', or remove the second."
                )

    def other_columns(self) -> list[int]:
        known = {self.id, self.time, self.date}
        if self.value is not None:
            known |= {self.field, self.value, self.unit}
        return [i for i, heading in enumerate(self.sheet.header) if heading and i not in known]

    def observations(self) -> Iterator[Observation]:
        header, others = self.sheet.header, self.other_columns()
        for line, cells in self.sheet.rows():
            stay = "" if self.id is None else cells[self.id]
            time = cells[self.time]
            if self.date is not None:
                time = f"{cells[self.date]} {time}"
            if self.field is None or self.value is None:
                for column in others:
                    yield line, stay, time, header[column], cells[column], ""
            else:
                unit = "" if self.unit is None else cells[self.unit]
                yield line, stay, time, cells[self.field], cells[self.value], unit

    def hours_since_admission(self, text: str) -> float:
        """Of `36:15`, or of a number in the heading's unit. Raises `ValueError`."""
        if elapsed := _ELAPSED.fullmatch(text):
            days, hours, minutes, seconds = (float(part or 0) for part in elapsed.groups())
            return 24 * days + hours + (minutes * 60 + seconds) / 3600
        if not re.fullmatch(r"-?[\d.,]*\d(?:[eE][-+]?\d+)?", text):
            raise ValueError(text)
        name, unit = split_brackets(fold(self.sheet.header[self.time]))
        if unit and unit not in _HOURS_PER_UNIT | _UNITS_PER_HOUR:
            raise InputError(
                f"{self.sheet.name} has its times in {quoted(unit)}: write h, min, s or d."
            )
        number = read_number(text, self.sheet.decimal)[0]
        return number * _HOURS_PER_UNIT.get(unit, 1) / _UNITS_PER_HOUR.get(unit or name, 1)


def _half(text: str) -> str:
    if _CLOCK.fullmatch(text):
        return "time"
    return "date" if is_date(text) and ":" not in text else ""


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
