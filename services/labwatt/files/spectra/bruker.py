"""Reads the folders that Bruker's flexControl writes, and the sample ids of a Biotyper run."""

import json
import os
import re
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from defusedxml import ElementTree

from labwatt.files.spectra.acquisition import (
    Acquisition,
    Origin,
    day_of,
    read_bounded,
    sample_and_spot,
)
from labwatt.files.spectra.calibration import CALIBRATION_NAMES, FlexParameters, mass_axis
from labwatt.lab.refusal import Refusal
from labwatt.spectra.spectrum import Spectrum, check_point_count, unreadable

_MOST_FILE_BYTES = 4 << 20
_NAMES = ["AQ_DATE", "BYTORDA", "PATH", "SPOTNO", "SPType", "TD", "TgIDS", *CALIBRATION_NAMES]
# A value runs on until the next line that begins with ##.
_PARAMETER = re.compile(rf"\n##\$({'|'.join(_NAMES)})=(.*(?:\n(?!##).*)*)")
_LIFT = "2"


class FlexReader:
    """Reads spectra's folders, and each run's list of samples only once."""

    def __init__(self, peak_lists: bool) -> None:
        self._peak_lists = peak_lists
        self._sample_ids = lru_cache(maxsize=8)(_read_sample_ids)

    def find(self, folder: Path, name: str) -> Acquisition:
        """Returns a folder's acquisition, with as much of its origin as could be read."""
        folder = Path(os.path.abspath(folder))  # noqa: PTH100, since a link's own name counts
        origin = Origin(*sample_and_spot("/".join(folder.parts[-4:])))
        try:
            # The layout is RUN/SAMPLE/0_SPOT/1/1SLin.
            id_by_uid = self._sample_ids(folder.parent.parent.parent.parent)
            origin = replace(
                origin, sample_id=id_by_uid.get(origin.sample_id.lower(), origin.sample_id)
            )
            parameters = _read_parameters(folder)
        except Refusal as refusal:
            return Acquisition.holding(name, origin, refusal)
        read = partial(self._read, folder, parameters)
        return Acquisition(name, _completed(origin, parameters), read)

    def _read(self, folder: Path, parameters: FlexParameters) -> Spectrum | Refusal:
        try:
            if not self._peak_lists:
                return _read_trace(folder, parameters)
            peak_list = folder / "pdata" / "1" / "peaklist.xml"
            if not os.path.lexists(peak_list):
                return unreadable("has no peak list", "have flexAnalysis find and save its peaks")
            return read_peak_list(peak_list)
        except Refusal as refusal:
            return refusal


def _read_parameters(folder: Path) -> FlexParameters:
    """Returns the acquisition's parameters by name, or raises `Refusal`."""
    text = read_bounded(folder / "acqu", _MOST_FILE_BYTES).decode("latin-1")
    parameters = {name: value.strip() for name, value in _PARAMETER.findall(text)}
    # The calibration comes late in the file, so one that was cut short could pass for another.
    if "\n##END=" not in text:
        raise unreadable("has an acqu file that is damaged or cut short")
    return parameters


def _completed(origin: Origin, parameters: FlexParameters) -> Origin:
    """Adds what the parameters show to what the folders' names did."""

    def text(name: str) -> str:
        return parameters.get(name, "").strip("<>").strip()

    return Origin(
        # People rename a sample's folder to correct it, so the path on disk comes first.
        sample_id=origin.sample_id or sample_and_spot(text("PATH"))[0],
        spot=text("SPOTNO") or origin.spot,
        plate=text("TgIDS"),
        day=day_of(text("AQ_DATE")),
    )


def _read_trace(folder: Path, parameters: FlexParameters) -> Spectrum:
    """Returns the raw spectrum in a folder's `fid`, or raises `Refusal`."""
    if parameters.get("SPType") == _LIFT:
        raise unreadable("is of fragments (LIFT)", "acquire it in linear mode")
    try:
        count = int(parameters["TD"])
        check_point_count(count)
        content = read_bounded(folder / "fid", _MOST_FILE_BYTES)
        if len(content) != 4 * count:
            raise unreadable(
                f"has {len(content):,} bytes in its fid, and should have {4 * count:,}"
            )
        intensities = np.frombuffer(content, {"0": "<i4", "1": ">i4"}[parameters["BYTORDA"]])
        with np.errstate(all="ignore"):  # Impossible constants give NaN, which is refused.
            masses = mass_axis(parameters, count)
    except (KeyError, ValueError):
        raise unreadable("has a missing or damaged parameter in its acqu file") from None
    return Spectrum.of(masses, intensities)


def read_peak_list(path: Path) -> Spectrum:
    """Returns the peaks in a `peaklist.xml` of flexAnalysis, or raises `Refusal`."""
    content = read_bounded(path, _MOST_FILE_BYTES)
    try:
        peaks = ElementTree.fromstring(content).findall("pk")
        masses = [float(peak.findtext("mass", "")) for peak in peaks]
        heights = [float(peak.findtext("absi", "")) for peak in peaks]
    except (ElementTree.ParseError, ValueError, LookupError):
        raise unreadable("has a peak list that is damaged or cut short") from None
    return Spectrum.of(masses, heights, is_peak_list=True)


def _read_sample_ids(run: Path) -> dict[str, str]:
    """Returns a Biotyper run's sample ids, by the lower-case UUIDs that name their folders."""
    run_info = run / "runInfo.json"
    if not os.path.lexists(run_info):
        return {}
    try:
        analytes = json.loads(read_bounded(run_info, _MOST_FILE_BYTES))["Analytes"]
        return {
            analyte["AnalyteUid"].lower(): str(analyte["AnalyteId"]).strip()
            for analyte in analytes
            if analyte.get("AnalyteId")
        }
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise unreadable("is in a run whose runInfo.json is damaged", "copy that again") from None
