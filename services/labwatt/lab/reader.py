"""Turns specimens into rows of the feature matrix, for training and serving alike."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.lab.schema import Schema

# A field's name or code, its number or text (None when missing), and its unit (may be empty).
NamedValue = tuple[str, float | str | None, str]


@dataclass(slots=True)
class Findings:
    """What is notable about some rows of a matrix, by row. Ordinary rows appear nowhere."""

    refusals: dict[int, Refusal] = field(default_factory=dict)
    missing: dict[int, list[str]] = field(default_factory=dict)
    extreme: dict[int, list[str]] = field(default_factory=dict)


class SpecimenReader:
    def __init__(self, schema: Schema) -> None:
        self._fields = schema.fields
        self._columns = {field.name: column for column, field in enumerate(schema.fields)}

    def read(self, values: Iterable[NamedValue]) -> list[float]:
        """One row of the matrix, which `check` must still pass. Raises `Refusal`."""
        row = [math.nan] * len(self._fields)
        for name, value, _unit in values:
            if name not in self._columns:
                raise Refusal(RefusalCode.UNKNOWN_FIELD, name, f"The task has no field {name!r}.")
            column = self._columns[name]
            words = self._fields[column].words
            try:
                if value is not None:
                    row[column] = words.index(str(value)) if words else float(value)
            except ValueError:
                message = f"{name} cannot be read from {value!r}."
                raise Refusal(RefusalCode.UNREADABLE_VALUE, name, message) from None
        return row

    def check(self, features: NDArray[np.float32]) -> Findings:
        """Checks rows from `read`, or packed by a caller."""
        findings = Findings()
        for row, column in np.argwhere(np.isnan(features)).tolist():
            name = self._fields[column].name
            if self._fields[column].required:
                refusal = Refusal(RefusalCode.MISSING_REQUIRED, name, f"{name} is required.")
                findings.refusals.setdefault(row, refusal)
            else:
                findings.missing.setdefault(row, []).append(name)
        return findings
