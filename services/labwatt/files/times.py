"""Reads a column of dates or times, so that rows can be put in order."""

import math
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import pairwise

from labwatt.core.errors import InputError
from labwatt.lab.names import quoted
from labwatt.lab.values import PLAIN_NUMBER

_DATE_FORMATS = (
    *("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%Y %m"),
    *("%d %b %Y", "%d %b %y", "%b %d %Y", "%d %B %Y", "%B %d %Y"),
)
_CLOCK_FORMATS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def read_times(texts: Sequence[str], column: str, exact: bool = False) -> list[float]:
    """Numbers that sort as the dates do. A column of numbers is taken as it is.

    With `exact` they are seconds, and the time between them must be beyond doubt too.
    """
    distinct = list(dict.fromkeys(texts))
    readers: list[Callable[[str], float]] = [_number, _iso]
    readers += [partial(_formatted, date_format) for date_format in _DATE_FORMATS]
    attempts = [_read_while_possible(reader, distinct) for reader in readers]
    readings = [times for times in attempts if len(times) == len(distinct)]
    if not readings:
        text = distinct[max(map(len, attempts))]
        raise InputError(
            f"The column {quoted(column)} has {quoted(text)}, which is not a date like the others: "
            "give every row one, as 2024-01-31."
        )
    if len(set(map(_intervals if exact else _order, readings))) > 1:
        raise InputError(
            f"The dates in {quoted(column)}, such as {quoted(distinct[0])}, may have the day or "
            "the month first: write them as 2024-01-31."
        )
    return [readings[0][text] for text in texts]


def _order(times: dict[str, float]) -> tuple[object, ...]:
    return tuple(sorted(times, key=times.__getitem__))


def _intervals(times: dict[str, float]) -> tuple[object, ...]:
    return tuple(later - earlier for earlier, later in pairwise(times.values()))


def _read_while_possible(reader: Callable[[str], float], texts: Sequence[str]) -> dict[str, float]:
    times = {}
    for text in texts:
        try:
            times[text] = reader(text)
        except ValueError:
            break
    return times


def _number(text: str) -> float:
    if not PLAIN_NUMBER.fullmatch(text) or math.isinf(float(text)):
        raise ValueError(text)
    return float(text)


def _iso(text: str) -> float:
    time = datetime.fromisoformat(text)
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def _formatted(date_format: str, text: str) -> float:
    spaced = re.sub(r"[-/., ]+", " ", text)
    clock = _CLOCK_FORMATS[min(text.count(":"), 2) + 2 * text.upper().endswith(("AM", "PM"))]
    return datetime.strptime(spaced, date_format + clock).replace(tzinfo=UTC).timestamp()
