"""Reads FHIR's dates and times, any of which may stop at the year, the month or the day."""

import re
from datetime import UTC, date, datetime, time
from typing import NamedTuple

from labwatt.lab.mapping.age import possible_days

_DATE_TIME = re.compile(r"(\d{4})(?:-(\d\d)(?:-(\d\d)(T.+)?)?)?", re.ASCII)


class Moment(NamedTuple):
    """A time, as the earliest and the latest that it may be."""

    earliest: datetime
    latest: datetime
    # This is the time as FHIR allows it to be written.
    text: str

    @property
    def days(self) -> tuple[date, date]:
        """The first and last day that it may be, in the sender's own time zone."""
        return self.earliest.date(), self.latest.date()


def read_moment(text: str) -> Moment | None:
    """Returns a date or dateTime, or None if it is neither. A time with no zone gives its day."""
    parts = _DATE_TIME.fullmatch(text)
    if parts is None:
        return None
    year, month, day, clock = parts.groups()
    try:
        if clock and (exact := datetime.fromisoformat(text)).tzinfo:
            return Moment(exact, exact, exact.isoformat())
        first, last = possible_days(year, month, day)
    except ValueError:
        return None
    earliest, latest = datetime.combine(first, time.min, UTC), datetime.combine(last, time.max, UTC)
    return Moment(earliest, latest, text.partition("T")[0])
