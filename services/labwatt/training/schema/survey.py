"""What the columns of a training file hold, and which of them cannot be inputs."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, filterfalse, pairwise

import numpy as np

from labwatt.core.dates import is_date, is_time_of_day
from labwatt.files.identifiers import (
    MOST_ROWS_EACH,
    Identifies,
    could_be_measurements,
    could_be_repeated_ids,
    id_key,
    identified_by,
    measures_something,
)
from labwatt.files.specimen_file import SpecimenFile
from labwatt.lab.measures import is_unit
from labwatt.lab.names import fold
from labwatt.lab.result_flags import Suffix, split_suffix
from labwatt.lab.values import PLAIN_NUMBER, AmbiguousNumberError, read_number
from labwatt.lab.words import DASHES, NO_RESULT, word_key
from labwatt.training.schema.repeated_patients import column_of_patients

MOST_WORDS = 100
# Past this many different texts, further plain numbers say nothing new about a column.
_MOST_TEXTS = 5_000
_FEWEST_ROWS_TO_TELL = 10
# So few different numbers may be the codes of a category, as in `1 low` and `2 high`.
MOST_CODES = 5
# This much of a file is searched for patients' ids that only their values show.
_MOST_CELLS_COMPARED = 1_000_000
_DIGIT = re.compile(r"\d")


@dataclass
class Survey:
    """One column's texts with their counts, in the order first met."""

    heading: str
    decimal: str
    counts: Counter[str] = field(default_factory=Counter)
    # How many plain numbers came after `counts` was full.
    uncounted: int = 0
    # Whether the other columns show that rows with the same text here are one patient's.
    tells_patients_apart: bool = False

    def add(self, texts: Sequence[str]) -> None:
        """Counts the next block of the column's cells."""
        if len(self.counts) > _MOST_TEXTS:
            others = list(filterfalse(PLAIN_NUMBER.fullmatch, texts))
            self.uncounted += len(texts) - len(others)
            texts = others
        self.counts.update(texts)

    @cached_property
    def results(self) -> dict[str, int]:
        """The texts that are more than a way of saying that there is no result."""
        no_result = NO_RESULT | DASHES
        return {text: count for text, count in self.counts.items() if fold(text) not in no_result}

    @cached_property
    def _readings(self) -> dict[str, tuple[float, Suffix]]:
        """The results that begin with a number, each with what follows it."""
        readings, nothing = {}, Suffix("")
        for text in self.results:
            try:
                number, suffix = read_number(text, self.decimal)
            except AmbiguousNumberError:
                number, suffix = read_number(text, ",")
            except ValueError:
                continue
            readings[text] = number, split_suffix(suffix) if suffix else nothing
        return readings

    @cached_property
    def numbers(self) -> dict[str, tuple[float, str]]:
        """The results that are numbers, each with the unit written after it."""
        # An unknown unit or a flag is believed only among many different numbers.
        uses = Counter(suffix.unit for _, suffix in self._readings.values())
        units = {unit for unit in uses if is_unit(unit) or uses[unit] > MOST_CODES} | {"", "1"}
        may_have_flags = len(self._readings) > MOST_CODES
        numbers = {}
        for text, (number, suffix) in self._readings.items():
            if suffix.unit in units and (may_have_flags or not suffix.has_flag):
                numbers[text] = number, suffix.unit
        return numbers

    @property
    def shows_flags(self) -> bool:
        """Whether both H and L follow its numbers, which cannot be both hours and litres."""
        return {"H", "L"} <= {suffix.letter for _, suffix in self._readings.values()}

    def share(self, texts: Sequence[str]) -> float:
        """Returns these texts' share of the cells that have a result."""
        return sum(self.results[text] for text in texts) / self._result_count

    @property
    def number_share(self) -> float:
        """The share of the cells with a result that hold a number."""
        return self.share(list(self.numbers)) + self.uncounted / self._result_count

    @cached_property
    def _result_count(self) -> int:
        # A schema file or an imported model may ask for a column that has no results.
        return max(sum(self.results.values()) + self.uncounted, 1)

    @cached_property
    def identifies(self) -> Identifies | None:
        """What the column identifies, or None if it holds no ids."""
        return identified_by(self.heading, self.counts)

    def reason_to_leave_out(self) -> str | None:
        """Says why the column cannot be an input, or returns None if it can."""
        distinct, filled = len(set(map(word_key, self.results))), sum(self.results.values())
        if not distinct:
            return "no values"
        if self.counts_rows():
            return "a row counter or serial number"
        if not self.heading:
            return "no heading"
        holds_only_ids = self.tells_patients_apart and not could_be_measurements(self.counts)
        if self.identifies or holds_only_ids:
            return "an identifier"
        if distinct == 1 and filled == self.counts.total():
            return "the same value in every row"
        if self.share([text for text in self.results if is_date(text)]) > 0.95:
            return "dates"
        times = list(filter(is_time_of_day, self.results))
        if self.share(times) > 0.95 and not all(time.startswith("1:") for time in times):
            return "times of day"
        varied = distinct > MOST_WORDS or distinct > max(filled / 2, _FEWEST_ROWS_TO_TELL)
        # A test that is seldom done leaves a few words in most rows, and numbers in the rest.
        has_many_words = len(self.results) - len(self.numbers) > MOST_CODES
        if varied and has_many_words and self.number_share < 0.25:
            return "an identifier or free text"
        return None

    def counts_rows(self) -> bool:
        """Says whether the column is a row counter or a serial number."""
        values = [number for number, _ in self.numbers.values()]
        all_different = len(values) == self.counts.total() >= _FEWEST_ROWS_TO_TELL
        if not all_different or measures_something(self.heading):
            return False
        if not all(value.is_integer() and value >= 0 for value in values):
            return False
        in_order = len({after > before for before, after in pairwise(values)}) == 1
        without_gaps = max(values) - min(values) < 1.1 * (len(values) + self.uncounted)
        long_codes = min(values) >= 10_000 and len(set(map(len, self.numbers))) == 1
        return in_order or without_gaps or long_codes


def patient_column(surveys: Sequence[Survey]) -> int | None:
    """Returns the column that best tells one patient from another, if any does."""
    ranks = {}
    for column, survey in enumerate(surveys):
        kind = Identifies.PROBABLY_PATIENT if survey.tells_patients_apart else survey.identifies
        if kind is None or kind == Identifies.OTHER:
            continue
        rows_by_id: Counter[str] = Counter()
        for text, count in survey.counts.items():
            rows_by_id[id_key(text)] += count
        blanks = rows_by_id.pop("", 0)
        repeats = rows_by_id.total() - len(rows_by_id) > blanks
        if kind != Identifies.PATIENT and rows_by_id.total() > MOST_ROWS_EACH * len(rows_by_id):
            continue
        # Ids of an unknown kind are taken for patients' only where they repeat.
        if kind == Identifies.UNKNOWN and not repeats:
            continue
        # An outpatient has no admission number. An id on each first row would be on row 1.
        if kind == Identifies.VISIT and not repeats and not id_key(next(iter(survey.counts))):
            continue
        is_patients = kind == Identifies.PATIENT or (
            kind == Identifies.PROBABLY_PATIENT and repeats
        )
        ranks[column] = (not is_patients, not repeats, kind, blanks, len(rows_by_id))
    return min(ranks, key=ranks.__getitem__, default=None)


def look_for_patients(surveys: Sequence[Survey], columns: Sequence[Sequence[str]]) -> None:
    """Marks the column whose values show that it holds patients' ids, if no heading names one.

    `columns` has the texts of each surveyed column, for the same rows.
    """
    named = patient_column(surveys)
    if named is not None and surveys[named].identifies == Identifies.PATIENT:
        return
    candidates = {
        column: columns[column] for column, survey in enumerate(surveys) if _may_hold_ids(survey)
    }
    if not candidates:
        return
    results = np.full((len(columns[0]), len(columns)), np.nan)
    for column, survey in enumerate(surveys):
        if column in candidates or not (survey.identifies or survey.counts_rows()):
            numbers = {text: number for text, (number, _) in survey.numbers.items()}
            results[:, column] = [numbers.get(text, np.nan) for text in columns[column]]
    if (found := column_of_patients(candidates, results)) is not None:
        surveys[found].tells_patients_apart = True


def _may_hold_ids(survey: Survey) -> bool:
    if not could_be_repeated_ids(survey.heading, survey.counts):
        return False
    commonest_text = survey.counts.most_common(1)[0][0]
    # Names, as of organisms or diagnoses, are a category even where a code stands beside them.
    with_digits = [text for text in survey.results if _DIGIT.search(text)]
    return not is_date(commonest_text) and survey.share(with_digits) > 0.5


def survey_columns(file: SpecimenFile, included: Sequence[bool]) -> list[Survey]:
    """Returns a survey of each column, counting only the rows that are `included`."""
    surveys = [Survey(heading, file.sheet.decimal) for heading in file.sheet.header]
    first_rows: list[list[str]] = [[] for _ in surveys]
    start = 0
    for block in file.blocks():
        chosen = included[start : start + len(block.ids)]
        start += len(block.ids)
        has_room = len(first_rows[0]) * len(surveys) < _MOST_CELLS_COMPARED
        for survey, kept, texts in zip(surveys, first_rows, block.columns, strict=True):
            chosen_texts = list(compress(texts, chosen))
            survey.add(chosen_texts)
            if has_room:
                kept.extend(chosen_texts)
    look_for_patients(surveys, first_rows)
    return surveys
