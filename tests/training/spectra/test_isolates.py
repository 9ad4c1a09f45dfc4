"""Which spectra are one isolate, which row labels them, and which must share a split."""

import shutil
from datetime import date
from pathlib import Path

import numpy as np
import pytest

from labwatt.cli.demo.isolates import SUSCEPTIBLE
from labwatt.core.errors import InputError
from labwatt.energy.settings import EnergySettings
from labwatt.files.options import FileOptions
from labwatt.files.provenance import Provenance
from labwatt.files.spectra.acquisition import Origin
from labwatt.files.spectra.isolates import Listing, isolates_of
from labwatt.files.spectra.labels import SpectrumLabels
from labwatt.files.spectra.synthetic import write_flex
from labwatt.training.job import TrainingJob
from labwatt.training.options import JobOptions
from labwatt.training.spectra.batches import batch_warnings
from labwatt.training.spectra.cohort import read_isolates
from labwatt.training.spectra.options import SpectraOptions
from labwatt.workflows.train_display import training_display


def listing_of(origin_by_name):
    return Listing(Path("/data/run"), list(origin_by_name), list(origin_by_name.values()))


def test_a_sample_id_joins_spectra_only_within_one_run():
    listing = listing_of(
        {
            "monday/uuid-a/0_A1/1/1SLin": Origin("1", "A1"),
            "monday/uuid-b/0_A2/1/1SLin": Origin("2", "A2"),
            "monday/uuid-c/0_A3/1/1SLin": Origin("1", "A3"),
            "tuesday/uuid-d/0_A1/1/1SLin": Origin("1", "A1"),
            "a.mzML": Origin("7", "A1", day=date(2026, 1, 5)),
            "b.mzML": Origin("7", "A1", day=date(2026, 1, 6)),
            "c.txt": Origin(),
        }
    )
    assert {each.id: each.members for each in isolates_of(listing)} == {
        "monday/1": [0, 2],
        "2": [1],
        "tuesday/1": [3],
        "2026-01-05/7": [4],
        "2026-01-06/7": [5],
        "c.txt": [6],
    }


def labels_from(tmp_path, text):
    (tmp_path / "labels.csv").write_text(text)
    listing = listing_of(
        {"x  y/0_A1/1/1SLin": Origin("1", "A1"), "texts/b.txt": Origin(), "c.txt": Origin("2")}
    )
    return SpectrumLabels.read(tmp_path / "labels.csv", FileOptions(), listing, "y", print)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("x  y/0_A1/1/1SLin", "texts/b.txt"),
        (r"x y\0_A1\1\1SLin\fid", r".\texts\b.txt"),
        ("run/x  y/0_A1", "/data/run/texts/b.txt"),
        ("1", "b"),
    ],
)
def test_a_row_may_name_its_spectra_in_any_usual_way(tmp_path, first, second):
    labels = labels_from(tmp_path, f"y,name\nS,{second}\nR,{first}\n")
    assert labels.column("y") == ["R", "S", ""]


def test_a_column_that_names_only_a_folder_gives_way_to_one_of_ids(tmp_path):
    (tmp_path / "labels.csv").write_text("day,file,y\nmay,a,R\nmay,b,S\n")
    listing = listing_of({f"may/{name}.txt": Origin() for name in "abc"})
    labels = SpectrumLabels.read(tmp_path / "labels.csv", FileOptions(), listing, "y", print)
    assert labels.column("y") == ["R", "S", ""]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,y\nz,R\n", "No column .* names a spectrum"),
        ("row,sample,y\n1,2,R\n2,1,S\n", "both name the spectra"),
        ("sample,y\n1,R\n1,S\n", "both 'R' and 'S'"),
    ],
)
def test_labels_that_leave_a_doubt_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        labels_from(tmp_path, text).column("y")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Twelve samples of two spots each, and a copy of the first under another id."""
    folder, random = tmp_path_factory.mktemp("run"), np.random.default_rng(0)
    for number in range(12):
        for spot in ("A1", "A2"):
            write_flex(folder, Origin(f"S{number:02}", spot), SUSCEPTIBLE.measure(random))
    shutil.copytree(folder / "S00", folder / "S12")
    return folder


def cohort_of(run, tmp_path, outcome_of, other_of, id=None, **options):
    lines = ["path,y,other"]
    for number in range(13):
        for spot in (1, 2):
            lines.append(
                f"S{number:02}/0_A{spot},{outcome_of(number, spot)},{other_of(number, spot)}"
            )
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    spectra = SpectraOptions(labels=tmp_path / "labels.csv", target="y", **options)
    with training_display(verbose=False) as display:
        task = JobOptions(task="t", out=tmp_path / "models")
        job = TrainingJob(task, EnergySettings(), display, Provenance.of("", []))
        return read_isolates(run, spectra, FileOptions(id=id), job)


def test_replicates_copies_and_a_patients_isolates_share_a_group(run, tmp_path):
    cohort = cohort_of(
        run, tmp_path, lambda n, _: n % 2, lambda n, _: f"P{2 if n == 3 else n}", group="other"
    )
    assert list(map(len, cohort.replicates)) == [2] * 13
    assert cohort.groups.tolist() == [0, 1, 2, 2, *range(3, 11), 0]


def test_a_finer_group_does_not_part_replicates(run, tmp_path):
    cohort = cohort_of(run, tmp_path, lambda n, _: n % 2, "P{}-{}".format, group="other")
    assert list(map(len, cohort.replicates)) == [2] * 13


def test_an_id_for_each_spectrum_does_not_part_replicates(run, tmp_path):
    cohort = cohort_of(run, tmp_path, lambda n, _: n % 2, lambda *_: "", id="path")
    assert cohort.groups.tolist() == np.repeat([*range(12), 0], 2).tolist()


def test_a_spectrum_without_an_outcome_is_not_trained_on(run, tmp_path):
    cohort = cohort_of(run, tmp_path, lambda n, spot: n % 2 if spot == 1 else "", lambda *_: "")
    assert list(map(len, cohort.replicates)) == [1] * 13


def test_a_sample_with_two_outcomes_needs_a_column_of_isolates(run, tmp_path):
    arguments = run, tmp_path, lambda _, spot: spot - 1, "P{}-{}".format
    with pytest.raises(InputError, match="'S00' are both '0' and '1'"):
        cohort_of(*arguments)
    assert len(cohort_of(*arguments, group="other").ids) == 26


def test_a_class_of_too_few_isolates_is_named(run, tmp_path):
    with pytest.raises(InputError, match=r"'1' needs 5 independent isolates, and has 3: .* --id"):
        cohort_of(run, tmp_path, lambda n, _: int(n in (1, 2, 3)), lambda *_: "")


def test_only_a_plate_that_goes_with_the_outcome_is_warned_of():
    labels = np.arange(40) % 2
    # Every isolate has a day of its own, which tells its class no better than chance would.
    origins = [Origin(plate=f"{n % 4}", day=date.fromordinal(1 + n)) for n in range(40)]
    [warning] = batch_warnings(origins, labels, np.arange(40))
    assert "the plate alone tells 100%" in warning
    assert not batch_warnings(origins, np.arange(40) // 20, np.arange(40))
