"""The flags that laboratories print after a result, as in `20.3 H`.

A flag compares the result with a reference range, which a model has no use for, so it is dropped.
The difficulty is that `H`, `L` and `A` are also hours, litres and years in capitals.
"""

import re
from typing import NamedTuple

from labwatt.lab.analytes import Analyte
from labwatt.lab.measures import is_unit, measure, spelling

UNIT_BY_LETTER = {"H": "hours", "L": "litres", "A": "years"}
# The known analytes that can be given in one of those units. Oxygen is often charted in litres.
_LETTERS_BY_ANALYTE = {"age": "HA", "child's age": "HA", "inspired oxygen": "L"}
_MINUTE_SECONDS = 60
_LIQUID_VOLUME = re.compile(r"(?:[umdc]l|cc|cm3)(?:/.*)?")

_MARK = r"[*!↑↓]{1,3}"
_LETTERS = r"HH?|LL?|AA?|N|(?i:hi|lo|(?:critical )?(?:high|low)|critical|abnormal|normal)"
_BRACKETED = rf"\((?:{_LETTERS}|{_MARK})\)|\[(?:{_LETTERS}|{_MARK})\]"
_FLAG = rf"(?:{_MARK})?(?:{_LETTERS}) ?(?:{_MARK})?|{_BRACKETED}|{_MARK}"
_FLAG_ALONE = re.compile(_FLAG)
_FLAG_THEN_UNIT = re.compile(rf"(?P<flag>{_FLAG}) (?P<unit>.+)")
_UNIT_THEN_FLAG = re.compile(
    rf"(?P<unit>.*?[^ /])(?: (?:{_FLAG})|{_BRACKETED}|{_MARK})", flags=re.DOTALL
)
# `2A` and `3N` are stages and codes, so those letters need a space before them.
_FLAG_WITHOUT_SPACE = re.compile(rf"(?:(?:HH?|LL?)(?:{_MARK})?|{_BRACKETED}|{_MARK})(?: .+)?")
# After a word, "low" and "high" would be part of the result, as in "positive low".
_ABNORMAL = r"AA?|HH?|(?i:abnormal)"
_FLAG_AFTER_WORD = re.compile(rf"(?: (?:{_ABNORMAL})| ?\((?:{_ABNORMAL})\)| ?[*!]{{1,3}})$")


class Suffix(NamedTuple):
    """What is written after a number."""

    unit: str
    has_flag: bool = False
    # The flag, if it is a letter that stands where a unit would and may be one.
    letter: str = ""


def split_suffix(text: str) -> Suffix:
    """Tells the unit from the flag in what follows a number, such as `H`, `mg/L H` or `H mg/L`."""
    if _FLAG_ALONE.fullmatch(text):
        return Suffix("", True, _unit_letter(text))
    # This comes before looking the whole text up, since spaces are ignored and `N g/L` is not ng/L.
    found = _FLAG_THEN_UNIT.fullmatch(text)
    if found and is_unit(found["unit"]):
        return Suffix(found["unit"], True, _unit_letter(found["flag"]))
    if measure(text):
        return Suffix(text)
    found = _UNIT_THEN_FLAG.fullmatch(text)
    # The H of `mg/24 H` belongs to the unit.
    if found and (is_unit(found["unit"]) or not found["unit"][-1].isdigit()):
        return Suffix(found["unit"], True)
    return Suffix(text)


def _unit_letter(flag: str) -> str:
    """Returns the letter that may be a unit. In `1.5 L*`, the mark alone may be the flag."""
    letter = flag.rstrip("*!↑↓ ")
    return letter if letter in UNIT_BY_LETTER else ""


def starts_with_flag(text: str) -> bool:
    """Says whether text that follows a number with no space between them begins with a flag."""
    return bool(_FLAG_WITHOUT_SPACE.fullmatch(text))


def without_flag(word: str) -> str:
    """Returns a grade or a finding without the flag that calls it abnormal, as in `2+ (A)`."""
    return _FLAG_AFTER_WORD.sub("", " ".join(word.split()))


def may_be_unit(letter: str, unit: str, analyte: Analyte | None) -> bool:
    """Says whether `H`, `L` or `A` may be a unit, after a number that is otherwise in `unit`.

    Nobody gives a clotting time in hours or a cell's volume in litres. Where the letter is `unit`
    itself, both readings give the same number.
    """
    if analyte:
        return letter in _LETTERS_BY_ANALYTE.get(analyte.name, "")
    if not unit:
        return True
    if letter == "L":
        return bool(_LIQUID_VOLUME.fullmatch(spelling(unit)))
    own = measure(unit)
    is_long_time = own is not None and own.quantity == "s" and own.scale >= _MINUTE_SECONDS
    return is_long_time and own != measure(letter)
