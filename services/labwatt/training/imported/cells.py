"""Reads a labelled table's cells as the user's own code would, without labwatt's cleaning."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from labwatt.files.grid import TextColumn
from labwatt.files.source import Frame, TableSource
from labwatt.files.specimen_file import SpecimenFile
from labwatt.lab.names import fold
from labwatt.lab.values import PLAIN_NUMBER, is_range, read_number
from labwatt.lab.words import NO_RESULT, word_key
from labwatt.training.imported.user_model import ModelInput
from labwatt.training.schema.schema_file import FieldEdits

# No result is infinite, so this can stand for a cell that programs read in different ways.
DOUBTFUL = math.inf
TRUTH_NUMBERS = {"false": 0.0, "true": 1.0}
_BOUND_OR_TITRE = re.compile("[<>≤≥:]")


@dataclass(frozen=True)
class LabelledCells:
    """A table's cells as text, for the columns that an import needs."""

    source: TableSource
    file: SpecimenFile
    lines: list[int]
    texts_by_column: dict[int, TextColumn]

    @classmethod
    def read(
        cls, source: TableSource, file: SpecimenFile, columns: Sequence[int]
    ) -> "LabelledCells":
        """Reads these columns of every row."""
        lines: list[int] = []
        texts: dict[int, list[str]] = {column: [] for column in columns}
        for block in file.blocks():
            lines += block.lines
            for column, own in texts.items():
                own += block.columns[column]
        return cls(source, file, lines, {key: TextColumn.of(own) for key, own in texts.items()})

    def on_lines(self, lines: Sequence[int]) -> "LabelledCells":
        """Returns only the rows that begin on these lines."""
        row_by_line = {line: row for row, line in enumerate(self.lines)}
        rows = [row_by_line[line] for line in lines]
        texts = {
            column: TextColumn(own.texts, own.codes[rows])
            for column, own in self.texts_by_column.items()
        }
        return LabelledCells(self.source, self.file, list(lines), texts)

    def place(self, row: int) -> str:
        """Names a row's line, for a message."""
        return f"{self.file.sheet.name}, line {self.lines[row]}"

    def is_single(self, column: int) -> bool:
        """Says whether the column is a data frame's, and holds float32."""
        return self.file.sheet.header[column] in self._single_headings

    @cached_property
    def _single_headings(self) -> set[str]:
        frame: Any = self.source.data if isinstance(self.source, Frame) else None
        if not hasattr(frame, "dtypes"):
            return set()
        kinds = zip(frame.columns, frame.dtypes, strict=True)
        return {str(heading).strip() for heading, kind in kinds if str(kind).lower() == "float32"}


def number_in(text: str, stated: FieldEdits, decimal: str) -> float:
    """Returns the number as it is written, NaN for none, or `DOUBTFUL`, as for `<5` or `male`."""
    if stated.numbers or stated.missing:
        key = word_key(text)
        if key in map(word_key, stated.missing) and not PLAIN_NUMBER.fullmatch(text):
            return math.nan
        for word, number in stated.numbers.items():
            if word_key(word) == key:
                return number
    try:
        number = read_number(text, decimal)[0]
    except ValueError:
        return DOUBTFUL
    is_plain = PLAIN_NUMBER.fullmatch(text) or not (_BOUND_OR_TITRE.search(text) or is_range(text))
    return number if is_plain else DOUBTFUL


class Vocabulary:
    """Says what a model is given for each text in a column of words."""

    def __init__(self, given: ModelInput, stated: FieldEdits, source: TableSource) -> None:
        self._missing = set(map(word_key, stated.missing))
        self._synonyms = {word_key(text): word for text, word in stated.synonyms.items()}
        self._is_frame = isinstance(source, Frame)
        self._has_numbers = any(not isinstance(each, str) for each in given.categories)
        # A cell loses the spaces around it, and a number has several spellings.
        self.known = {word_of(each): each for each in given.categories if word_of(each)}

    def value_of(self, text: str) -> Any:
        """Returns one of the model's categories, a word unknown to it, or None for a gap."""
        if word_key(text) in self._missing:
            return None
        text = self._synonyms.get(word_key(text), text)
        if text in self.known:
            return self.known[text]
        # A frame marks its own gaps. In a file they are written in words, such as `NA` or `None`.
        if not text or (not self._is_frame and (fold(text) in NO_RESULT or text == "None")):
            return None
        if self._has_numbers and word_key(text) in TRUTH_NUMBERS:
            return word_key(text) == "true"
        return float(text) if self._has_numbers and PLAIN_NUMBER.fullmatch(text) else text


def word_of(category: Any) -> str:
    """Returns a model's category as a field's word."""
    if isinstance(category, float | np.floating):
        return f"{category:.15g}"
    return str(category).strip()
