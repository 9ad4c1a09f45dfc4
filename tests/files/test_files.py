import csv
import io

import numpy as np
import openpyxl
import pytest

from labwatt.core.errors import InputError
from labwatt.files.dataset import read_dataset
from labwatt.files.matrix import open_matrix
from labwatt.files.options import FileOptions
from labwatt.files.sheet import open_sheet
from labwatt.lab.values import read_number
from labwatt.lab.words import TRUTH_VALUES
from labwatt.training.schema.learning import learn_dataset
from labwatt.training.schema.schema_file import dump_schema
from labwatt.training.schema.target import learn_target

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


BARE_HEADER = [heading.removesuffix(" (mmol/L)") for heading in HEADER]
UNITS = ["Units", "mmol/L", "mg/dL", "", "", ""]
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
    "a labelled row of units, in two joined exports": as_text(
        [BARE_HEADER, UNITS, *ROWS[:9], BARE_HEADER, UNITS, *ROWS[9:]]
    ),
    "units in the headings and below them": as_text([HEADER, UNITS, *ROWS]),
    "a column of units": as_text(
        [[*BARE_HEADER, "Glucose unit"], *([*row, "mmol/L"] for row in ROWS)]
    ),
    "units in the cells": as_text(
        [BARE_HEADER, *([name, f"{glucose} mmol/L", *rest] for name, glucose, *rest in ROWS)]
    ),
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


def test_a_cell_shown_as_a_percentage_is_read_as_shown(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Hct (%)", "Culture"])
    for n in range(12):
        workbook.active.append([0.42 if n % 3 else 36, ["negative", "positive"][n % 2]])
        workbook.active.cell(n + 2, 1).number_format = "0.0%" if n % 3 else '0"%"'
    workbook.save(tmp_path / "export.xlsx")
    assert learn(tmp_path / "export.xlsx").features[:3, 0].tolist() == [36, 42, 42]


@pytest.mark.parametrize("columns", ["Specimen ID,test,value,UOM", "Specimen ID,test,value"])
def test_a_row_per_result_with_mixed_units_and_separate_outcomes(path, tmp_path, clean, columns):
    results = [["Specimen ID", "test", "value", "UOM"]]
    for n, (name, glucose, *words, _) in enumerate(ROWS):
        as_sent = (f"{float(glucose) * 18.016:.3f}", "mg/dL") if n == 3 else (glucose, "mmol/L")
        results.append([name, "Glucose", *as_sent])
        results += [[name, code, word, ""] for code, word in zip(HEADER[2:], words, strict=False)]
    outcomes = tmp_path / "outcomes.csv"
    outcomes.write_text(as_text([row[0], row[-1]] for row in [HEADER, *reversed(ROWS)]))
    files = {"long": columns, "outcomes": outcomes}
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
        (changed(4, 1, "1:15"), "line 6.*not a number in mmol/L"),
        (changed(4, 1, "+3"), "line 6.*may be a grade"),
        (changed(4, 1, "5 2"), "line 6.*not a number"),
        (as_text([HEADER, *ROWS]).replace("droit,negative", 'droit,"', 2), "line 3 .*quotation"),
        (as_text([BARE_HEADER, UNITS, *ROWS, BARE_HEADER, *ROWS]), "line 28 .*row of units"),
        (as_text([[*HEADER, "Other"], *([*row, "g/L"] for row in ROWS)]), "'Other' holds units"),
        (as_text([HEADER, *WITH_COMMAS, ["2.1", "4.500", *ROWS[0][2:]]]), "mark thousands"),
        (as_text([HEADER, ["", "mg/dL", "", "", "", ""], *ROWS]), "keep one unit"),
        ("D-dimer (ng/mL FEU),Culture\nng/mL DDU,\n500,negative\n", "keep one unit"),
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


def later(path, clean, *rows):
    path.write_text(as_text(rows), "utf-8")
    return read_dataset(path, FileOptions(), clean.schema, clean.target)


def test_a_row_of_units_counts_whatever_the_first_specimen_has(path, clean):
    first, second = ["A", "QNS", *ROWS[0][2:]], ["B", "90.08", *ROWS[0][2:]]
    data = later(path, clean, BARE_HEADER, ["", "mg/dL", "", "", "", ""], first, second)
    assert (data.ids, data.features[1, 0]) == (["A", "B"], pytest.approx(5))
    with pytest.raises(InputError, match="no conversion from 'jars'"):
        later(path, clean, BARE_HEADER, ["", "jars", "mg/dL", "/HPF", "", ""], second)


def test_a_comment_does_not_settle_the_decimal_mark(path, clean):
    data = later(path, clean, [*HEADER, "Note"], ["A", "4,500", *ROWS[0][2:], "2,3 clotted"])
    assert "may mean" in data.unread[0].message


def test_a_like_named_test_is_not_taken_for_the_field(path, clean):
    with pytest.raises(InputError, match="another test than 'Protein'"):
        later(path, clean, [h.replace("Protein", "Protein (CSF)") for h in HEADER], *ROWS)


def test_the_sickest_do_not_pass_in_a_column_of_another_unit(path):
    def table(values):
        return [["Calcium", "Culture"], *([v, ["neg", "pos"][n % 2]] for n, v in enumerate(values))]

    trained = learn(path, as_text(table([8.6, 9, 9.4, 9.9, 10.4, 11] * 4)))
    # The last is a crisis in mmol/L, and would pass for a low calcium in mg/dL.
    with pytest.raises(InputError, match="'Calcium' may all be in mmol/L"):
        later(path, trained, *table([2.2, 2.3, 2.4, 7.2]))
    assert len(later(path, trained, *table([9, 9.5, 4.4, 16])).ids) == 4
    mixed = learn(path, as_text(table([9, 9.4, 9.9, 2.3] * 6)))
    assert any("mixes units" in notice for notice in mixed.notices)


def test_a_misspelt_column_is_not_left_in(path, tmp_path, clean):
    (schema_file := tmp_path / "schema.toml").write_text('left_out = ["Proteins"]')
    with pytest.raises(InputError, match="no column 'Proteins'"):
        learn(path, schema_file=schema_file)


def test_the_excel_damaged_urinalysis_is_repaired_exactly(shared_data):
    folder = shared_data / "tables/urinalysis_mindanao"
    whole, damaged = (
        learn_dataset(folder / name, FileOptions(), target="Diagnosis").dataset
        for name in ("urinalysis_tests.csv", "urinalysis_tests_excel_damaged.csv")
    )
    np.testing.assert_array_equal(damaged.features, whole.features)
    assert sum("Excel turned" in notice for notice in damaged.notices) == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
@pytest.mark.parametrize("heading", ["ID", "BMI", "ID3", "PAR1"])
def test_a_few_signs_and_accents_are_read_as_written(path, encoding, heading):
    rows = [[heading, "CRP"], ["Ö1", "≤5"], *([f"S{n}", "12"] for n in range(30)), ["S", "≥300"]]
    path.write_bytes(as_text(rows).encode(encoding))
    sheet = open_sheet(path)
    assert [sheet.header, *(cells for _, cells in sheet.rows())] == rows


@pytest.mark.parametrize(
    "start",
    [
        "<html><body><table>",
        "\ufeff\n<TABLE border=1>",
        '<?xml version="1.0"?>',
        "MIME-Version: 1.0",
    ],
)
def test_a_page_that_is_named_as_a_workbook_is_refused_as_what_it_is(tmp_path, start):
    with pytest.raises(InputError, match=r"HTML or XML page.*save it as xlsx"):
        learn(tmp_path / "export.xls", f"{start}\n<tr><td>Culture</td></tr>")


def save_sheets(path, **sheets):
    workbook = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def test_of_several_sheets_the_one_with_the_columns_is_read(tmp_path, clean):
    notes, table = [["Protein", "Meaning"], ["neg", "none seen"]], [["Urine"], HEADER, *ROWS]
    path = save_sheets(tmp_path / "export.xlsx", Notes=notes, March=table)
    for data in (learn(path), read_dataset(path, FileOptions(), clean.schema, clean.target)):
        assert_same(data, clean)
        assert "only the sheet 'March'" in data.notices[0]

    save_sheets(path, Notes=notes, March=table, April=[row[2:] for row in table])
    with pytest.raises(InputError, match="choose --sheet from 'March', 'April'"):
        read_dataset(path, FileOptions(), clean.schema, clean.target)
    assert_same(learn(path, files={"sheet": "march"}), clean)


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("above", ["", "City lab, chemistry\n\n", "sep=;\n"])
@pytest.mark.parametrize("count", [1, 40])
def test_the_separator_is_found_whatever_the_text_holds(path, separator, above, count):
    rows = [["ID", "Glucose, fasting", "K", "Note"], *[["S1", "5,4", "4", "nurse's; x"]] * count]
    path.write_text(above + as_text(rows, delimiter=separator) + "end")
    sheet = open_sheet(path)
    assert [sheet.header, *(cells for _, cells in sheet.rows())] == rows


@pytest.mark.parametrize(
    "content", ["Na\n140\n135\n", "Na,Note\n140,ok\0\n135,fine\n" + "\n" * 200]
)
def test_one_column_or_a_padded_cell_does_not_hide_the_separator(path, content):
    path.write_text(content)
    assert [cells[0] for _, cells in open_sheet(path).rows()] == ["140", "135"]


def test_a_cell_as_long_as_a_genome_does_not_hide_the_separator(path):
    path.write_text(f"ID;Sequence\nS1;{'ACGT' * 30_000}\n")
    assert open_sheet(path).header == ["ID", "Sequence"]


@pytest.mark.parametrize(
    ("rows", "title"),
    [
        ([["Glucose, mmol/L", "CRP, mg/L"], ["5,4", "6,1"], ["7,2", "8,0"]], ""),
        ([["Name, first", "CRP"], *[["Lee, Ann", "6"]] * 20], ""),
        ([["ID", "Na", "K"], *[["S1", "140", "4.1"]] * 60], "Printed today, by the lab\n" * 27),
    ],
)
@pytest.mark.parametrize("separator", ";\t")
def test_commas_on_every_line_are_not_taken_for_the_separator(path, rows, title, separator):
    path.write_text(title + as_text(rows, delimiter=separator))
    sheet = open_sheet(path)
    assert [sheet.header, *(cells for _, cells in sheet.rows())] == rows


@pytest.mark.parametrize(
    ("starts", "last", "is_specimen"),
    [
        (["Rex", "Bella"], "Max,16,200", True),
        ([], "Max,16,200", True),
        (["AB", "CD"], "SD,16,200", True),
        (["slim", "heavy"], "average,16,200", True),
        (["Direct", "Direct"], "Total,16,high", True),
        (["5", "6"], "250 H,,", True),
        (["5", "6"], "2 rows,,", False),
        (["Rex", "Bella"], "Total,16,200", False),
        (["S1", "S2"], "Max,16,200", False),
        (["S1", "S2"], "Total (n=2),16,200", False),
    ],
)
def test_a_last_specimen_is_told_from_a_summary(path, starts, last, is_specimen):
    path.write_text("First,Glucose,CRP\n" + "".join(f"{start},5,1\n" for start in starts) + last)
    sheet = open_sheet(path)
    assert len(list(sheet.rows())) == len(starts) + is_specimen
    assert bool(sheet.notices) != is_specimen


def test_dashes_that_underline_the_header_are_no_specimen(path):
    path.write_text("Nitrite,Blood\n-------,-----\n-,-\nNitrite,Blood\n-,+\n")
    assert [cells for _, cells in open_sheet(path).rows()] == [["-", "-"], ["-", "+"]]


@pytest.mark.parametrize("count", [3, 3000])
@pytest.mark.parametrize("cell", ['"5"1', '"5,"1', '""5'])
def test_digits_after_a_closing_quotation_mark_are_not_joined_to_the_cell(path, count, cell):
    path.write_text("ID,Glucose\n" + '"S1","5.1"\n' * count + f'"S2",{cell}\n')
    with pytest.raises(InputError, match=f"line {count + 2} cannot be read"):
        list(open_sheet(path).rows())


def numbers_in(path, **options):
    """Returns the last column's numbers, as every reader of a sheet takes them."""
    sheet = open_sheet(path, FileOptions(**options))
    return [read_number(cells[-1], sheet.decimal)[0] for _, cells in sheet.rows()]


@pytest.mark.parametrize(
    "heading", ["Glucose", "Glucose, mmol/L", "Glucose, fasting", "Glucose,", '"Glucose,fasting"']
)
@pytest.mark.parametrize("whole_numbers", [0, 1, 12])
def test_one_column_is_not_cut_at_its_decimal_commas(path, heading, whole_numbers):
    path.write_text(f"{heading}\n" + "7\n" * whole_numbers + "5,4\n11,25 H\n")
    assert len(open_sheet(path).header) == 1
    assert numbers_in(path) == [7] * whole_numbers + [5.4, 11.25]


@pytest.mark.parametrize("second", ["mmol/L", "fasting"])
def test_a_heading_whose_comma_may_be_the_separator_is_not_guessed(path, second):
    rows = "".join(f"{4 + n % 7},{n % 2}\n" for n in range(24))
    schema = learn(path, f"Glucose,Culture\n{rows}").schema
    open_matrix(path, FileOptions(), schema, ["Culture"])
    path.write_text(f"Glucose,{second}\n5,4\n")
    with pytest.raises(InputError, match="may be one column with decimal commas"):
        open_matrix(path, FileOptions(), schema, ["Culture"])
    open_matrix(path, FileOptions(separator="comma"), schema)


def test_one_column_may_have_its_first_decimal_comma_far_down(path):
    path.write_text("Glucose\n" + "7\n" * 1500 + "5,4\n")
    assert numbers_in(path)[-1] == 5.4


@pytest.mark.parametrize(
    "content", ["Age,CRP\n71,5\n", "Age, CRP\n71, 5\n", "0,1\n71,5\n", "A, B, C\n1,71,5\n"]
)
def test_columns_of_whole_numbers_are_not_taken_for_decimals(path, content):
    path.write_text(content)
    assert numbers_in(path) == [5]


def write_far_apart(path, first, last, rows_between=1200):
    rows = [first, *["7"] * rows_between, *last]
    path.write_text("ID;Count\n" + "".join(f"S1;{text}\n" for text in rows))


@pytest.mark.parametrize(
    ("first", "last", "doubtful"),
    [
        ("5,4", ["1.234"], "'1.234' on line 1203"),
        ("5,4", ["<1.234 /uL"], "'<1.234 /uL' on line 1203"),
        ("1.234", ["5,4"], "'1.234' on line 2"),
        ("1.234", ["2.345,6"], "'1.234' on line 2"),
        ("7", ["1.234", "5,4"], "'1.234' on line 1203"),
        ("5,4", ["5.4", "1,234"], "'1,234' on line 1204"),
        ("5,4", ["1,234", "2,345.6"], "'1,234' on line 1203"),
    ],
)
def test_a_doubtful_mark_is_refused_however_far_down(path, first, last, doubtful):
    write_far_apart(path, first, last)
    with pytest.raises(InputError, match=f"{doubtful} may or may not mark thousands"):
        numbers_in(path)
    assert len(numbers_in(path, decimal="comma")) == 1201 + len(last)


def test_a_doubtful_mark_is_found_in_a_chunk_that_was_already_read(path):
    write_far_apart(path, "1.234", ["5,4"], rows_between=500_000)
    with pytest.raises(InputError, match=r"'1\.234' on line 2 "):
        list(open_sheet(path).grids())


@pytest.mark.parametrize(
    ("first", "last", "number"),
    [("5,4", "1,234", 1.234), ("5.4", "1.234", 1.234), ("5,4", "6.1", 6.1), ("5.4", "6,1", 6.1)],
)
def test_a_later_mark_that_leaves_no_doubt_is_read(path, first, last, number):
    write_far_apart(path, first, [last])
    assert numbers_in(path)[-1] == number


@pytest.mark.parametrize("count", [1, 3000])
@pytest.mark.parametrize("end", ["\r\n\x1a", "\x1a", "\r\n" + "\x1a" * 100])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_ctrl_z_ends_a_file(path, count, end, encoding):
    path.write_bytes(("ID;Na" + "\r\nS1;140" * count + end).encode(encoding))
    sheet = open_sheet(path)
    assert [cells for _, cells in sheet.rows()] == [["S1", "140"]] * count
    assert not sheet.notices


def test_ctrl_z_for_a_lost_character_is_not_dropped(path):
    path.write_text("ID,CRP\nS1,\x1a5\n")
    with pytest.raises(ValueError, match="not a number"):
        numbers_in(path)


@pytest.mark.parametrize("dashes", ["-,-,-", ",-,-", "Units,-,-", "[-],(-),\u2013"])
@pytest.mark.parametrize(("first", "last"), [("Time", "6"), ("Specimen ID", "2+")])
def test_a_row_of_dashes_for_units_is_passed_over(path, dashes, first, last):
    path.write_text(f"{first},pH,Score\n{dashes}\n1,7.4,{last}\n" * 2, "utf-8")
    assert [cells for _, cells in open_sheet(path).rows()] == [["1", "7.4", last]] * 2


@pytest.mark.parametrize("below", ["", "71,+\n", "-,-\n"])
def test_a_first_specimen_of_dashes_is_kept(path, below):
    path.write_text(f"Age,Nitrite\n-,-\n{below}")
    assert next(open_sheet(path).rows()) == (2, ["-", "-"])


@pytest.mark.parametrize("trained", TRUTH_VALUES)
@pytest.mark.parametrize("written", [("0", "1"), ("0.0", "1.0"), ("FALSE", "True"), ("No", "Yes")])
def test_true_and_false_are_outcomes_however_they_were_saved(trained, written):
    assert list(map(learn_target("Died", trained).class_of, written)) == [0, 1]
    reverse = learn_target("Lived", trained, positive=[trained[0]])
    assert list(map(reverse.class_of, written)) == [1, 0]


@pytest.mark.parametrize("trained", [["1", "2"], ["0", "1", "2"], ["1", "benign"]])
def test_true_is_no_outcome_among_other_codes(trained):
    with pytest.raises(InputError, match="'true' is not one that the task was trained on"):
        learn_target("Grade", trained, positive=["1"]).class_of("true")


def test_a_first_column_with_no_heading_gives_the_ids_only_when_asked(path, clean):
    path.write_text(as_text([["", *HEADER[1:]], *ROWS[:2]]), "utf-8")
    unasked = read_dataset(path, FileOptions(), clean.schema, clean.target)
    assert unasked.ids == ["1", "2"]
    assert "--id 1" in unasked.notices[0]
    asked = read_dataset(path, FileOptions(id="1"), clean.schema, clean.target)
    assert (asked.ids, asked.notices) == (["S0", "S1"], [])
