"""Converts numbers between units, using the analyte's molar mass, valence and own scales."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from labwatt.core.arrays import Floats
from labwatt.lab import measures
from labwatt.lab.analytes import Analyte, analyte_named
from labwatt.lab.measures import Measure, basis, measure, spelling
from labwatt.lab.names import quoted
from labwatt.lab.refusal import Refusal, RefusalCode

_NumberOrArray = TypeVar("_NumberOrArray", float, Floats)

# For cells these mean giga and tera. For anything else `G/L` is grams, in capitals.
_CELL_UNITS = {"G/L": "10*9/L", "G/l": "10*9/L", "T/L": "10*12/L", "T/l": "10*12/L"}
_PER_CREATININE = {"mg/g": Measure("mg/g", 1), "ug/mg": Measure("mg/g", 1)}
_PER_CREATININE |= dict.fromkeys(("mg/mmol", "g/mol"), Measure("mg/g", 1000 / 113.12))
# These units convert only for one analyte. They are listed by its name and their spelling.
_OWN_MEASURES: dict[str, Mapping[str, Measure | None]] = {
    # The NGSP's master equation: percent = 0.09148 * IFCC + 2.152.
    "HbA1c": {"mmol/mol": Measure("fraction", 0.0009148, 0.02152)},
    "temperature": {"c": measure("°C"), "f": measure("°F")},
    "albumin-creatinine ratio": _PER_CREATININE,
    "protein-creatinine ratio": _PER_CREATININE,
}


@dataclass(frozen=True)
class Conversion:
    """Turns a number, or an array of them, from one unit into another."""

    factor: float = 1.0
    offset: float = 0.0
    from_logarithm: bool = False
    to_logarithm: bool = False

    def __call__(self, numbers: _NumberOrArray) -> _NumberOrArray:
        if not (self.from_logarithm or self.to_logarithm):
            return numbers * self.factor + self.offset
        # Overflow, and the logarithm of 0 or less, give an infinity that the caller refuses.
        with np.errstate(over="ignore", divide="ignore"):
            plain = (np.power(10.0, numbers) if self.from_logarithm else numbers) * self.factor
            result = np.log10(np.maximum(plain, 0)) if self.to_logarithm else plain
        return result if isinstance(numbers, np.ndarray) else float(result)


def conversion(source_unit: str, target_unit: str, analyte: Analyte | None) -> Conversion | None:
    """Returns the conversion between two units, or None if none is known."""
    source, target = _measure(source_unit, analyte), _measure(target_unit, analyte)
    if source is None or target is None:
        return Conversion() if spelling(source_unit) == spelling(target_unit) else None
    if source.quantity != target.quantity:
        return None
    if source == target:
        return Conversion()
    factor, offset = source.scale / target.scale, (source.offset - target.offset) / target.scale
    return Conversion(factor, offset, source.logarithmic, target.logarithmic)


def _measure(unit: str, analyte: Analyte | None) -> Measure | None:
    """Returns a unit's measure, in moles per litre wherever the analyte allows that."""
    if analyte is None:
        return measure(unit)
    if own := _OWN_MEASURES.get(analyte.name, {}).get(spelling(unit)):
        return own
    known = measure(_CELL_UNITS.get(unit, unit) if _counts_cells(analyte.units[0]) else unit)
    if known is None:
        return None
    per_mole = {
        measures.MASS_PER_LITRE: analyte.grams_per_mole,
        measures.CHARGE_PER_LITRE: analyte.valence,
    }.get(known.quantity)
    if not per_mole:
        return known
    return known._replace(quantity=measures.MOLES_PER_LITRE, scale=known.scale / per_mole)


def _counts_cells(unit: str) -> bool:
    known = measure(unit)
    return known is not None and known.quantity == measures.CELLS_PER_LITRE


class Units:
    """Converts one field's numbers into its own unit."""

    def __init__(self, field_name: str, own_unit: str, analyte: str = "") -> None:
        self._name = field_name
        self._own_unit = own_unit
        self.analyte = analyte_named(analyte or field_name)
        self._basis_in_name = basis(field_name) if "dimer" in field_name.lower() else ""

    def convert(self, number: float, unit: str) -> float:
        """Returns a number in the field's own unit, or raises `Refusal` if it does not convert."""
        if not unit or unit == self._own_unit:
            return number
        return self.conversion_from(unit)(number)

    def are_equal(self, unit: str, other: str) -> bool:
        """Says whether a number means the same in both units, as it does in mg/L and ug/mL."""
        return all(math.isclose(self.convert(x, unit), self.convert(x, other)) for x in (1.0, 2.0))

    def conversion_from(self, unit: str) -> Conversion:
        """Returns the conversion into the field's own unit, or raises `Refusal` if it has none."""
        name, own_unit = self._name, self._own_unit
        source_unit = _CELL_UNITS.get(unit, unit) if _counts_cells(own_unit) else unit
        found = conversion(source_unit, own_unit, self.analyte)
        if found is None and not own_unit:
            message = (
                f"{name} has no unit in the task's schema, so a value in {quoted(unit)} "
                "cannot be converted: state the unit there, or give the value without one."
            )
        elif found is None:
            message = (
                f"{name} is in {own_unit}, and no conversion from {quoted(unit)} is known: "
                f"give it in {own_unit}."
            )
        elif (basis(unit) or self._basis_in_name) != (basis(own_unit) or self._basis_in_name):
            message = (
                f"{name} is in {own_unit}, and {quoted(unit)} may be on another basis, since FEU "
                "and DDU differ twofold: state the same basis in the value and in the schema."
            )
        else:
            return found
        raise Refusal(RefusalCode.UNKNOWN_UNIT, name, message)
