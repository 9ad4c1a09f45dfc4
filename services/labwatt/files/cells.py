"""The cells of a text file or workbook, row by row, as text."""

import csv
import io
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import charset_normalizer

from labwatt.core.errors import InputError
from labwatt.files.excel.workbook import XLS_SIGNATURE, XLSX_SIGNATURE, workbook_rows
from labwatt.files.options import FileOptions
from labwatt.files.source import Frame, TableSource

# A line number, and that line's cells without the spaces around them.
Row = tuple[int, list[str]]
Rows = Callable[[], Iterator[Row]]

# Where two fit alike the earlier wins, since a comma is also found inside cells.
_SEPARATORS = "\t;|,"
# A table has too few letters to tell other code pages apart, or even from UTF-8.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be", "cp1252"]
_SAMPLE_BYTES = 4 << 20
_SAMPLE_LINES = 100


def open_cells(source: TableSource | bytes, name: str, options: FileOptions) -> Rows:
    """A function that gives the rows that are not blank, from the top each time it is called."""
    if isinstance(source, Frame):
        from labwatt.files.formats.typed import frame_cells

        return frame_cells(source.data, name, options.decimal or ".").rows
    if isinstance(source, Path) and not source.is_file():
        source = _read_once(source)
    with _open(source) as file:
        sample = file.read(_SAMPLE_BYTES)
    if sample.startswith((XLSX_SIGNATURE, XLS_SIGNATURE)):
        with _open(source) as file:
            rows = workbook_rows(file.read(), name, options)
        return [(line, cells) for line, cells in enumerate(rows, 1) if any(cells)].__iter__
    if len(sample) == _SAMPLE_BYTES:
        sample = sample[: sample.rfind(b"\n")]
    encoding = options.encoding or _encoding(sample, name)
    separator = options.separator or _separator(sample.decode(encoding, "replace"))
    return partial(_text_rows, source, name, encoding, separator)


def _read_once(path: Path) -> bytes:
    """For a pipe, which cannot be read again."""
    if not path.exists():
        raise InputError(f"There is no file {path}: check the path.")
    if path.is_dir():
        raise InputError(f"{path} is a folder: name a CSV or Excel file.")
    return path.read_bytes()


def _open(source: Path | bytes) -> BinaryIO:
    return source.open("rb") if isinstance(source, Path) else io.BytesIO(source)


def _encoding(sample: bytes, name: str) -> str:
    best = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=0.5).best()
    if best is None:
        raise InputError(f"{name} is not a table: save it as CSV or xlsx, or give its --encoding.")
    return best.encoding


def _separator(text: str) -> str:
    """The one that cuts most lines into the same number of cells."""
    lines = list(islice(io.StringIO(text, newline=None), _SAMPLE_LINES))

    def agreeing_lines(separator: str) -> int:
        try:
            rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
            return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
        except csv.Error:
            return 0

    return max(_SEPARATORS, key=agreeing_lines)


def _text_rows(source: Path | bytes, name: str, encoding: str, separator: str) -> Iterator[Row]:
    with io.TextIOWrapper(_open(source), encoding, newline="") as file:
        lines = (line.removeprefix("\ufeff") for line in file)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        line = 1
        try:
            for row in reader:
                if reader.line_num > line and _holds_a_row(row, separator):
                    raise csv.Error(f"one cell runs on to line {reader.line_num}")
                if any(cells := list(map(str.strip, row))):
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{name}, line {line} cannot be read ({error}): check its quotation marks."
            ) from None
        except UnicodeError:
            raise InputError(
                f"{name} is not all {encoding} text: give its --encoding, such as cp1252."
            ) from None


def _holds_a_row(cells: list[str], separator: str) -> bool:
    """As when two stray quotation marks enclose the specimens between them."""
    return any(cell.count(separator) >= max(len(cells) - 1, 3) for cell in cells)
