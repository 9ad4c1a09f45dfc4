import numpy as np
import pytest

from labwatt.lab.guard.table import TableGuard
from labwatt.lab.reader import SpecimenReader
from labwatt.lab.refusal import Refusal
from labwatt.training.schema.ranges import without_impossible
from tests.support.chemistry import learn

ROWS = 200
SICK = np.arange(ROWS) % 2 == 1


def learned(tmp_path, heading, values, strays, schema=""):
    """Of a column whose first rows are `strays`."""
    column = np.concatenate([strays, values[len(strays) :]])
    return learn(tmp_path, {heading: column}, SICK, schema).dataset


def around(middle, spread):
    return np.random.default_rng(0).normal(middle, spread, ROWS).round(1)


@pytest.mark.parametrize(
    ("heading", "values", "code", "count"),
    [
        ("Glucose (mg/dL)", around(120, 25), 0, 4),
        ("Glucose", around(120, 25), 0, 120),
        ("BMI", around(30, 5), 0, 10),
        ("BloodPressure", around(72, 10), 0, 10),
        ("Lactate (mmol/L)", around(2.5, 0.5), 0, 16),
        ("Platelets", around(250, 50), 0, 16),
        ("ALT (U/L)", around(40, 8), 9999, 16),
        ("Glucose (mg/dL)", around(120, 25), 999, 16),
        ("WBC (10*9/L)", np.geomspace(60, 1.5, ROWS).round(1), 0, 70),
        ("Admissions", np.resize(range(7), ROWS), 99, 3),
        ("Sodium", around(140, 4), 999, 30),
        ("Base excess", around(0, 3), -999, 5),
        ("Marker", around(20, 2), -1, 20),
        ("Marker", around(20, 2), 9999, 1),
    ],
)
def test_a_code_for_not_done_is_missing_and_never_a_value(tmp_path, heading, values, code, count):
    data = learned(tmp_path, heading, values, [code] * count)
    assert np.isnan(data.features[:, 0]).tolist() == [True] * count + [False] * (ROWS - count)
    assert any(f"is {code} in {count} rows" in notice for notice in data.notices)
    assert TableGuard(data.schema).check(np.float32([[code]])).refusals


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("Glucose (mg/dL)", np.resize([50, 100, 250, 500, 1000], ROWS)),
        ("Protein (mg/dL)", np.geomspace(600, 5, ROWS)),
        ("CRP (mg/L)", np.geomspace(200, 0.5, ROWS)),
        ("Platelets", np.geomspace(400, 2, ROWS).round()),
        ("RBC", np.resize(range(1, 14), ROWS)),
        ("eGFR", around(60, 12)),
        ("Pack years", around(30, 5)),
    ],
)
def test_a_true_zero_is_a_result(tmp_path, heading, values):
    data = learned(tmp_path, heading, values, [0] * 60)
    assert not np.isnan(without_impossible(data.schema, data.features)).any()
    assert not TableGuard(data.schema).check(np.float32([[0]])).refusals
    assert any("not done" in notice for notice in data.notices) == (heading == "Pack years")


@pytest.mark.parametrize(
    ("heading", "healthy", "sick", "extreme"),
    [("Urine WBC (/uL)", 15, 35, 99), ("Platelets (10*9/L)", 60, 35, 0)],
)
def test_a_spike_whose_patients_are_the_sickest_is_a_result(
    tmp_path, heading, healthy, sick, extreme
):
    values = around(np.where(SICK, sick, healthy), 4).round()
    values[1:40:2] = extreme
    data = learn(tmp_path, {heading: values}, SICK).dataset
    assert (data.features[1, 0], data.schema.fields[0].missing) == (extreme, ())
    assert any("read as a result" in notice for notice in data.notices)


def test_the_user_can_say_that_a_code_is_a_result(tmp_path):
    data = learned(tmp_path, "Insulin", around(90, 15), [0] * 20, "[fields.Insulin]\nreach_min = 0")
    assert data.features[0, 0] == 0


def test_no_model_or_range_learns_from_an_impossible_value(tmp_path):
    data = learned(tmp_path, "Potassium (mmol/L)", around(4.2, 0.5), [42])
    assert np.isnan(without_impossible(data.schema, data.features)[:, 0]).sum() == 1
    assert data.schema.fields[0].spread.p99_9 < 7
    assert any("line 2: Potassium is 42" in notice for notice in data.notices)


def test_in_another_unit_a_code_may_be_a_result(tmp_path):
    data = learned(tmp_path, "Creatinine (mg/dL)", around(1.1, 0.3), [99] * 10 + [999] * 10)
    reader = SpecimenReader(data.schema)
    assert np.isnan(reader.read([("Creatinine", 99.0, "mg/dL")])[0][0])
    assert reader.read([("Creatinine", "99", "umol/L")])[0][0] == pytest.approx(1.12, abs=0.01)
    with pytest.raises(Refusal, match="may be a result, or the code"):
        reader.read([("Creatinine", 999.0, "umol/L")])
    packed = reader.convert_packed(np.float32([[99], [999]]), {"Creatinine": "umol/L"})
    assert list(TableGuard(data.schema).check(*packed).refusals) == [1]


def test_a_field_can_disown_its_name(tmp_path):
    data = learned(tmp_path, "K", around(4.2, 0.5), [42], '[fields.K]\nanalyte = "none"')
    assert data.schema.fields[0].spread.p99_9 == 42
