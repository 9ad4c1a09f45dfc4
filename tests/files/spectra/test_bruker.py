import json
from datetime import date

import numpy as np
import pytest

from labwatt.files.spectra.acquisition import Origin
from labwatt.files.spectra.folder import read_spectra
from labwatt.files.spectra.synthetic import write_flex
from labwatt.lab.refusal import Refusal
from labwatt.spectra.synthetic import OFFSET_NS, SLOPE_NS, Organism

RNG = np.random.default_rng(0)
SPECTRUM = Organism.random(RNG).measure(RNG)
ORIGIN = Origin("S1", "G10", "plate-7", date(2026, 3, 4))
UID = "57ecf03b-8169-4181-b6f8-2f83a39b56dc"
PEAK_LIST = "<pklist><pk><absi>70</absi><mass>2029.4</mass></pk></pklist>"


def set_parameters(folder, **values):
    lines = "".join(f"##${name}= {value}\r\n" for name, value in values.items())
    acqu = folder / "acqu"
    acqu.write_text(acqu.read_text().replace("##END=", f"{lines}##END="), "latin-1")


def calibrant(listed_mass):
    """A calibrant that flew for the time of 4,900 Da."""
    return f"<<cs><ac><rv>{OFFSET_NS + SLOPE_NS * 70}</rv>\n<ma>{listed_mass}</ma></ac></cs>>"


def cut(path):
    path.write_bytes(path.read_bytes()[:-8])


def test_a_biotyper_run_gives_each_spectrum_its_sample_spot_plate_and_day(tmp_path):
    folder = write_flex(tmp_path / "run", Origin(UID, "G10", "plate-7", ORIGIN.day), SPECTRUM)
    analytes = {"Analytes": [{"AnalyteUid": UID.upper(), "AnalyteId": "S1"}]}
    (tmp_path / "run" / "runInfo.json").write_text(json.dumps(analytes), "utf-8-sig")
    set_parameters(folder, CalStar=calibrant(4900), CMT1="<µ>")

    [found] = read_spectra(tmp_path)
    assert (found.name, found.origin) == (f"run/{UID}/0_G10/1/1SLin", ORIGIN)
    assert found.spectrum.masses == pytest.approx(SPECTRUM.masses, abs=1e-8)
    assert np.array_equal(found.spectrum.intensities, SPECTRUM.intensities)
    assert [alone.origin for alone in read_spectra(folder / "fid")] == [ORIGIN]

    cut(tmp_path / "run" / "runInfo.json")
    assert "runInfo.json is damaged" in next(read_spectra(tmp_path)).spectrum.message


def test_big_endian_counts_and_a_high_precision_calibration_are_applied(tmp_path):
    folder = write_flex(tmp_path, ORIGIN, SPECTRUM)
    (folder / "fid").write_bytes(SPECTRUM.intensities.astype(">i4").tobytes())
    polynomial = "< V1.0CHPCData Order 1 vCoeff V1.0VectorDouble 2 0.1 1e-005 c2 9 >"
    set_parameters(folder, BYTORDA=1, HPClUse="yes", HPClOrd=1, HPCStr=polynomial)
    set_parameters(folder, HPClBLo=3000, HPClBHi=4000)

    [found] = read_spectra(tmp_path)
    masses = SPECTRUM.masses
    correction = np.where((masses > 3000) & (masses < 4000), 0.1 + 1e-5 * masses, 0)
    assert found.spectrum.masses == pytest.approx(masses - correction, abs=1e-8)
    assert np.array_equal(found.spectrum.intensities, SPECTRUM.intensities)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda folder: cut(folder / "fid"), "83,992 bytes"),
        (lambda folder: cut(folder / "acqu"), "cut short"),
        (lambda folder: (folder / "fid").unlink(), "no fid"),
        (lambda folder: (folder / "acqu").unlink(), "no acqu"),
        (lambda folder: set_parameters(folder, ML1="x"), "damaged parameter"),
        (lambda folder: set_parameters(folder, ML1=0), "does not rise"),
        (lambda folder: set_parameters(folder, TD=10**12), "more than 500,000 points"),
        (lambda folder: set_parameters(folder, SPType=2), "LIFT"),
        (lambda folder: set_parameters(folder, CalStar=calibrant(4901)), "calibrants by 1.00 Da"),
        (
            lambda folder: set_parameters(folder, NTBCal="<V1.0CTOF2CalibrationConstants 48>"),
            "CTOF2CalibrationConstants",
        ),
    ],
)
def test_a_damaged_spectrum_is_refused_alone_and_keeps_its_sample(tmp_path, damage, words):
    damage(write_flex(tmp_path, ORIGIN, SPECTRUM, 1))
    write_flex(tmp_path, ORIGIN, SPECTRUM, 2)
    damaged, sound = read_spectra(tmp_path)
    assert words in damaged.spectrum.message
    assert damaged.origin.sample_id == "S1"
    assert not isinstance(sound.spectrum, Refusal)


def test_listing_a_run_leaves_its_counts_on_disk(tmp_path):
    folder = write_flex(tmp_path, ORIGIN, SPECTRUM)
    [found] = read_spectra(tmp_path)
    (folder / "fid").write_bytes(bytes(4 * len(SPECTRUM.masses)))
    assert not found.read().intensities.any()


def test_a_folders_peak_list_is_read_only_when_asked_for(tmp_path):
    processed = write_flex(tmp_path, ORIGIN, SPECTRUM) / "pdata" / "1"
    processed.mkdir(parents=True)
    (processed / "peaklist.xml").write_text(PEAK_LIST)

    [trace], [peaks] = read_spectra(tmp_path), read_spectra(tmp_path, peak_lists=True)
    assert (trace.spectrum.is_peak_list, peaks.spectrum.is_peak_list) == (False, True)
    assert (peaks.spectrum.masses[0], peaks.spectrum.intensities[0]) == (2029.4, 70)
    assert peaks.origin == ORIGIN

    cut(processed / "peaklist.xml")
    assert "cut short" in next(read_spectra(tmp_path, peak_lists=True)).spectrum.message
    (processed / "peaklist.xml").unlink()
    assert "flexAnalysis" in next(read_spectra(tmp_path, peak_lists=True)).spectrum.message
