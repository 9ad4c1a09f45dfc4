"""Reads a spectrum that was saved as two columns of text: mass, then intensity."""

import io
import re
from pathlib import Path

import numpy as np

from labwatt.core.errors import InputError
from labwatt.files.formats.text import encoding_of
from labwatt.files.spectra.acquisition import Origin, read_bounded, sample_and_spot
from labwatt.lab.refusal import Refusal
from labwatt.spectra.spectrum import Spectrum, unreadable

_MOST_FILE_BYTES = 32 << 20
_HEAD_BYTES = 8192
_NUMBER = r'"?[-+]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?"?'
_POINT = rf"[ \t]*(?P<mass>{_NUMBER})(?P<separator>[ \t]*[;,][ \t]*|[ \t]+){_NUMBER}[ \t]*"
_FIRST_POINT = re.compile(rf"^{_POINT}$", re.MULTILINE)
# A trace has a point every dalton or so, and even a generous peak list far fewer.
_LEAST_PEAK_SPACING_DA = 5


def is_spectrum_text(path: Path) -> bool:
    """Tells a spectrum from the notes and the tables of labels that lie beside spectra.

    A file that cannot be opened counts as one, so that it is refused rather than overlooked.
    """
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            head = _decode(file.read(_HEAD_BYTES))
    except OSError:
        return True
    except Refusal:
        return False
    # A table of labels may be two columns of numbers too, but its ids are whole numbers.
    points = _FIRST_POINT.finditer(head)
    return any(not point["mass"].strip('"').isdigit() for point in points)


def read_text(path: Path) -> tuple[Origin, Spectrum]:
    """Returns the spectrum in a text file, or raises `Refusal`."""
    text = _decode(read_bounded(path, _MOST_FILE_BYTES))
    first = _FIRST_POINT.search(text, 0, _HEAD_BYTES)
    if not first:
        raise unreadable("is not two columns of numbers", "export only its masses and intensities")
    header, body = text[: first.start()], text[first.start() :]
    separator = first["separator"].strip() or None
    if separator != ",":
        body = body.replace(",", ".")
    try:
        lines = filter(str.strip, body.split("\n"))
        masses, intensities = np.loadtxt(lines, delimiter=separator, quotechar='"', ndmin=2).T
    except ValueError:
        raise unreadable("has a line that is not a mass and an intensity") from None
    span_da = float(masses.max()) - float(masses.min())
    is_peak_list = span_da > _LEAST_PEAK_SPACING_DA * len(masses)
    return Origin(*sample_and_spot(header)), Spectrum.of(masses, intensities, is_peak_list)


def _decode(content: bytes) -> str:
    try:
        encoding = encoding_of(content[:_HEAD_BYTES], "")
    except InputError:
        raise unreadable("is not text") from None
    return io.TextIOWrapper(io.BytesIO(content), encoding, "replace").read().rstrip("\x1a")
