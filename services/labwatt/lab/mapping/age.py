"""Works out the age that a task is given, from the days of birth and of collection."""

import calendar
from datetime import date

_DAYS_PER_YEAR = 365.25
_ADULT_YEARS = 18
_YEARS = {"", "a", "y", "yr", "yrs", "year", "years"}
_FINER_THAN_DAYS = {"h", "hr", "hrs", "hour", "hours", "min", "minute", "minutes"}


def is_finer_than_days(unit: str) -> bool:
    """Returns whether an age in this unit cannot be worked out from two dates."""
    return unit.casefold() in _FINER_THAN_DAYS


def possible_days(year: str, month: str | None, day: str | None) -> tuple[date, date]:
    """Returns the first and last day of a date that may stop early, or raises `ValueError`."""
    first = date(int(year), int(month or 1), int(day or 1))
    last_month = int(month or 12)
    _, month_days = calendar.monthrange(first.year, last_month)
    return first, date(first.year, last_month, int(day or month_days))


def is_adult(born: date, on: date) -> bool:
    """Returns whether a patient is so old that half a year hardly changes what the age means."""
    return (on - born).days >= _ADULT_YEARS * _DAYS_PER_YEAR


def age_on(born: date, on: date, unit: str) -> tuple[str, str]:
    """Returns the age and its unit, which is days unless the field's `unit` is years.

    Years are completed years, with a fraction only for an infant.
    """
    days = (on - born).days
    if unit.casefold() not in _YEARS:
        return str(days), "d"
    years = on.year - born.year - ((on.month, on.day) < (born.month, born.day))
    return str(years) if years else f"{days / _DAYS_PER_YEAR:.4f}", "a"
