"""Works out a field from what its column holds."""

from collections import Counter
from contextlib import suppress

from pydantic import ValidationError

from labwatt.core.dates import is_date_without_year
from labwatt.core.errors import InputError
from labwatt.core.record import first_problem
from labwatt.lab import words
from labwatt.lab.analytes import analytes_named
from labwatt.lab.names import listed, quoted, split_unit
from labwatt.lab.refusal import Refusal
from labwatt.lab.result_flags import without_flag
from labwatt.lab.schema import Field, Kind
from labwatt.lab.units import Units
from labwatt.lab.values import is_range, numbers_among, range_behind_date
from labwatt.lab.words import word_key
from labwatt.training.schema.schema_file import FieldEdits
from labwatt.training.schema.survey import MOST_CODES, Survey

# Despite stray words, a column holds numbers if this share, or this many different texts, are so.
_NUMBER_SHARE = 0.5
_DIFFERENT_NUMBERS = 10
# From this share, "negative" among numbers is how the laboratory writes 0, and not a slip.
_NOTHING_FOUND_SHARE = 0.1
# "Too numerous to count" is read as this many times the highest count.
_BEYOND_COUNTING = 1.5
# A column is written in ranges from this share, and they are of small counts below this median.
_RANGE_SHARE, _SMALL_COUNT = 0.05, 100


class Inference:
    """Works out one field from its column's survey and the user's edits.

    `notices` collects what the user should know about the result.
    """

    def __init__(self, name: str, survey: Survey, edits: FieldEdits) -> None:
        self.name = name
        self.survey = survey
        self.edits = edits
        self.notices: list[str] = []

    def field(self) -> Field:
        """Returns the field, before its ranges are fitted.

        Raises `InputError` if the edits contradict one another.
        """
        edits = self.edits
        kind = edits.kind or self._kind()
        learned = self._number() if kind == "number" else self._words(kind)
        if edits.kind and kind == "number":
            learned, self.notices = FieldEdits(unit=self._written_unit()), []
        elif edits.words:
            learned, self.notices = FieldEdits(), []
        merged = learned.model_dump(exclude_unset=True) | edits.model_dump(exclude_defaults=True)
        merged |= {
            "synonyms": learned.synonyms | edits.synonyms,
            "numbers": learned.numbers | edits.numbers,
        }
        self._check_unit_in_name()
        try:
            return Field.model_validate({"name": self.name, "kind": kind} | merged)
        except ValidationError as error:
            raise InputError(
                f"In the schema file, {quoted(self.name)} has a mistake "
                f"({first_problem(error)}): correct it."
            ) from None

    def _check_unit_in_name(self) -> None:
        """Refuses a name such as `CRP (mg/L)` for a field in another unit.

        Numbers that come under a field's own name are never converted, so that name must be true.
        """
        in_name, unit = split_unit(self.name)[1], self.edits.unit
        if not (in_name and unit):
            return
        with suppress(Refusal):
            if not Units(self.name, unit, self.edits.analyte).are_equal(in_name, unit):
                raise InputError(
                    f"In the schema file, {quoted(self.name)} has the unit {quoted(unit)}: give "
                    "the field a name without the other unit, and put its heading in `codes`."
                )

    def _unexplained(self) -> dict[str, int]:
        """Returns the column's texts with their counts, but for those that the user explained."""
        given = set(map(word_key, (*self.edits.missing, *self.edits.synonyms, *self.edits.numbers)))
        counts = self.survey.counts
        return {text: counts[text] for text in counts if word_key(text) not in given}

    def _kind(self) -> Kind:
        survey, edits = self.survey, self.edits
        if edits.words or edits.synonyms:
            return "grade" if self._scale() in words.GRADES else "category"
        results = [text for text in self._unexplained() if text in survey.results]
        if edits.numbers or all(text in survey.numbers for text in results):
            return "number"
        if scale := self._scale():
            return "grade" if scale in words.GRADES else "category"
        others = [text for text in results if text not in survey.numbers]
        counted = words.NOTHING_FOUND | words.TOO_MANY
        if (
            survey.number_share >= _NUMBER_SHARE
            or len(survey.numbers) >= _DIFFERENT_NUMBERS
            or (len(survey.numbers) > MOST_CODES and len(set(map(word_key, others))) == 1)
            or (survey.numbers and all(_key(text) in counted for text in others))
            or any(map(is_date_without_year, others))
        ):
            return "number"
        return "category"

    def _spellings(self, *, drop_flags: bool = False) -> dict[str, str]:
        """Returns the commonest spelling of each word by its key, with the commonest word first."""
        spellings: dict[str, str] = {}
        counts: Counter[str] = Counter()
        for text, count in self._unexplained().items():
            counts[without_flag(text) if drop_flags else text] += count
        for text in sorted(counts, key=lambda text: (-counts[text], text)):
            spellings.setdefault(word_key(text), " ".join(text.split()))
        for word in self.edits.synonyms.values():
            spellings.setdefault(word_key(word), word)
        no_result = words.NO_RESULT - words.SPECIMEN_FAULTS
        return {key: text for key, text in spellings.items() if key not in no_result}

    def _scale(self) -> words.Scale | None:
        """Returns the scale that has every one of the column's words, if there is one."""
        keys = self._spellings(drop_flags=True).keys() - words.SPECIMEN_FAULTS
        if keys & words.DASHES and any("+" in key for key in keys):
            keys = keys - words.DASHES | {"negative"}
        return words.scale_with_all(keys)

    def _words(self, kind: Kind) -> FieldEdits:
        """Returns the words of a grade or a category."""
        if scale := self._scale():
            return self._levels(scale)
        if kind == "grade":
            return FieldEdits()
        spellings = self._spellings()
        near = words.nearest_scale(spellings)
        if near is not None and near in words.GRADES:
            strays = [text for key, text in spellings.items() if key not in near.level_of]
            self.notices.append(
                f"{quoted(self.name)} is a category, not a grade, because of {listed(strays)}: "
                "a schema file can list that under `missing` or `synonyms`."
            )
        return FieldEdits(words=tuple(spellings[key] for key in sorted(spellings)))

    def _levels(self, scale: words.Scale) -> FieldEdits:
        """Returns every level of the scale, so that a grade that training never saw is scored."""
        spellings = self._spellings(drop_flags=True)
        commonest: dict[int, str] = {}
        for key, text in spellings.items():
            if key in scale.level_of:
                commonest.setdefault(scale.level_of[key], text)
        levels = [commonest.get(i, scale.standard_word(i)) for i in range(len(scale.levels))]

        # A reader finds the scale from the levels alone, and that one may lack some spellings.
        readers_scale = words.nearest_scale(set(map(word_key, levels))) or scale
        synonyms = {}
        for key, text in spellings.items():
            if key in words.DASHES:
                synonyms[text] = levels[0]
            elif key in scale.level_of and key not in readers_scale.level_of:
                synonyms[text] = levels[scale.level_of[key]]
        return FieldEdits(words=tuple(levels), synonyms=synonyms)

    def _written_unit(self) -> str:
        """Returns the heading's unit, or else the cells' commonest if most of them have one."""
        uses: Counter[str] = Counter()
        for text, (_, unit) in self.survey.numbers.items():
            uses[unit] += self.survey.results[text]
        bare = uses.pop("", 0)
        in_cells = uses.most_common(1)[0][0] if uses.total() > bare else ""
        return split_unit(self.survey.heading)[1] or in_cells

    def _number(self) -> FieldEdits:
        """Returns the unit, the limits and the words with a value of a field of numbers."""
        analytes = analytes_named(self.edits.analyte or self.name)
        in_ranges = self.survey.share(list(filter(is_range, self.survey.numbers))) > _RANGE_SHARE
        unit = self.edits.unit or self._written_unit()
        values = self._values(unit)
        usual_units = {each for analyte in analytes for each in analyte.units}
        percentile_99 = values[len(values) * 99 // 100]
        if not unit and "years" in usual_units and 5 < percentile_99 <= 125:
            unit = "years"
        if not unit and in_ranges and "/uL" in usual_units:
            unit = "/HPF"
        if unit and not self.edits.unit and not self._written_unit():
            self.notices.append(f"{quoted(self.name)} names no unit, and is taken to be in {unit}.")

        is_amount = analytes or in_ranges or (unit and values[0] >= 0)
        is_signed = values[len(values) // 100] < 0 or any(each.least < 0 for each in analytes)
        numbers = self._counting_words(in_ranges, values[-1])
        return FieldEdits(
            unit=unit,
            numbers=numbers,
            plausible_min=0.0 if is_amount and not is_signed else None,
            in_ranges=in_ranges and values[len(values) // 2] < _SMALL_COUNT,
            has_flags=self.survey.shows_flags,
        )

    def _values(self, unit: str) -> list[float]:
        """Returns the column's numbers in `unit` and in order, or one 0 if it has none."""
        units, values = Units(self.name, unit, self.edits.analyte), []
        codes = numbers_among(self.edits.missing)
        for text in self._unexplained().keys() & self.survey.numbers.keys():
            number, written_unit = self.survey.numbers[text]
            with suppress(Refusal):
                if number not in codes:
                    values += [units.convert(number, written_unit)] * self.survey.counts[text]
        return sorted(values) or [0.0]

    def _counting_words(self, in_ranges: bool, highest: float) -> dict[str, float]:
        """Returns the numbers that "none seen", "TNTC" and ranges turned into dates stand for."""
        survey = self.survey
        results = [text for text in self._unexplained() if text in survey.results]
        texts = [text for text in results if text not in survey.numbers]
        keys = set(map(_key, texts))
        numbers: dict[str, float] = {}
        # Programs write "None" for a missing number, so outside counts it is never taken for 0.
        nothing = words.NOTHING_FOUND if in_ranges else words.NOTHING_FOUND - {"none", "nil"}
        nothing_share = survey.share([text for text in texts if _key(text) in nothing])
        if in_ranges or nothing_share >= _NOTHING_FOUND_SHARE:
            numbers |= dict.fromkeys(sorted(nothing), 0.0)
        if (in_ranges or keys & words.TOO_MANY) and highest > 0:
            top = float(f"{_BEYOND_COUNTING * highest:.2g}")
            numbers |= dict.fromkeys(sorted(words.TOO_MANY), top)
        repairs = {text: middle for text in texts if (middle := range_behind_date(text))}
        if repairs and in_ranges:
            cells = sum(survey.results[text] for text in repairs)
            self.notices.append(
                f"Excel turned {cells:,} ranges in {quoted(self.name)} into dates, such as "
                f"{listed(list(repairs)[:2])}: they were read as the ranges that they had been."
            )
            numbers |= repairs
        return numbers


def _key(text: str) -> str:
    return word_key(without_flag(text))
