"""Finds the numbers in a training column that are no results, such as 0 for "not done"."""

from dataclasses import dataclass

import numpy as np

from labwatt.core.arrays import Floats, Floats32, Integers
from labwatt.lab.analytes import analytes_named
from labwatt.lab.guard.limits import limits_of
from labwatt.lab.schema import Field
from labwatt.training.schema.ranges import fit_field

_USUAL_CODES = (-9999, -999, -99, -9, -1, 99, 999, 9999, 99999, 999999)
# Among fewer different values, a number that stands apart may be one more grade.
_FEWEST_DIFFERENT_VALUES = 10
# Zeros stand apart if the lowest other values are at least this share of their median, or if zeros
# are this many times as common as those.
_GAP_ABOVE_ZERO, _TIMES_AS_COMMON = 0.2, 3
# Other values would come closer than this factor to a number that was an analyser's ceiling.
_GAP_BELOW_CODE = 2
# A number that is rarer than this is a slip or a result, and not how "not done" is written.
_HABITUAL_SHARE, _HABITUAL_ROWS = 0.01, 2
# The neighbours of a number are this share of the other values. Two groups of rows differ in
# outcome if some class's share of them differs by this much.
_NEIGHBOUR_SHARE, _DIFFERENT_OUTCOMES = 0.25, 0.15


@dataclass(frozen=True)
class Placeholders:
    """What a column's values say about numbers that stand for no result."""

    codes: tuple[float, ...] = ()
    # These recur far from all other values, but may be results, and are read as such.
    doubtful: tuple[float, ...] = ()
    # This is set where zeros show the column to be of urine, although its name suggests blood.
    analyte: str = ""


class _Column:
    """A column's values, of which `others` are those that are neither 0 nor a usual code."""

    def __init__(self, column: Floats32, labels: Integers | None) -> None:
        self._column, self._labels = column, labels
        self._is_other = ~np.isin(column, (0, *_USUAL_CODES)) & ~np.isnan(column)
        self.others = column[self._is_other]
        self._different = np.unique(self.others)
        self.is_varied = len(self._different) > _FEWEST_DIFFERENT_VALUES

    def share(self, number: float) -> float:
        """Returns the share of the column's values that are this number."""
        return float(np.sum(self._column == number) / np.sum(~np.isnan(self._column)))

    def is_habitual(self, number: float) -> bool:
        """Says whether the number is common enough to be how the site writes something."""
        count = np.sum(self._column == number)
        return bool(count >= _HABITUAL_ROWS and self.share(number) >= _HABITUAL_SHARE)

    def stands_apart(self, number: float) -> bool:
        """Says whether the number recurs, and is far from all the other values."""
        if not (self.is_varied and self.is_habitual(number)):
            return False
        if number != 0:
            return bool(number > _GAP_BELOW_CODE * max(self._different[-1], 0))
        lowest, median = np.percentile(self.others, [1, 50])
        # Among counts, 0 is only the step below 1.
        if lowest <= 2 * np.diff(self._different).min():
            return False
        is_spike = np.sum(self._column == 0) > _TIMES_AS_COMMON * np.sum(self.others <= 2 * lowest)
        return bool(lowest >= _GAP_ABOVE_ZERO * median or is_spike)

    def may_be_extreme_result(self, number: float) -> bool:
        """Says whether its rows' outcomes continue the trend of the nearest values' rows.

        They do if it is a true extreme result, such as an analyser's ceiling.
        """
        if self._labels is None:
            return True
        classes, labels = self._labels.max() + 1, self._labels[self._is_other]

        def shares(chosen: Integers) -> Floats:
            return np.bincount(chosen, minlength=classes) / len(chosen)

        nearest_first = np.argsort(np.abs(self.others - number), kind="stable")
        neighbours = labels[nearest_first[: int(np.ceil(_NEIGHBOUR_SHARE * len(labels)))]]
        trend = shares(neighbours) - shares(labels)
        own = shares(self._labels[self._column == number]) - shares(labels)
        if np.abs(trend).max() < _DIFFERENT_OUTCOMES:
            return bool(np.abs(own).max() > 2 * _DIFFERENT_OUTCOMES)
        return bool(own @ trend > trend @ trend / 2)


def find_placeholders(
    field: Field, values: Floats32, labels: Integers | None = None
) -> Placeholders:
    """Judges the usual codes, and 0, by the column's other values and the limits that they give.

    A number that is possible is taken for a code only on the evidence of each row's label.
    """
    present = [number for number in (0, *_USUAL_CODES) if number in values]
    if field.kind != "number" or not present:
        return Placeholders()
    column = _Column(values, labels)
    if not len(column.others):
        return Placeholders()
    limits = limits_of(fit_field(field, column.others))
    known = limits.recognised.analyte if limits.recognised else None
    named = analytes_named(field.analyte or field.name)
    urine = next((each.name for each in named if each.is_in_urine and each.often_zero), "")

    codes, doubtful, analyte = [], [], ""
    for number in present:
        if _is_stated_result(field, number) or (number == -1 and not column.is_varied):
            continue
        if number != 0 and not limits.accepted.low <= number <= limits.accepted.high:
            codes.append(number)
        elif number == 0 and known and limits.possible.low > 0 and column.is_habitual(0):
            is_mostly_zero = column.share(0) > 0.5 and column.may_be_extreme_result(0)
            if urine and (is_mostly_zero or not column.stands_apart(0)):
                analyte = urine
            else:
                codes.append(number)
        elif column.stands_apart(number) and not (number == 0 and known and known.often_zero):
            # Nothing says that 0 is no ordinary value of an unknown field, as it is of a dose.
            if (number == 0 and not known) or column.may_be_extreme_result(number):
                doubtful.append(number)
            else:
                codes.append(number)
    return Placeholders(tuple(codes), tuple(doubtful), analyte)


def _is_stated_result(field: Field, number: float) -> bool:
    """Says whether a word stands for the number, or the user put it within the field's reach."""
    stated = field.reach_min if number <= 0 else field.reach_max
    is_within_reach = stated is not None and (stated <= number if number <= 0 else number <= stated)
    return is_within_reach or number in field.numbers.values()
