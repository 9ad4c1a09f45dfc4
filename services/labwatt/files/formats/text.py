"""Reads CSV and other separated text as a stream.

The standard library's strict reader defines how text is cut into cells. Arrow's is several times
as fast, but it counts no lines and forgives stray quotation marks. So a long file is taken a chunk
at a time, and Arrow reads each chunk in which every line is plainly one whole row.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from typing import TextIO

import chardet
import clevercsv
import numpy as np

from labwatt.core.errors import InputError
from labwatt.files.formats.short_cells import short_columns
from labwatt.files.grid import Grid, NumberedRow, Opener, TextColumn, codes_of
from labwatt.files.options import FileOptions
from labwatt.lab.values import decimal_mark

SAMPLE_BYTES = 4 << 20

# A table has too few letters to tell other code pages apart.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_SEPARATORS = ["\t", ";", "|", ","]
# A title may be dozens of lines long. Its lines are short, so a wide table needs fewer.
_FEWEST_SAMPLE_LINES, _MOST_SAMPLE_LINES = 25, 100
_ENOUGH_CHARACTERS, _SAMPLE_CHARACTERS = 5000, 200_000
_LONG_TEXT = re.compile(r'[^\t;|,"\n]{80,}')
_QUOTED = re.compile(r'"[^"]*"')
_COMMA_IN_CELL = re.compile(r", |(?<=\d),(?=\d)")
_DIGITS_AROUND_COMMA, _COMMA_BEFORE_CELL = re.compile(r"\d,\d"), re.compile(r",\S")
_CHARACTERS_PER_CHUNK = 2 << 20
# Exports that were joined have one of these at the start of each.
_BYTE_ORDER_MARK = "\ufeff"
# DOS ends a file with Ctrl-Z. Anywhere else it stands for a lost character, such as µ, and is kept.
_END_OF_FILE = "\x1a"
_MARKUP = re.compile(
    r"\s*(?:<[!?]|<(?:html|head|body|meta|style|table|div|workbook)\b|mime-version:)", re.IGNORECASE
)


@dataclass(frozen=True)
class TextCells:
    """The cells of a text file, which is opened afresh for each pass."""

    open_file: Opener
    name: str
    encoding: str
    separator: str

    def rows(self) -> Iterator[NumberedRow]:
        """Yields the rows that are not blank, from the top."""
        with self._open() as file:
            for line, cells, _ in self._strict_rows(file, 1):
                if any(cells):
                    yield line, cells

    def grids(self, first_line: int, width: int) -> Iterator[Grid]:
        """Yields the rows from `first_line` on that are not blank, in `width` columns."""
        with self._open() as file:
            for _ in range(first_line - 1):
                file.readline()
            line = first_line
            while chunk := file.read(_CHARACTERS_PER_CHUNK) + file.readline():
                chunk = _unmarked(chunk)
                if not chunk.endswith(("\n", "\r")):
                    chunk += "\n"  # A quotation mark that is left open then shows in its cell.
                if columns := _plain_columns(chunk, self.separator, width):
                    grid = Grid(np.arange(line, line + len(columns[0])), columns)
                    yield grid.take(~grid.blank_rows())
                    line += len(grid)
                else:
                    rows, line = self._rows_of_chunk(chunk, file, line)
                    yield Grid.of(rows, width)

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        try:
            with (
                self.open_file() as content,
                io.TextIOWrapper(content, self.encoding, newline="") as file,
            ):
                yield file
        except UnicodeError:
            raise InputError(
                f"{self.name} is not all {self.encoding} text: give its --encoding, such as cp1252."
            ) from None

    def _rows_of_chunk(
        self, chunk: str, rest: TextIO, first_line: int
    ) -> tuple[list[NumberedRow], int]:
        """Returns the rows and the next line's number. The last row may run on into `rest`."""
        lines = io.StringIO(chunk, newline="").readlines()
        end = first_line + len(lines)
        rows: list[NumberedRow] = []
        for line, cells, next_line in self._strict_rows(chain(lines, rest), first_line):
            if any(cells):
                rows.append((line, cells))
            if next_line >= end:
                return rows, next_line
        return rows, end

    def _strict_rows(
        self, lines: Iterable[str], first_line: int
    ) -> Iterator[tuple[int, list[str], int]]:
        """Yields each row's line, its cells, and the line on which the next row starts."""
        lines = map(_unmarked, lines)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True)
        line = first_line
        try:
            for cells in reader:
                next_line = first_line + reader.line_num
                if next_line > line + 1 and _holds_a_row(cells, self.separator):
                    raise csv.Error(f"one cell runs on to line {next_line - 1}")
                yield line, list(map(str.strip, cells)), next_line
                line = next_line
        except csv.Error as error:
            raise InputError(
                f"{self.name}, line {line} cannot be read ({error}): check its quotation marks."
            ) from None


def text_cells(open_file: Opener, sample: bytes, name: str, options: FileOptions) -> TextCells:
    """Returns the cells of a text file whose first `SAMPLE_BYTES` are `sample`."""
    encoding = options.encoding or encoding_of(sample, name)
    text = _unmarked(sample.decode(encoding, "replace"))
    if _MARKUP.match(text):
        raise InputError(
            f"{name} is an HTML or XML page, whatever its name says: "
            "open it in Excel, and save it as xlsx or CSV."
        )
    return TextCells(open_file, name, encoding, options.separator or _separator(text, name))


def _unmarked(text: str) -> str:
    """Returns whole lines without the marks with which a file begins and ends."""
    return text.replace(_BYTE_ORDER_MARK, "").rstrip(_END_OF_FILE)


def encoding_of(sample: bytes, name: str) -> str:
    """Returns the encoding of a file that begins with `sample`, or raises `InputError`."""
    # One control character is enough for chardet to take a short file for binary data.
    sample = sample.replace(_END_OF_FILE.encode(), b" ")
    found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=SAMPLE_BYTES)
    if found["encoding"] is None:
        raise InputError(f"{name} is not a table: save it as CSV or xlsx, or give its --encoding.")
    # Were a start in ASCII taken for Windows-1252, UTF-8 further on would be garbled in silence.
    return "utf-8" if found["encoding"] == "ascii" else found["encoding"]


def _separator(text: str, name: str) -> str:
    count = max(text.count("\n", 0, _ENOUGH_CHARACTERS) + 1, _FEWEST_SAMPLE_LINES)
    count = min(count, _MOST_SAMPLE_LINES)
    lines = list(islice(io.StringIO(text[:_SAMPLE_CHARACTERS], newline=None), count))
    # CleverCSV stops at the NUL that pads some exports, and takes minutes over a very long cell.
    sample = _LONG_TEXT.sub("text", "".join(lines).replace("\0", ""))
    candidates = _candidates(lines)
    dialect = clevercsv.Detector().detect(sample, candidates, method="consistency")
    if dialect is None:
        raise InputError(f"The separator in {name} is unclear: give it, as in --separator ';'.")
    # A table of one column has none, so any that is not within its cells will do.
    return dialect.delimiter or candidates[-1]


def _candidates(lines: list[str]) -> list[str]:
    """Returns the separators to choose from, without the comma if it is only ever within cells.

    Commas such as those of `CRP, mg/L` above `5,4` may cut a table as evenly as its separator does.
    """
    *others, commas = (sum(mark in line for line in lines) for mark in _SEPARATORS)
    if max(others) >= commas and "," not in _COMMA_IN_CELL.sub("", "".join(lines)):
        return _SEPARATORS[:-1]
    return _SEPARATORS[:-1] if _has_only_decimal_commas(lines) else _SEPARATORS


def _has_only_decimal_commas(lines: list[str]) -> bool:
    """Returns whether some lines are one number, as `5,4` is, and no comma parts two headings."""
    lines = [_QUOTED.sub("", line) for line in lines]
    numbers = {line for line in lines[1:] if _DIGITS_AROUND_COMMA.search(line)}
    if not numbers or any(decimal_mark(line)[0] != "," for line in numbers):
        return False
    return not any(_COMMA_BEFORE_CELL.search(line) for line in lines if line not in numbers)


def _holds_a_row(cells: list[str], separator: str) -> bool:
    """Returns whether a cell holds a whole row, as when two stray quotation marks enclose one."""
    return any(cell.count(separator) >= max(len(cells) - 1, 3) for cell in cells)


def _plain_columns(chunk: str, separator: str, width: int) -> list[TextColumn] | None:
    """Returns a chunk's columns, or None unless each of its lines is one row of `width` cells."""
    # Arrow takes a separator of one byte, and would not take a run of spaces for one.
    if separator == " " or not separator.isascii():
        return None
    if short := short_columns(chunk, separator, width):
        return short
    if '"' in chunk and not _quotes_enclose_cells(chunk, separator):
        return None
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    # In Arrow's own memory, since its threads may let go of the bytes while Python is exiting.
    content = pa.BufferOutputStream()
    size = content.write(chunk.encode())
    names = list(map(str, range(width)))
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(content.getvalue()),
            arrow_csv.ReadOptions(use_threads=False, block_size=size + 1, column_names=names),
            arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                check_utf8=False, column_types=dict.fromkeys(names, pa.string())
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = []
    for column in table.columns:
        [cells] = column.chunks
        encoded = cells.dictionary_encode()
        written = encoded.dictionary.to_pylist()
        texts = list(map(str.strip, written))
        joined = "".join(written)
        if "\n" in joined or "\r" in joined:
            return None
        columns.append(TextColumn(texts, codes_of(encoded)))
    return columns


def _quotes_enclose_cells(chunk: str, separator: str) -> bool:
    """Returns whether each quotation mark opens a cell, closes one, or is doubled within one.

    Arrow forgives any other: it reads `"5.1"2` as 5.12, and sees no opening mark after a space.
    """
    characters = np.frombuffer(f"\n{chunk}\n".encode(), np.uint8)
    quotes = np.flatnonzero(characters == ord('"'))
    is_boundary = np.zeros(256, np.bool_)
    is_boundary[list(f'"\r\n{separator}'.encode())] = True
    before_opening, after_closing = characters[quotes[::2] - 1], characters[quotes[1::2] + 1]
    return bool(is_boundary[before_opening].all() and is_boundary[after_closing].all())
