"""Learns what is usual for each field, from training rows only."""

import numpy as np
from numpy.typing import NDArray

from labwatt.lab.guard.limits import limits_of
from labwatt.lab.schema import Field, Schema, Spread

# Codes are every whole number from -1, 0 or 1 up to this at most.
_HIGHEST_CODE = 10
_FEWEST_VALUES_FOR_CODES = 20
# Counts thin out towards their top. Where the highest number is this common, there is no higher.
_COMMON_TOP_ROWS, _COMMON_TOP_SHARE = 10, 0.05


def fit_ranges(schema: Schema, features: NDArray[np.float32]) -> Schema:
    """The schema with each field fitted to its column of `features`."""
    fields = tuple(map(fit_field, schema.fields, features.T))
    return schema.model_copy(update={"fields": fields})


def fit_field(field: Field, column: NDArray[np.float32]) -> Field:
    """The field with the percentiles and rates of its possible values, and any codes among them."""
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


def impossible_values(field: Field, values: NDArray[np.floating]) -> NDArray[np.bool_]:
    """Marks the values that cannot be true as they stand."""
    low, high = np.array(limits_of(field).possible, np.float32)
    rounded = values.astype(np.float32, copy=False)
    return np.asarray((rounded < low) | (rounded > high))


def without_impossible(schema: Schema, features: NDArray[np.float32]) -> NDArray[np.float32]:
    """The matrix for models to learn from, in which an impossible value is missing."""
    impossible = np.column_stack(list(map(impossible_values, schema.fields, features.T)))
    return np.where(impossible, np.float32("nan"), features) if impossible.any() else features


def spread_of(values: NDArray[np.float32], levels: tuple[int, ...] = ()) -> Spread:
    """Rounded outwards to values that were seen, so that a small table has no extreme value."""
    p0_1, p1, median = np.percentile(values, [0.1, 1, 50], method="lower").tolist()
    p99, p99_9 = np.percentile(values, [99, 99.9], method="higher").tolist()
    return Spread(p0_1=p0_1, p1=p1, median=median, p99=p99, p99_9=p99_9, levels=levels)


def _levels(values: NDArray[np.float32]) -> tuple[int, ...]:
    """The codes that a field holds, such as 0 and 1. Empty for a measurement or a count."""
    lowest, highest = values.min(), values.max()
    if (
        len(values) < _FEWEST_VALUES_FOR_CODES
        or lowest not in (-1, 0, 1)
        or highest > _HIGHEST_CODE
    ):
        return ()
    seen, counts = np.unique(values, return_counts=True)
    if set(seen.tolist()) <= {0, 1}:
        return (0, 1)
    levels = tuple(range(int(lowest), int(highest) + 1))
    if seen.tolist() not in (list(levels), [-1, 1]):
        return ()
    top_is_common = counts[-1] >= max(_COMMON_TOP_ROWS, _COMMON_TOP_SHARE * len(values))
    return levels if len(seen) == 2 or top_is_common else ()
