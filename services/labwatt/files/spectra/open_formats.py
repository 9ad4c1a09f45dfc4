"""Reads mzML and mzXML with pyteomics."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pybase64
from isal import isal_zlib
from lxml import etree
from numpy.typing import ArrayLike
from pyteomics import mzml, mzxml, xml

from labwatt.files.spectra.acquisition import Origin, check_file, day_of, sample_and_spot
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.spectra.spectrum import MOST_POINTS, Spectrum, check_point_count, unreadable

# One spectrum of the file, as pyteomics gives it.
ParsedScan = dict[str, Any]

_MOST_FILE_BYTES = 256 << 20
# The largest target plates have 1,536 spots.
_MOST_SPECTRA = 5_000
_NEEDED_TERMS = ("ms level", "centroid spectrum")


class _ElementReader(xml.XML):
    """Has pyteomics interpret the elements that `_elements` finds.

    Left to itself, it would parse a file once for its version, once for its spectra, and once for
    each tag of its header. The two private methods are why `pyproject.toml` bounds its version.
    """

    def __init__(self, path: Path) -> None:
        # Given no vocabulary of terms, pyteomics would download one. Given any, it would fail on a
        # newer term. It needs none for the arrays, so it gets an empty one, which is then removed.
        super().__init__(str(path), cv={}, use_index=False, decode_binary=False)
        self.cv = None

    def scan_of(self, element: Any) -> ParsedScan:
        """Returns a spectrum's terms by name, and its arrays still encoded."""
        return dict(self._get_info_smart(element))

    def _get_version_info(self) -> tuple[None, None]:
        return None, None


class _MzmlReader(_ElementReader, mzml.MzML):
    pass


class _MzxmlReader(_ElementReader, mzxml.MzXML):
    pass


def read_open_format(path: Path) -> Iterator[tuple[Origin, Spectrum | Refusal]]:
    """Yields each spectrum of a file. Raises `Refusal` where the rest of it cannot be read."""
    check_file(path, _MOST_FILE_BYTES)
    scans = _mzxml_scans if path.suffix.lower() == ".mzxml" else _mzml_scans
    try:
        for number, (origin, scan, is_peak_list) in enumerate(scans(path), 1):
            if number > _MOST_SPECTRA:
                message = f"The file has more than {_MOST_SPECTRA:,} spectra: split it."
                yield Origin(), Refusal(RefusalCode.TOO_LARGE, "", message)
                return
            try:
                yield origin, _spectrum(scan, is_peak_list)
            except Refusal as refusal:
                yield origin, refusal
    except PermissionError:
        raise unreadable("may not be read", "check its permissions") from None
    except Exception:  # pyteomics passes on whatever error a damaged element happens to cause.
        raise unreadable("is in a file that is damaged or cut short") from None


def _mzml_scans(path: Path) -> Iterator[tuple[Origin, ParsedScan, bool]]:
    source_by_id: dict[str, str] = {}
    with _MzmlReader(path) as reader:
        for element in _elements(path, "sourceFile", "spectrum"):
            if element.tag.endswith("sourceFile"):
                source_by_id[element.get("id")] = f"{element.get('location')}/{element.get('name')}"
                continue
            run = next(element.iterancestors("{*}run"))
            # Interpreting the other terms would be a good part of the cost.
            for part in list(element.iterchildren("{*}scanList", "{*}cvParam", "{*}userParam")):
                if part.get("name") not in _NEEDED_TERMS:
                    element.remove(part)
            scan = reader.scan_of(element)
            only_source = next(iter(source_by_id.values())) if len(source_by_id) == 1 else ""
            source_id = scan.get("sourceFileRef") or scan.get("id", "").removeprefix("file=")
            sample, spot = sample_and_spot(unquote(source_by_id.get(source_id, only_source)))
            origin = Origin(sample, spot, day=day_of(run.get("startTimeStamp", "")))
            yield origin, scan, "centroid spectrum" in scan


def _mzxml_scans(path: Path) -> Iterator[tuple[Origin, ParsedScan, bool]]:
    sources, is_centroided = [], False
    with _MzxmlReader(path) as reader:
        for element in _elements(path, "parentFile", "dataProcessing", "scan"):
            if element.tag.endswith("parentFile"):
                sources.append(unquote(element.get("fileName", "")))
            elif element.tag.endswith("dataProcessing"):
                is_centroided |= element.get("centroided") in ("1", "true")
            else:
                origin = Origin(*sample_and_spot(sources[0])) if len(sources) == 1 else Origin()
                scan = reader.scan_of(element)
                yield origin, scan, bool(scan.get("centroided", is_centroided))


def _elements(path: Path, *names: str) -> Iterator[Any]:
    """Yields each element that has one of the names, and then frees its content."""
    tags = [f"{{*}}{name}" for name in names]
    with path.open("rb") as file:
        for _, element in etree.iterparse(
            file, tag=tags, resolve_entities=False, remove_comments=True
        ):
            doctype = element.getroottree().docinfo.internalDTD
            if doctype is not None and doctype.entities():
                raise ValueError("The file declares entities, which pyteomics would expand.")
            yield element
            element.clear()


def _spectrum(scan: ParsedScan, is_peak_list: bool) -> Spectrum:
    if scan.get("ms level", scan.get("msLevel", 1)) != 1:
        raise unreadable("is of fragments (MS/MS)", "acquire it in linear mode")
    try:
        masses, intensities = _array(scan["m/z array"]), _array(scan["intensity array"])
    except (KeyError, ValueError, TypeError, isal_zlib.error):  # type: ignore[misc]
        raise unreadable("has masses or intensities that are missing or damaged") from None
    if np.size(masses) != scan.get("defaultArrayLength", scan.get("peaksCount")):
        raise unreadable("has another number of points than its file states")
    return Spectrum.of(masses, intensities, is_peak_list)


def _array(record: Any) -> ArrayLike:
    """Decodes an array. pyteomics's own decoder would inflate one of any size."""
    if record.compression not in (None, "no compression", "zlib compression"):
        raise unreadable(f"uses {record.compression}", "export it with zlib or no compression")
    content, dtype = pybase64.b64decode(record.data or ""), np.dtype(record.dtype)
    if record.compression == "zlib compression" and content:
        inflater = isal_zlib.decompressobj()
        content = inflater.decompress(content, (MOST_POINTS + 1) * dtype.itemsize)
        check_point_count(len(content) // dtype.itemsize)
        if not inflater.eof:
            raise ValueError("The array is cut short.")
    values = np.frombuffer(content, dtype)
    # mzXML interleaves masses and intensities in one array.
    return values[record.key] if dtype.names else values
