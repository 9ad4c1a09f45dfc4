"""The one rule for whether a number that came without a unit may be in another than the field's."""

import numpy as np

from labwatt.core.arrays import Flags, Floats, Floats32
from labwatt.lab.guard.limits import Limits, Range

# A column is doubted as a whole if this share of it, and this many values, are suspect.
_SUSPECT_SHARE = 0.08
_FEWEST_SUSPECTS = 3
# In a column that mixes units, the smaller part lies well apart from the median as it is written,
# and close to it once converted. These are multiples of the median.
_APART_FROM_MEDIAN = Range(0.4, 2.5)
_CLOSE_TO_MEDIAN = Range(0.7, 1.4)


def suspects_by_unit(numbers: Floats | Floats32, limits: Limits) -> dict[str, Flags]:
    """Marks, for each other usual unit, the numbers outside training that it would explain."""
    if limits.recognised is None:
        return {}
    reported = Range(limits.recognised.least_reported, limits.possible.high)
    return _two_readings(numbers, limits, limits.unsuspected, reported.within(limits.possible))


def unit_of_whole_column(numbers: Floats | Floats32, limits: Limits, median: float) -> str:
    """Returns the other unit that all of a file's column seems to be in, or an empty string.

    Only some of such a column's values fall outside training, and the rest would be misread.
    `median` is training's.
    """
    if limits.recognised is None or median <= 0:
        return ""
    for unit, suspects in suspects_by_unit(numbers, limits).items():
        if not _are_many(suspects) or suspects.all():
            continue
        to_own_unit = limits.recognised.other_units[unit]
        results = to_own_unit(numbers[numbers != 0].astype(np.float64))
        fits = (results >= limits.recognised.least_reported) & (results <= limits.possible.high)
        if fits.mean() < 1 - _SUSPECT_SHARE:
            continue
        as_written = float(np.median(numbers))
        converted = to_own_unit(as_written)
        if as_written > 0 and _times_apart(converted, median) < _times_apart(as_written, median):
            return unit
    return ""


def second_unit_in_training(numbers: Floats | Floats32, limits: Limits, median: float) -> str:
    """Returns the other unit that part of a training column seems to be in, or an empty string."""
    own = Range(median * _APART_FROM_MEDIAN.low, median * _APART_FROM_MEDIAN.high)
    fitting = Range(median * _CLOSE_TO_MEDIAN.low, median * _CLOSE_TO_MEDIAN.high)
    for unit, suspects in _two_readings(numbers, limits, own, fitting).items():
        if _are_many(suspects):
            return unit
    return ""


def _two_readings(
    numbers: Floats | Floats32, limits: Limits, own: Range, fitting: Range
) -> dict[str, Flags]:
    """Marks, for each other unit, the numbers outside `own` that convert into `fitting`."""
    if limits.recognised is None:
        return {}
    written = numbers.astype(np.float64)
    too_low, too_high = numbers < own.low, numbers > own.high
    suspects = {}
    for unit, to_own_unit in limits.recognised.other_units.items():
        converted = to_own_unit(written)
        # A reading that lies still further out on the same side would get the same answer.
        turns_back = (too_low & (converted > written)) | (too_high & (converted < written))
        suspects[unit] = turns_back & (converted >= fitting.low) & (converted <= fitting.high)
    return suspects


def _are_many(suspects: Flags) -> bool:
    return bool(suspects.sum() >= max(_FEWEST_SUSPECTS, _SUSPECT_SHARE * len(suspects)))


def _times_apart(number: float, other: float) -> float:
    return max(number / other, other / number) if number > 0 else np.inf
