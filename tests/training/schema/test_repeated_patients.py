"""A repeating patient id is found by its values, and no field is mistaken for one."""

import numpy as np
import pytest

from labwatt.files.options import FileOptions
from labwatt.training.schema.learning import learn_dataset
from tests.support.series import write_csv

PATIENTS, ROWS = 80, 320


@pytest.fixture
def random():
    return np.random.default_rng(0)


def learned(folder, columns, order=range(ROWS)):
    """The patients' column and the fields of a file with these columns, a sodium and an outcome."""
    sodium = np.round(np.random.default_rng(1).normal(140, 3, ROWS), 1)
    columns = columns | {"Sodium": sodium, "Outcome": np.arange(ROWS) % 2}
    rows = [[column[row] for column in columns.values()] for row in order]
    path = write_csv(folder / "train.csv", [list(columns), *rows])
    data = learn_dataset(path, FileOptions(), target="Outcome").dataset
    return data.patient_column, [field.name for field in data.schema.fields]


def on_each_visit(values):
    return np.repeat(values, ROWS // PATIENTS)


@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize(
    ("heading", "first", "step"), [("RID", 100, 11), ("患者ID", 4000, 7), ("Study subject", 1, 1)]
)
def test_an_id_is_found_whatever_its_heading(tmp_path, random, heading, first, step, is_shuffled):
    columns = {
        heading: on_each_visit(first + step * random.permutation(PATIENTS)),
        "Years": on_each_visit(random.integers(20, 90, PATIENTS)),
    }
    order = random.permutation(ROWS) if is_shuffled else range(ROWS)
    assert learned(tmp_path, columns, order) == (heading, ["Years", "Sodium"])


def test_a_measurement_that_tells_patients_apart_groups_them_and_is_kept(tmp_path, random):
    columns = {
        "Baseline": on_each_visit(random.lognormal(7, 1, PATIENTS).astype(int)),
        "Age": on_each_visit(random.integers(20, 90, PATIENTS)),
    }
    assert learned(tmp_path, columns) == ("Baseline", ["Baseline", "Age", "Sodium"])


def test_a_field_that_another_is_calculated_from_is_no_id(tmp_path, random):
    marker = random.integers(40, 200, ROWS)
    columns = {"Marker": marker, "Clearance": np.round(7000 / marker, 1)}
    assert learned(tmp_path, columns) == ("", ["Marker", "Clearance", "Sodium"])


def test_a_category_with_its_code_beside_it_is_no_id(tmp_path, random):
    species = random.integers(0, 25, ROWS)
    columns = {
        "Organism": [f"Species {chr(ord('a') + each)}" for each in species],
        "Cost": random.uniform(1, 9, 25).round(2)[species],
    }
    assert learned(tmp_path, columns) == ("", ["Organism", "Cost", "Sodium"])


def test_copied_rows_make_no_field_an_id(tmp_path, random):
    columns = {"Marker": random.integers(100, 9000, ROWS), "Age": random.integers(20, 90, ROWS)}
    order = [*range(ROWS)] * 2
    assert learned(tmp_path, columns, order) == ("", ["Marker", "Age", "Sodium"])
