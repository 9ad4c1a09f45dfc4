"""Converts one field's numbers into its own unit, and recognises those that lack theirs."""

import math

from labwatt.lab import measures
from labwatt.lab.analytes import analyte_named
from labwatt.lab.measures import Measure, measure, spelling
from labwatt.lab.names import quoted
from labwatt.lab.refusal import Refusal, RefusalCode

# For cells these mean giga and tera. For anything else `G/L` is grams, in capitals.
_CELL_UNITS = {"G/L": "10*9/L", "G/l": "10*9/L", "T/L": "10*12/L", "T/l": "10*12/L"}


class Units:
    def __init__(self, field_name: str, own_unit: str, analyte: str = "") -> None:
        self._name = field_name
        self._own_unit = own_unit
        self._analyte = analyte_named(analyte or field_name)
        self._usual_units = self._analyte.units.split() if self._analyte else []
        self._counts_cells = any(
            (known := measure(unit)) and known.quantity == measures.CELLS_PER_LITRE
            for unit in (own_unit, *self._usual_units)
        )

    def convert(self, number: float, unit: str) -> float:
        """`number` in the field's own unit. Raises `Refusal` for a unit that does not convert."""
        if not unit or unit == self._own_unit:
            return number
        if conversion := self._conversion(unit, self._own_unit):
            return number * conversion[0] + conversion[1]
        message = (
            f"{self._name} is in {self._own_unit}, and no conversion from {quoted(unit)} is known."
            if self._own_unit
            else f"{self._name} has no unit in the task's schema, so a value in {quoted(unit)} "
            "cannot be converted: state the unit there, or give the value without one."
        )
        raise Refusal(RefusalCode.UNKNOWN_UNIT, self._name, message)

    def alternatives(self, median: float) -> dict[str, tuple[float, float]]:
        """The analyte's other usual units, each with the factor and offset that convert from it.

        A field with no unit is taken to be in the one that makes its `median` most typical. That
        is enough to refuse a number, but never to convert one.
        """
        own_unit = self._own_unit or self._likely_unit(median)
        return {
            unit: conversion
            for unit in self._usual_units
            if (conversion := self._conversion(unit, own_unit))
            and not math.isclose(conversion[0], 1)
        }

    def _likely_unit(self, median: float) -> str:
        if not self._analyte or not self._usual_units or median <= 0:
            return ""
        distances = {}
        for unit in self._usual_units:
            if conversion := self._conversion(self._usual_units[0], unit):
                typical = self._analyte.typical * conversion[0] + conversion[1]
                distances[unit] = abs(math.log(median / typical))
        return min(distances, key=distances.__getitem__)

    def _conversion(self, source_unit: str, target_unit: str) -> tuple[float, float] | None:
        if measures.bases_differ(source_unit, target_unit):
            return None
        source, target = self._measure(source_unit), self._measure(target_unit)
        if source is None or target is None:
            return (1.0, 0.0) if spelling(source_unit) == spelling(target_unit) else None
        if source.quantity != target.quantity:
            return None
        return source.scale / target.scale, (source.offset - target.offset) / target.scale

    def _measure(self, unit: str) -> Measure | None:
        """As moles per litre, wherever the analyte allows it."""
        known = measure(_CELL_UNITS.get(unit, unit) if self._counts_cells else unit)
        if known is None or self._analyte is None:
            return known
        per_mole = {
            measures.MASS_PER_LITRE: self._analyte.grams_per_mole,
            measures.CHARGE_PER_LITRE: self._analyte.valence,
        }.get(known.quantity)
        return Measure(measures.MOLES_PER_LITRE, known.scale / per_mole) if per_mole else known
