"""The units that labwatt knows, in UCUM and as laboratories spell them.

General unit libraries misread these: to them `K/uL` is kelvin and `10*3/uL` is thirty.
"""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple


class Measure(NamedTuple):
    """What a unit measures. `number * scale + offset` is in the base unit of `quantity`."""

    quantity: str
    scale: float
    offset: float = 0.0
    # Whether the number is a base-10 logarithm, as viral loads are reported.
    logarithmic: bool = False


MASS_PER_LITRE = "g/L"
MOLES_PER_LITRE = "mol/L"
CHARGE_PER_LITRE = "eq/L"
CELLS_PER_LITRE = "/L"
_DAY_SECONDS = 86_400


def _table(scales_by_quantity: dict[str, dict[str, float]]) -> dict[str, Measure]:
    """Returns the measure of each spelling. Spellings of one unit are joined by "|"."""
    table: dict[str, Measure] = {}
    for quantity, scales in scales_by_quantity.items():
        for spellings, scale in scales.items():
            table |= dict.fromkeys(spellings.split("|"), Measure(quantity, scale))
    return table


_AMOUNTS = _table(
    {
        MASS_PER_LITRE: {"g|gm|gms": 1, "mg": 1e-3, "ug|mcg": 1e-6, "ng": 1e-9, "pg": 1e-12},
        MOLES_PER_LITRE: {"mol": 1, "mmol": 1e-3, "umol|mcmol": 1e-6, "nmol": 1e-9, "pmol": 1e-12},
        CHARGE_PER_LITRE: {"eq": 1, "meq|mval": 1e-3},
        "U/L": {
            "ku|kiu": 1e3,
            "u|iu|ui|ie|unit|units": 1,
            "mu|miu|mui": 1e-3,
            "uu|uiu|uui": 1e-6,
            "ukat": 60,
        },
        CELLS_PER_LITRE: {
            "|1|#|cells": 1,
            "k|thou|thousand": 1e3,
            "m|mill|million": 1e6,
            "giga|gpt": 1e9,
            "tera|tpt": 1e12,
        },
        "copies/L": {"copies|cp": 1},
        "CFU/L": {"cfu": 1},
    }
)
_VOLUMES = _table(
    {"L": {"l": 1, "dl|100ml": 0.1, "ml": 1e-3, "ul|mcl|mm3|cumm|cmm": 1e-6, "nl": 1e-9}}
)
_OTHERS = _table(
    {
        "s": {
            "s|sec|secs|seconds": 1,
            "min|minutes": 60,
            "h|hr|hours": 3600,
            "d|day|days": _DAY_SECONDS,
            "wk|week|weeks": 7 * _DAY_SECONDS,
            "mo|month|months": 365.25 / 12 * _DAY_SECONDS,
            "a|y|yr|yrs|year|years": 365.25 * _DAY_SECONDS,
        },
        "g": {"kg": 1e3, "lb|lbs|lbav": 453.59237, "g": 1, "mg": 1e-3, "pg|pg/|pg/cell": 1e-12},
        "m": {"m": 1, "cm": 0.01, "mm": 1e-3, "in|ini|inch|inches": 0.0254},
        "L": {"ml": 1e-3, "fl|um3": 1e-15},
        "mmHg": {"mmhg|torr": 1, "kpa": 7.50062},
        MASS_PER_LITRE: {"g%|gm%": 10, "mg%": 0.01},
        "fraction": {"l/l|fraction": 1, "%|percent": 0.01},
        "mmol/mol": {"mmol/mol": 1},
        "mL/min/1.73m2": {"ml/min/1.73m2": 1, "ml/s/1.73m2": 60},
        "mL/min": {"ml/min": 1, "ml/s": 60},
        "mOsm/kg": {"mosm/kg|mosm/kgh2o|mosmol/kg|mmol/kg": 1},
        "/min": {"/min|1/min|bpm|beats/min|breaths/min": 1},
        "mm/h": {"mm/h|mm/hr": 1},
        # A count per field depends on the microscope, so these convert to nothing.
        "/HPF": {"/hpf|hpf|perhpf|cells/hpf|#/hpf": 1},
        "/LPF": {"/lpf|lpf|perlpf|cells/lpf|#/lpf": 1},
        "Cel": {"cel|°c|degc": 1},
        "": {"|1|ph|ratio": 1},
    }
) | dict.fromkeys(("degf", "°f"), Measure("Cel", 5 / 9, -160 / 9))

_POWER_OF_TEN = re.compile(r"[x×*]?(?:10[*^e(]?|e)(3|6|9|12)\)?")
_MOLAR = re.compile(r"^([mμunp])M$")
_LOGARITHM = re.compile(r"(?:log10|log|lg)\(?(.+?)\)?(/.+?)\)?")
# D-dimer is reported on either basis, and the two differ about twofold.
_BASIS = re.compile(r"feu|d-?du", re.IGNORECASE)
# UCUM gives an annotation in braces no meaning, but laboratories put part of the unit there, as in
# `{Log_copies}/mL`. So only those that are known to change nothing are passed over.
_IDLE_ANNOTATIONS = (
    r"#|count|cells?|[rw]bcs?|plt|platelets|beats|breaths|ratio|inr|index|score|tit(?:er|re)|sg|ph"
    r"|vol|calc|h2o|hb|hgb|total_?hb|ngsp|dcct|ifcc|cre(?:at(?:inine)?)?|normal|activity"
)
_NOTATION = re.compile(rf"\{{(?:{_IDLE_ANNOTATIONS})\}}|[{{}}\[\]_\s]|\(?(?:{_BASIS.pattern})\)?")
_PER_SOMETHING = re.compile(r".*/(?:[dmu]?l|[km]?g|m?mol|min|h|24h|d|day|(?:1\.73)?m2)")


def spelling(unit: str) -> str:
    """Returns a key that is the same for two ways of writing one unit, even an unknown one."""
    # Only the capital M tells millimolar from millimetres, so it is read before case is dropped.
    molar = _MOLAR.sub(r"\1mol/L", unicodedata.normalize("NFKC", unit))
    plain = _NOTATION.sub("", molar.casefold())
    return plain.replace("μ", "u").replace(".l-1", "/l").replace("m^", "m")


def basis(text: str) -> str:
    """Returns "feu" or "ddu" if a unit or a name gives that basis for D-dimer, or else ""."""
    return " ".join(sorted({found.lower().replace("-", "") for found in _BASIS.findall(text)}))


def same_unit(unit: str, other: str) -> bool:
    """Says whether two labels on one number agree. One of them may leave the basis unsaid."""
    bases = {basis(unit), basis(other)} - {""}
    return spelling(unit) == spelling(other) and len(bases) < 2


@lru_cache(maxsize=1024)
def measure(unit: str) -> Measure | None:
    """Returns what a unit measures and how large it is, or None if it is unknown."""
    spelt = spelling(unit)
    if logarithm := _LOGARITHM.fullmatch(spelt):
        plain = _concentration(logarithm[1] + logarithm[2])
        return plain._replace(logarithmic=True) if plain else None
    return _concentration(spelt) or _OTHERS.get(spelt)


def _concentration(spelt: str) -> Measure | None:
    amount, _, volume = spelt.partition("/")
    if volume not in _VOLUMES:
        return None
    litres = _VOLUMES[volume].scale
    if power := _POWER_OF_TEN.fullmatch(amount):
        return Measure(CELLS_PER_LITRE, 10 ** int(power[1]) / litres)
    if amount not in _AMOUNTS:
        return None
    return Measure(_AMOUNTS[amount].quantity, _AMOUNTS[amount].scale / litres)


def is_concentration(unit: str) -> bool:
    """Says whether a unit is a known amount in a volume, as most laboratory units are."""
    return _concentration(spelling(unit)) is not None


def is_unit(text: str) -> bool:
    """Says whether text is a known unit, or has the shape of one, as `AU/mL` has."""
    known = measure(text)
    return bool(known.quantity if known else _PER_SOMETHING.fullmatch(spelling(text)))
