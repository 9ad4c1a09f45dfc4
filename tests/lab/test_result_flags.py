"""A flag after a result is dropped, unless it may be a unit."""

import pytest

from labwatt.lab.field_reader import FieldReader
from labwatt.lab.names import split_unit
from labwatt.lab.refusal import Refusal
from labwatt.lab.schema import Field


def read(heading, text, **keys):
    name, unit = split_unit(heading)
    return FieldReader(Field(name=name, kind="number", unit=unit, **keys)).read(text)


@pytest.mark.parametrize(
    "flag",
    [" H", "H", " L", "L", " HH", " A", " N", " (H)", "[L]", "*", " H*", " !", " ↑", " High"],
)
def test_a_flag_is_dropped_and_states_no_unit(flag):
    assert read("CRP (mg/L)", f"20.3{flag}") == (20.3, False)


@pytest.mark.parametrize(
    "text",
    [
        "2 mg/dL H",
        "2 H mg/dL",
        "2mg/dL L",
        "2H mg/dL",
        "0.02 N g/L",
        "2 mg/dL(H)",
        "2 mg/dL*",
        "20 mg / L",
    ],
)
def test_a_unit_beside_a_flag_is_still_converted(text):
    assert read("CRP (mg/L)", text) == (pytest.approx(20), True)


@pytest.mark.parametrize(
    ("heading", "text", "number"),
    [
        ("MCV (fL)", "72 L", 72),
        ("PT (s)", "14,5 H", 14.5),
        ("Closure time (s)", "180 H", 180),
        ("eGFR (mL/min)", "40 L", 40),
        ("INR", "3.1 H", 3.1),
        ("Wait (h)", "5 H", 5),
        ("Wait (min)", "5 h", 300),
        ("Wait (min)", "5 min H", 5),
        ("Output (mL)", "300 (L)", 300),
        ("Output (mL)", "3000 H", 3000),
        ("Protein (mg/24h)", "150 mg/24 H", 150),
        ("WBC (/HPF)", "10-20 H", 15),
    ],
)
def test_a_letter_with_only_one_reading_is_read(heading, text, number):
    assert read(heading, text)[0] == pytest.approx(number)


@pytest.mark.parametrize(
    ("heading", "text", "unit"),
    [
        ("Output (mL)", "1.5 L", "litres"),
        ("Output (mL)", "1.5 L mL", "litres"),
        ("Output (mL)", "1.5 L*", "litres"),
        ("Output (mL)", "1.5 L ↑", "litres"),
        ("Sample (uL)", "1.5 L", "litres"),
        ("Age (years)", "36 H!", "hours"),
        ("Output", "1.5L", "litres"),
        ("FiO2 (%)", "40 L", "litres"),
        ("Wait (min)", "5 H", "hours"),
        ("Age (years)", "36 H", "hours"),
        ("Age (months)", "3 A", "years"),
    ],
)
def test_a_letter_that_may_be_a_unit_is_refused_until_the_schema_settles_it(heading, text, unit):
    with pytest.raises(Refusal, match=f"flag or be in {unit}"):
        read(heading, text)
    assert read(heading, text, has_flags=True)[0] == float(text.rstrip("AHLm *!↑"))


@pytest.mark.parametrize("text", ["20.3 X", "20.3 h", "2A", "+3 A", "H", "20.3 H 5"])
def test_other_letters_are_still_refused(text):
    with pytest.raises(Refusal):
        read("CRP (mg/L)", text, plausible_min=0)


def test_only_a_word_of_a_known_scale_loses_its_flag():
    grade = FieldReader(Field(name="Blood", kind="grade", words=("neg", "1+", "2+")))
    assert [grade.read(text)[0] for text in ("2+ (A)", "small A", "++*")] == [2, 1, 2]
    virus = FieldReader(Field(name="Virus", kind="category", words=("none", "flu", "flu B")))
    with pytest.raises(Refusal):
        virus.read("flu A")
