"""The one grammar for dates, times of day and durations as people write them.

`01/02/2024` has two meanings, and only the other dates of its column can tell which is right. So
this module returns every meaning of a text, and `files.times` chooses for a whole column.
"""

import re
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from enum import Enum, auto

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_GERMAN_MONTHS = {"mrz": 3, "mär": 3, "mai": 5, "okt": 10, "dez": 12}
_MONTH_NUMBERS = {name: number for number, name in enumerate(_MONTHS, 1)} | _GERMAN_MONTHS

_MONTH = rf"(?:{'|'.join(_MONTH_NUMBERS)})[a-z]*\.?"
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,?\s"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_CLOCK = r"""
    (?P<hour>\d\d?) (?P<colon>:|\.(?=\d\d\.\d\d)|(?<=\d\d)(?=\d\d)) (?P<minute>[0-5]\d)
    (?: (?P=colon) (?P<second>[0-5]\d(?:[.,]\d+)?) )?
    (?: \s? (?P<half>[ap]) \.?\s?m\.? )?
"""
_DATE = re.compile(
    rf"""
    (?:{_WEEKDAY})?
    (?P<date>
        \d{{1,4}} (?P<mark>[-/]|\.\s?) \d\d? (?P=mark) \d{{1,4}}   # 2024-01-31, 31.01.24
      | {_DAY} [-/.\s]* {_MONTH} [-/,\s]* \d{{2,4}}                # 31 Jan 2024, 31JAN2024
      | {_MONTH} [-/\s] {_DAY} [-/,\s]+ \d{{4}}                    # January 31, 2024
      | \d{{4}} [-/\s] {_MONTH} [-/\s] \d\d?                       # 2024-Jan-31
      | \d{{8}} (?=T)                                              # 20240131T081500
      | (?:19|20)\d\d - (?:0[1-9]|1[0-2]) $                        # 2024-01
    )
    (?:
        (?: T | \sat\s | [-–_,\s]+ | (?<=\d{{4}}): ) {_CLOCK} (?P<zone>(?!\d).*)
    )?
    """,
    re.IGNORECASE | re.VERBOSE,
)
_DATE_PARTS = re.compile(rf"\d{{1,4}}|{_MONTH}", re.IGNORECASE)
_DATE_WITHOUT_YEAR = re.compile(rf"\d\d?[-. ]+{_MONTH}|{_MONTH}[- ]\d\d?", re.IGNORECASE)
_TIME_OF_DAY = re.compile(_CLOCK, re.IGNORECASE | re.VERBOSE)
_ZONE = re.compile(r"(?:UTC|GMT|Z)?(?:([-+])(\d\d?):?(\d\d)?)?", re.IGNORECASE)
_DURATION = re.compile(
    r"(?:(?P<days>-?\d{1,4}) days?,? \+?|(?P<minus>-))?"
    r"(?P<hours>\d{1,5}):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
)
# As in `strptime`, a year of two digits is taken to be from 1969 to 2068.
_FIRST_SHORT_YEAR = 1969


class DateOrder(Enum):
    """How a date is laid out. All the dates of one column must share a layout."""

    YEAR_FIRST = auto()
    NAMED_MONTH = auto()
    DAY_FIRST = auto()
    MONTH_FIRST = auto()


def is_date(text: str) -> bool:
    """Returns whether the text has the form of a date, with or without a time of day."""
    return bool(_DATE.fullmatch(text))


def is_date_without_year(text: str) -> bool:
    """Returns whether the text is like `01-Mar`, which is what Excel makes of the range `1-3`."""
    return bool(_DATE_WITHOUT_YEAR.fullmatch(text))


def is_time_of_day(text: str) -> bool:
    """Returns whether the text is like `08:15` or `8:15:30 PM`."""
    clock = _TIME_OF_DAY.fullmatch(text)
    return bool(clock and clock["colon"] == ":" and int(clock["hour"]) <= 24)


def month_number(name: str) -> int | None:
    """Returns 3 for `Mar` or `March`, and None for a text that names no month."""
    return _MONTH_NUMBERS.get(name[:3].lower())


def hours_in_duration(text: str) -> float | None:
    """Returns the hours in `36:15`, `-0:30` or `1 day, 12:15:00`, or None for any other text."""
    duration = _DURATION.fullmatch(text)
    if duration is None:
        return None
    seconds = int(duration["minutes"]) * 60 + float(duration["seconds"] or 0)
    # Python and pandas write -0:30 as "-1 day, 23:30:00", where only the days are negative.
    hours = 24 * int(duration["days"] or 0) + int(duration["hours"]) + seconds / 3600
    return -hours if duration["minus"] else hours


def meanings_of_date(text: str) -> dict[DateOrder, datetime]:
    """Returns the moment that the text means in each layout that fits it, if any does.

    A moment has a time zone only if the text gives one.
    """
    match = _DATE.fullmatch(text)
    if match is None:
        return {}
    meanings = {}
    for order, (year, month, day) in _years_months_and_days(match["date"]).items():
        with suppress(ValueError, OverflowError):
            midnight = datetime(_full_year(year), int(month), int(day), tzinfo=_zone(match["zone"]))
            meanings[order] = midnight + _since_midnight(match)
    return meanings


def _years_months_and_days(date: str) -> dict[DateOrder, tuple[str, str, str]]:
    if date.isdecimal():
        return {DateOrder.YEAR_FIRST: (date[:4], date[4:6], date[6:])}
    parts = _DATE_PARTS.findall(date)
    numbers = [part for part in parts if part.isdecimal()]
    names = [part for part in parts if not part.isdecimal()]
    if names:
        day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
        return {DateOrder.NAMED_MONTH: (year, str(month_number(names[0])), day)}
    first, second, third = numbers if len(numbers) == 3 else (*numbers, "1")
    if len(first) == 4:
        return {DateOrder.YEAR_FIRST: (first, second, third)}
    return {
        DateOrder.DAY_FIRST: (third, second, first),
        DateOrder.MONTH_FIRST: (third, first, second),
    }


def _full_year(digits: str) -> int:
    if len(digits) == 2:
        return _FIRST_SHORT_YEAR + (int(digits) - _FIRST_SHORT_YEAR) % 100
    if len(digits) != 4:
        raise ValueError(digits)
    return int(digits)


def _since_midnight(match: re.Match[str]) -> timedelta:
    hour, minute = int(match["hour"] or 0), int(match["minute"] or 0)
    second = float((match["second"] or "0").replace(",", "."))
    # 24:00 is the midnight that ends a day.
    if (hour, minute, second) > (24, 0, 0) or (match["half"] and hour > 12):
        raise ValueError(match[0])
    if match["half"]:
        hour = hour % 12 + (12 if match["half"].lower() == "p" else 0)
    return timedelta(hours=hour, minutes=minute, seconds=second)


def _zone(text: str | None) -> timezone | None:
    """Names such as `CST` are refused, since they mean different offsets in different countries."""
    if not text:
        return None
    zone = _ZONE.fullmatch(text.replace(" ", ""))
    if zone is None:
        raise ValueError(text)
    sign, hours, minutes = zone.groups("0")
    offset = timedelta(hours=int(hours), minutes=int(minutes))
    # No place is further from UTC, so this is the end of a period, as in `14:00-15:00`.
    if offset > timedelta(hours=12 if sign == "-" else 14):
        raise ValueError(text)
    return timezone(-offset if sign == "-" else offset)
