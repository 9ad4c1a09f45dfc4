"""Reads a blood pressure that is written in one value, as `124/76`, as separate readings.

Training turns a field `BP` of such values into the fields `BP systolic` and `BP diastolic`.
"""

import re
from collections.abc import Mapping

from labwatt.lab.analytes import analyte_named
from labwatt.lab.names import fold, quoted
from labwatt.lab.reader import NamedValue
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.lab.words import DASHES, NO_RESULT

PARTS = ("systolic", "diastolic", "mean")
_NUMBER = r"\d{1,3}(?:[.,]\d\d?)?"
# A pressure that is taken by palpation, as in shock, has no diastolic part: `80/P` or `80/-`.
# Monitors add the mean in brackets: `124/76 (92)`.
_WRITTEN = re.compile(
    rf"(?P<systolic>{_NUMBER}) ?/ ?(?:(?P<diastolic>{_NUMBER})|p|palp[a-z]*\.?|-*|\?)"
    rf"(?: ?\((?P<mean>{_NUMBER})\))?(?: ?(?P<unit>mm ?Hg|kPa))?",
    re.IGNORECASE,
)
# Other pairs of numbers, such as a ventilator's `12/5` or a coma score's `14/15`, are lower.
_LOWEST_USUAL_SYSTOLIC_MMHG = 60


def holds_pressures(name: str, counts: Mapping[str, int]) -> bool:
    """Returns whether a field is mostly blood pressures, given how often it has each result."""
    is_named_so, pressures = names_a_pressure(name), 0
    for text, count in counts.items():
        written = _WRITTEN.fullmatch(text)
        if written and (is_named_so or _is_usual(_numbers(written))):
            pressures += count
    return 2 * pressures > sum(counts.values())


def names_a_pressure(name: str) -> bool:
    """Returns whether a name is like `BP`, `NIBP` or `Blood pressure`."""
    systolic, letters = analyte_named("systolic pressure"), re.sub(r"\W", "", fold(name))
    return bool(letters and systolic and systolic.spellings.fullmatch(f"{letters}systolic"))


def part_name(name: str, part: str) -> str:
    """Returns the name of the field that training makes for one of `PARTS`."""
    return f"{name} {part}"


def split_pressure(name: str, value: float | str | None, unit: str) -> list[NamedValue]:
    """Returns each part of a blood pressure under its name in `PARTS`. Raises `Refusal`.

    A value that says that there is no result gives one part with no value.
    """
    text = _as_text(value)
    if not text or fold(text) in NO_RESULT or text in DASHES or not text.strip("-/ "):
        return [(PARTS[0], None, "")]
    written = _WRITTEN.fullmatch(text)
    if written is None:
        # One number may be the systolic pressure or the mean.
        message = f"{name} is {quoted(text)}: write systolic and diastolic pressure, as 124/76."
        raise Refusal(RefusalCode.UNREADABLE_VALUE, name, message)
    numbers = _numbers(written)
    if written["unit"]:
        # The unit stays in the text, so that the field's reader compares it with `unit`.
        return [(part, f"{number} {written['unit']}", unit) for part, number in numbers.items()]
    return [(part, number, unit) for part, number in numbers.items()]


def is_reversed(value: float | str | None) -> bool:
    """Returns whether a pressure's systolic part is below its diastolic, as in `76/124`."""
    written = _WRITTEN.fullmatch(_as_text(value))
    numbers = _numbers(written) if written else {}
    # A systolic pressure of 0 is a loose cuff, and is left out as such.
    return 0 < numbers.get("systolic", 0) < numbers.get("diastolic", 0)


def _as_text(value: float | str | None) -> str:
    return f"{value:g}" if isinstance(value, float) else " ".join((value or "").split())


def _numbers(written: re.Match[str]) -> dict[str, float]:
    return {part: float(written[part].replace(",", ".")) for part in PARTS if written[part]}


def _is_usual(numbers: Mapping[str, float]) -> bool:
    systolic = numbers["systolic"]
    return systolic >= _LOWEST_USUAL_SYSTOLIC_MMHG and numbers.get("diastolic", systolic) < systolic
