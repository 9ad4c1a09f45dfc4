"""Notices times of day that were given in place of hours since admission.

`02:00` may be two hours after admission, or two at night. Read as the first when it is the second,
a night's newest readings would become its oldest. Only the order of a file's rows can show this.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import pairwise

_HOURS_PER_DAY = 24
_FOUR_DIGIT_TIME = re.compile(r"(?:[01]\d|2[0-3])[0-5]\d|2400")


def are_four_digit_times(hours_by_text: dict[str, float]) -> bool:
    """Whether these are all like `0830`, and would put readings days apart if taken for hours."""
    texts_fit = all(map(_FOUR_DIGIT_TIME.fullmatch, hours_by_text))
    return texts_fit and max(hours_by_text.values(), default=0) >= 100


def within_a_day(hours: Collection[float]) -> bool:
    """Whether a clock could show all of these."""
    return all(0 <= hour <= _HOURS_PER_DAY for hour in hours)


def order_is_in_doubt(hours: Sequence[float], fields: Sequence[str]) -> bool:
    """For a stay's times written as `H:MM`: whether they step back in a way that a night explains.

    Rows that count from admission may be sorted by field, or newest first, or cover a few hours
    in any order. Every other step back is in doubt.
    """
    if _ascends(hours):
        return False
    if _closer_across_midnight(hours):
        return True
    hours_by_field = defaultdict(list)
    for hour, field in zip(hours, fields, strict=True):
        hours_by_field[field].append(hour)
    if hours[0] == min(hours) and all(map(_ascends, hours_by_field.values())):
        return False
    starts_at_admission = min(hours) < 1
    is_newest_first = _ascends(hours[::-1])
    return not (starts_at_admission and (is_newest_first or max(hours) < _HOURS_PER_DAY / 2))


def runs_past_midnight(hours: Sequence[float], fields: Sequence[str]) -> bool:
    """For times that may come in any order: whether they go as 20, 22, 0, 2 does."""
    steps_back = [index for index in range(1, len(hours)) if hours[index] < hours[index - 1]]
    if len(steps_back) != 1 or hours[-1] >= hours[0] or len(set(hours)) < 3:
        return False
    if max(hours) < 1:  # A spreadsheet stores a time of day as a fraction of the day.
        hours = [_HOURS_PER_DAY * fraction for fraction in hours]
    midnight = steps_back[0]
    is_read_on_both_days = not set(fields[:midnight]).isdisjoint(fields[midnight:])
    return is_read_on_both_days and _closer_across_midnight(hours)


def _ascends(hours: Sequence[float]) -> bool:
    return all(earlier <= later for earlier, later in pairwise(hours))


def _closer_across_midnight(hours: Sequence[float]) -> bool:
    """Whether the readings would lie closer together if the stay ran through midnight."""
    longest_gap = max(later - earlier for earlier, later in pairwise(sorted(hours)))
    return _HOURS_PER_DAY - max(hours) + min(hours) < longest_gap
