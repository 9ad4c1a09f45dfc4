"""A candidate reads a live call's values as the caller meant them, or is not given them."""

import math

import numpy as np
import pytest

from labwatt.bundle.series import SeriesSpec
from labwatt.bundle.table import TableSpec
from labwatt.gateway.kinds.specimens import named_value
from labwatt.gateway.kinds.table import TableKind
from labwatt.gateway.shadow.mapping import RequestMapper
from labwatt.lab.schema import Field, Schema, Target
from labwatt.series.features import Sign
from labwatt.series.reader import HistoryReader
from labwatt_client import pack, predict_request, specimen

GLUCOSE = Field(name="Glucose", kind="number", unit="mg/dL", codes=("2345-7",), missing=("999",))
AGE = Field(name="Age", kind="number", required=False)
COLOUR = Field(name="Colour", kind="category", words=("amber", "red", "straw"))
LIVE = GLUCOSE, AGE, COLOUR
MILLIMOLES = pytest.approx(90 / 18.016, rel=1e-3)


def spec(*fields):
    classes = "negative", "positive"
    target = Target(column="culture", classes=classes, class_of_word={c: c for c in classes})
    return TableSpec(inputs=Schema(fields=fields), target=target)


def changed(field, **changes):
    return field.model_copy(update=changes)


def named(*rows):
    names = [field.name for field in LIVE]
    specimens = [
        specimen(f"S{n}", dict(zip(names, row, strict=True))) for n, row in enumerate(rows)
    ]
    return predict_request("uti", specimens)


def packed(*rows):
    numbers = [(glucose, age, COLOUR.words.index(colour)) for glucose, age, colour in rows]
    ids = [f"S{n}" for n in range(len(rows))]
    return predict_request("uti", pack(TableKind(spec(*LIVE)).describe(), numbers, ids))


def as_read(request, *fields):
    """What the candidate reads, by specimen id, and why any specimen was left out."""
    count = len(request.specimens) + len(request.packed.ids)
    reasons = RequestMapper(spec(*LIVE), spec(*fields)).rewrite(request)
    if len(reasons) == count:
        return {}, reasons
    reading = TableKind(spec(*fields)).read(request)
    rows = iter(reading.tensors.get("features", np.empty(0)).tolist())
    refused = reading.findings.refusals
    return {
        id: "refused" if n in refused else next(rows) for n, id in enumerate(reading.ids)
    }, reasons


@pytest.mark.parametrize("form", [named, packed])
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (LIVE, [90, 40, 1]),
        ((COLOUR, AGE, GLUCOSE), [1, 40, 90]),
        ((COLOUR, GLUCOSE), [1, 90]),
        ((changed(COLOUR, words=("red", "brown")),), [0]),
        ((changed(COLOUR, words=("amber", "brown")),), "refused"),
        ((changed(GLUCOSE, name="Sugar"), AGE), [90, 40]),
        ((AGE, changed(GLUCOSE, unit="mmol/L")), [40, MILLIMOLES]),
        ((changed(AGE, name="Weight"), GLUCOSE), [pytest.approx(math.nan, nan_ok=True), 90]),
    ],
)
def test_values_follow_their_names_words_and_units(form, fields, expected):
    assert as_read(form((90, 40, "red")), *fields) == ({"S0": expected}, [])


@pytest.mark.parametrize("form", [named, packed])
@pytest.mark.parametrize("unit", ["", "furlongs"])
def test_a_bare_number_that_cannot_be_converted_is_left_out(form, unit):
    read, (reason,) = as_read(form((90, 40, "red")), changed(GLUCOSE, unit=unit))
    assert (read, "Glucose changes its unit" in reason) == ({}, True)


@pytest.mark.parametrize("form", [named, packed])
def test_what_the_live_version_refused_is_not_converted_into_a_result(form):
    candidate = changed(GLUCOSE, unit="mmol/L", missing=())
    read, reasons = as_read(form((999, 40, "red"), (90, 40, "red")), candidate)
    assert (read, len(reasons)) == ({"S1": [MILLIMOLES]}, 1)


def test_a_unit_that_the_caller_stated_is_kept():
    sent = [{"Glucose": (5, "mmol/L")}, {"Glucose (mmol/L)": 5}, {"2345-7": "5 mmol/L"}]
    request = predict_request("uti", [specimen(str(v), v | {"Colour": "red"}) for v in sent])
    read, _ = as_read(request, changed(GLUCOSE, name="Sugar", unit="mmol/L"))
    assert list(read.values()) == [[5]] * 3


def test_a_packed_number_is_never_taken_for_a_word_index():
    read, (reason,) = as_read(packed((90, 1, "red")), changed(COLOUR, name="Age"))
    assert (read, "Age changes from a number to a category" in reason) == ({}, True)


def series(*fields, left_out=()):
    signs = [Sign(name=each.name, fields=(n,), pace="charted") for n, each in enumerate(fields)]
    return SeriesSpec(
        inputs=Schema(fields=fields, left_out=left_out),
        target=spec().target,
        signs=signs,
        smoothing_weight=1,
        typical_hours=4,
        longest_hours=4,
    )


HR, SBP, DBP, TROPONIN = (
    Field(name=name, kind="number", unit=unit, required=False)
    for name, unit in (
        ("HR", "/min"),
        ("BP systolic", "mmHg"),
        ("BP diastolic", "mmHg"),
        ("Troponin", ""),
    )
)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ((HR,), [80]),
        ((HR, SBP, DBP), [80, 120, 75]),
        ((TROPONIN, SBP, HR), [80, 120, 3]),
        ((HR, changed(SBP, unit="kPa")), [80, pytest.approx(16, abs=0.01)]),
    ],
)
def test_a_history_that_the_live_version_reads_has_no_unknown_field(fields, expected):
    sent = [(1, "HR", 80), (1, "BP", "120/75"), (2, "Troponin", 3)]
    request = predict_request("ward", [specimen("W1", history=sent)])
    live, candidate = series(HR, SBP, DBP, left_out=("Troponin",)), series(*fields)
    assert RequestMapper(live, candidate).rewrite(request) == []
    history = request.specimens[0].history
    values = [named_value(each.field, each.value) for each in history]
    read = HistoryReader(candidate.inputs).convert([each.hours for each in history], values)
    assert read.numbers.tolist() == expected


def test_a_reversed_pressure_is_left_out_as_the_live_version_leaves_it_out():
    request = predict_request(
        "ward", [specimen("W1", history=[(1, "HR", 80), (1, "BP", "75/120")])]
    )
    RequestMapper(series(HR, SBP, DBP), series(HR, SBP)).rewrite(request)
    assert [each.field for each in request.specimens[0].history] == ["HR"]
