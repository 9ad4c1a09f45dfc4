"""Reads timed observations from a table, or from a folder or archive with a file for each stay."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, groupby
from operator import attrgetter, itemgetter

import numpy as np

from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.files.source import TableSource
from labwatt.files.stays import clock_times
from labwatt.files.stays.joined import join, runs_of_one_header
from labwatt.files.stays.layout import StayColumns
from labwatt.files.stays.observations import ObservationReader, StayPart
from labwatt.files.stays.sources import StayTable, find_tables
from labwatt.files.times import Moments, read_dates
from labwatt.lab.names import quoted
from labwatt.lab.reader import NamedValue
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
    collector = _Collector(options)
    for run in runs_of_one_header(find_tables(source, options)):
        if not collector.add_together(run):
            for table in run:
                notices += collector.add(table)
    for notice in notices[:_MOST_NOTICES]:
        notify(notice)
    if len(notices) > _MOST_NOTICES:
        notify(f"{len(notices) - _MOST_NOTICES:,} more notices like these are not shown.")
    if not collector.stays:
        raise InputError(f"{source} holds no observations: give a table of id, time, field, value.")
    return collector.finish()


class _Collector:
    """Sorts the observations of one or more tables into stays."""

    def __init__(self, options: FileOptions) -> None:
        self.stays: dict[str, Stay] = {}
        self._options = options
        self._reader = ObservationReader()
        # Dates stay text until all are known, since together they show whether the day comes first.
        self._dates_by_stay: dict[str, list[str]] = {}
        self._has_column_of_dates = False
        self._time_heading = "time"

    def add(self, table: StayTable) -> list[str]:
        """Adds a table's observations, and returns its notices."""
        columns = StayColumns.of(table.open(self._options), self._options)
        self._add(self._reader.parts(columns, np.zeros(1, np.intp)), columns, [table])
        return columns.sheet.notices

    def add_together(self, run: Sequence[StayTable]) -> bool:
        """Adds several files as one table. Returns False, and adds nothing, if it cannot."""
        parts = None
        # The files are then read one by one, so that the error names its own file and line.
        with suppress(InputError):
            if len(run) > 1 and (joined := join(run, self._options)):
                columns = StayColumns.of(joined.sheet, self._options)
                # Only a table's first rows are checked for this, so each file needs its own check.
                if not columns.may_have_half_a_time():
                    parts = list(self._reader.parts(columns, joined.first_lines))
        if not parts:
            return False
        self._add(parts, columns, run)
        return True

    def _add(
        self, parts: Iterable[StayPart], columns: StayColumns, tables: Sequence[StayTable]
    ) -> None:
        header = columns.sheet.header
        self._has_column_of_dates |= columns.date is not None
        self._time_heading = header[columns.time]
        if columns.id is not None:
            for part in parts:
                stay_id = str(part.owner)
                if stay_id not in self.stays:
                    self.stays[stay_id] = Stay(stay_id, id_heading=header[columns.id])
                self._extend(self.stays[stay_id], part)
        elif len(tables) == 1:
            self._add_stay_of_file(parts, tables[0])
        else:
            for position, own_parts in groupby(parts, attrgetter("owner")):
                self._add_stay_of_file(own_parts, tables[position])

    def _add_stay_of_file(self, parts: Iterable[StayPart], table: StayTable) -> None:
        """Adds a file that is one stay, under the id that it lists as a field, or else its name."""
        kept, ids, count = [], set(), 0
        for part in parts:
            kept.append(part)
            ids |= part.listed_ids
            if len(ids) > 1:
                raise InputError(f"{table.name} holds several stays but no column 'id': add one.")
            count += len(part.values)
            if count >= _TOO_MANY:
                break
        stay_id = "".join(ids) or table.stem
        if stay_id in self.stays:
            raise InputError(
                f"{table.name} is a second file for one stay: join them, or rename one."
            )
        stay = self.stays[stay_id] = Stay(stay_id)
        for part in kept:
            self._extend(stay, part)

    def _extend(self, stay: Stay, part: StayPart) -> None:
        room = _TOO_MANY - len(stay.values)
        stay.hours += part.hours[:room]
        stay.values += part.values[:room]
        if part.dates and room:
            self._dates_by_stay.setdefault(stay.id, []).extend(part.dates[:room])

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
        for hours_of in self._reader.hours_by_style.values():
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
    return clock_times.Timeline(stay.hours, list(map(itemgetter(0), stay.values)), may_be_a_clock)
