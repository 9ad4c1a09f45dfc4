import base64
import re
import subprocess
import sys
import zlib
from datetime import date

import numpy as np
import pytest

from labwatt.files.spectra.acquisition import Origin
from labwatt.files.spectra.folder import read_spectra
from labwatt.files.spectra.isolates import Listing, isolates_of

MASSES, INTENSITIES = [2000.5, 2001.25], [306, 1334]
# The hook ends the process at the first attempt, before any address is looked up.
READ_WITHOUT_SOCKETS = """
import os, pathlib, sys
sys.addaudithook(lambda event, _: event.startswith(("socket.", "urllib.")) and os._exit(3))
from labwatt.files.spectra.folder import read_spectra
print(next(read_spectra(pathlib.Path(sys.argv[1]))).spectrum.masses.tolist())
"""


def term(number, name, value=""):
    return f'<cvParam cvRef="MS" accession="MS:{number}" name="{name}" value="{value}"/>'


def array(kind, values, compression):
    encoded = base64.b64encode(zlib.compress(np.array(values, "<f8").tobytes())).decode()
    terms = f'<referenceableParamGroupRef ref="doubles"/>{term(1000574, compression)}{kind}'
    return f"<binaryDataArray>{terms}<binary>{encoded}</binary></binaryDataArray>"


def scan(masses=MASSES, terms="", length=2, compression="zlib compression"):
    arrays = array(term(1000514, "m/z array"), masses, compression)
    arrays += array(term(1000515, "intensity array"), INTENSITIES, compression)
    return (
        f'<spectrum index="0" id="file=f" defaultArrayLength="{length}">{terms}'
        f"<binaryDataArrayList>{arrays}</binaryDataArrayList></spectrum>"
    )


def mzml(*scans):
    return f"""<mzML xmlns="http://psi.hupo.org/ms/mzml" version="1.1.0">
    <sourceFile id="f" location="C:/Data/S%201/0_G9/1/1SLin" name="fid"/>
    <referenceableParamGroup id="doubles">{term(1000523, "64-bit float")}</referenceableParamGroup>
    <referenceableParamGroup id="peaks">{term(1000127, "centroid spectrum")}
    </referenceableParamGroup>
    <referenceableParamGroup id="fragments">{term(1000511, "ms level", 2)}</referenceableParamGroup>
    <run id="r" startTimeStamp="2026-02-03T18:12:22"><spectrumList>{"".join(scans)}</spectrumList>
    </run></mzML>"""


def read(folder, text, name="a.mzML"):
    (folder / name).write_text(text)
    return list(read_spectra(folder))


def test_mzml_gives_its_spectra_with_their_origin(tmp_path):
    newer = scan(terms=term(1999999, "a future term", 5) + term(1000511, "ms level", 1))
    trace, peaks = read(tmp_path, mzml(newer, scan(terms=term(1000127, "centroid spectrum"))))
    assert (trace.name, trace.origin) == ("a.mzML#1", Origin("S 1", "G9", "", date(2026, 2, 3)))
    assert trace.spectrum.masses.tolist() == MASSES
    assert trace.spectrum.intensities.tolist() == INTENSITIES
    assert (trace.spectrum.is_peak_list, peaks.spectrum.is_peak_list) == (False, True)


def test_a_spectrums_terms_may_come_from_a_shared_group(tmp_path):
    references = [f'<referenceableParamGroupRef ref="{name}"/>' for name in ("peaks", "fragments")]
    peaks, fragments = read(tmp_path, mzml(*(scan(terms=each) for each in references)))
    assert peaks.spectrum.is_peak_list
    assert "MS/MS" in fragments.spectrum.message


@pytest.mark.parametrize("centroided", [0, 1])
def test_mzxml_gives_its_interleaved_points(tmp_path, centroided):
    points = base64.b64encode(np.array([MASSES, INTENSITIES], ">f4").T.tobytes()).decode()
    text = f"""<mzXML><msRun><parentFile fileName="S1/0_A2/1/1SLin/fid"/>
    <dataProcessing centroided="{centroided}"/><scan num="1" msLevel="1" peaksCount="2">
    <peaks precision="32" byteOrder="network">{points}</peaks></scan></msRun></mzXML>"""
    [found] = read(tmp_path, text, "a.mzXML")
    assert (found.name, found.origin) == ("a.mzXML", Origin("S1", "A2"))
    assert found.spectrum.intensities.tolist() == INTENSITIES
    assert found.spectrum.is_peak_list == bool(centroided)


def test_an_mzxml_scan_is_read_although_its_fragments_are_inside_it(tmp_path):
    points = base64.b64encode(np.array([MASSES, INTENSITIES], ">f4").T.tobytes()).decode()
    peaks = f'<peaks precision="32" byteOrder="network">{points}</peaks>'
    text = f"""<mzXML><msRun><scan num="1" msLevel="1" peaksCount="2">{peaks}
    <scan num="2" msLevel="2" peaksCount="2">{peaks}</scan></scan></msRun></mzXML>"""
    fragments, whole = read(tmp_path, text, "a.mzXML")
    assert "MS/MS" in fragments.spectrum.message
    assert whole.spectrum.masses.tolist() == MASSES


@pytest.mark.parametrize(
    ("bad_scan", "words"),
    [
        (scan(length=3), "number of points"),
        (scan(masses=np.zeros(2_000_000)), "more than 500,000 points"),
        (scan(terms=term(1000511, "ms level", 2)), "MS/MS"),
        (scan(compression="MS-Numpress linear prediction compression"), "Numpress"),
        (scan().replace("<binary>eJ", "<binary>AA"), "missing or damaged"),
        (re.sub("....</binary>", "</binary>", scan()), "missing or damaged"),
    ],
    ids=["length", "bomb", "fragments", "numpress", "zlib", "checksum cut"],
)
def test_a_bad_spectrum_in_a_file_is_refused_alone(tmp_path, bad_scan, words):
    bad, sound = read(tmp_path, mzml(bad_scan, scan()))
    assert words in bad.spectrum.message
    assert sound.spectrum.masses.tolist() == MASSES


def test_a_file_that_is_cut_short_keeps_its_whole_spectra(tmp_path):
    sound, rest = read(tmp_path, mzml(scan(), scan())[:-150])
    assert sound.spectrum.masses.tolist() == MASSES
    assert "cut short" in rest.spectrum.message


@pytest.mark.parametrize("text", [mzml(), "", f'<!DOCTYPE x [<!ENTITY a "b">]>{mzml(scan())}'])
def test_a_file_without_spectra_or_with_entities_is_refused(tmp_path, text):
    [found] = read(tmp_path, text)
    assert found.spectrum.code == "unreadable_spectrum"


@pytest.mark.parametrize("damaged", ["", "<mzML"])
def test_a_damaged_export_stays_with_its_replicates(tmp_path, damaged):
    (tmp_path / "S 1_0_G10_1_1SLin.mzML").write_text(damaged)
    listing = Listing(tmp_path)
    for acquisition in read(tmp_path, mzml(scan()), "S 1_0_G9_1_1SLin.mzML"):
        listing.add(acquisition)
    assert {each.id: each.members for each in isolates_of(listing)} == {"S 1": [0, 1]}


def test_reading_mzml_opens_no_socket(tmp_path):
    (tmp_path / "a.mzML").write_text(mzml(scan()))
    command = [sys.executable, "-c", READ_WITHOUT_SOCKETS, tmp_path]
    assert subprocess.check_output(command, text=True) == f"{MASSES}\n"
