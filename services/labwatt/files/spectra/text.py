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
_FIRST_POINT = re.compile(rf"{_PAIR}[ \t;,|]*$", re.MULTILINE)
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
    rows = list(_ROW_OF_NUMBERS.finditer(head))
    has_masses = any(_MASS.search(f"{row['mass']} {row['intensity']}") for row in rows)
    has_many_values = len({row["intensity"] for row in rows}) > _MOST_LABEL_VALUES
    return not head or has_masses or has_many_values


def read_text(path: Path) -> tuple[Origin, Spectrum]:
    """Returns the spectrum in a text file, or raises `Refusal`."""
    text = _decode(read_bounded(path, _MOST_FILE_BYTES))
    first = _FIRST_POINT.search(text, 0, _HEAD_BYTES)
    if not first:
        raise unreadable("is not two columns of numbers", "export only its masses and intensities")
    header, body = text[: first.start()], text[first.start() :]
    separator = first["separator"].strip() or None
    headings = header.rstrip().rpartition("\n")[2]
    cells = headings.split(separator)
    try:
        if len(cells) == 2 and any(re.fullmatch(_NUMBER, c) for c in cells) and headings[0] != "#":
            raise ValueError("The line above is a damaged point, not a heading.")
        masses, intensities = _columns(body, separator)
    except ValueError:
        raise unreadable("has a line that is not a mass and an intensity") from None
    if _INTENSITY_HEADING.match(headings):
        masses, intensities = intensities, masses
    span_da = float(masses.max()) - float(masses.min())
    is_peak_list = span_da > _LEAST_PEAK_SPACING_DA * len(masses)
    return Origin(*sample_and_spot(header.lstrip("# "))), Spectrum.of(
        masses, intensities, is_peak_list
    )


def _columns(body: str, separator: str | None) -> Floats:
    # Beside a decimal point, a comma could only mark thousands, which no instrument writes.
    if "." not in body and separator != ",":
        body = body.replace(",", ".")
    lines = [line.rstrip(" \t;,|") for line in body.split("\n")]
    return np.loadtxt(lines, delimiter=separator, quotechar='"', ndmin=2).T


def _decode(content: bytes) -> str:
    try:
        encoding = encoding_of(content[:_HEAD_BYTES], "")
    except InputError:
        raise unreadable("is not text") from None
    return io.TextIOWrapper(io.BytesIO(content), encoding, "replace").read().rstrip("\x1a")
