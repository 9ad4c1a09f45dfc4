"""Turns a number into a grade, by the bands that a site has written for the number's unit."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from labwatt.lab.measures import same_unit
from labwatt.lab.names import quoted
from labwatt.lab.refusal import Refusal
from labwatt.lab.schema import Field
from labwatt.lab.units import Units
from labwatt.lab.values import read_bounds

_NUMBER = r"-?\d+(?:\.\d+)?"
_BAND = re.compile(
    rf"(?P<above>>)?(?P<low>{_NUMBER})(?:to|-)(?P<below><)?(?P<high>{_NUMBER})"
    rf"|(?P<sign>[<>]=?)?(?P<number>{_NUMBER})"
)

# An end is a number and a nudge. The nudge is 1 just above the number, -1 just below it, and
# otherwise 0, so that ends compare correctly whether or not they include their number.
_End = tuple[float, int]


@dataclass(frozen=True, order=True)
class NumberSpan:
    """The numbers that a band covers, or that a result such as `<30` or `0-5` may be."""

    low: _End
    high: _End

    def __str__(self) -> str:
        """Returns the span as a band is written."""
        (low, above), (high, below) = self.low, self.high
        if high == math.inf:
            return f">{'' if above else '='}{low:.10g}"
        if low == -math.inf or (low == 0 and below):
            return f"<{'' if below else '='}{high:.10g}"
        if low == high:
            return f"{low:.10g}"
        return f"{'>' if above else ''}{low:.10g} to {'<' if below else ''}{high:.10g}"

    def covers(self, other: "NumberSpan") -> bool:
        """Returns whether all of the other span lies within this one."""
        return self.low <= other.low and other.high <= self.high


def read_span(text: str) -> tuple[NumberSpan, str] | None:
    """Returns the span of a result and any unit written after it, or None if it is no number."""
    bounds = read_bounds(text)
    if bounds is None:
        return None
    sign, low, high, unit = bounds
    return _span(sign, low, high), unit


class BandTable:
    """One field's bands, in each unit for which the site has written them."""

    def __init__(self, field: Field, words_by_unit: Mapping[str, Mapping[str, str]]) -> None:
        """Raises `ValueError` for bands that cannot be read, overlap or are out of order."""
        self._field = field
        self._by_unit = {unit: _checked(field, words) for unit, words in words_by_unit.items()}

    def word_for(self, span: NumberSpan, unit: str) -> str | None:
        """Returns the word of the band that covers a whole span, or None if there is none."""
        words = set()
        for band_unit in self._units_for(unit):
            try:
                converted = self._converted(span, unit, band_unit)
            except Refusal:
                continue
            words |= {word for band, word in self._by_unit[band_unit] if band.covers(converted)}
        return words.pop() if len(words) == 1 else None

    def _units_for(self, unit: str) -> list[str]:
        """Returns the number's own unit if that has bands, or else those it may convert to."""
        own = [each for each in self._by_unit if same_unit(each, unit)]
        return own or [each for each in self._by_unit if each and unit]

    def _converted(self, span: NumberSpan, unit: str, band_unit: str) -> NumberSpan:
        units = Units(self._field.name, band_unit, self._field.analyte)
        # Without rounding, 0.3 g/L would lie just off the edge of a band at 30 mg/dL.
        low, high = (
            (float(f"{units.convert(number, unit):.10g}"), nudge)
            for number, nudge in (span.low, span.high)
        )
        return NumberSpan(low, high)


def _checked(field: Field, words: Mapping[str, str]) -> list[tuple[NumberSpan, str]]:
    """Returns each band with its word, from the lowest to the highest."""
    bands = sorted((_band(text), text) for text in words)
    for (lower, lower_text), (upper, upper_text) in pairwise(bands):
        if upper.low <= lower.high:
            raise ValueError(f"the bands {quoted(lower_text)} and {quoted(upper_text)} overlap")
    levels = [field.words.index(words[text]) for _, text in bands]
    if field.kind == "grade" and levels not in (sorted(levels), sorted(levels, reverse=True)):
        raise ValueError("the bands' words are not in the order of its grades")
    return [(band, words[text]) for band, text in bands]


def _band(text: str) -> NumberSpan:
    parts = _BAND.fullmatch("".join(text.split()))
    if parts and parts["number"]:
        return _span(parts["sign"] or "", float(parts["number"]), float(parts["number"]))
    if parts:
        low = float(parts["low"]), 1 if parts["above"] else 0
        high = float(parts["high"]), -1 if parts["below"] else 0
        if low <= high:
            return NumberSpan(low, high)
    raise ValueError(f"{quoted(text)} is not a band such as '30', '<15', '15 to <30' or '>=300'")


def _span(sign: str, low: float, high: float) -> NumberSpan:
    nudge = 0 if sign.endswith("=") else 1
    if sign.startswith(">"):
        return NumberSpan((low, nudge), (math.inf, 0))
    if sign.startswith("<"):
        # A laboratory's `<15` ends at zero, so a code such as -999 is not within it.
        is_amount = high > 0 or (high == 0 and not nudge)
        return NumberSpan((0 if is_amount else -math.inf, 0), (high, -nudge))
    return NumberSpan((low, 0), (high, 0))
