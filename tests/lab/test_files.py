import csv
import io

import numpy as np
import openpyxl
import pytest

from labwatt.errors import InputError
from labwatt.lab.dataset import read_dataset
from labwatt.lab.learning import learn_dataset
from labwatt.lab.options import FileOptions
from labwatt.lab.schema_file import dump_schema

HEADER = ["Specimen ID", "Glucose (mmol/L)", "Protein", "WBC", "Côté", "Culture"]
ROWS = [
    [
        f"S{n}",
        f"{4 + n % 7 * 0.35:.2f}",
        ["neg", "trace", "2+"][n % 3],
        ["0-2", "1-3", "10-15"][n % 3],
        ["gauche", "droit"][n % 2],
        ["negative", "positive"][n % 4 == 0],
    ]
    for n in range(24)
]


def as_text(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def learn(path, content=None, files=None, **options):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return learn_dataset(path, FileOptions(**files or {}), target="culture", **options).dataset


def changed(row, column, text):
    rows = [list(cells) for cells in ROWS]
    rows[row][column] = text
    return as_text([HEADER, *rows])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "export.csv"


@pytest.fixture
def clean(path):
    return learn(path, as_text([HEADER, *ROWS]))


def assert_same(data, clean):
    assert data.schema.hash == clean.schema.hash
    assert data.ids == clean.ids
    np.testing.assert_allclose(data.features, clean.features, rtol=1e-4)
    np.testing.assert_array_equal(data.labels, clean.labels)


def test_what_is_made_of_each_column(clean):
    made = [(field.name, field.kind, field.unit) for field in clean.schema.fields]
    assert made == [
        ("Glucose", "number", "mmol/L"),
        ("Protein", "grade", ""),
        ("WBC", "number", "/HPF"),
        ("Côté", "category", ""),
    ]
    assert clean.features[2].tolist() == pytest.approx([4.7, 3, 12.5, 1])
    assert clean.target.classes == ("negative", "positive")


WITH_COMMAS = [[cell.replace(".", ",") for cell in row] for row in ROWS]
SAVED = {
    "semicolons and decimal commas": as_text([HEADER, *WITH_COMMAS], delimiter=";").encode(
        "cp1252"
    ),
    "tabs in UTF-16": as_text([HEADER, *ROWS], delimiter="\t").encode("utf-16"),
    "a byte-order mark and old line ends": as_text([HEADER, *ROWS], lineterminator="\r").encode(
        "utf-8-sig"
    ),
    "a title and blank rows": as_text(
        [["Urine export"], [], HEADER, *ROWS[:5], [""] * 6, *ROWS[5:]]
    ),
    "stray spaces": as_text([[f" {cell} " for cell in row] for row in [HEADER, *ROWS]]),
    "full stops and full-width brackets": as_text([HEADER, *ROWS])
    .replace("neg,", "neg.,")
    .replace("tive\r", "tive.\r", 3)
    .translate({ord("("): 0xFF08, ord(")"): 0xFF09})
    .replace("neg.,", "neg,", 5),
    "two exports joined": as_text([HEADER, *ROWS[:9], HEADER, *ROWS[9:]]),
    "ranges that Excel made dates": as_text([HEADER, *ROWS])
    .replace("1-3", "01-Mar")
    .replace("10-15", "Oct-15"),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_however_saved_gives_the_clean_result(path, clean, how):
    assert_same(learn(path, SAVED[how]), clean)


def test_a_workbook(tmp_path, clean):
    workbook = openpyxl.Workbook()
    for row in [HEADER, *([name, float(glucose), *rest] for name, glucose, *rest in ROWS)]:
        workbook.active.append(row)
    workbook.save(tmp_path / "export.xlsx")
    assert_same(learn(tmp_path / "export.xlsx"), clean)


def test_a_row_per_result_with_mixed_units_and_separate_outcomes(path, tmp_path, clean):
    results = [["Specimen ID", "test", "value", "unit"]]
    for n, (name, glucose, *words, _) in enumerate(ROWS):
        as_sent = (f"{float(glucose) * 18.016:.3f}", "mg/dL") if n == 3 else (glucose, "mmol/L")
        results.append([name, "Glucose", *as_sent])
        results += [[name, code, word, ""] for code, word in zip(HEADER[2:], words, strict=False)]
    outcomes = tmp_path / "outcomes.csv"
    outcomes.write_text(as_text([row[0], row[-1]] for row in [HEADER, *reversed(ROWS)]))
    files = {"long": "Specimen ID,test,value,unit", "outcomes": outcomes}
    assert_same(learn(path, as_text(results), files), clean)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (as_text([HEADER]), "header but no specimens"),
        (as_text([HEADER, *ROWS[1:4]]), "only one class"),
        (as_text([[*HEADER[:-1], "Cultures"], *ROWS]), "no column 'culture': it has 'Cultures'"),
        (as_text([HEADER, *ROWS, ROWS[0][:3]]), "line 26 has 3 cells"),
        (changed(4, 1, "1,020"), r"line 6, column 'Glucose \(mmol/L\)'.*1.020 or 1020"),
        (changed(4, 1, "5.x"), "line 6.*not a number"),
        (changed(4, 3, "45294"), "line 6, column 'WBC'.*Excel"),
        (changed(4, 3, "2024-03-01"), "line 6, column 'WBC'.*Excel"),
        (as_text([HEADER, *ROWS]).replace("positive", "R").replace("negative", "S"), "--positive"),
    ],
)
def test_an_unclear_file_is_refused_by_its_cell(path, content, message):
    with pytest.raises(InputError, match=message):
        learn(path, content)


def test_a_row_counter_is_left_out_with_a_notice(path):
    data = learn(path, as_text([["", *HEADER], *([n, *row] for n, row in enumerate(ROWS))]))
    assert len(data.schema.fields) == 4
    assert any("row counter" in notice for notice in data.notices)


def test_the_schema_file_can_be_edited_and_passed_back(path, tmp_path, clean):
    schema_file = tmp_path / "schema.toml"
    schema_file.write_bytes(dump_schema(clean.schema))
    assert_same(learn(path, schema_file=schema_file), clean)

    schema_file.write_text('[fields.Glucose]\nunit = "mg/dL"\ncodes = ["2345-7"]\nrequired = false')
    glucose = (edited := learn(path, schema_file=schema_file)).schema.fields[0]
    assert (glucose.unit, glucose.codes, glucose.required) == ("mg/dL", ("2345-7",), False)
    assert edited.features[0, 0] == pytest.approx(72.06, abs=0.01)


def test_a_later_file_is_matched_by_name_and_converted_by_its_headings(path, clean):
    path.write_text(
        "culture,wbc,côté,protein,GLUCOSE [mg/dL]\npos,0-2,DROIT,++,90.08\nneg,?,x,neg,90", "utf-8"
    )
    data = read_dataset(path, FileOptions(), clean.schema, clean.target)
    assert data.features[0].tolist() == pytest.approx([5, 3, 1, 0])
    assert data.labels.tolist() == [1, 0]
    assert data.unread[1].field == "Côté"


def test_the_excel_damaged_urinalysis_is_repaired_exactly(shared_data):
    folder = shared_data / "tables/urinalysis_mindanao"
    whole, damaged = (
        learn_dataset(folder / name, FileOptions(), target="Diagnosis").dataset
        for name in ("urinalysis_tests.csv", "urinalysis_tests_excel_damaged.csv")
    )
    np.testing.assert_array_equal(damaged.features, whole.features)
    assert sum("Excel turned" in notice for notice in damaged.notices) == 2
