"""No patient, and no copy of a row, is on both sides of a split."""

import numpy as np
import pytest

from labwatt.core.errors import InputError
from labwatt.files.dataset import read_dataset
from labwatt.files.options import FileOptions
from labwatt.training.folds import deal_folds
from labwatt.training.schema.learning import learn_dataset
from labwatt.training.table.options import EvaluationOptions
from labwatt.training.table.split import split_rows
from tests.support.progress import Silent
from tests.support.series import write_csv


def visits(patients, each=5, write_id="P{:03}".format, seed=0):
    """Rows of id, mark, noise and outcome. The mark is the patient's number and a half."""
    random = np.random.default_rng(seed)
    return [
        [write_id(patient), patient + 0.5, random.random(), "yes" if patient % 2 else "no"]
        for patient in patients
        for _ in range(each)
    ]


def split_of(folder, rows, heading="Patient ID", test=None, test_heading=None, **options):
    """A heading of None leaves the ids out of its file."""

    def written(name, heading, rows):
        table = [[heading, "mark", "noise", "Outcome"], *rows]
        return write_csv(folder / name, [row[0 if heading else 1 :] for row in table])

    path = written("train.csv", heading, rows)
    data = learn_dataset(path, FileOptions(), target="Outcome", **options).dataset
    assert [field.name for field in data.schema.fields] == ["mark", "noise"]
    if test:
        path = written("test.csv", heading if test_heading is None else test_heading, test)
        test = read_dataset(path, FileOptions(), data.schema, data.target, data.patient_column)
    return split_rows(data, test, EvaluationOptions(), 3, Silent())


def patients_in(rows):
    return {int(mark) for mark in rows.features[:, 0]}


def assert_no_patient_is_parted(split):
    folds = deal_folds(split.training.labels, split.groups, 3)
    sides = [patients_in(split.training.take(folds == fold)) for fold in range(3)]
    assert sum(map(len, sides)) == len(patients_in(split.training))


@pytest.mark.parametrize(
    "heading",
    [
        *("Patient ID", "patient_id", "PatientID", "PATID", "Patient", "Patient #", "Pt", "PID"),
        *("Pt. No.", "No_Pation", "No. of patient", "patient_nbr", "MRN", "Medical Record Number"),
        *("Hospital No", "NHS number", "UHID", "Subject", "USUBJID", "Participant code", "ID"),
        *("Study ID", "Donor", "Patientennummer", "Pat.-Nr.", "ID paciente", "N° patient"),
        *("Patient ID (anonymised)", "Case no", "Encounter ID", "Patient name"),
    ],
)
@pytest.mark.parametrize("write_id", ["P{:03}".format, str])
def test_a_repeating_patient_id_groups_the_split(tmp_path, heading, write_id):
    split = split_of(tmp_path, visits(range(30), write_id=write_id), heading)
    assert_no_patient_is_parted(split)
    assert f"each {heading} kept on one side" in split.description


def test_ids_are_known_by_their_look_under_any_heading(tmp_path):
    assert_no_patient_is_parted(split_of(tmp_path, visits(range(30)), "患者"))


def test_a_held_out_quarter_shares_no_patient(tmp_path):
    split = split_of(tmp_path, visits(range(200)))
    assert not patients_in(split.training) & patients_in(split.judged)


@pytest.mark.parametrize("group", [None, "Patient ID"])
@pytest.mark.parametrize("blank", ["", '"', "-", "N/A", "unknown"])
def test_an_id_on_only_a_patients_first_row_is_refused(tmp_path, blank, group):
    rows = visits(range(30))
    for number, row in enumerate(rows):
        row[0] = blank if number % 5 else row[0]
    with pytest.raises(InputError, match="'Patient ID' is blank in 120 of 150 rows"):
        split_of(tmp_path, rows, group=group)


def test_a_few_rows_without_an_id_are_left_out(tmp_path):
    rows = visits(range(30))
    for row in rows[::10]:
        row[0] = ""
    split = split_of(tmp_path, rows)
    assert len(split.training) == 135
    assert_no_patient_is_parted(split)


@pytest.mark.parametrize("drop", [(), ("Patient ID",)])
def test_blanks_among_ids_that_never_repeat_stay_with_the_row_above(tmp_path, drop):
    rows = visits(range(60), each=1) + visits(range(60, 90), each=2)
    for row in rows[:1] + rows[61::2]:
        row[0] = ""
    split = split_of(tmp_path, rows, drop=drop)
    assert (len(split.training), len(set(split.groups))) == (120, 90)
    assert_no_patient_is_parted(split)


def test_outpatients_need_no_admission_number(tmp_path):
    rows = visits(range(90), each=1, write_id=lambda number: "" if number % 3 < 2 else number)
    assert len(split_of(tmp_path, rows, "Admission ID").training) == 90


def test_rows_of_the_test_file_are_left_out_of_training(tmp_path):
    rows = visits(range(60), each=1)
    split = split_of(tmp_path, rows, heading=None, test=rows[40:] + visits(range(60, 70), each=1))
    assert patients_in(split.training) == set(range(40))
    assert patients_in(split.judged) == set(range(40, 70))


@pytest.mark.parametrize("test_heading", ["Patient ID", "MRN"])
@pytest.mark.parametrize("each", [1, 3])
def test_patients_of_the_test_file_are_left_out_of_training(tmp_path, each, test_heading):
    """The test file has been through a spreadsheet, which drops leading zeros."""
    rows = visits(range(60), each, "{:05}".format)
    test = visits(range(40, 70), 1, str, seed=1)
    split = split_of(tmp_path, rows, test=test, test_heading=test_heading)
    assert patients_in(split.training) == set(range(40))


def test_nothing_is_claimed_of_a_test_file_without_ids(tmp_path):
    split = split_of(tmp_path, visits(range(30)), test=visits(range(30, 40)), test_heading="")
    assert "one side" not in split.description
