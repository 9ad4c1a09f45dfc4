"""Learns what is usual for each field, from training rows only."""

import numpy as np
from numpy.typing import NDArray

from labwatt.lab.schema import Field, Schema, Spread


def fit_ranges(schema: Schema, features: NDArray[np.float32]) -> Schema:
    fields = tuple(map(_fitted, schema.fields, features.T))
    return schema.model_copy(update={"fields": fields})


def _fitted(field: Field, column: NDArray[np.float32]) -> Field:
    values = column[~np.isnan(column)]
    spread, extremes = None, 0
    if len(values) and field.kind != "category":
        # Rounded outwards to values that were seen, so that a small table has no extreme value.
        p0_1, p1, median = np.percentile(values, [0.1, 1, 50], method="lower").tolist()
        p99, p99_9 = np.percentile(values, [99, 99.9], method="higher").tolist()
        spread = Spread(p0_1=p0_1, p1=p1, median=median, p99=p99, p99_9=p99_9)
        extremes = int(np.count_nonzero((values < p0_1) | (values > p99_9)))
    learned = {
        "spread": spread,
        "missing_rate": 1 - len(values) / len(column),
        "extreme_rate": extremes / len(column),
    }
    return field.model_copy(update=learned)
