"""Reads timed observations from a long table, or from a folder or archive with a file per stay."""

import sys
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.files.stays import clock_times
from labwatt.files.stays.layout import Layout, Observation, names_an_id
from labwatt.files.stays.sources import open_sheets
from labwatt.files.times import read_times
from labwatt.lab.names import quoted, split_unit
from labwatt.lab.reader import NamedValue
from labwatt.lab.values import PLAIN_NUMBER, is_date, read_number

_SECONDS_PER_DAY = 86_400


@dataclass(slots=True)
class Stay:
    """One patient's observations, as a request would carry them."""

    id: str
    hours: list[float] = field(default_factory=list)
    values: list[NamedValue] = field(default_factory=list)
    # What its file calls the id, and so what a file of outcomes is likely to.
    id_heading: str = field(default="id", compare=False)


def read_stays(path: Path, options: FileOptions) -> list[Stay]:
    """In the order first met. Where times are dates, a stay begins at its first observation."""
    collector = _Collector()
    for file_name, sheet in open_sheets(path, options):
        collector.add(Layout.of(sheet, options), file_name)
    if not collector.stays:
        raise InputError(f"{path} holds no observations: give a table of id, time, field, value.")
    return collector.finish()


class _Collector:
    def __init__(self) -> None:
        self.stays: dict[str, Stay] = {}
        self._dates: dict[str, list[str]] = {}
        # The same few values come millions of times, and are read and held once.
        self._named_value = cache(_named_value)
        self._names_an_id = cache(names_an_id)
        self._hours_by_style: dict[tuple[str, str], dict[str, float]] = {}
        self._has_column_of_dates = False

    def add(self, layout: Layout, file_name: str) -> None:
        sheet = layout.sheet
        self._has_column_of_dates |= layout.date is not None
        rows = list(layout.observations()) if layout.id is None else None
        own_id = "" if rows is None else self._id_of_file(rows, file_name, sheet.name)
        id_heading = "id" if layout.id is None else sheet.header[layout.id]
        hours_of = self._hours_by_style.setdefault((sheet.header[layout.time], sheet.decimal), {})
        for line, stay_id, time, name, text, unit in rows or layout.observations():
            stay_id = stay_id or own_id
            if not (stay_id and time and name):
                lacking = "id" if not stay_id else "time" if not time else "field"
                raise InputError(f"{sheet.name}, line {line} has no {lacking}: fill it in.")
            if (stay := self.stays.get(stay_id)) is None:
                stay = self.stays[stay_id] = Stay(stay_id, id_heading=id_heading)
            if self._names_an_id(name):
                continue
            if time not in hours_of and not is_date(time):
                hours_of[time] = _hours(layout, time, line)
            if time in hours_of:
                stay.hours.append(hours_of[time])
            else:
                self._dates.setdefault(stay_id, []).append(sys.intern(time))
            stay.values.append(self._named_value(name, text, unit, sheet.decimal))

    def _id_of_file(self, rows: list[Observation], file_name: str, place: str) -> str:
        """Of a file with no id column: the id that it lists as a field, or else its name."""
        ids = {text for *_, name, text, _ in rows if self._names_an_id(name)}
        if len(ids) > 1:
            raise InputError(f"{place} holds several stays but no column 'id': add one.")
        stay_id = "".join(ids) or file_name
        if stay_id in self.stays:
            raise InputError(f"{place} is a second file for one stay: join them, or rename one.")
        self.stays[stay_id] = Stay(stay_id)
        return stay_id

    def finish(self) -> list[Stay]:
        self._refuse_times_of_day()
        # Taken together, the dates can show whether the day or the month comes first.
        dates = list({date: None for dates in self._dates.values() for date in dates})
        seconds = dict(zip(dates, read_times(dates, "time", exact=True), strict=True))
        for stay_id, dates in self._dates.items():
            if self.stays[stay_id].hours:
                raise InputError(
                    f"Stay {quoted(stay_id)} has both dates and times since admission: "
                    "write all its times in one way."
                )
            start = min(map(seconds.__getitem__, dates))
            self.stays[stay_id].hours = [(seconds[date] - start) / 3600 for date in dates]
        if self._has_column_of_dates:
            self._refuse_one_date_for_a_night(seconds)
        return list(self.stays.values())

    def _refuse_times_of_day(self) -> None:
        hours_by_text: dict[str, float] = {}
        for hours_of in self._hours_by_style.values():
            hours_by_text |= hours_of
        if clock_times.are_four_digit_times(hours_by_text):
            raise InputError(
                f"The times, such as {quoted(max(hours_by_text))}, look like times of day: "
                "give each its date, as 2024-01-31 08:15."
            )
        timelines = {
            stay.id: _timeline(stay, clock_times.within_a_day(stay.hours))
            for stay in self.stays.values()
            if stay.id not in self._dates
        }
        fit_a_clock = [timeline.may_be_a_clock for timeline in timelines.values()]
        if not any(fit_a_clock):
            return
        look_like_a_clock = all(fit_a_clock) and any(":" in text for text in hours_by_text)
        if night := clock_times.stay_past_midnight(timelines, look_like_a_clock=look_like_a_clock):
            raise InputError(
                f"The times of stay {quoted(night)} go back, as times of day do after "
                "midnight: give each its date, as 2024-01-31 08:15, or if they are hours "
                "since admission, put the rows in time order."
            )

    def _refuse_one_date_for_a_night(self, seconds: dict[str, float]) -> None:
        """Some charts give a whole night the date on which its shift began."""
        timelines = {}
        for stay_id, dates in self._dates.items():
            days = {seconds[date] // _SECONDS_PER_DAY for date in dates}
            timelines[stay_id] = _timeline(self.stays[stay_id], may_be_a_clock=len(days) == 1)
        if night := clock_times.stay_past_midnight(timelines, look_like_a_clock=False):
            raise InputError(
                f"The times of stay {quoted(night)} pass midnight, but its date stays the same: "
                "correct the dates, or put the rows in time order."
            )


def _timeline(stay: Stay, may_be_a_clock: bool) -> clock_times.Timeline:
    return clock_times.Timeline(stay.hours, [name for name, _, _ in stay.values], may_be_a_clock)


def _hours(layout: Layout, time: str, line: int) -> float:
    try:
        return layout.hours_since_admission(time)
    except ValueError:
        raise InputError(
            f"{layout.sheet.name}, line {line} has the time {quoted(time)}: write hours since "
            "admission, as 36.25 or 36:15, or a date and time, as 2024-01-31 08:15."
        ) from None


def _named_value(heading: str, text: str, unit: str, decimal: str) -> NamedValue:
    """Only the file knows its decimal mark. All else is left for the task's fields to read."""
    name, heading_unit = split_unit(heading)
    unit = unit or heading_unit
    if PLAIN_NUMBER.fullmatch(text) and decimal != ",":
        return name, float(text), unit
    if decimal and ("," in text or "." in text or text.isdecimal()):
        with suppress(ValueError):
            number, written_unit = read_number(text, decimal)
            return name, f"{number!r} {written_unit}" if written_unit else number, unit
    return name, text or None, unit
