"""The ranges that one field's values are held against."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from labwatt.lab.measures import is_concentration
from labwatt.lab.recognition import Recognised, recognise
from labwatt.lab.schema import Field, Spread
from labwatt.lab.values import LARGEST_NUMBER

# A model's reach extends this many widths of training's range beyond each end of it.
_WIDTHS_BEYOND = 3
# A field is skewed if its upper tail is this many times as long as its lower one.
_SKEWED_TAIL_RATIO = 3
_SKEWED_TIMES_BEYOND = 100
_TIMES_BEYOND = 10
# Values that come this near to 0, as a share of their median, may reach it.
_NEAR_ZERO_SHARE = 0.05
_SMALL_COUNT = 3
# By chance, a new specimen often lies just beyond the last one. That is no sign of another unit.
_TIMES_BEYOND_BY_CHANCE = 1.25
# For a field with no unit, the margin is this share of training's range on a logarithmic scale.
_SHARE_OF_RANGE_BEYOND, _MOST_TIMES_BEYOND = 0.25, 3


class Range(NamedTuple):
    """An interval that includes both of its ends."""

    low: float
    high: float

    def within(self, other: "Range") -> "Range":
        """Returns the part of this range that also lies in the other."""
        return Range(max(self.low, other.low), min(self.high, other.high))


ANY_NUMBER = Range(-LARGEST_NUMBER, LARGEST_NUMBER)


@dataclass(frozen=True)
class Limits:
    """A field's ranges, in its own unit."""

    recognised: Recognised | None
    # Outside this a value cannot be true, by the table of analytes or by the schema.
    possible: Range
    # Outside this a value may be true, but the model has seen nothing like it.
    reach: Range
    # Inside this a number with no unit is taken to be in the field's own.
    unsuspected: Range
    # Outside this a value is scored, and named as extreme.
    usual: Range
    # If the field holds words' indexes, codes or a small score, the only numbers that it may have.
    levels: tuple[int, ...] = ()

    @property
    def accepted(self) -> Range:
        """The values that are scored, if they state their unit."""
        return self.possible.within(self.reach)

    @property
    def ordinary(self) -> Range:
        """The values about which there is nothing to say."""
        return self.accepted.within(self.unsuspected).within(self.usual)


def limits_of(field: Field) -> Limits:
    """Works out a field's ranges from what the schema stores and what is known of its analyte."""
    spread, recognised = field.spread, recognise(field)
    usual = Range(spread.p0_1, spread.p99_9) if spread else ANY_NUMBER
    if field.words:
        indexes = Range(0, len(field.words) - 1)
        return Limits(None, indexes, ANY_NUMBER, ANY_NUMBER, usual, tuple(range(len(field.words))))

    possible = _replacing(ANY_NUMBER, field.plausible_min, field.highest_plausible)
    reach = unsuspected = ANY_NUMBER
    levels = () if recognised else _levels(field)
    if recognised:
        # Every possible value of a known analyte is within reach: the rarest are the sickest
        # patients', and each model treats one like the most extreme that it has seen.
        known = Range(recognised.least, recognised.most)
        widened = _replacing(known, field.reach_min, field.reach_max)
        possible = possible.within(
            Range(min(known.low, widened.low), max(known.high, widened.high))
        )
        if recognised.other_units and not field.always_in_unit:
            margin = _TIMES_BEYOND_BY_CHANCE if field.unit else _margin_without_unit(usual)
            unsuspected = Range(usual.low / margin, usual.high * margin).within(possible)
    elif levels:
        reach = Range(levels[0], levels[-1])
    elif spread:
        reach = _reach(field, spread)
    reach = _replacing(reach, field.reach_min, field.reach_max)
    return Limits(recognised, possible, reach, unsuspected, usual, levels)


def _margin_without_unit(usual: Range) -> float:
    """Returns how many times beyond training a bare number may be before it is doubted.

    No caller can state a unit for a field that has none, so such a field gets a wider margin.
    """
    if usual.low <= 0:
        return _MOST_TIMES_BEYOND
    margin = math.pow(usual.high / usual.low, _SHARE_OF_RANGE_BEYOND)
    return min(max(margin, _TIMES_BEYOND_BY_CHANCE), _MOST_TIMES_BEYOND)


def _levels(field: Field) -> tuple[int, ...]:
    """Returns the field's codes, unless the user gave it a reach and so made it a measurement."""
    spread = field.spread
    if spread is None or field.unit or (field.reach_min, field.reach_max) != (None, None):
        return ()
    if spread.levels is not None:
        return spread.levels
    # Format version 1 stores no codes, but its percentiles show a field that has only two.
    is_flag = spread.is_whole and (spread.p0_1, spread.p99_9) in ((0, 1), (1, 2))
    return (int(spread.p0_1), int(spread.p99_9)) if is_flag and not field.extreme_rate else ()


def _reach(field: Field, spread: Spread) -> Range:
    """Returns how far from its training values a field that is no known analyte may go."""
    least, median, most = spread.p0_1, spread.median, spread.p99_9
    if least == most and field.extreme_rate:
        # Nearly every value is the same, so the percentiles say nothing of the others' scale.
        return ANY_NUMBER
    width = most - least or max(abs(most), 1)
    low, high = least - _WIDTHS_BEYOND * width, most + _WIDTHS_BEYOND * width
    if least < 0:
        return Range(low, high).within(ANY_NUMBER)

    is_skewed = most - median > _SKEWED_TAIL_RATIO * (median - least)
    # A count that has never passed a handful is skewed too, but will not come in hundreds.
    is_small_count = spread.is_whole and most <= _SMALL_COUNT * _WIDTHS_BEYOND
    if is_skewed and not is_small_count:
        high = _SKEWED_TIMES_BEYOND * most
    if is_concentration(field.unit):
        # Illness multiplies a concentration, however narrow its range was in training.
        low, high = 0, max(high, _TIMES_BEYOND * most)
    may_be_zero = least <= _NEAR_ZERO_SHARE * median or (spread.is_whole and least <= _SMALL_COUNT)
    floor = least / (_SKEWED_TIMES_BEYOND if is_skewed else _TIMES_BEYOND)
    return Range(0 if may_be_zero else max(low, floor), high).within(ANY_NUMBER)


def _replacing(default: Range, low: float | None, high: float | None) -> Range:
    chosen = Range(default.low if low is None else low, default.high if high is None else high)
    return chosen.within(ANY_NUMBER)
