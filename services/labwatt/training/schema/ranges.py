"""Learns what is usual for each field, from training rows only."""

import numpy as np

from labwatt.core.arrays import Flags, Floats, Floats32, Matrix
from labwatt.lab.guard.limits import limits_of
from labwatt.lab.schema import Field, Schema, Spread

# Codes and scores are whole numbers in this range.
_LOWEST_CODE, _HIGHEST_CODE = -1, 10
_FEWEST_VALUES_FOR_CODES = 20
# Counts thin out towards their end. Where the last number is this common, few can lie beyond it.
_COMMON_ROWS, _COMMON_SHARE = 10, 0.05


def fit_ranges(schema: Schema, features: Matrix) -> Schema:
    """Returns the schema with each field fitted to its column of `features`."""
    fields = tuple(map(fit_field, schema.fields, features.T))
    return schema.model_copy(update={"fields": fields})


def fit_field(field: Field, column: Floats32) -> Field:
    """Returns the field with its missing rate, and the spread of its possible values."""
    values = column[~np.isnan(column)]
    missing_rate = 1 - len(values) / max(len(column), 1)
    field = field.model_copy(update={"spread": None, "missing_rate": missing_rate})
    # The first fit leaves out what the schema calls impossible. It also tells the analyte, whose
    # own limits may then call for a second.
    for _ in range(2):
        impossible = impossible_values(field, values)
        if field.kind == "category" or impossible.all() or (field.spread and not impossible.any()):
            break
        values = values[~impossible]
        spread = spread_of(values, levels=() if field.words or field.unit else _levels(values))
        extremes = np.count_nonzero((values < spread.p0_1) | (values > spread.p99_9))
        field = field.model_copy(update={"spread": spread, "extreme_rate": extremes / len(column)})
    return field


def impossible_values(field: Field, values: Floats | Floats32) -> Flags:
    """Marks the values that cannot be true as they stand, and the codes for no result."""
    low, high = np.array(limits_of(field).possible, np.float32)
    rounded = values.astype(np.float32, copy=False)
    return np.asarray((rounded < low) | (rounded > high) | np.isin(rounded, field.no_result_codes))


def without_impossible(schema: Schema, features: Matrix) -> Matrix:
    """Returns the matrix for models to learn from, in which an impossible value is missing."""
    impossible = np.column_stack(list(map(impossible_values, schema.fields, features.T)))
    return np.where(impossible, np.float32("nan"), features) if impossible.any() else features


def spread_of(values: Floats32, levels: tuple[int, ...] = ()) -> Spread:
    """Returns the values' percentiles.

    They are rounded outwards to values that were seen, so that a small table has no extreme value.
    """
    p0_1, p1, median = np.percentile(values, [0.1, 1, 50], method="lower").tolist()
    p99, p99_9 = np.percentile(values, [99, 99.9], method="higher").tolist()
    return Spread(p0_1=p0_1, p1=p1, median=median, p99=p99, p99_9=p99_9, levels=levels)


def _levels(values: Floats32) -> tuple[int, ...]:
    """Returns the only numbers that a field of codes or small scores may have, or else none."""
    is_code = (values >= _LOWEST_CODE) & (values <= _HIGHEST_CODE) & (values == np.floor(values))
    if len(values) < _FEWEST_VALUES_FOR_CODES or not is_code.all():
        return ()
    seen, counts = np.unique(values.astype(int), return_counts=True)
    lowest, highest = int(seen[0]), int(seen[-1])
    if lowest >= 0 and highest <= 1:
        return (0, 1)
    is_common = counts >= max(_COMMON_ROWS, _COMMON_SHARE * len(values))
    skips_numbers = len(seen) <= highest - lowest
    if len(seen) == 2 or (skips_numbers and counts.min() >= _COMMON_ROWS):
        return tuple(seen.tolist())

    # This is a score or a count, so the next steps beyond training's are the sickest patients'.
    top = highest + (1 if is_common[-1] else max(highest - lowest, 1))
    if lowest <= 0 or (lowest == 1 and is_common[0]):
        bottom = lowest
    else:
        bottom = lowest - 1 if is_common[0] else 0
    return tuple(range(bottom, top + 1))
