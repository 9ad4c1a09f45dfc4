"""Reads a whole column of dates, so that its day and month order is decided once.

A general date parser decides for each cell, and so reads `01/02/2024` and `13/02/2024` in one
column as January and February.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from labwatt.core.dates import DateOrder, meanings_of_date
from labwatt.core.errors import InputError
from labwatt.lab.names import quoted
from labwatt.lab.values import PLAIN_NUMBER

# The moment that each text of a column stands for.
Moments = dict[str, datetime]

_SHORT_YEAR_FIRST = re.compile(r"(?P<year>\d\d)[-/.]\w+[-/.](?:[0-2]\d|3[01])(?!\d)")
# Days of the month that are read as years spread over at least this many.
_SUSPECT_YEARS = 5


def read_dates(texts: Iterable[str], column: str, outcome: Callable[[Moments], object]) -> Moments:
    """Returns the moment that each text stands for.

    If the column can be read both day first and month first, it is refused unless the choice makes
    no difference to `outcome`, which computes what the caller needs from the moments.
    """
    possible: dict[DateOrder, Moments] = {order: {} for order in DateOrder}
    for text in dict.fromkeys(texts):
        meanings = meanings_of_date(text)
        possible = {order: moments for order, moments in possible.items() if order in meanings}
        if not possible:
            raise InputError(
                f"The column {quoted(column)} has {quoted(text)}, which is not a date like the "
                "others: give every row one, as 2024-01-31 or 2024-01-31 08:15."
            )
        for order, moments in possible.items():
            moments[text] = meanings[order]
    first, *others = possible.values()
    _refuse_periods(first, column)
    _refuse_short_years_first(first, column)
    for other in others:
        if other != first and outcome(other) != outcome(first):
            example = next(text for text in first if first[text] != other[text])
            raise InputError(
                f"The dates in {quoted(column)}, such as {quoted(example)}, may have the day or "
                "the month first: write them as 2024-01-31."
            )
    return first


def _refuse_periods(moments: Moments, column: str) -> None:
    """Refuses `08:00-09:00` above `09:00-10:00`, whose ends would be taken for time zones."""
    offsets, lengths = set(), set()
    for moment in moments.values():
        if (offset := moment.utcoffset()) is None:
            return
        offsets.add(offset)
        lengths.add(-offset - timedelta(hours=moment.hour, minutes=moment.minute))
    if len(offsets) > 1 and len(lengths) == 1 and min(lengths) > timedelta(0):
        raise InputError(
            f"The column {quoted(column)} has periods, such as {quoted(next(iter(moments)))}: "
            "give each row one time, as 2024-01-31 08:15."
        )


def _refuse_short_years_first(moments: Moments, column: str) -> None:
    """Refuses dates like `24-01-31`, whose days would be taken for years that are decades apart."""
    years = {moment.year for moment in moments.values()}
    if len(years) < 2 or max(years) - min(years) < _SUSPECT_YEARS:
        return
    leading = set()
    for text in moments:
        if (date := _SHORT_YEAR_FIRST.match(text)) is None:
            return
        leading.add(int(date["year"]))
    if 2 * (max(leading) - min(leading)) < max(years) - min(years):
        raise InputError(
            f"The dates in {quoted(column)}, such as {quoted(next(iter(moments)))}, may have the "
            "year first: write them as 2024-01-31."
        )


def read_times(texts: Sequence[str], column: str) -> list[float]:
    """Returns numbers that sort as a column's dates do. A column of numbers is taken as it is."""
    dates = [text for text in texts if not _is_number(text)]
    if not dates:
        return [float(text) for text in texts]
    # Numbers come last, so that a message quotes a stray word among numbers and not a number.
    moments = read_dates([*dates, *texts], column, _oldest_first)
    return [_seconds(moments[text]) for text in texts]


def _is_number(text: str) -> bool:
    return bool(PLAIN_NUMBER.fullmatch(text)) and math.isfinite(float(text))


def _oldest_first(moments: Mapping[str, datetime]) -> list[str]:
    return sorted(moments, key=lambda text: _seconds(moments[text]))


def _seconds(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
