import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labwatt.lab.guard.table import TableGuard
from labwatt.lab.reader import SpecimenReader
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.lab.schema import Field, Schema, Spread
from labwatt.lab.values import read_number


def spread(low, median, high):
    return Spread(p0_1=low, p1=low, median=median, p99=high, p99_9=high)


FIELDS = (
    Field(
        name="Creatinine",
        kind="number",
        unit="mg/dL",
        spread=spread(0.5, 0.9, 4),
        codes=("2160-0",),
    ),
    Field(name="Protein", kind="grade", words=("neg", "trace", "1+", "2+", "3+", "4+")),
    Field(name="Platelets", kind="number", unit="10*9/L", required=False, plausible_min=0),
    Field(name="Temp", kind="number", unit="°C", required=False, spread=spread(36, 37, 39)),
    Field(
        name="D-dimer",
        kind="number",
        unit="ng/mL{FEU}",
        required=False,
        missing=("9999",),
        spread=spread(100, 500, 5000),
    ),
)
READER = SpecimenReader(Schema(fields=FIELDS))
GUARD = TableGuard(Schema(fields=FIELDS))
USUAL = {"Creatinine": (1.0, ""), "Protein": ("neg", ""), "Temp": (37.0, "")}


def read(name, value, unit=""):
    values = USUAL | {name: (value, unit)}
    row, with_unit = READER.read([(field, *pair) for field, pair in values.items()])
    unit_stated = np.isin([range(len(row))], with_unit)
    for refusal in GUARD.check(np.float32([row]), unit_stated).refusals.values():
        raise refusal
    return row[[field.name for field in FIELDS].index(name)]


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("065.88", 65.88),
        ("+.5", 0.5),
        ("5,4", 5.4),
        ("0-2", 1),
        ("10 – 25", 17.5),
        ("1.422e+04", 14220),
        ("1,234.5", 1234.5),
        ("1.234,5", 1234.5),
        ("1:128", 128),
        ("−3", -3),
    ],
)
def test_numbers_as_laboratories_write_them(text, number):
    assert read_number(text) == (pytest.approx(number), "")


def test_a_censored_result_keeps_its_bound_and_its_side():
    assert 4.99 < read_number("<5")[0] < 5 < read_number("> 5")[0] < 5.01


@pytest.mark.parametrize("text", ["Haemolysed", "NOT DONE", "qns", "n/a", "", "nan"])
def test_a_reason_for_no_value_is_missing_and_never_zero(text):
    assert math.isnan(read("Platelets", text))


@pytest.mark.parametrize("text", ["inf", "1_0", "1,020", "3-Jan", "Oct-25", "5-2", "1e99", "high"])
def test_doubtful_numbers_are_refused(text):
    with pytest.raises(Refusal) as refusal:
        read("Platelets", text)
    assert (refusal.value.code, refusal.value.field) == (RefusalCode.UNREADABLE_VALUE, "Platelets")


@pytest.mark.parametrize(
    ("text", "level"),
    [("NEGATIVE", 0), ("+-", 1), ("small", 2), ("++", 3), ("2 +", 3), ("Large", 4)],
)
def test_grades_in_their_order(text, level):
    assert read("Protein", text) == level


@pytest.mark.parametrize(
    ("name", "value", "unit", "expected"),
    [
        ("Creatinine", 88.4, "µmol/L", 1),
        ("Creatinine", "88,4 UMOL/L", "", 1),
        ("Platelets", 250.0, "K/uL", 250),
        ("Platelets", 250.0, "G/L", 250),
        ("Platelets", 250_000.0, "/mm3", 250),
        ("Temp", 98.6, "[degF]", 37),
        ("Temp", 22.0, "", 22),
        ("D-dimer", 4.5, "mg/L FEU", 4500),
    ],
)
def test_units_are_converted(name, value, unit, expected):
    assert read(name, value, unit) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "value", "unit", "code"),
    [
        ("Creatinine", 1.0, "furlongs", RefusalCode.UNKNOWN_UNIT),
        ("Platelets", 5.0, "/HPF", RefusalCode.UNKNOWN_UNIT),
        ("D-dimer", 500.0, "ng/mL{DDU}", RefusalCode.UNKNOWN_UNIT),
        ("Creatinine", 88.0, "", RefusalCode.SUSPECT_UNIT),
        ("Creatinine", 900.0, "", RefusalCode.SUSPECT_UNIT),
        ("Temp", 106.0, "", RefusalCode.SUSPECT_UNIT),
        ("Creatinine", "haemolysed", "", RefusalCode.MISSING_REQUIRED),
        ("Creatinine", None, "", RefusalCode.MISSING_REQUIRED),
        ("Platelets", -1.0, "", RefusalCode.IMPLAUSIBLE_VALUE),
        ("Protein", "lots", "", RefusalCode.UNREADABLE_VALUE),
        ("Kreatinin", 1.0, "", RefusalCode.UNKNOWN_FIELD),
        ("2160-0", 1.0, "", RefusalCode.DUPLICATE_FIELD),
    ],
)
def test_refusals(name, value, unit, code):
    with pytest.raises(Refusal) as refusal:
        read(name, value, unit)
    assert refusal.value.code == code


@pytest.mark.parametrize("value", ["9999", "9999.0 ng/mL", 9999.0])
def test_a_code_for_no_result_however_it_is_sent(value):
    assert math.isnan(read("D-dimer", value))
    assert GUARD.check(np.float32([[1, 0, 1, 37, 9999]])).refusals[0].field == "D-dimer"


def test_the_sickest_patient_is_scored_and_flagged():
    findings = GUARD.check(np.float32([[14, 0, 1, 37, 500]]), unit_stated=np.ones((1, 5), bool))
    assert (findings.refusals, findings.extreme) == ({}, {0: ["Creatinine"]})


def test_a_text_once_read_with_its_unit_is_still_suspect_without():
    assert read("Creatinine", "28", "mg/dL") == 28
    with pytest.raises(Refusal, match="umol/L"):
        read("Creatinine", "28")


def test_a_text_once_read_alone_still_contradicts_a_unit_beside_it():
    assert read("Creatinine", "88.4 umol/L") == pytest.approx(1, rel=1e-3)
    with pytest.raises(Refusal, match="contradicts"):
        read("Creatinine", "88.4 umol/L", "mg/dL")


@given(
    st.text("0123456789.,-+<>=eE /:mgdL", max_size=12) | st.text(max_size=12), st.text(max_size=4)
)
def test_any_text_is_a_number_or_missing_or_refused(text, unit):
    try:
        number = read("Platelets", text, unit)
    except Refusal as refusal:
        assert refusal.field == "Platelets"
    else:
        assert math.isnan(number) or (0 <= number <= 1e15 and any(map(str.isdigit, text)))
