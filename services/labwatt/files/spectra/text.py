"""Reads a spectrum that was saved as two columns of text, of masses and intensities."""

import io
import re
from pathlib import Path

import numpy as np

from labwatt.core.arrays import Floats
from labwatt.core.errors import InputError
from labwatt.files.formats.text import encoding_of
from labwatt.files.spectra.acquisition import Origin, read_bounded, sample_and_spot
from labwatt.lab.refusal import Refusal
from labwatt.spectra.spectrum import Spectrum, unreadable

_MOST_FILE_BYTES = 16 << 20
_HEAD_BYTES = 8192
_NUMBER = r'"?[-+]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?"?'
_SEPARATOR = r"[ \t]*[;,|][ \t]*|[ \t]+"
_PAIR = rf"^[ \t]*(?P<mass>{_NUMBER})(?P<separator>{_SEPARATOR})(?P<intensity>{_NUMBER})"
# Spreadsheets end a row with separators if any other row is longer.
_PADDING = " \t;,|"
_POINT = re.compile(rf"{_PAIR}[{_PADDING}]*$", re.MULTILINE)
# A spreadsheet's errors look like comments, but are in capitals in every language: #N/A, #WERT!
_FAILED_CELL = re.compile(r'"?(#[^a-z\s=:]+|Err:\d+|(?i:n/?a|-?nan|-?inf|null))"?')
_ROW_OF_NUMBERS = re.compile(rf'{_PAIR}[-+\d.eE" \t;,|]*$', re.MULTILINE)
_INTENSITY_HEADING = re.compile(r"\W*(intens|height).*(mass|m/?z)", re.IGNORECASE)
_MASS = re.compile(r"\d{4}[.,]\d|[eE]")
_MOST_LABEL_VALUES = 20
# A trace has a point every dalton or so, and even a generous peak list far fewer.
_LEAST_PEAK_SPACING_DA = 5


def is_spectrum_text(path: Path) -> bool:
    """Tells a spectrum from the notes and the tables of labels that lie beside spectra.

    An empty or unreadable file counts as a spectrum, so that it is refused rather than overlooked.
    """
    if not path.is_file():
        return path.is_symlink()
    try:
        with path.open("rb") as file:
            head = _decode(file.read(_HEAD_BYTES))
    except (OSError, Refusal):
        return True
    # Labels may be numbers too, but none like 2000.5, and they have few different values.
    values = set()
    for row in _ROW_OF_NUMBERS.finditer(head):
        values.add(row["intensity"])
        if _MASS.search(f"{row['mass']} {row['intensity']}") or len(values) > _MOST_LABEL_VALUES:
            return True
    return not head


def read_text(path: Path) -> tuple[Origin, Spectrum]:
    """Returns the spectrum in a text file, or raises `Refusal`."""
    text = _decode(read_bounded(path, _MOST_FILE_BYTES))
    first = _POINT.search(text, 0, _HEAD_BYTES)
    if not first:
        raise unreadable("is not two columns of numbers", "export only its masses and intensities")
    header, body = text[: first.start()], text[first.start() :]
    separator = first["separator"].strip() or first["separator"][0]
    headings = header.rstrip(f"\n{_PADDING}").rpartition("\n")[2]
    try:
        masses, intensities = _columns(body, separator)
        # Some exports begin with their count of points.
        if _is_damaged_point(headings, separator) and headings.strip() != str(len(masses)):
            raise ValueError("The line above the first point is no heading.")
    except ValueError:
        raise unreadable("has a line that is not a mass and an intensity") from None
    if _INTENSITY_HEADING.match(headings):
        masses, intensities = intensities, masses
    span_da = float(masses.max()) - float(masses.min())
    is_peak_list = span_da > _LEAST_PEAK_SPACING_DA * len(masses)
    return Origin(*sample_and_spot(header.lstrip("# "))), Spectrum.of(
        masses, intensities, is_peak_list
    )


def _is_damaged_point(line: str, separator: str) -> bool:
    """Tells what is left of a point from a heading or a comment, which may be passed over."""
    cells = [cell.strip() for cell in line.split(separator.strip() or None)]
    if not cells or (cells[0].startswith("#") and not _FAILED_CELL.fullmatch(cells[0])):
        return False
    are_numbers = [re.fullmatch(_NUMBER, cell) for cell in cells]
    if len(cells) == 2:
        return any(are_numbers) or all(map(_FAILED_CELL.fullmatch, cells))
    if are_numbers[0]:
        return len(cells) == 1 or bool(_MASS.search(cells[0]))
    # Without a second cell to go by, only an error's usual ending tells it from `#END`.
    return bool(_FAILED_CELL.fullmatch(cells[0])) and cells[0].endswith(("!", "?", "N/A"))


def _columns(body: str, separator: str) -> list[Floats]:
    """Returns the two columns, or raises `ValueError` if any line is not a point or a comment."""
    # Beside a decimal point, a comma could only mark thousands, which no instrument writes.
    if "." not in body and separator != ",":
        body = body.replace(",", ".")
    try:
        return _parse(body, separator)
    except ValueError:
        # Tidying costs several times as much as parsing, and an instrument's export needs none.
        return _parse(_tidied(body, separator), separator)


def _tidied(body: str, separator: str) -> str:
    """Returns the lines without comments or padding, and with one separator between cells."""
    lines = []
    for padded in body.split("\n"):
        line = padded.rstrip(_PADDING).lstrip()
        if line.startswith("#") and not _is_damaged_point(line, separator):
            continue
        lines.append(separator.join(line.split()) if separator.isspace() else line)
    return "\n".join(lines)


def _parse(body: str, separator: str) -> list[Floats]:
    # Arrow is slow to import, and most laboratories' spectra are not text.
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    # This is Arrow's own memory, since its threads may let go of the bytes while Python is exiting.
    content = pa.BufferOutputStream()
    size = content.write(body.encode())
    types = {"first": pa.float64(), "second": pa.float64()}
    table = arrow_csv.read_csv(
        pa.BufferReader(content.getvalue()),
        arrow_csv.ReadOptions(use_threads=False, block_size=size + 1, column_names=list(types)),
        arrow_csv.ParseOptions(delimiter=separator),
        arrow_csv.ConvertOptions(column_types=types, null_values=[]),
    )
    # `to_numpy` would import pandas.
    return [
        np.asarray(np.from_dlpack(column.combine_chunks()), np.float64) for column in table.columns
    ]


def _decode(content: bytes) -> str:
    try:
        encoding = encoding_of(content[:_HEAD_BYTES], "")
    except InputError:
        raise unreadable("is not text") from None
    return io.TextIOWrapper(io.BytesIO(content), encoding, "replace").read().rstrip("\x1a")
