"""Applies a site's entries for one field to the values that are reported for it."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from labwatt.lab.field_reader import FieldReader
from labwatt.lab.mapping.bands import BandTable, NumberSpan, read_span
from labwatt.lab.mapping.entries import Absence
from labwatt.lab.measures import same_unit
from labwatt.lab.names import listed, quoted
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.lab.schema import Field
from labwatt.lab.words import word_key


@dataclass(frozen=True)
class ReportedValue:
    """A value as the laboratory reported it."""

    text: str
    unit: str = ""
    # A coded value has its code in each coding system that was given, such as SNOMED CT.
    codes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.text or '/'.join(self.codes)} {self.unit}".strip()


@dataclass(frozen=True)
class MappedValue:
    """A value as it is given to the task. Empty text means that there is no result."""

    text: str
    unit: str = ""
    # An entry of the mapping chose the text, which the answer should therefore mention.
    is_translated: bool = False


class FieldMapper:
    """One field, with the site's entries for it. Several threads may share one."""

    def __init__(
        self,
        field: Field,
        unit: str | None,
        values: Mapping[str, str],
        missing: Iterable[str],
        bands: Mapping[str, Mapping[str, str]],
        absence: Absence | None,
    ) -> None:
        """Raises `ValueError` for an entry that does not fit the field."""
        self.field = field
        # This is the unit of a number that states none, or None if the site has not said.
        self.unit = unit
        self._reader = FieldReader(field)
        self._by_key: dict[str, MappedValue] = {}
        for text, word in values.items():
            self._add_entry(text, self._own(word))
        for text in missing:
            self._add_entry(text, MappedValue("", is_translated=True))
        if bands and not field.words:
            raise ValueError("it is a number, so it takes no bands")
        own_bands = {}
        for band_unit, words in bands.items():
            own_bands[band_unit] = {band: self._own(word).text for band, word in words.items()}
        self._bands = BandTable(field, own_bands) if bands else None
        self.absence = absence
        self.when_absent = self._own(absence.means) if absence else None

    def map(self, value: ReportedValue) -> MappedValue:
        """Returns the value to score, which is the reported one unless an entry is about it.

        Raises `Refusal` if the entries contradict the value, or leave a number's meaning open.
        """
        if entry := self.entry_for(value):
            return entry
        unit = value.unit or self.unit
        if self._bands and (number := read_span(value.text)):
            return self._banded(value, self._bands, *number)
        if unit is None and self.field.kind == "number" and any(map(str.isdigit, value.text)):
            message = f"{self.field.name} has no unit: send it, or add it to the mapping's `units`."
            raise Refusal(RefusalCode.UNKNOWN_UNIT, self.field.name, message)
        if value.codes and not value.text:
            raise self._refusal(value, "is a code with no text: add it to the mapping's `values`")
        return MappedValue(value.text, unit or "")

    def can_read(self, value: MappedValue) -> bool:
        """Returns whether the task reads the value, either as a result or as the lack of one."""
        return self._reading(value.text, value.unit) is not None

    def agree(self, values: Collection[MappedValue]) -> bool:
        """Returns whether the values say one thing, as `neg` and `Negative` do."""
        if len({(value.text, value.unit) for value in values}) < 2:
            return True
        readings = {self._reading(value.text, value.unit) for value in values}
        return len(readings) == 1 and None not in readings

    def is_readable(self, value: ReportedValue) -> bool:
        """Returns whether the task can read the value, once it has been mapped."""
        try:
            return self.can_read(self.map(value))
        except Refusal:
            return False

    def is_result(self, value: ReportedValue) -> bool:
        """Returns whether the task reads the value as a result, once it has been mapped."""
        try:
            mapped = self.map(value)
        except Refusal:
            return False
        reading = self._reading(mapped.text, mapped.unit)
        return reading is not None and not math.isnan(reading)

    def entry_for(self, value: ReportedValue) -> MappedValue | None:
        """Returns the entry of a value's text or codes, and raises `Refusal` if they disagree."""
        by_text = self._by_key.get(word_key(value.text))
        if by_text and by_text.text and value.unit and read_span(value.text):
            by_text = None  # What a number means depends on its unit, so it needs a band.
        entries = {by_text, *(self._by_key.get(word_key(code)) for code in value.codes)}
        found = [entry for entry in entries if entry]
        if not found:
            return None
        if len(found) > 1 or (not by_text and self._says_otherwise(value, found[0])):
            problem = "has a code and a text that differ in meaning: check the mapping's `values`"
            raise self._refusal(value, problem)
        return found[0]

    def _says_otherwise(self, value: ReportedValue, entry: MappedValue) -> bool:
        """Returns whether the task can read a coded value's own text, and as something else."""
        if not value.text or value.text in value.codes:
            return False
        own, mapped = self._reading(value.text, value.unit), self._reading(entry.text, entry.unit)
        if own is None or mapped is None:
            return False
        return own != mapped and not (math.isnan(own) and math.isnan(mapped))

    def _banded(
        self, value: ReportedValue, bands: BandTable, span: NumberSpan, written_unit: str
    ) -> MappedValue:
        unit = written_unit or value.unit or self.unit or ""
        if written_unit and value.unit and not same_unit(written_unit, value.unit):
            raise self._refusal(value, "states two units: send one")
        if word := bands.word_for(span, unit):
            return MappedValue(word, is_translated=True)
        # A laboratory may write the grade "negative" as a bare 0.
        if not unit and self.can_read(MappedValue(value.text)):
            return MappedValue(value.text)
        raise self._refusal(value, "does not lie within one band: check the mapping's `bands`")

    def _reading(self, text: str, unit: str) -> float | None:
        """Returns what the task reads, which is NaN for no result, or None if it cannot read."""
        try:
            return self._reader.read(text, unit)[0]
        except Refusal:
            return None

    def _own(self, text: str) -> MappedValue:
        """Returns what an entry maps to, which must be one of the field's words or a number."""
        if self.field.words:
            for word in self.field.words:
                if word_key(word) == word_key(text):
                    return MappedValue(word, is_translated=True)
            raise ValueError(f"{quoted(text)} is not one of {listed(self.field.words, 12)}")
        number = self._reading(text, self.field.unit)
        if number is None or math.isnan(number):
            raise ValueError(f"{quoted(text)} is not a number in the field's own unit")
        return MappedValue(text, self.field.unit, is_translated=True)

    def _add_entry(self, text: str, meaning: MappedValue) -> None:
        if not word_key(text):
            raise ValueError("an empty text is no result, so it cannot be mapped")
        if self._by_key.setdefault(word_key(text), meaning) != meaning:
            raise ValueError(f"{quoted(text)} is given two meanings")

    def _refusal(self, value: ReportedValue, problem: str) -> Refusal:
        message = f"{self.field.name} is {quoted(str(value))}, which {problem}."
        return Refusal(RefusalCode.UNREADABLE_VALUE, self.field.name, message)
