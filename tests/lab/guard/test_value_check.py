import tomllib

import numpy as np
import pytest

from labwatt.lab.guard.table import TableGuard
from labwatt.lab.refusal import RefusalCode
from labwatt.lab.schema import Field, Schema
from labwatt.training.schema.ranges import fit_field

IMPOSSIBLE, SUSPECT = RefusalCode.IMPLAUSIBLE_VALUE, RefusalCode.SUSPECT_UNIT
OUT_OF_REACH = RefusalCode.OUT_OF_REACH


def fitted(name, unit, values):
    return fit_field(Field(name=name, kind="number", unit=unit), np.float32(values))


def between(least, most):
    return np.linspace(least, most, 200)


FIELDS = {
    field.name: field
    for field in (
        fitted("Creatinine", "umol/L", between(32, 499)),
        fitted("CREA", "", between(32, 300)),
        fitted("pH", "", between(7.35, 7.45)),
        fitted("Base excess", "mmol/L", between(-5, 5)),
        fitted("Glucose", "mmol/L", between(3.5, 11)),
        fitted("Lactate", "mmol/L", between(0.5, 2.2)),
        fitted("HbA1c", "%", between(4.3, 10)),
        fitted("Troponin T", "ng/L", between(3, 40)),
        fitted("Ferritin", "ug/L", between(20, 300)),
        fitted("Platelets", "10*9/L", between(150, 400)),
        fitted("Viral load", "{copies}/mL", np.geomspace(25, 2e6, 200)),
        fitted("Age", "years", between(18, 77)),
        fitted("Marker", "", between(20, 30)),
        fitted("Skewed marker", "", np.geomspace(1, 1000, 200)),
        fitted("Change", "", between(-3, 3)),
        fitted("Fever", "", [0, 1] * 50),
        fitted("Rare flag", "", [0] * 2000 + [1]),
        fitted("temp", "", [1, 2, 3] * 40),
        fitted("Class", "", [2, 4] * 50),
        fitted("Defect", "", [3, 6, 7] * 30),
        fitted("Smoker", "", [0, 1, 9] * 30),
        fitted("Stage", "", [1, 2, 3] * 40 + [4] * 3),
        fitted("ECOG", "", [0, 1, 2, 3] * 30),
        fitted("Apgar", "", [5, 6] + [7, 8, 9, 10] * 30),
        fitted("WBC", "", np.geomspace(4, 40, 200)),
        fitted("Protein", "", [15, 30, 30, 100] * 50),
        fitted("RBC", "", np.geomspace(0.4, 14, 200)),
        fitted("Calcium", "mg/dL", between(9, 13)),
        fitted("Creat", "", between(40, 150)),
        fitted("ALT (SGPT)", "U/L", between(10, 60)),
        fitted("Homocysteine", "umol/L", between(8, 12)),
        fitted("Births", "", [0] * 60 + [1] * 25 + [2] * 10 + [3] * 2),
    )
}


def findings(field, number, unit_stated=False):
    guard = TableGuard(Schema(fields=(field,)))
    return guard.check(np.float32([[number]]), np.array([[unit_stated]]))


def as_released(field):
    """As format version 1 stored it."""
    return field.model_copy(update={"spread": field.spread.model_copy(update={"levels": None})})


REFUSED = [
    ("Creatinine", 0, IMPOSSIBLE),
    ("Creatinine", 1e9, IMPOSSIBLE),
    ("pH", 13, IMPOSSIBLE),
    ("pH", 5, IMPOSSIBLE),
    ("Base excess", 9999, IMPOSSIBLE),
    ("Base excess", -999, IMPOSSIBLE),
    ("Glucose", 0, IMPOSSIBLE),
    ("Age", 455, IMPOSSIBLE),
    ("Creatinine", 15, SUSPECT),
    ("Creatinine", 2.49, SUSPECT),
    ("CREA", 15, SUSPECT),
    ("Glucose", 30, SUSPECT),
    ("HbA1c", 33, SUSPECT),
    ("Troponin T", 0.04, SUSPECT),
    ("Platelets", 9000, SUSPECT),
    ("Viral load", 5.3, SUSPECT),
    ("Marker", 61, OUT_OF_REACH),
    ("Marker", 0, OUT_OF_REACH),
    ("Skewed marker", 1e6, OUT_OF_REACH),
    ("Skewed marker", -1, OUT_OF_REACH),
    ("Change", -99, OUT_OF_REACH),
    ("Fever", 0.5, OUT_OF_REACH),
    ("Fever", 2, OUT_OF_REACH),
    ("Fever", 9, OUT_OF_REACH),
    ("Births", 99, OUT_OF_REACH),
    ("WBC", 7000, SUSPECT),
    ("Calcium", 0, IMPOSSIBLE),
    ("Lactate", 0, IMPOSSIBLE),
]
REFUSED_ONCE_LEARNED = [
    (name, number, OUT_OF_REACH)
    for name, numbers in {
        "Rare flag": [9],
        "temp": [9, 2.5],
        "Class": [3, 9],
        "Defect": [4, 4.5, 15],
        "Smoker": [0.5, 2, 30],
        "Stage": [2.5, 9],
        "Apgar": [25],
    }.items()
    for number in numbers
]


@pytest.mark.parametrize(("name", "number", "code"), REFUSED + REFUSED_ONCE_LEARNED)
def test_a_value_is_refused_and_its_schema_line_would_admit_it(name, number, code):
    refusal = findings(FIELDS[name], number).refusals[0]
    assert (refusal.code, refusal.field) == (code, name)
    changed = FIELDS[name].model_copy(update=tomllib.loads(refusal.schema_line))
    again = findings(changed, number).refusals
    assert not again or again[0].code != code


@pytest.mark.parametrize(("name", "number", "code"), REFUSED)
def test_a_released_bundle_refuses_it_too(name, number, code):
    assert findings(as_released(FIELDS[name]), number).refusals[0].code == code


@pytest.mark.parametrize(
    ("name", "number", "unit_stated"),
    [
        ("Creatinine", 2500, False),
        ("Creatinine", 15, True),
        ("Creatinine", 30, False),
        ("pH", 6.7, False),
        ("Base excess", -35, False),
        ("Glucose", 0.8, False),
        ("Glucose", 70, True),
        ("Lactate", 25, True),
        ("Troponin T", 50_000, False),
        ("Ferritin", 150_000, False),
        ("Platelets", 0, False),
        ("Platelets", 3, False),
        ("Viral load", 1e9, False),
        ("Age", 104, False),
        ("Marker", 55, False),
        ("Skewed marker", 50_000, False),
        ("Rare flag", 1, False),
        ("Births", 6, False),
        ("Protein", 300, False),
        ("Protein", 0, False),
        ("RBC", 40, False),
        ("ECOG", 4, False),
        ("Creat", 1800, False),
        ("ALT (SGPT)", 2500, False),
        ("Homocysteine", 100, False),
    ],
)
def test_the_sickest_are_scored_and_flagged(name, number, unit_stated):
    for field in (FIELDS[name], as_released(FIELDS[name])):
        found = findings(field, number, unit_stated)
        assert (found.refusals, found.extreme) == ({}, {0: [name]})


def test_a_score_may_fall_below_training():
    assert findings(FIELDS["Apgar"], 0).extreme == {0: ["Apgar"]}


def test_a_row_is_judged_the_same_alone_and_in_a_batch():
    fields = tuple(field.model_copy(update={"required": False}) for field in FIELDS.values())
    guard, random = TableGuard(Schema(fields=fields)), np.random.default_rng(0)
    medians = [field.spread.median for field in fields]
    factors = [1, 1.5, 40, np.nan]
    rows = np.float32(
        medians * random.choice(factors, (200, len(fields)), p=[0.83, 0.01, 0.01, 0.15])
    )
    together = guard.check(rows)
    assert min(map(len, (together.refusals, together.missing, together.extreme))) > 3
    for number, row in enumerate(rows):
        alone = guard.check(row[np.newaxis])
        for part in ("refusals", "missing", "extreme"):
            assert getattr(alone, part).get(0) == getattr(together, part).get(number)
