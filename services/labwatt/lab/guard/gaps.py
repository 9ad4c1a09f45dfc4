"""Judges a specimen's missing values together."""

import math

import numpy as np

from labwatt.core.arrays import Flags, Floats
from labwatt.lab.names import listed, quoted
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.lab.schema import Field, Schema

# Where no influence was learned, the limit is this many standard deviations above the share that
# training's specimens lacked on average, and within this range.
_DEVIATIONS = 3
_LEAST_LIMIT, _MOST_LIMIT = 0.5, 0.85
# The sum of all influences may pass 1 by less than this.
_ROUNDING = 1e-9


def missing_refusal(field: Field, reason: str = "") -> Refusal:
    """Returns the refusal for a required field with no value, quoting any `reason` given."""
    state = f"is {quoted(reason)}" if reason else "has no value"
    message = f"{field.name} is required, but {state}: send the specimen again with its result."
    return Refusal(RefusalCode.MISSING_REQUIRED, field.name, message, "required = false")


class GapCheck:
    """Refuses a specimen that lacks a required field, or too much of what the model uses."""

    def __init__(self, schema: Schema) -> None:
        self._fields = schema.fields
        self._required = np.array([field.required for field in schema.fields])
        self._harmful_gaps = [list(columns) for columns in schema.harmful_gaps]
        if schema.max_missing_influence is None:
            self._influences, self._limit = _from_missing_rates(schema)
        else:
            self._influences = np.array([field.influence for field in schema.fields])
            self._limit = schema.max_missing_influence
        # A required field alone passes the limit, so one sum tests for both.
        self._weights = self._influences + self._required * (self._limit + 1)
        self._is_empty_row_within_limit = self._weights.sum() < self._limit + 2 * _ROUNDING
        self._by_influence = np.argsort(-self._influences, kind="stable")
        self._names = np.array([field.name for field in schema.fields], object)

    def refusals(self, missing: Flags) -> dict[int, Refusal]:
        """Returns the refusals by row of `missing`, which has a column for each field."""
        refused = np.vecdot(missing, self._weights) > self._limit + _ROUNDING
        if self._is_empty_row_within_limit:
            refused |= missing.all(axis=1)
        for columns in self._harmful_gaps:
            refused |= missing[:, columns].all(axis=1)
        return {row: self._refusal(missing[row]) for row in refused.nonzero()[0].tolist()}

    def _refusal(self, missing: Flags) -> Refusal:
        columns = self._by_influence[missing[self._by_influence]]
        if len(columns) == len(missing):
            message = "Every value is missing: send the specimen again with its results."
            return Refusal(RefusalCode.NO_DATA, "", message)
        required = (missing & self._required).nonzero()[0]
        if len(required):
            return missing_refusal(self._fields[required[0]])
        share = float(self._influences[missing].sum())
        problem = "Nothing shows that the model works without them together"
        if share > self._limit:
            problem = (
                f"That is {share:.0%} of what the model goes by, and it is trusted only up to "
                f"{self._limit:.0%}"
            )
        names = listed(self._names[columns].tolist(), 5)
        message = f"There is no value for {names}. {problem}: send more results."
        schema_line = (
            f"max_missing_influence = {min(math.ceil(100 * max(share, self._limit)) / 100, 1):g}"
        )
        return Refusal(RefusalCode.TOO_MANY_MISSING, "", message, schema_line)


def _from_missing_rates(schema: Schema) -> tuple[Floats, float]:
    """Returns influences and their limit for a schema that stores none, as version 1 did.

    A field then counts by how often training had it.
    """
    rates = np.array([field.missing_rate for field in schema.fields])
    influences = (1 - rates) / max((1 - rates).sum(), 1e-9)
    deviation = np.sqrt((influences**2 * rates * (1 - rates)).sum())
    limit = influences @ rates + _DEVIATIONS * deviation
    return influences, float(np.clip(limit, _LEAST_LIMIT, _MOST_LIMIT))
