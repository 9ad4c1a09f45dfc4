"""A field answers to a heading with a unit, in calls, histories and files alike."""

import numpy as np
import pytest

from labwatt.bundle.store import Store
from labwatt.core.errors import InputError
from labwatt.files.matrix import open_matrix
from labwatt.files.options import FileOptions
from labwatt.lab.names import split_unit
from labwatt.lab.reader import SpecimenReader
from labwatt.lab.refusal import Refusal, RefusalCode
from labwatt.lab.schema import Field, Schema
from labwatt.series.reader import HistoryReader
from tests.support.released import released_store

SCHEMA = Schema(
    fields=(
        Field(name="CRP", kind="number", unit="mg/L", codes=("1988-5", "PCR (mg/dL)", "CRP (hs)")),
        Field(name="Neutrophils (%)", kind="number", unit="%"),
        Field(name="Protein (CSF)", kind="number"),
        Field(name="Protein", kind="grade", words=("neg", "1+")),
    ),
    left_out=("CRP (ug/mL)",),
).with_required(dict.fromkeys(["CRP", "Neutrophils (%)", "Protein (CSF)", "Protein"], False))


def by_name(name, value, unit=""):
    row, _ = SpecimenReader(SCHEMA).read([(name, value, unit)])
    (column,) = np.flatnonzero(~np.isnan(row))
    return column, row[column]


def in_history(name, value, unit=""):
    readings = HistoryReader(SCHEMA).convert([1], [(name, value, unit)])
    return readings.columns[0], readings.numbers[0]


def row_of_file(folder, cells):
    path = folder / "today.csv"
    path.write_text(f"ID,{','.join(cells)}\nS1,{','.join(map(str, cells.values()))}\n")
    reader = open_matrix(path, FileOptions(), SCHEMA)
    return reader.read(next(reader.file.blocks())).features[0]


@pytest.mark.parametrize(
    ("name", "value", "column", "expected"),
    [
        ("CRP (mg/L)", 5.0, 0, 5),
        ("crp [MG/DL]", 5.0, 0, 50),
        ("1988-5 (mg/dL)", "5", 0, 50),
        ("PCR (mg/dL)", 5.0, 0, 50),
        ("CRP (hs)", 5.0, 0, 5),
        ("Neutrophils (%)", 60.0, 1, 60),
        ("Protein (CSF)", 4.0, 2, 4),
        ("Protein (mg/dL)", "1+", 3, 1),
    ],
)
def test_a_heading_names_the_field_and_its_unit(tmp_path, name, value, column, expected):
    assert by_name(name, value) == in_history(name, value) == (column, pytest.approx(expected))
    assert row_of_file(tmp_path, {name: value})[column] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("CRP (mmol/L)", 5.0),
        ("CRP (yesterday)", 5.0),
        ("Protein (serum)", "1+"),
        ("Protein (CSF) (g/L)", 4.0),
    ],
)
def test_brackets_that_cannot_be_honoured_are_refused(tmp_path, name, value):
    for read in (by_name, in_history):
        with pytest.raises(Refusal):
            read(name, value)
    with pytest.raises(InputError, match="column"):
        row_of_file(tmp_path, {name: value})


@pytest.mark.parametrize("read", [by_name, in_history])
def test_a_heading_and_a_value_must_agree_on_the_unit(read):
    assert read("CRP (mg/L)", 5.0, "ug/mL")[1] == pytest.approx(5)
    assert read("Neutrophils (%)", 0.6, "fraction")[1] == pytest.approx(60)
    for value, unit in ((5.0, "mg/dL"), ("5 mg/dL", "")):
        with pytest.raises(Refusal, match="unit"):
            read("CRP (mg/L)", value, unit)


def test_a_field_under_two_names_is_refused(tmp_path):
    reader = SpecimenReader(SCHEMA)
    with pytest.raises(Refusal) as raised:
        reader.read([("CRP", 5.0, ""), ("CRP (mg/dL)", 0.5, "")])
    assert raised.value.code == RefusalCode.DUPLICATE_FIELD
    with pytest.raises(InputError, match="two units"):
        reader.convert_packed(np.ones((1, 4), np.float32), {"CRP": "mg/L", "CRP (mg/dL)": ""})
    with pytest.raises(InputError, match="two columns for one field"):
        row_of_file(tmp_path, {"CRP": 5, "CRP (mg/dL)": 0.5})


@pytest.mark.parametrize("other", ["CRP (ug/mL)", "CRP (%)", "CRP (yesterday)"])
def test_a_column_that_was_left_out_or_is_another_test_gives_way(tmp_path, other):
    assert row_of_file(tmp_path, {other: 9, "CRP (mg/L)": 5})[0] == 5


def test_a_history_leaves_out_only_what_training_left_out():
    reader = HistoryReader(SCHEMA.model_copy(update={"left_out": ("Temp",)}))
    assert np.isnan(reader.convert([1], [("Temp (°C)", 37.0, "")]).numbers).all()
    with pytest.raises(Refusal, match="no field"):
        reader.convert([1], [("Temp (oral)", 37.0, "")])


def test_a_released_bundle_answers_to_headings(tmp_path):
    schema = Store(released_store(tmp_path)).bundle("uti", "1").manifest.spec.inputs
    column = [field.name for field in schema.fields].index("Creatinine")
    for heading, number in (("Creatinine (umol/L)", 88.4), ("Creatinine (mg/dL)", 1.0)):
        row, _ = SpecimenReader(schema).read([(heading, number, "")])
        assert row[column] == pytest.approx(88.4, rel=1e-3)


def test_no_unit_is_sought_in_a_heading_of_thousands_of_brackets():
    assert split_unit("[[[ (mg/dL)") == ("[[[", "mg/dL")
    heading = "[" * 20_000 + " (mg/dL)"
    assert split_unit(heading) == (heading, "")
