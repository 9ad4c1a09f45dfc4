"""The table of known analytes, and how a field's name finds its rows.

The table is `analytes.csv`. Its limits are meant to lie beyond the extremes on record, so that
only a mistake passes them.
"""

import csv
import re
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.resources import files

from labwatt.lab.names import fold, split_brackets, split_unit

# A schema file gives this `analyte` to a field that only shares a known analyte's name.
NO_ANALYTE = "none"

_BLOOD_WORDS = {"serum", "plasma", "blood", "arterial", "venous", "capillary"}
_URINE_WORDS = {"urine", "urinary"}
_IDLE_WORDS = {"total", "fasting", "random", "level", "count", "whole", "in"}
# These say how or when a result was taken, or come from LOINC's long names.
_METHOD_WORD = re.compile(
    r"poc|abg|vbg|gas|lab|fingerstick|enzymatic|jaffe|ifcc|ngsp|dcct|ckd|epi|mdrd|high|sensitivity"
    r"|hs|quant(itative)?|calc(ulated)?|measured|auto(mated)?|result|value|test|conc(entration)?"
    r"|min|max|mean|avg|median|first|last|initial|baseline|admission|peak|worst|d(ay)?\d+|\d+h"
    r"|or|by|of|assay|method|immunoassay|cardiac"
)
_LOINC_PROPERTY = re.compile(r"\[[^][/]+/volume\]")
# These name the specimen only before the analyte, as in `S-GLU`. After it they make another
# analyte, as in `Protein S` and `LDL-P`.
_BLOOD_PREFIXES = {"s", "p", "b"}
_URINE_PREFIXES = {"u", "ur", "ua"}


@dataclass(frozen=True)
class Analyte:
    """One quantity in one kind of specimen. Its numbers are in the first of its units."""

    name: str
    panel: str
    # This matches a name or a LOINC code in lower case, without spaces or punctuation.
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
    # Whether "none detected" is an ordinary result, which a file may well write as 0.
    often_zero: bool
    grams_per_mole: float | None
    valence: int | None

    @property
    def is_in_urine(self) -> bool:
        """Whether it is measured in urine. A bare name such as `Glucose` suggests blood first."""
        return self.panel == "urine"

    @property
    def is_vital_sign(self) -> bool:
        """Whether it is read at the bedside, as a pulse is, and not in a specimen."""
        return self.panel == "vital signs"


@cache
def all_analytes() -> tuple[Analyte, ...]:
    """Returns the whole table. Of rows that share a spelling, the commoner analyte is first."""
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
            often_zero=bool(row["often_zero"]),
            grams_per_mole=float(row["grams_per_mole"]) if row["grams_per_mole"] else None,
            valence=int(row["valence"]) if row["valence"] else None,
        )
        analytes.append(analyte)
    return tuple(analytes)


@lru_cache(maxsize=1024)
def analytes_named(name: str) -> tuple[Analyte, ...]:
    """Returns the analytes that a field's name may mean, with the commonest first.

    `Glucose` may be in blood or in urine, `S-GLU` is in blood, and `Glucose ratio` is unknown.
    """
    name = split_unit(name)[0]
    if exact := _spelt_as(_words(name), fold(name)):
        return exact
    name = _LOINC_PROPERTY.sub(" ", name)
    # These make two words of `SerumCreatinine`, and one word of `day 1`.
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)
    spaced = re.sub(r"(?<=[Dd]ay)[ _](?=\d)", "", spaced)
    if whole := _spelt_as(_without_methods(spaced)):
        return whole
    # Brackets may repeat the name, as in `ALT (SGPT)`. Anything else in them makes another test.
    outside, inside = (_without_methods(part) for part in split_brackets(spaced))
    specimen = [word for word in outside if word in _BLOOD_WORDS | _URINE_WORDS]
    repeated = _spelt_as([*inside, *specimen])
    return tuple(analyte for analyte in _spelt_as(outside) if analyte in repeated)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", fold(name))


def _without_methods(name: str) -> list[str]:
    return [word for word in _words(name) if not _METHOD_WORD.fullmatch(word)]


def _spelt_as(words: list[str], whole_name: str = "") -> tuple[Analyte, ...]:
    """Returns the analytes that these words name, in the specimen that they name."""
    first = words[0] if len(words) > 1 else ""
    in_blood = first in _BLOOD_PREFIXES or not _BLOOD_WORDS.isdisjoint(words)
    in_urine = first in _URINE_PREFIXES or not _URINE_WORDS.isdisjoint(words)
    if first in _BLOOD_PREFIXES | _URINE_PREFIXES:
        words = words[1:]
    qualifiers = _BLOOD_WORDS | _URINE_WORDS | _IDLE_WORDS
    key = "".join(word for word in words if word not in qualifiers)
    # "White blood cells" are also counted in urine.
    may_be_in_urine = in_urine or not in_blood or "cell" in key

    table = all_analytes()
    spelt_rows = _rows_spelt(key) | _rows_spelt("".join(words))
    named_rows = _rows_by_name().get(whole_name, set())
    found = []
    for row in sorted(spelt_rows | named_rows):
        suits_specimen = may_be_in_urine if table[row].is_in_urine else not in_urine
        if suits_specimen or row in named_rows:
            found.append(table[row])
    return tuple(found)


# A name is tried in several forms, which mostly come to one spelling.
@lru_cache(maxsize=16)
def _rows_spelt(spelling: str) -> set[int]:
    table = enumerate(all_analytes())
    return {row for row, analyte in table if analyte.spellings.fullmatch(spelling)}


@cache
def _rows_by_name() -> dict[str, set[int]]:
    rows: dict[str, set[int]] = {}
    for row, analyte in enumerate(all_analytes()):
        rows.setdefault(analyte.name.casefold(), set()).add(row)
    return rows


def analyte_named(name: str) -> Analyte | None:
    """Returns the commonest analyte that a name may mean, or None if it means none."""
    return next(iter(analytes_named(name)), None)
