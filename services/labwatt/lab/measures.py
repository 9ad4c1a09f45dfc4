"""The units that labwatt knows, in UCUM and as laboratories spell them.

General unit libraries misread these: to them `K/uL` is kelvin and `10*3/uL` is thirty.
"""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple


class Measure(NamedTuple):
    """`number * scale + offset` is in the base unit of `quantity`."""

    quantity: str
    scale: float
    offset: float = 0.0


MASS_PER_LITRE = "g/L"
MOLES_PER_LITRE = "mol/L"
CHARGE_PER_LITRE = "eq/L"
CELLS_PER_LITRE = "/L"
_DAY_SECONDS = 86_400


def _table(scales_by_quantity: dict[str, dict[str, float]]) -> dict[str, Measure]:
    return {
        spelling: Measure(quantity, scale)
        for quantity, scales in scales_by_quantity.items()
        for spellings, scale in scales.items()
        for spelling in spellings.split("|")
    }


_AMOUNTS = _table(
    {
        MASS_PER_LITRE: {"g|gm": 1, "mg": 1e-3, "ug|mcg": 1e-6, "ng": 1e-9, "pg": 1e-12},
        MOLES_PER_LITRE: {"mol": 1, "mmol": 1e-3, "umol": 1e-6, "nmol": 1e-9, "pmol": 1e-12},
        CHARGE_PER_LITRE: {"eq": 1, "meq|mval": 1e-3},
        "U/L": {"ku|kiu": 1e3, "u|iu|units": 1, "mu|miu": 1e-3, "uu|uiu": 1e-6, "ukat": 60},
        CELLS_PER_LITRE: {"|1|cells": 1, "k|thou": 1e3, "m|mill": 1e6, "giga": 1e9, "tera": 1e12},
    }
)
_LITRES = {"l": 1, "dl": 0.1, "100ml": 0.1, "ml": 1e-3, "ul": 1e-6, "mm3": 1e-6, "cumm": 1e-6}
_OTHERS = _table(
    {
        "s": {
            "s|sec|seconds": 1,
            "min|minutes": 60,
            "h|hr|hours": 3600,
            "d|day|days": _DAY_SECONDS,
            "wk|week|weeks": 7 * _DAY_SECONDS,
            "mo|month|months": 365.25 / 12 * _DAY_SECONDS,
            "a|y|yr|yrs|year|years": 365.25 * _DAY_SECONDS,
        },
        "g": {"kg": 1e3, "lb|lbs|lbav": 453.59237, "g": 1, "mg": 1e-3, "pg|pg/|pg/cell": 1e-12},
        "m": {"m": 1, "cm": 0.01, "mm": 1e-3, "in|ini": 0.0254},
        "L": {"ml": 1e-3, "fl|um3": 1e-15},
        "mmHg": {"mmhg": 1, "kpa": 7.50062},
        "fraction": {"l/l": 1, "%|percent": 0.01},
        "/min": {"/min|1/min|bpm|beats/min|breaths/min": 1},
        "mm/h": {"mm/h|mm/hr": 1},
        # A count per field depends on the microscope, so these convert to nothing.
        "/HPF": {"/hpf|hpf|perhpf|cells/hpf": 1},
        "/LPF": {"/lpf|lpf|perlpf|cells/lpf": 1},
        "Cel": {"cel|°c|degc": 1},
        "": {"|1|ph|ratio": 1},
    }
) | dict.fromkeys(("degf", "°f"), Measure("Cel", 5 / 9, -160 / 9))

_POWER_OF_TEN = re.compile(r"[x×*]?10[*^e(]?(3|6|9|12)\)?")
# D-dimer is reported on either basis, and the two differ about twofold.
_BASIS = re.compile("feu|ddu", re.IGNORECASE)
_NOTATION = re.compile(rf"\{{[^{{}}]*\}}|[\[\]_\s]|\(?(?:{_BASIS.pattern})\)?")
_PER_SOMETHING = re.compile(r".*/(?:[dmu]?l|[km]?g|m?mol|min|h|24h|d|day|(?:1\.73)?m\^?2)")


def spelling(unit: str) -> str:
    """The same for two ways of writing one unit, whether or not that unit is known."""
    plain = _NOTATION.sub("", unicodedata.normalize("NFKC", unit).casefold())
    return plain.replace("μ", "u").replace(".l-1", "/l").replace("mm^3", "mm3")


def bases_differ(unit: str, other: str) -> bool:
    return len({basis.lower() for basis in _BASIS.findall(f"{unit} {other}")}) > 1


def same_unit(unit: str, other: str) -> bool:
    return spelling(unit) == spelling(other) and not bases_differ(unit, other)


@lru_cache(maxsize=1024)
def measure(unit: str) -> Measure | None:
    """What a unit measures, or None if it is unknown."""
    spelt = spelling(unit)
    amount, per, volume = spelt.partition("/")
    if not per or volume not in _LITRES:
        return _OTHERS.get(spelt)
    if power := _POWER_OF_TEN.fullmatch(amount):
        return Measure(CELLS_PER_LITRE, 10 ** int(power[1]) / _LITRES[volume])
    if amount not in _AMOUNTS:
        return _OTHERS.get(spelt)
    return Measure(_AMOUNTS[amount].quantity, _AMOUNTS[amount].scale / _LITRES[volume])


def is_unit(text: str) -> bool:
    """Whether text is a known unit, or has the shape of one, as `mOsm/kg` has."""
    known = measure(text)
    return bool(known.quantity if known else _PER_SOMETHING.fullmatch(spelling(text)))
