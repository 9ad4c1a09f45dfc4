"""Finds the spectra in a folder, and reads them one at a time."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from labwatt.core.errors import InputError
from labwatt.files.spectra import bruker
from labwatt.files.spectra.acquisition import Acquisition, Origin, sample_and_spot
from labwatt.files.spectra.spool import SpectrumSpool
from labwatt.files.spectra.text import is_spectrum_text, read_text
from labwatt.lab.refusal import Refusal
from labwatt.spectra.spectrum import Spectrum, unreadable

FoundSpectrum = tuple[Origin, Spectrum | Refusal]

_DAMAGED = Origin(is_damaged=True)
_FLEX_FILES = {"fid", "acqu"}
_PEAK_LIST = "peaklist.xml"
_OPEN_SUFFIXES = {".mzml", ".mzxml"}
_TEXT_SUFFIXES = {".txt", ".csv", ".tsv", ".tab", ".dat", ".xy", ".asc"}


def find_spectra(root: Path) -> list[Path]:
    """Returns the Bruker folders and the files of spectra at or below a path, in order of name."""
    try:
        if root.is_file():
            return [root.parent if root.name in _FLEX_FILES else root]
        found = list(_walk(root, set()))
    except OSError as error:
        raise InputError.from_os_error(error) from None
    if not found:
        raise InputError(
            f"{root} holds no spectra: name a folder of Bruker flex folders, "
            "or of mzML, mzXML or two-column text files, and unpack any archive."
        )
    return found


def _walk(folder: Path, seen: set[tuple[int, int]]) -> Iterator[Path]:
    status = folder.stat()
    # Links are followed, but a folder that two of them reach is read once.
    if (status.st_dev, status.st_ino) in seen:
        return
    seen.add((status.st_dev, status.st_ino))
    names = sorted(path.name for path in folder.iterdir() if not path.name.startswith("."))
    if _FLEX_FILES.intersection(names):
        yield folder
        return
    for name in names:
        path = folder / name
        try:
            if path.is_dir():
                yield from _walk(path, seen)
            elif _is_spectrum_file(path):
                yield path
        except OSError:
            yield path  # Reading it then gives a refusal of its own.


def _is_spectrum_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in _TEXT_SUFFIXES:
        return is_spectrum_text(path)
    return suffix in _OPEN_SUFFIXES or path.name.lower().endswith(_PEAK_LIST)


def read_spectra(
    root: Path, *, peak_lists: bool = False, spool: SpectrumSpool | None = None
) -> Iterator[Acquisition]:
    """Yields each spectrum at or below a path. One that cannot be read comes with its refusal.

    With `peak_lists`, a Bruker folder gives the peaks that flexAnalysis picked, and not its trace.
    A caller that keeps all the acquisitions gives a `spool`, which then holds the arrays.
    Raises `InputError` if there are no spectra.
    """
    flex_reader = bruker.FlexReader(peak_lists)
    for path in find_spectra(root):
        name = path.relative_to(root).as_posix() if root in path.parents else path.absolute().name
        if os.path.isdir(path):  # noqa: PTH112, since `Path.is_dir` raises if it may not look
            yield flex_reader.find(path, name)
            continue
        for own_name, origin, spectrum in _read_file(path, name):
            if spool and isinstance(spectrum, Spectrum):
                yield Acquisition(own_name, origin, spool.keep(spectrum))
            else:
                yield Acquisition.holding(own_name, origin, spectrum)


def _read_file(path: Path, name: str) -> Iterator[tuple[str, Origin, Spectrum | Refusal]]:
    """Yields each of a file's spectra with its name and its origin."""
    findings = _findings(path)
    first_two = list(islice(findings, 2)) or [(_DAMAGED, unreadable("is missing from its file"))]
    if len(first_two) == 1:
        origin, spectrum = first_two[0]
        if not origin.sample_id:
            sample, spot = sample_and_spot(path.absolute().as_posix())
            origin = replace(origin, sample_id=sample, spot=origin.spot or spot)
        yield name, origin, spectrum
    else:
        for number, finding in enumerate(chain(first_two, findings), 1):
            yield f"{name}#{number}", *finding


def _findings(path: Path) -> Iterator[FoundSpectrum]:
    """Yields a file's spectra, and then the refusal that ended its reading, if one did."""
    try:
        if path.suffix.lower() in _OPEN_SUFFIXES:
            # pyteomics is slow to import, and most laboratories never need it.
            from labwatt.files.spectra.open_formats import read_open_format

            yield from read_open_format(path)
        elif path.suffix.lower() == ".xml":
            yield Origin(), bruker.read_peak_list(path)
        else:
            yield read_text(path)
    except Refusal as refusal:
        yield _DAMAGED, refusal
