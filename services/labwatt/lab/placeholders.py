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
# Zeros stand apart if the lowest of the other values are at least this share of their median.
_APART_FROM_ZERO = 0.2
# Fewer zeros than this share are slips, and not how the laboratory writes "not done".
_HABITUAL_SHARE = 0.01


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
    """Judges the usual codes, and 0, by the limits that the column's other values give."""
    values = column[~np.isnan(column)]
    suspected = np.isin(values, (0, *_USUAL_CODES))
    if field.kind != "number" or not suspected.any() or suspected.all():
        return Placeholders()
    others = values[~suspected]
    limits = limits_of(fit_field(field, others))
    is_varied = len(np.unique(others)) > _FEWEST_DIFFERENT_VALUES
    codes: list[float] = []
    if is_varied:
        low, high = limits.accepted
        codes = [code for code in _USUAL_CODES if code in values and not low <= code <= high]
    if np.mean(values == 0) < _HABITUAL_SHARE or 0 in field.numbers.values():
        return Placeholders(tuple(codes))

    lowest, median = np.percentile(others, [1, 50])
    zeros_stand_apart = is_varied and lowest >= _APART_FROM_ZERO * median > 0
    if limits.possible.low <= 0:
        return Placeholders(tuple(codes), zeros_stand_apart and limits.accepted.low > 0)
    namesakes = [each for each in analytes_named(field.analyte or field.name) if each.least <= 0]
    if namesakes and not zeros_stand_apart:
        return Placeholders(tuple(codes), analyte=namesakes[0].name)
    return Placeholders((0, *codes))
