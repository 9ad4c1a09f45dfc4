import os
import tracemalloc

import numpy as np
import pytest

from labwatt.core.errors import InputError
from labwatt.files.spectra.folder import read_spectra
from labwatt.files.spectra.spool import SpectrumSpool
from labwatt.spectra.recipe import preprocess

POINTS = "2000.5 306\n2001.25 1334\n"


def test_every_real_format_is_read_and_exports_match_their_originals(shared_data):
    found = {a.name: a for a in read_spectra(shared_data / "maldi" / "formats")}
    peaks = {name: preprocess(a.spectrum).peak_masses for name, a in found.items()}
    assert len(found) == 12
    assert len(peaks["peaklist/triatomine.peaklist.xml"]) == 89
    assert np.abs(peaks["mzxml/serum_A1.mzXML"] - peaks["bruker/serum_A1"]).max() < 0.001
    assert np.abs(peaks["mzxml/hpc.mzXML"] - peaks["bruker/hpc"]).max() < 0.03
    for name, sample_and_spot in {
        "bruker/biotyper": ("922145", "G10"),
        "mzml/200064_0_G9_1_1SLin.mzml": ("200064", "G9"),
        "text/driams_a_raw.txt": ("00a5f6c7-820c-4a18-ba87-2e4d89f46a46", "D8"),
    }.items():
        assert (found[name].origin.sample_id, found[name].origin.spot) == sample_and_spot


@pytest.mark.parametrize(
    "content",
    [
        POINTS.encode(),
        b"Intensity,m/z\n306,2000.5\n1334,2001.25\n",
        f'# 5 µl\n"mass" "intensity"\n{POINTS}\n'.encode("cp1252"),
        POINTS.replace(" ", "\t").replace("\n", "\r\n").encode("utf-16"),
        POINTS.replace(" ", ",").encode("utf-8-sig"),
        b"m/z;Intensity;\r2000,5;306;\r2001,25;1334;\r;;\r",
        b'"2.0005E+03","306"\n"2.00125E+03","1334"',
        b"2\n   2000.5    +306\n# a gap\n\n  2001.25 \t 1334  \n#END\n",
        b"#####\n#MZ, INTENSITY\n2000.5, 306\n2001.25, 1334\n# points, 2\n",
    ],
)
def test_text_gives_the_same_points_however_it_was_saved(tmp_path, content):
    (tmp_path / "ab_12_0_H9_3_1SLin.txt").write_bytes(content)
    [found] = read_spectra(tmp_path)
    assert found.spectrum.masses.tolist() == [2000.5, 2001.25]
    assert found.spectrum.intensities.tolist() == [306, 1334]
    assert not found.spectrum.is_peak_list
    assert (found.origin.sample_id, found.origin.spot) == ("ab_12", "H9")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "2000.5 1 7\n2001.5 2 7\n",
        f"{POINTS}2002.5\n",
        f"n/a 7\n{POINTS}",
        "2000.5\t1,306\n",
        "\0" * 99,
    ],
)
def test_doubtful_text_is_refused_and_not_overlooked(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    [found] = read_spectra(tmp_path)
    assert found.spectrum.code == "unreadable_spectrum"


@pytest.mark.parametrize("separator", [" ", "\t", ",", ";"])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_damaged_point_is_never_taken_for_a_comment_or_a_heading(tmp_path, separator, place):
    damaged = ["#VALUE! 7", "#DIV/0! #DIV/0!", "#ЗНАЧ! 7", "##### 7", "NaN NaN", "Err:502 Err:502"]
    damaged += ["1999.5 #N/A", "1999.5 3#6", "1999.5 ", "1999.5 7 checked", '"#REF!" "#REF!"']
    damaged += ["1999 ", "#NAME? "]
    for number, line in enumerate(damaged):
        lines = POINTS.splitlines()
        lines.insert(place, line)
        text = "\n".join(["mass intensity", *lines]).replace(" ", separator)
        (tmp_path / f"{number:02}.txt").write_text(text, "utf-8")
    for line, found in zip(damaged, read_spectra(tmp_path), strict=True):
        assert getattr(found.spectrum, "code", "") == "unreadable_spectrum", line


def test_sparse_text_is_a_peak_list(tmp_path):
    (tmp_path / "a.csv").write_text("".join(f"{m},{m // 7}\n" for m in range(2000, 9000, 100)))
    assert next(read_spectra(tmp_path)).spectrum.is_peak_list


def test_labels_notes_pipes_and_loops_are_passed_over(tmp_path):
    (tmp_path / "labels.csv").write_text("id,resistant\n2001,0\n2002,1\n")
    (tmp_path / "notes.txt").write_text("Plate 7 was dropped.\n")
    (tmp_path / "._a.txt").write_bytes(b"\0\5\26\7")
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe.txt")
    with pytest.raises(InputError, match="holds no spectra"):
        list(read_spectra(tmp_path))
    (tmp_path / "a.txt").write_text(POINTS)
    assert [found.name for found in read_spectra(tmp_path)] == ["a.txt"]


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "a.mzML").open("wb") as file:
        file.truncate(1 << 30)
    assert next(read_spectra(tmp_path)).spectrum.code == "too_large"


def test_a_spool_keeps_a_folders_arrays_out_of_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("labwatt.files.spectra.spool._MOST_BYTES_IN_MEMORY", 50_000)
    masses = np.arange(2000.5, 4000)
    for number in range(10):
        np.savetxt(tmp_path / f"{number}.txt", np.c_[masses, masses + number], "%.1f")
    (tmp_path / "peaks.txt").write_text("2000.5 1\n9000.5 2\n")
    list(read_spectra(tmp_path))  # This fills the caches that would otherwise be counted.
    tracemalloc.start()
    *traces, peaks = read_spectra(tmp_path, spool=SpectrumSpool())
    held_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held_bytes < 10 * masses.nbytes
    assert peaks.read().is_peak_list
    for number in (7, 0, 9):
        assert np.array_equal(traces[number].read().masses, masses)
        assert np.array_equal(traces[number].read().intensities, masses + number)
