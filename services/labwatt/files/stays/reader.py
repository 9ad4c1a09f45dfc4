"""Reads timed observations from a table, or from a folder or archive with a file for each stay."""

import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import chain

from labwatt.core.dates import is_date
from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.files.source import TableSource
from labwatt.files.stays import clock_times
from labwatt.files.stays.layout import StayColumns, WrittenObservation, names_an_id
from labwatt.files.stays.sources import open_sheets
from labwatt.files.times import Moments, read_dates
from labwatt.lab.names import quoted, split_unit
from labwatt.lab.reader import NamedValue
from labwatt.lab.values import PLAIN_NUMBER, read_number
from labwatt.series.history import MAX_OBSERVATIONS

# A stay with this many observations is refused, so holding any more would only waste memory.
_TOO_MANY = MAX_OBSERVATIONS + 1
# A folder may have thousands of files that all end with the same remark.
_MOST_NOTICES = 10


@dataclass(slots=True)
class Stay:
    """One patient's observations, as a request would carry them."""

    id: str
    hours: list[float] = field(default_factory=list)
    values: list[NamedValue] = field(default_factory=list)
    # The file of outcomes is likely to have its ids under the same heading.
    id_heading: str = field(default="id", compare=False)


def read_stays(
    source: TableSource, options: FileOptions, notify: Callable[[str], None] = lambda notice: None
) -> list[Stay]:
    """Returns the stays in the order in which they first appear.

    Where the times are dates, a stay begins at its first observation. A stay with more
    observations than a history may have is cut just past that limit, so it is still refused.
    `notify` is told of any lines or sheets that were passed over.
    """
    notices: list[str] = []
    collector = _Collector()
    for file_name, sheet in open_sheets(source, options):
        collector.add(StayColumns.of(sheet, options), file_name)
        notices += sheet.notices
    for notice in notices[:_MOST_NOTICES]:
        notify(notice)
    if len(notices) > _MOST_NOTICES:
        notify(f"{len(notices) - _MOST_NOTICES:,} more notices like these are not shown.")
    if not collector.stays:
        raise InputError(f"{source} holds no observations: give a table of id, time, field, value.")
    return collector.finish()


class _Collector:
    """Sorts the observations of one or more tables into stays."""

    def __init__(self) -> None:
        self.stays: dict[str, Stay] = {}
        # Dates stay text until all are known, since together they show whether the day comes first.
        self._dates_by_stay: dict[str, list[str]] = {}
        # The same few texts come millions of times, so each is read and held once.
        self._named_value = cache(_named_value)
        self._names_an_id = cache(names_an_id)
        self._is_date = cache(is_date)
        # What a time means depends on its column's heading and its file's decimal mark.
        self._hours_by_style: dict[tuple[str, str], dict[str, float]] = {}
        self._has_column_of_dates = False
        self._time_heading = "time"

    def add(self, columns: StayColumns, file_name: str) -> None:
        """Adds a table's observations. A table with no id column is one stay."""
        sheet = columns.sheet
        self._has_column_of_dates |= columns.date is not None
        self._time_heading = sheet.header[columns.time]
        observations: Iterable[WrittenObservation] = columns.observations()
        if columns.id is None:
            observations = self._of_one_stay(observations)
            own_id, id_heading = self._add_stay_of_file(observations, file_name, sheet.name), "id"
        else:
            own_id, id_heading = "", sheet.header[columns.id]

        hours_of = self._hours_by_style.setdefault((self._time_heading, sheet.decimal), {})
        for line, stay_id, time, name, text, unit in observations:
            stay_id = stay_id or own_id
            if not (stay_id and time and name):
                lacking = "id" if not stay_id else "time" if not time else "field"
                raise InputError(f"{sheet.name}, line {line} has no {lacking}: fill it in.")
            if (stay := self.stays.get(stay_id)) is None:
                stay = self.stays[stay_id] = Stay(stay_id, id_heading=id_heading)
            if self._names_an_id(name) or len(stay.values) == _TOO_MANY:
                continue
            if time not in hours_of and not self._is_date(time):
                hours_of[time] = _hours(columns, time, line)
            if time in hours_of:
                stay.hours.append(hours_of[time])
            else:
                self._dates_by_stay.setdefault(stay_id, []).append(sys.intern(time))
            stay.values.append(self._named_value(name, text, unit, sheet.decimal))

    def _of_one_stay(self, observations: Iterable[WrittenObservation]) -> list[WrittenObservation]:
        """Reads a file that is one stay, but no further than it takes to refuse that stay."""
        kept, ids = [], set()
        for observation in observations:
            *_, name, text, _ = observation
            if self._names_an_id(name):
                if text in ids:
                    continue
                ids.add(text)
            kept.append(observation)
            if len(kept) - len(ids) == _TOO_MANY or len(ids) == _TOO_MANY:
                break
        return kept

    def _add_stay_of_file(
        self, observations: Iterable[WrittenObservation], file_name: str, place: str
    ) -> str:
        """Returns the stay's id: the one that the file lists as a field, or else its name."""
        ids = {text for *_, name, text, _ in observations if self._names_an_id(name)}
        if len(ids) > 1:
            raise InputError(f"{place} holds several stays but no column 'id': add one.")
        stay_id = "".join(ids) or file_name
        if stay_id in self.stays:
            raise InputError(f"{place} is a second file for one stay: join them, or rename one.")
        self.stays[stay_id] = Stay(stay_id)
        return stay_id

    def finish(self) -> list[Stay]:
        """Turns the dates into hours, refuses bare times of day, and returns the stays."""
        self._refuse_times_of_day()
        dates = chain.from_iterable(self._dates_by_stay.values())
        moments = read_dates(dates, self._time_heading, self._hours_by_stay)
        for stay_id, hours in self._hours_by_stay(moments).items():
            if self.stays[stay_id].hours:
                raise InputError(
                    f"Stay {quoted(stay_id)} has both dates and times since admission: "
                    "write all its times in one way."
                )
            self.stays[stay_id].hours = hours
        if self._has_column_of_dates:
            self._refuse_one_date_for_a_night(moments)
        return list(self.stays.values())

    def _hours_by_stay(self, moments: Moments) -> dict[str, list[float]]:
        """Returns the hours from each dated stay's first observation to each of the others."""
        hours_by_stay = {}
        for stay_id, dates in self._dates_by_stay.items():
            own = {date: moments[date] for date in dates}
            if len({moment.tzinfo is None for moment in own.values()}) > 1:
                raise InputError(
                    f"Only some times of stay {quoted(stay_id)} have a time zone: "
                    "write all its times in one way."
                )
            start = min(own.values())
            hours_of = {date: (own[date] - start).total_seconds() / 3600 for date in own}
            hours_by_stay[stay_id] = [hours_of[date] for date in dates]
        return hours_by_stay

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
            if stay.id not in self._dates_by_stay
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

    def _refuse_one_date_for_a_night(self, moments: Moments) -> None:
        """Some charts give a whole night the date on which its shift began."""
        timelines = {}
        for stay_id, dates in self._dates_by_stay.items():
            days = {moments[date].date() for date in dates}
            timelines[stay_id] = _timeline(self.stays[stay_id], may_be_a_clock=len(days) == 1)
        if night := clock_times.stay_past_midnight(timelines, look_like_a_clock=False):
            raise InputError(
                f"The times of stay {quoted(night)} pass midnight, but its date stays the same: "
                "correct the dates, or put the rows in time order."
            )


def _timeline(stay: Stay, may_be_a_clock: bool) -> clock_times.Timeline:
    return clock_times.Timeline(stay.hours, [name for name, _, _ in stay.values], may_be_a_clock)


def _hours(columns: StayColumns, time: str, line: int) -> float:
    try:
        return columns.hours_since_admission(time)
    except ValueError:
        raise InputError(
            f"{columns.sheet.name}, line {line} has the time {quoted(time)}: write hours since "
            "admission, as 36.25 or 36:15, or a date and time, as 2024-01-31 08:15."
        ) from None


def _named_value(heading: str, text: str, unit: str, decimal: str) -> NamedValue:
    """Applies the file's decimal mark, which a server cannot know, and leaves the rest as text."""
    name, heading_unit = split_unit(heading)
    unit = unit or heading_unit
    if PLAIN_NUMBER.fullmatch(text) and decimal != ",":
        return name, float(text), unit
    if decimal and ("," in text or "." in text or text.isdecimal()):
        with suppress(ValueError):
            number, written_unit = read_number(text, decimal)
            return name, f"{number!r} {written_unit}" if written_unit else number, unit
    return name, text or None, unit
