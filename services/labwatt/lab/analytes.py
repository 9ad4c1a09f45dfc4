"""The table of known analytes, and how a field's name finds its rows.

The table is `analytes.csv`. Its limits are meant to lie beyond the extremes on record, so that
only a mistake passes them.
"""

import csv
import re
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files

from labwatt.lab.names import fold, split_unit

# What a schema file's `analyte` says of a field that only shares a known analyte's name.
NO_ANALYTE = "none"

_BLOOD_WORDS = {"serum", "plasma", "blood", "arterial", "venous", "capillary"}
_URINE_WORDS = {"urine", "urinary"}
_IDLE_WORDS = {"total", "fasting", "random", "level", "count", "whole", "in"}
# These name the specimen only before the analyte, as in `S-GLU`. After it they make another
# analyte, as in `Protein S` and `LDL-P`.
_BLOOD_PREFIXES = {"s", "p", "b"}
_URINE_PREFIXES = {"u", "ur", "ua"}


@dataclass(frozen=True)
class Analyte:
    """One quantity in one kind of specimen. Its numbers are in the first of its units."""

    name: str
    panel: str
    # Matches a field's name in lower case, without spaces or punctuation. LOINC codes are included.
    spellings: re.Pattern[str]
    # The units in which laboratories usually report it. A ratio has the one unit "".
    units: tuple[str, ...]
    # An ordinary value. It only helps to tell which analyte and unit a column holds.
    typical: float
    # No living patient has a value outside these.
    least: float
    most: float
    # Laboratories seldom print a number below this, so it is no likely reading of a bare number.
    least_reported: float
    grams_per_mole: float | None
    valence: int | None

    @property
    def is_in_urine(self) -> bool:
        return self.panel == "urine"

    @property
    def is_vital_sign(self) -> bool:
        return self.panel == "vital signs"


@cache
def all_analytes() -> tuple[Analyte, ...]:
    """The whole table. Of rows that share a spelling, the commoner analyte comes first."""
    table = files(__package__).joinpath("analytes.csv").read_text("utf-8")
    analytes = []
    for row in csv.DictReader(table.splitlines()):
        analyte = Analyte(
            name=row["name"],
            panel=row["panel"],
            spellings=re.compile(row["spellings"]),
            units=tuple(row["units"].split(" ")),
            typical=float(row["typical"]),
            least=float(row["least"]),
            most=float(row["most"]),
            least_reported=float(row["least_reported"] or row["least"]),
            grams_per_mole=float(row["grams_per_mole"]) if row["grams_per_mole"] else None,
            valence=int(row["valence"]) if row["valence"] else None,
        )
        analytes.append(analyte)
    return tuple(analytes)


@lru_cache(maxsize=1024)
def analytes_named(name: str) -> tuple[Analyte, ...]:
    """The analytes that a name may mean.

    `Glucose` may be in blood or in urine, `S-GLU` is in blood, and `Glucose ratio` is unknown.
    """
    plain_name = fold(split_unit(name)[0])
    words = re.findall(r"[^\W_]+", plain_name)
    first = words[0] if len(words) > 1 else ""
    in_blood = first in _BLOOD_PREFIXES or not _BLOOD_WORDS.isdisjoint(words)
    in_urine = first in _URINE_PREFIXES or not _URINE_WORDS.isdisjoint(words)
    if first in _BLOOD_PREFIXES | _URINE_PREFIXES:
        words = words[1:]
    qualifiers = _BLOOD_WORDS | _URINE_WORDS | _IDLE_WORDS
    key = "".join(word for word in words if word not in qualifiers)

    found = []
    for analyte in all_analytes():
        # "White blood cells" are also counted in urine.
        is_in_other_specimen = analyte.is_in_urine != in_urine and (
            in_urine or (in_blood and "cell" not in key)
        )
        is_spelt_so = analyte.spellings.fullmatch(key) and not is_in_other_specimen
        if is_spelt_so or plain_name == analyte.name.casefold():
            found.append(analyte)
    return tuple(found)


def analyte_named(name: str) -> Analyte | None:
    """The commonest analyte that a name may mean."""
    return next(iter(analytes_named(name)), None)
