"""A column of many distinct numbers is read as an array, which must change nothing."""

import numpy as np
import pytest

from labwatt.files.matrix import open_matrix
from labwatt.files.options import FileOptions
from labwatt.lab.field_reader import FieldReader
from labwatt.lab.refusal import Refusal
from labwatt.lab.schema import Field, Schema
from labwatt.training.schema.ranges import fit_field

AWKWARD = ["", "haemolysed", "<0.5", "90 mg/dL", "1.234", "1,234", "-9", "+1", "1_0", "inf", "1e99"]
AWKWARD += ["20240105", "240105", "3.5e-05", "3,5e-05", "-0.0", "007", "1-3", "-0", "-0,0"]
AWKWARD += ["0," + "3" * 120, "5." + "1" * 1200, "1e-" + "9" * 1200]


def read(folder, lines, fields, **options):
    path = folder / "specimens.csv"
    path.write_text("\n".join(lines))
    reader = open_matrix(path, FileOptions(**options), Schema(fields=fields))
    [block] = reader.file.blocks()
    return reader.read(block)


@pytest.mark.parametrize("missing", [(), ("-9",)])
@pytest.mark.parametrize("unit", ["", "mmol/L", "mg/dL"])
@pytest.mark.parametrize("decimal", [".", ","])
def test_many_distinct_numbers_are_read_as_each_alone_is(tmp_path, decimal, unit, missing):
    numbers = np.random.default_rng(0).lognormal(2, 3, 1200).tolist()
    texts = [repr(number).replace(".", decimal) for number in numbers] + AWKWARD
    field = Field(name="Glucose", kind="number", unit="mmol/L", missing=missing)
    lines = [f"id;Glucose ({unit})" if unit else "id;Glucose"]
    lines += [f"S{row};{text}" for row, text in enumerate(texts)]
    values = read(tmp_path, lines, (field,), decimal=decimal, separator=";")

    reader = FieldReader(field)
    for row, text in enumerate(texts):
        try:
            number, has_unit = reader.read(text, unit, decimal)
        except Refusal as refusal:
            assert values.unread[row] == refusal
            continue
        assert row not in values.unread
        assert values.features[row].tobytes() == np.float32(number).tobytes(), text
        assert values.unit_certain[row, 0] == has_unit


def test_only_rows_whose_answer_depends_on_their_cells_need_them(tmp_path):
    creatinine = Field(name="Creatinine", kind="number", unit="umol/L")
    fields = (fit_field(creatinine, np.linspace(40, 200, 200, dtype=np.float32)),)
    needs_cells = {"90": False, "90 umol/L": False, "": False, "haemolysed": True}
    needs_cells |= {"9": False, "9 umol/L": True, "-5 umol/L": False}
    lines = ["id,Creatinine", *(f"S{row},{text}" for row, text in enumerate(needs_cells))]
    assert read(tmp_path, lines, fields).needs_cells.tolist() == list(needs_cells.values())

    headed = read(tmp_path, ["id,Creatinine (umol/L)", "S1,90", "S2,9"], fields)
    assert (headed.needs_cells.any(), headed.units_to_state) == (False, {"Creatinine": "umol/L"})
