"""Finds the unit that a spreadsheet's number format shows beside a number."""

import operator
import re
from dataclasses import dataclass
from functools import cache

from labwatt.lab.measures import is_unit

# Quoted text, an escaped character, padding, anything in square brackets, or one character.
_TOKEN = re.compile(r'"[^"]*"|\\.|[_*].|\[[^][]*\]|general|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=) *(-?\d*\.?\d+)\]")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    "=": operator.eq,
    "<>": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}
_DIGITS = {"0", "#", "?", "general"}


@dataclass(frozen=True)
class _Section:
    """A format has up to four of these, between semicolons, each for some of the numbers."""

    # A comparison and its limit, or None if the section takes every number that is left.
    condition: tuple[str, float] | None
    unit: str

    def applies_to(self, number: float) -> bool:
        """Returns whether the number meets this section's condition."""
        if self.condition is None:
            return True
        comparison, limit = self.condition
        return bool(_COMPARISONS[comparison](number, limit))


def shows_a_unit(number_format: str) -> bool:
    """Returns whether the format gives any number a unit."""
    return any(section.unit for section in _sections(number_format))


def unit_shown_by(number_format: str, number: float) -> str:
    """Returns the unit that the format shows beside this number, or else "".

    It is `%` where 0.42 is shown as 42%, and `mg/dL` for the format `0.0 "mg/dL"`.
    """
    sections = _sections(number_format)
    for section in sections:
        if section.applies_to(number):
            return section.unit
    return sections[0].unit if sections else ""


@cache
def _sections(number_format: str) -> list[_Section]:
    """Returns the sections that show digits. A number shown as `<1%` is on their scale too."""
    parts: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format):
        if token == ";":
            parts.append([])
        else:
            parts[-1].append(token)
    sections = []
    for tokens in parts:
        if any(token.lower() in _DIGITS for token in tokens):
            stated = next(filter(None, map(_CONDITION.fullmatch, tokens)), None)
            condition = (stated[1], float(stated[2])) if stated else None
            sections.append(_Section(condition, _unit_in(tokens)))
    return sections


def _unit_in(tokens: list[str]) -> str:
    if "%" in tokens:
        return "%"
    last_digit = max(index for index, token in enumerate(tokens) if token.lower() in _DIGITS)
    text = "".join(map(_shown, tokens[last_digit + 1 :])).strip()
    return text if "/" in text and is_unit(text) else ""


def _shown(token: str) -> str:
    """Returns the text that a token puts in the cell."""
    if token.startswith("[$"):  # A currency, which may be any text, and then perhaps a locale.
        return token[2:-1].partition("-")[0]
    if token[0] in "[_*":
        return ""
    return token.strip('"').removeprefix("\\")
