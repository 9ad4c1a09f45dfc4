"""Reads the values of one field. The guard judges them afterwards."""

import math
from collections.abc import Sequence
from contextlib import suppress

from labwatt.core.dates import is_date
from labwatt.lab.guard.limits import limits_of
from labwatt.lab.measures import is_unit
from labwatt.lab.names import listed, quoted
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.lab.result_flags import UNIT_BY_LETTER, may_be_unit, split_suffix, without_flag
from labwatt.lab.schema import Field
from labwatt.lab.units import Units
from labwatt.lab.values import LARGEST_NUMBER, PLAIN_NUMBER, read_number
from labwatt.lab.words import NO_RESULT, nearest_scale, scale_with_all, word_key

_PLUS_GRADES = {"+1", "+2", "+3", "+4"}
MAX_TEXT_CHARACTERS = 1000


class FieldReader:
    """Turns a laboratory's text or number, with its unit, into a value of the feature matrix."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self.units = Units(field.name, field.unit, field.analyte)
        self._no_result_codes = field.no_result_codes
        self._by_key = _values_by_key(field)
        # After a word of no known scale a letter may be part of the result, as in "Hepatitis A".
        is_on_scale = scale_with_all(set(map(word_key, field.words))) is not None
        self._words_take_flags = is_on_scale or not field.words
        self._is_never_negative = field.plausible_min is not None and field.plausible_min >= 0

    def read(self, value: float | str, unit: str = "", decimal: str = "") -> tuple[float, bool]:
        """Returns the value for the matrix, and whether its unit was stated.

        The value is NaN where there is no result. `decimal` is the decimal mark, if that is known.
        Raises `Refusal` for a value or a unit that cannot be read.
        """
        check_lengths(self.field.name, unit, value if isinstance(value, str) else "")
        if self.field.words:
            return self._word(value), True
        if isinstance(value, str):
            meaning = self._meaning_of(value) if self._by_key else None
            if meaning is not None:
                # The unit must be one that converts, although a word is not converted.
                self.units.convert(0, unit)
                return meaning, True
            number, written_unit = self._number(value, unit, decimal)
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
        """Says whether a code such as 99 still means no result when it comes in this unit.

        Raises `Refusal` if it may be either the code or a result.
        """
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
        """Returns the codes for no result that are not certainly results in this unit."""
        codes = []
        for code in self._no_result_codes:
            with suppress(Refusal):
                if not self._means_no_result(code, unit):
                    continue
            codes.append(code)
        return codes

    def _number(self, text: str, unit: str, decimal: str) -> tuple[float, str]:
        """Returns the number in a text and the unit written after it, without any flag."""
        if ":" in text and not is_date(text) and is_unit(self.field.unit):
            raise self._unreadable(text, f"is not a number in {self.field.unit}")
        if self._is_never_negative and text[:1] == "+" and without_flag(text) in _PLUS_GRADES:
            raise self._unreadable(text, "may be a grade and not a number")
        try:
            number, after_number = read_number(text, decimal)
        except ValueError as error:
            raise self._unreadable(text, str(error)) from None
        if not after_number:
            return number, ""
        written_unit, _, letter = split_suffix(after_number)
        needs_judging = letter and not self.field.has_flags
        unit_if_flag = written_unit or unit or self.field.unit
        if needs_judging and may_be_unit(letter, unit_if_flag, self.units.analyte):
            problem = (
                f"may end in a flag or be in {UNIT_BY_LETTER[letter]}: "
                f"write a flag as ({letter}), or convert the number"
            )
            raise self._unreadable(text, problem, "has_flags = true")
        return number, written_unit

    def _meaning_of(self, word: str) -> float | None:
        """Returns the value that the schema or a known scale gives to a word, if any."""
        meaning = self._by_key.get(word_key(word))
        if meaning is None and self._words_take_flags:
            return self._by_key.get(word_key(without_flag(word)))
        return meaning

    def _word(self, value: float | str) -> float:
        text = value if isinstance(value, str) else f"{value:.15g}"
        if (meaning := self._meaning_of(text)) is not None:
            return meaning
        if word_key(text) in NO_RESULT:
            return math.nan
        raise self._unreadable(text, f"is not one of {listed(self.field.words, 12)}")

    def _unreadable(self, text: str, problem: str, schema_line: str = "") -> Refusal:
        message = f"{self.field.name} is {quoted(text)}, which {problem}."
        return Refusal(RefusalCode.UNREADABLE_VALUE, self.field.name, message, schema_line)


def check_lengths(name: str, *texts: str) -> None:
    """Raises `Refusal` if a field's name, or a text or a unit sent under it, is too long."""
    for text in (name, *texts):
        if len(text) > MAX_TEXT_CHARACTERS:
            message = (
                f"{quoted(text)} has {len(text):,} characters: keep each name, text and unit "
                f"to {MAX_TEXT_CHARACTERS:,}."
            )
            raise Refusal(RefusalCode.TOO_LARGE, name[:MAX_TEXT_CHARACTERS], message)


def position_among(text: str, words: Sequence[str]) -> int | None:
    """Returns the position of the word that a text is read as, such as `2+` for `++`, if any."""
    field = Field.model_construct(name="", kind="category", words=tuple(words))
    position = _values_by_key(field).get(word_key(text))
    return None if position is None else int(position)


def texts_read_otherwise(old: Field, new: Field) -> list[str]:
    """Returns the texts that the two fields read differently, as a word, a number or a gap.

    A text that either refuses is not among them, since nobody is misled by a refusal.
    """
    readers = FieldReader(old), FieldReader(new)
    texts = {*_values_by_key(old), *_values_by_key(new), *map(word_key, old.missing + new.missing)}
    # A gap such as `unknown` keeps its meaning if it becomes a word in its own right.
    gap_words = set(map(word_key, new.words)).intersection(NO_RESULT)
    changed = []
    for text in texts:
        with suppress(Refusal):
            before, after = (reader.read(text)[0] for reader in readers)
            is_still_gap = math.isnan(before) and (math.isnan(after) or text in gap_words)
            is_refused = _is_out_of_range(before, old) or _is_out_of_range(after, new)
            if before != after and not (is_still_gap or is_refused):
                changed.append(text)
    return sorted(changed)


def _is_out_of_range(value: float, field: Field) -> bool:
    accepted = limits_of(field).accepted
    return value < accepted.low or value > accepted.high


def _values_by_key(field: Field) -> dict[str, float]:
    """Returns what each word stands for. The schema's own words win over common spellings."""
    own = {word_key(word): float(index) for index, word in enumerate(field.words)}
    common: dict[str, float] = {}
    if scale := nearest_scale(own):
        for spelling, level in scale.level_of.items():
            same_level = [key for key in own if scale.level_of.get(key) == level]
            if len(same_level) == 1:
                common[spelling] = own[same_level[0]]
    synonyms = {word_key(text): own[word_key(word)] for text, word in field.synonyms.items()}
    numbers = {word_key(text): number for text, number in field.numbers.items()}
    # A numeric code is left for `read`, since what it means depends on the unit that it comes in.
    missing = [text for text in field.missing if field.words or not PLAIN_NUMBER.fullmatch(text)]
    return common | numbers | synonyms | own | dict.fromkeys(map(word_key, missing), math.nan)
