"""Reads the values of one field. The guard judges them afterwards."""

import math
from contextlib import suppress

from labwatt.core.dates import is_date
from labwatt.lab.measures import is_unit
from labwatt.lab.names import listed, quoted
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.lab.schema import Field
from labwatt.lab.units import Units
from labwatt.lab.values import LARGEST_NUMBER, PLAIN_NUMBER, read_number
from labwatt.lab.words import NO_RESULT, nearest_scale, word_key

_PLUS_GRADES = {"+1", "+2", "+3", "+4"}


class FieldReader:
    """Turns a laboratory's text or number, with its unit, into a value of the feature matrix."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self.units = Units(field.name, field.unit, field.analyte)
        self._no_result_codes = field.no_result_codes
        self._by_key = _values_by_key(field)
        self._is_never_negative = field.plausible_min is not None and field.plausible_min >= 0

    def read(self, value: float | str, unit: str = "", decimal: str = "") -> tuple[float, bool]:
        """The value for the matrix, and whether its unit was stated. Raises `Refusal`."""
        if self.field.words:
            return self._word(value), True
        if isinstance(value, str):
            if self._by_key and (key := word_key(value)) in self._by_key:
                self.units.convert(0, unit)
                return self._by_key[key], True
            number, written_unit = self._number(value, decimal)
        else:
            number, written_unit = value, ""
        if math.isnan(number):
            return math.nan, True
        if number in self._no_result_codes and self._means_no_result(number, written_unit or unit):
            return math.nan, True
        converted = self.units.convert(number, written_unit or unit)
        if written_unit and unit and not math.isclose(converted, self.units.convert(number, unit)):
            raise self._unreadable(str(value), f"contradicts its unit, {quoted(unit)}")
        if abs(converted) > LARGEST_NUMBER:
            raise self._unreadable(str(value), "is too large to be a result")
        return converted, bool(written_unit or unit)

    def _means_no_result(self, code: float, unit: str) -> bool:
        """In another unit a code such as 99 may be a result. Raises `Refusal` if in doubt."""
        spread = self.field.spread
        try:
            converted = self.units.convert(code, unit)
        except Refusal:
            return True
        if spread is None or code <= 0 or math.isclose(converted, code):
            return True
        if spread.p0_1 <= converted <= spread.p99_9:
            return False
        problem = f"may be a result, or the code for none: give a result in {self.field.unit}"
        raise self._unreadable(f"{code:g} {unit}", problem)

    def codes_in(self, unit: str) -> list[float]:
        """The codes for no result that are not certainly results when they come in this unit."""
        codes = []
        for code in self._no_result_codes:
            with suppress(Refusal):
                if not self._means_no_result(code, unit):
                    continue
            codes.append(code)
        return codes

    def _number(self, text: str, decimal: str) -> tuple[float, str]:
        if ":" in text and not is_date(text) and is_unit(self.field.unit):
            raise self._unreadable(text, f"is not a number in {self.field.unit}")
        if text in _PLUS_GRADES and self._is_never_negative:
            raise self._unreadable(text, "may be a grade and not a number")
        try:
            return read_number(text, decimal)
        except ValueError as problem:
            raise self._unreadable(text, str(problem)) from None

    def _word(self, value: float | str) -> float:
        text = value if isinstance(value, str) else f"{value:.15g}"
        if (key := word_key(text)) in self._by_key:
            return self._by_key[key]
        if key in NO_RESULT:
            return math.nan
        raise self._unreadable(text, f"is not one of {listed(self.field.words, 12)}")

    def _unreadable(self, text: str, problem: str) -> Refusal:
        message = f"{self.field.name} is {quoted(text)}, which {problem}."
        return Refusal(RefusalCode.UNREADABLE_VALUE, self.field.name, message)


def _values_by_key(field: Field) -> dict[str, float]:
    """What each word stands for. The schema's own words win over the common spellings."""
    own = {word_key(word): float(index) for index, word in enumerate(field.words)}
    common: dict[str, float] = {}
    if scale := nearest_scale(own):
        for spelling, level in scale.level_of.items():
            same_level = [key for key in own if scale.level_of.get(key) == level]
            if len(same_level) == 1:
                common[spelling] = own[same_level[0]]
    synonyms = {word_key(text): own[word_key(word)] for text, word in field.synonyms.items()}
    numbers = {word_key(text): number for text, number in field.numbers.items()}
    # What a number among these means depends on its unit.
    missing = [text for text in field.missing if field.words or not PLAIN_NUMBER.fullmatch(text)]
    return common | numbers | synonyms | own | dict.fromkeys(map(word_key, missing), math.nan)
