"""Finds the numbers in a training column that are no results, such as 0 for "not done"."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from labwatt.lab.analytes import analytes_named
from labwatt.lab.guard.limits import limits_of
from labwatt.lab.ranges import fit_field
from labwatt.lab.schema import Field

_USUAL_CODES = (-9999, -999, -99, -9, -1, 99, 999, 9999, 99999, 999999)
# Among fewer different values, a number that stands apart may be one more grade.
_FEWEST_DIFFERENT_VALUES = 10
# Zeros stand apart if the lowest of the other values are at least this share of their median. It
# takes more to tell them from the true zeros of urine.
_APART_FROM_ZERO, _APART_FROM_ZERO_UNLIKE_URINE = 0.1, 0.2
# Other values would come closer than this factor to a number that was an analyser's ceiling.
_APART_FROM_HIGHEST = 2
# A number that is rarer than this is a slip or a result, and not how "not done" is written.
_HABITUAL_SHARE, _HABITUAL_ROWS = 0.01, 2


@dataclass(frozen=True)
class Placeholders:
    """What a column's values say about numbers that stand for no result."""

    # The numbers that cannot be results, and that exports often write for "not done".
    codes: tuple[float, ...] = ()
    # Zeros are common and far from all other values, but nothing says that 0 is impossible.
    has_doubtful_zeros: bool = False
    # Set where zeros show the column to be of urine, although its name suggests blood.
    analyte: str = ""


def find_placeholders(field: Field, column: NDArray[np.float32]) -> Placeholders:
    """Judges the usual codes, and 0, by the column's other values and the limits that they give."""
    values = column[~np.isnan(column)]
    suspected = np.isin(values, (0, *_USUAL_CODES))
    if field.kind != "number" or not suspected.any() or suspected.all():
        return Placeholders()
    others = values[~suspected]
    limits, different = limits_of(fit_field(field, others)), np.unique(others)
    is_varied = len(different) > _FEWEST_DIFFERENT_VALUES

    def is_habitual(number: float) -> bool:
        return bool(np.sum(values == number) >= max(_HABITUAL_ROWS, _HABITUAL_SHARE * len(values)))

    codes: list[float] = []
    for code in _USUAL_CODES if is_varied else ():
        is_beyond_limits = (
            code in values and not limits.accepted.low <= code <= limits.accepted.high
        )
        is_spike = is_habitual(code) and code > _APART_FROM_HIGHEST * max(different[-1], 0)
        if is_beyond_limits or is_spike:
            codes.append(code)
    if not is_habitual(0) or 0 in field.numbers.values():
        return Placeholders(tuple(codes))

    named = analytes_named(field.analyte or field.name)
    in_urine = [each for each in named if each.is_in_urine and each.often_zero]
    lowest, median = np.percentile(others, [1, 50])
    least_gap = (_APART_FROM_ZERO_UNLIKE_URINE if in_urine else _APART_FROM_ZERO) * median
    # Among counts, 0 is only the step below 1.
    stand_apart = is_varied and lowest >= least_gap > 0 and lowest > 2 * np.diff(different).min()
    if not limits.recognised:
        return Placeholders(tuple(codes), has_doubtful_zeros=bool(stand_apart))
    if limits.recognised.analyte.often_zero:
        return Placeholders(tuple(codes))
    if in_urine and not stand_apart and limits.possible.low > 0:
        return Placeholders(tuple(codes), analyte=in_urine[0].name)
    return Placeholders((0, *codes) if stand_apart or limits.possible.low > 0 else tuple(codes))
