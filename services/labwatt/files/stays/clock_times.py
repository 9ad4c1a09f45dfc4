"""Notices times of day that were given in place of hours since admission.

`02:00` may be two hours after admission, or two at night. Read as the first when it is the second,
a night's newest readings would become its oldest. Only the order of a file's rows can show this.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

_HOURS_PER_DAY = 24
# Readings on either side of a midnight are taken to be no further apart than this.
_LONGEST_GAP_HOURS = 18
_FOUR_DIGIT_TIME = re.compile(r"(?:[01]\d|2[0-3])[0-5]\d|2400")


class Timeline(NamedTuple):
    """The time and the field of each of a stay's readings, in the order of the file."""

    hours: Sequence[float]
    fields: Sequence[str]
    # This is false where the times cannot be a clock's, as when one is beyond 24 hours.
    may_be_a_clock: bool


def are_four_digit_times(hours_by_text: dict[str, float]) -> bool:
    """Returns whether the times are all like `0830`, which as hours would be weeks apart."""
    texts, latest = list(hours_by_text), max(hours_by_text.values(), default=0)
    if latest >= 1000:  # A spreadsheet drops the leading zeros of 0200 and 0000.
        texts = [text.zfill(4) if len(text) == 3 or text == "0" else text for text in texts]
    return latest >= 100 and all(map(_FOUR_DIGIT_TIME.fullmatch, texts))


def within_a_day(hours: Sequence[float]) -> bool:
    """Returns whether a clock could show all of these hours."""
    return min(hours, default=0) >= 0 and max(hours, default=0) <= _HOURS_PER_DAY


def stay_past_midnight(timelines: Mapping[str, Timeline], *, look_like_a_clock: bool) -> str | None:
    """Returns the id of a stay whose times step back as a clock's do at midnight, if any does.

    Rows may also step back because the file is in another order, which its other stays then show.
    `look_like_a_clock` says that all the times are like `22:15`, so they get less benefit of the
    doubt.
    """
    every_stay = [timeline.hours for timeline in timelines.values()]
    is_newest_first = all(_ascends(hours[::-1]) for hours in every_stay)
    if is_newest_first and any(len(set(hours)) > 2 for hours in every_stay):
        return None

    nights, otherwise_ordered = [], 0
    for stay_id, timeline in timelines.items():
        if _ascends(timeline.hours):
            continue
        by_field = _hours_by_field(timeline)
        if timeline.may_be_a_clock and _is_a_night(timeline, by_field, look_like_a_clock):
            nights.append(stay_id)
        elif not all(map(_ascends, by_field.values())):
            if not timeline.may_be_a_clock:
                return None
            otherwise_ordered += 1
    return nights[0] if nights and len(nights) >= otherwise_ordered else None


def _is_a_night(timeline: Timeline, by_field: dict[str, list[float]], is_strict: bool) -> bool:
    """Returns whether a stay's steps back in time are best explained by a midnight."""
    hours = timeline.hours
    stepping_back = [each for each in by_field.values() if not _ascends(each)]
    if not stepping_back:
        return is_strict and _changes_field_at_midnight(timeline, by_field)
    if all(_ascends(each[::-1]) for each in by_field.values()):
        # The stay is listed newest first. Only a single step back could as well be a night.
        if max(len(set(each)) for each in stepping_back) > 2:
            return False
        if _ascends(hours[::-1]) and len(set(hours)) > 2:
            return False
        is_strict = False
    # A spreadsheet stores a time of day as a fraction of the day.
    scale = _HOURS_PER_DAY if max(hours) < 1 and not is_strict else 1
    if scale * min(hours) < 1 and scale * max(hours) < _HOURS_PER_DAY / 2:
        return False  # The first hours after admission may come in any order.
    scaled = [_scaled(each, scale) for each in stepping_back]
    return is_strict or all(map(_runs_as_a_clock, scaled)) or all(map(_runs_back, scaled))


def _scaled(hours: Sequence[float], factor: float) -> list[float]:
    return [factor * hour for hour in hours]


def _runs_as_a_clock(hours: Sequence[float]) -> bool:
    """Returns whether each time could follow the one before within hours, across a midnight."""
    steps = [later - earlier for earlier, later in pairwise(hours)]
    nights = [_HOURS_PER_DAY + step for step in steps if step < 0]
    return bool(nights) and max(nights) <= _LONGEST_GAP_HOURS and max(steps) < _LONGEST_GAP_HOURS


def _runs_back(hours: Sequence[float]) -> bool:
    """Returns whether the times run as a clock when they are read from last to first."""
    return _runs_as_a_clock(hours[::-1])


def _changes_field_at_midnight(timeline: Timeline, by_field: dict[str, list[float]]) -> bool:
    """Returns whether the only step back is as from a pulse at 22:00 to a lactate at 02:00.

    A file that is sorted by field also steps back, but there the fields' times overlap.
    """
    hours = timeline.hours
    steps_back = [index for index in range(1, len(hours)) if hours[index] < hours[index - 1]]
    if len(steps_back) > 1:
        return False
    evening = by_field[timeline.fields[steps_back[0] - 1]]
    return evening[-1] - hours[steps_back[0]] > _HOURS_PER_DAY / 2 and hours[-1] < evening[0]


def _hours_by_field(timeline: Timeline) -> dict[str, list[float]]:
    by_field = defaultdict(list)
    for hour, field in zip(timeline.hours, timeline.fields, strict=True):
        by_field[field].append(hour)
    return by_field


def _ascends(hours: Sequence[float]) -> bool:
    return list(hours) == sorted(hours)
