"""Reads and judges the values of one field."""

import math

import numpy as np

from labwatt.lab.measures import is_unit
from labwatt.lab.names import listed, quoted
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.lab.schema import Field
from labwatt.lab.units import Units
from labwatt.lab.values import LARGEST_NUMBER, is_date, numbers_among, read_number
from labwatt.lab.words import NO_RESULT, nearest_scale, word_key

# A number is far from training when it is this many times beyond the 1st or 99th percentile.
_FAR = 3
# Degrees have no true zero, and a fever in Fahrenheit is not three times one in Celsius.
_FAR_IN_DEGREES = 1.5
_PLUS_GRADES = {"+1", "+2", "+3", "+4"}


class FieldReader:
    def __init__(self, field: Field) -> None:
        self.field = field
        self._units = Units(field.name, field.unit, field.analyte)
        self._by_key = _values_by_key(field)
        self.missing_numbers = numbers_among(field.missing)
        spread = field.spread
        self.other_units = (
            self._units.alternatives(spread.median) if spread and field.kind == "number" else {}
        )
        self._plausible = _plausible_range(field)
        self._usual = (spread.p0_1, spread.p99_9) if spread else self._plausible
        in_degrees = any(offset for _, offset in self.other_units.values())
        self._far = far = _FAR_IN_DEGREES if in_degrees else _FAR
        near = spread and self.other_units and (spread.p1 / far, spread.p99 * far)
        # Within this range a bare number is taken to be in the field's own unit.
        self.trusted = near or (-LARGEST_NUMBER, LARGEST_NUMBER)
        # Within this range there is nothing to say about a value.
        lows, highs = zip(self._plausible, self._usual, self.trusted, strict=True)
        self.ordinary = max(lows), min(highs)

    def read(self, value: float | str, unit: str = "", decimal: str = "") -> tuple[float, bool]:
        """The value for the matrix, and whether its unit is certain. Raises `Refusal`."""
        if self.field.words:
            return self._word(value), True
        if isinstance(value, str):
            if self._by_key and (key := word_key(value)) in self._by_key:
                self._units.convert(0, unit)
                return self._by_key[key], True
            number, written_unit = self._number(value, decimal)
        else:
            number, written_unit = value, ""
        if math.isnan(number) or number in self.missing_numbers:
            return math.nan, True
        converted = self._units.convert(number, written_unit or unit)
        if written_unit and unit and not math.isclose(converted, self._units.convert(number, unit)):
            raise self._unreadable(str(value), f"contradicts its unit, {quoted(unit)}")
        if abs(converted) > LARGEST_NUMBER:
            raise self._unreadable(str(value), "is too large to be a result")
        return converted, bool(written_unit or unit)

    def _number(self, text: str, decimal: str) -> tuple[float, str]:
        if ":" in text and not is_date(text) and is_unit(self.field.unit):
            raise self._unreadable(text, f"is not a number in {self.field.unit}")
        if text in _PLUS_GRADES and self._plausible[0] >= 0:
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

    def missing_refusal(self, reason: str = "") -> Refusal:
        state = f"is {quoted(reason)}" if reason else "has no value"
        message = f"{self.field.name} is required, but {state}."
        return Refusal(RefusalCode.MISSING_REQUIRED, self.field.name, message)

    def is_extreme(self, value: float) -> bool:
        return not self._usual[0] <= value <= self._usual[1]

    def impossible(self, value: float) -> Refusal | None:
        """Why a value of the matrix cannot be right, if it cannot."""
        field, (low, high) = self.field, self._plausible
        if field.words and not (low <= value <= high and value.is_integer()):
            return self._unreadable(f"{value:g}", f"is not a word's index, from 0 to {high:g}")
        if abs(value) > LARGEST_NUMBER:
            return self._unreadable(f"{value:g}", "is too large to be a result")
        if value in self.missing_numbers:
            return self._unreadable(
                f"{value:g}", "is a code for no result, packed as if it were one"
            )
        if low <= value <= high:
            return None
        side = f"below {low:g}" if value < low else f"above {high:g}"
        amount = f"{value:g} {field.unit}".strip()
        message = f"{field.name} is {amount}, and no value {side} is plausible."
        return Refusal(RefusalCode.IMPLAUSIBLE_VALUE, field.name, message)

    def suspect(self, number: float) -> Refusal | None:
        """Refuses a bare number that is far from training, and far nearer in another usual unit."""
        field = self.field
        if field.spread is None or self.trusted[0] <= number <= self.trusted[1]:
            return None
        if not (unit := self.nearer_unit(number, self._far)):
            return None
        fix = "give its unit" if field.unit else "give it in the unit used in training"
        usual = f"{field.spread.p1:g} to {field.spread.p99:g} {field.unit}".strip()
        message = (
            f"{field.name} is {number:g}, far from the usual {usual}, "
            f"and looks as if it were in {unit}: {fix}."
        )
        return Refusal(RefusalCode.SUSPECT_UNIT, field.name, message)

    def nearer_unit(self, number: float, times: float = 1) -> str:
        """A unit in which `number` would be more than so many times nearer to training, if any."""
        for unit, (factor, offset) in self.other_units.items():
            if self._times_outside(number) > times * self._times_outside(number * factor + offset):
                return unit
        return ""

    def _times_outside(self, number: float) -> float:
        spread = self.field.spread
        if spread is None or spread.p1 <= number <= spread.p99:
            return 1
        if number <= 0 or spread.p99 <= 0:
            return math.inf
        return max(spread.p1 / number, number / spread.p99)


def _plausible_range(field: Field) -> tuple[float, float]:
    if field.words:
        return 0, len(field.words) - 1
    low = -LARGEST_NUMBER if field.plausible_min is None else field.plausible_min
    high = LARGEST_NUMBER if field.plausible_max is None else field.plausible_max
    # As the matrix holds them, so that a value on the limit is within it.
    limits = np.clip([low, high], -LARGEST_NUMBER, LARGEST_NUMBER).astype(np.float32)
    return float(limits[0]), float(limits[1])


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
    return common | numbers | synonyms | own | dict.fromkeys(map(word_key, field.missing), math.nan)
