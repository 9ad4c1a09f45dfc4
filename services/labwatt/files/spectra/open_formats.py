"""Reads mzML and mzXML with pyteomics."""

import base64
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from defusedxml import ElementTree
from numpy.typing import ArrayLike
from pyteomics import mzml, mzxml

from labwatt.files.spectra.acquisition import Origin, check_file, day_of, sample_and_spot
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.spectra.spectrum import MOST_POINTS, Spectrum, check_point_count, unreadable

# One spectrum of the file, as pyteomics gives it.
ParsedScan = dict[str, Any]

_MOST_FILE_BYTES = 256 << 20
# The largest target plates have 1,536 spots.
_MOST_SPECTRA = 5_000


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
    header = _header(path)
    source_by_id = {
        file["id"]: f"{file.get('location')}/{file.get('name')}" for file in header["sourceFile"]
    }
    only_source = next(iter(source_by_id.values())) if len(source_by_id) == 1 else ""
    day = day_of(header["run"][0].get("startTimeStamp", ""))
    # Given no vocabulary of terms, pyteomics would download one. Given any, it would fail on a term
    # that is newer. It needs none for the arrays, so it gets an empty one, which is then removed.
    with mzml.MzML(str(path), cv={}, use_index=False, decode_binary=False) as reader:
        reader.cv = None
        for scan in reader:
            source_id = scan.get("sourceFileRef") or scan.get("id", "").removeprefix("file=")
            sample, spot = sample_and_spot(unquote(source_by_id.get(source_id, only_source)))
            yield Origin(sample, spot, day=day), scan, "centroid spectrum" in scan


def _mzxml_scans(path: Path) -> Iterator[tuple[Origin, ParsedScan, bool]]:
    header = _header(path)
    sources = [unquote(file.get("fileName", "")) for file in header["parentFile"]]
    origin = Origin(*sample_and_spot(sources[0])) if len(sources) == 1 else Origin()
    is_centroided = any(s.get("centroided") in ("1", "true") for s in header["dataProcessing"])
    with mzxml.MzXML(str(path), use_index=False, decode_binary=False) as reader:
        # Asked for plain "scan", pyteomics would hold the scans back to sort them.
        for scan in reader.iterfind("//scan"):
            yield origin, scan, bool(scan.get("centroided", is_centroided))


def _header(path: Path) -> dict[str, list[dict[str, str]]]:
    """Returns the attributes of the elements before the first spectrum, by their tags.

    pyteomics would parse the whole file for each tag. This also refuses a file that declares
    entities, before pyteomics can expand them.
    """
    attributes_by_tag = defaultdict(list)
    with path.open("rb") as file:
        for _, element in ElementTree.iterparse(file, ["start"]):
            tag = element.tag.rpartition("}")[2]
            if tag in ("spectrum", "scan"):
                break
            attributes_by_tag[tag].append(element.attrib)
    return attributes_by_tag


def _spectrum(scan: ParsedScan, is_peak_list: bool) -> Spectrum:
    if scan.get("ms level", scan.get("msLevel", 1)) != 1:
        raise unreadable("is of fragments (MS/MS)", "acquire it in linear mode")
    try:
        masses, intensities = _array(scan["m/z array"]), _array(scan["intensity array"])
    except (KeyError, ValueError, TypeError, zlib.error):
        raise unreadable("has masses or intensities that are missing or damaged") from None
    if np.size(masses) != scan.get("defaultArrayLength", scan.get("peaksCount")):
        raise unreadable("has another number of points than its file states")
    return Spectrum.of(masses, intensities, is_peak_list)


def _array(record: Any) -> ArrayLike:
    """Decodes an array. pyteomics's own decoder would inflate one of any size."""
    if record.compression not in (None, "no compression", "zlib compression"):
        raise unreadable(f"uses {record.compression}", "export it with zlib or no compression")
    content, dtype = base64.b64decode(record.data or ""), np.dtype(record.dtype)
    if record.compression == "zlib compression" and content:
        inflater = zlib.decompressobj()
        content = inflater.decompress(content, (MOST_POINTS + 1) * dtype.itemsize)
        check_point_count(len(content) // dtype.itemsize)
        if not inflater.eof:
            raise ValueError("The array is cut short.")
    values = np.frombuffer(content, dtype)
    # mzXML interleaves masses and intensities in one array.
    return values[record.key] if dtype.names else values
