"""The days that a review covers, in the laboratory's time zone."""

import math
from dataclasses import dataclass
from datetime import date, datetime, time
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np

from labwatt.core.arrays import Floats, Integers
from labwatt.core.errors import InputError
from labwatt.lab.names import quoted

DAY_SECONDS = 86_400
# Answers for one id that are further apart than this are taken to be for different specimens. It
# is longer than any culture takes, and shorter than the year after which accession numbers restart.
SPECIMEN_DAYS = 90
SPECIMEN_SECONDS = SPECIMEN_DAYS * DAY_SECONDS

_YEARS = range(1971, 3000)


@dataclass(frozen=True)
class Period:
    """Whole days from `since` to `until`, both included. Either end may be open."""

    since: date | None
    until: date | None
    # None stands for this machine's own time zone, as it does in `datetime`.
    zone: ZoneInfo | None

    @classmethod
    def of(cls, since: str | None, until: str | None, zone: str | None) -> "Period":
        """Reads the options, or raises `InputError`."""
        first, last = _day(since, "--since"), _day(until, "--until")
        if first and last and first > last:
            raise InputError("--since is after --until: give the earlier day to --since.")
        try:
            return cls(first, last, ZoneInfo(zone) if zone else None)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise InputError(
                f"{quoted(zone or '')} is not a time zone: write one like Europe/Berlin, or UTC."
            ) from None

    @property
    def epoch_seconds(self) -> tuple[float, float]:
        """The first and the last moment of the period, which are infinite at an open end."""
        start = self._moment(self.since, time.min) if self.since else -math.inf
        return start, self._moment(self.until, time.max) if self.until else math.inf

    @property
    def zone_name(self) -> str:
        """The time zone, as a page names it."""
        return self.zone.key if self.zone else f"local time, {datetime.now().astimezone():%Z}"

    def day_of(self, epoch_seconds: float) -> date:
        """Returns the day on which a moment falls."""
        return datetime.fromtimestamp(epoch_seconds, self.zone).date()

    def months_of(self, epoch_seconds: Floats) -> tuple[list[str], Integers]:
        """Returns the months that have a moment, as `2026-07`, and each moment's among them."""
        if not len(epoch_seconds):
            return [], np.zeros(0, int)
        first = np.datetime64(self.day_of(epoch_seconds.min()), "M")
        last = np.datetime64(self.day_of(epoch_seconds.max()), "M")
        months = np.arange(first, last + 1)
        starts = [self._moment(month.item(), time.min) for month in months]
        spanned = np.searchsorted(starts, epoch_seconds, "right") - 1
        used, positions = np.unique(spanned, return_inverse=True)
        return list(map(str, months[used])), positions

    def _moment(self, day: date, time_of_day: time) -> float:
        return datetime.combine(day, time_of_day, self.zone).timestamp()


def _day(given: str | None, option: str) -> date | None:
    if given is None:
        return None
    try:
        day = date.fromisoformat(given)
    except ValueError:
        day = None
    if day is None or day.year not in _YEARS:
        raise InputError(f"{option} takes a day, not {quoted(given)}: write it as 2026-07-01.")
    return day
