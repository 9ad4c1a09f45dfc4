"""A workbook reads as what it shows, in xlsx and in the old xls alike."""

import datetime
import re
import zipfile
from dataclasses import dataclass

import openpyxl
import pytest
import xlwt

from labwatt.core.errors import InputError
from labwatt.files.excel.workbook import UNCALCULATED
from labwatt.files.options import FileOptions
from labwatt.files.sheet import open_sheet
from labwatt.files.stays.reader import read_stays
from labwatt.lab.values import read_number
from labwatt.training.schema.target import learn_target

ERROR_CODES = {"#NULL!": 0, "#DIV/0!": 7, "#VALUE!": 15, "#REF!": 23, "#NUM!": 36, "#N/A": 42}


@dataclass
class Shown:
    value: object
    number_format: str


def write_xlsx(path, rows, merges):
    workbook = openpyxl.Workbook()
    sheet = workbook.create_sheet("Results & notes")
    for row, cells in enumerate(rows, 1):
        for column, cell in enumerate(cells, 1):
            if isinstance(cell, Shown):
                sheet.cell(row, column, cell.value).number_format = cell.number_format
            else:
                sheet.cell(row, column, cell)
    for merge in merges:
        sheet.merge_cells(merge)
    workbook.save(path)


def write_xls(path, rows, merges):
    workbook = xlwt.Workbook()
    workbook.add_sheet("Empty")
    sheet = workbook.add_sheet("Results & notes")
    for row, cells in enumerate(rows):
        for column, cell in enumerate(cells):
            if isinstance(cell, Shown):
                sheet.write(row, column, cell.value, xlwt.easyxf(num_format_str=cell.number_format))
            elif cell in ERROR_CODES:
                sheet.row(row).set_cell_error(column, ERROR_CODES[cell])
            elif str(cell).startswith("="):
                sheet.write(row, column, xlwt.Formula(cell[1:]))
            elif cell is not None:
                sheet.write(row, column, cell)
    for merge in merges:
        left, top, right, bottom = openpyxl.utils.range_boundaries(merge)
        sheet.merged_ranges.append((top - 1, bottom - 1, left - 1, right - 1))
    workbook.save(path)


def table_in(path, **options):
    sheet = open_sheet(path, FileOptions(**options))
    return [sheet.header, *(cells for _, cells in sheet.rows())]


@pytest.fixture(params=[write_xlsx, write_xls], ids=["xlsx", "xls"])
def save(request, tmp_path):
    def save(rows, merges=""):
        path = tmp_path / request.param.__name__.replace("write_", "export.")
        request.param(path, rows, merges.split())
        return path

    return save


def edited_xlsx(folder, rows, part, pattern, replacement):
    """A workbook as another program would have written it."""
    write_xlsx(folder / "first.xlsx", rows, [])
    path = folder / "edited.xlsx"
    with zipfile.ZipFile(folder / "first.xlsx") as first, zipfile.ZipFile(path, "w") as edited:
        for name in first.namelist():
            text = first.read(name).decode()
            if name.endswith(part):
                text, changes = re.subn(pattern, replacement, text)
                assert changes
            edited.writestr(name, text)
    return path


def test_a_number_has_the_unit_that_its_format_shows(save):
    shown = {
        "88%": Shown(0.88, "0%"),
        "100%": Shown(1, "0.00%"),
        "7.25%": Shown(0.0725, "[Blue]0.0 %;[Red]-0.0 %"),
        "36": Shown(36, '0"%"'),
        "37": Shown(37, r"0\%"),
        "0.38": Shown(0.38, "0.00_%"),
        "5.4 mg/dL": Shown(5.4, '0.0" mg/dL"'),
        "61%": Shown(0.61, '[=0]"-";0.0%'),
        "0%": Shown(0, '[=0]"-";0.0%'),
        "62%": Shown(0.62, '[<0.01]"<1%";0%'),
        "0.5%": Shown(0.005, '[<0.01]"<1%";0%'),
        "63%": Shown(0.63, "[>1]0.0;0%"),
        "64": Shown(64, "[>1]0.0;0%"),
        "65": Shown(65, '0";%"'),
        "5.5 mg/dL": Shown(5.5, '0.0" mg/dL"_)'),
        "5.6 mg/dL": Shown(5.6, r"0.0\ [$mg/dL]"),
        "5.7 mg/dL": Shown(5.7, '[=0]"none";[Red]General" mg/dL"* '),
        "pending": Shown("pending", "0%"),
    }
    rows = [["ID", "Neutrophils"], *(["S", cell] for cell in shown.values())]
    assert [cells[1] for cells in table_in(save(rows))[1:]] == list(shown)


def test_a_percentage_takes_the_decimal_comma(save):
    path = save([[], [None, "ID", "Hct"], [None, "S1", Shown(0.425, "0.0%")]])
    assert table_in(path, decimal="comma")[1] == ["", "S1", "42,5%"]


def test_an_error_cell_reads_as_it_does_in_a_csv_file(save):
    rows = [["ID", "CRP"], *(["S", error] for error in ERROR_CODES)]
    assert table_in(save(rows)) == rows


def test_a_formula_that_was_never_calculated_is_not_a_missing_value(save):
    path = save([["ID", "CRP", "Na"], ["S1", "=C2*10", 140], ['="S2"', "=1+1", "=2+2"]])
    assert table_in(path)[1:] == [["S1", UNCALCULATED, "140"], [UNCALCULATED] * 3]
    with pytest.raises(ValueError, match="not a number"):
        read_number(UNCALCULATED)


def test_a_formula_that_was_filled_down_adds_no_specimen(save):
    path = save([["ID", "CRP", "Flag"], ["S1", 9, "=B2*2"], [None, None, "=B3*2"]])
    assert table_in(path)[1:] == [["S1", "9", UNCALCULATED]]


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (r"><f>1</f><v>20</v>", "20"),
        (r' t="str"><f>1</f><v></v>', ""),
        (r' t="e"><f>1</f><v>#DIV/0!</v>', "#DIV/0!"),
        (r"><f>1</f>", UNCALCULATED),
        (r"><f>1</f><v>0</v>", UNCALCULATED),
        (r'><f>1</f><v>0</v></c><c r="C2"><f>1</f><v>3</v>', "0"),
    ],
)
def test_a_formula_reads_as_its_stored_result(tmp_path, stored, expected):
    rows = [["ID", "CRP", "Na"], ["S1", "=1"]]
    path = edited_xlsx(tmp_path, rows, "sheet2.xml", r"><f>1</f><v(?: ?/|></v)>", stored)
    assert table_in(path)[1][1] == expected


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("part", "pattern", "replacement"),
    [("styles.xml", r"<fill>.*?</fill>", "<fill/>"), ("sheet2.xml", r' r="\w+"', "")],
    ids=["empty fills", "cells without references"],
)
def test_an_analysers_sparse_workbook_is_read(tmp_path, part, pattern, replacement):
    rows = [["ID", "Hct"], ["S1", Shown(0.42, "0%")]]
    assert table_in(edited_xlsx(tmp_path, rows, part, pattern, replacement))[1] == ["S1", "42%"]


def test_a_workbook_that_is_cut_short_is_refused(save):
    path = save([["ID", "Hct"], ["S1", 42]])
    path.write_bytes(path.read_bytes()[:1500])
    with pytest.raises(InputError, match="save it again"):
        table_in(path)


def test_a_spreadsheet_whose_formats_cannot_be_read_is_refused(tmp_path):
    space = "urn:oasis:names:tc:opendocument:xmlns"
    cell = '<table:table-cell office:value-type="percentage" office:value="0.88"/>'
    with zipfile.ZipFile(tmp_path / "export.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content xmlns:office="{space}:office:1.0" '
            f'xmlns:table="{space}:table:1.0"><table:table table:name="Results">'
            f"<table:table-row>{cell}</table:table-row></table:table></office:document-content>",
        )
    with pytest.raises(InputError, match="save it again, as xlsx"):
        table_in(tmp_path / "export.ods")


def test_a_merged_id_and_that_patients_merged_values_hold_for_each_row(save):
    rows = [
        ["Specimen ID", "Patient ID", "Age", "Sodium"],
        ["S1", "P1", 79, 139],
        ["S2", None, None, 141],
        [],
        ["S3", "P2", 50, 135],
        ["S4", None, 51, None],
    ]
    assert table_in(save(rows, "B2:B4 C2:C3 B5:B900"))[1:] == [
        ["S1", "P1", "79", "139"],
        ["S2", "P1", "79", "141"],
        ["S3", "P2", "50", "135"],
        ["S4", "P2", "51", ""],
    ]


def test_a_merged_date_or_ward_holds_for_several_patients(save):
    rows = [
        ["ID", "Collected", "Ward", "Na"],
        ["S1", "2024-01-31", "ICU", 139],
        ["S2", None, None, 1],
    ]
    assert table_in(save(rows, "B2:B3 C2:C3"))[2] == ["S2", "2024-01-31", "ICU", "1"]


@pytest.mark.parametrize(
    ("heading", "result"), [("Sodium", 139), ("Culture", "positive"), ("Organism ID", "E. coli")]
)
def test_a_result_merged_over_several_patients_is_nobodys(save, heading, result):
    rows = [
        ["Batch ID", "Patient ID", heading],
        ["B1", "P1", result],
        [None, "P2"],
        ["B2", "P3", 5],
    ]
    results = [cells[2] for cells in table_in(save(rows, "A2:A3 C2:C3"))[1:]]
    assert results == ["#MERGED on line 2 (give each cell its own value)"] * 2 + ["5"]
    with pytest.raises(ValueError, match="not a number"):
        read_number(results[0])


def test_a_cell_merged_over_several_fields_is_no_result(save):
    rows = [["ID", "Na", "K", "Age"], ["S1", 139, None, 50], ["S2", "haemolysed", None, 60]]
    _, number, remark = table_in(save(rows, "B2:C2 B3:C3"))
    assert [cell[:7] for cell in number] == ["S1", "#MERGED", "#MERGED", "50"]
    assert remark == ["S2", "haemolysed", "", "60"]


BODY = [[f"S{number}", "70", "5.4", "80", "negative"] for number in range(6)]
HEADER = ["ID", "Age", "Glucose", "Creatinine", "Culture"]


@pytest.mark.parametrize(
    ("top", "merges"),
    [
        ([["Chemistry, January"], [], HEADER], "A1:E2"),
        ([[None, "Chemistry, January"], HEADER], "B1:E1"),
        ([HEADER, []], "A1:A2 B1:B2 C1:C2 D1:D2 E1:E2"),
        (
            [["ID", "Age", "Chemistry", None, "Culture"], [None, None, "Glucose", "Creatinine"]],
            "A1:A2 B1:B2 C1:D1 E1:E2",
        ),
        ([["ID", "Results"], [None, *HEADER[1:]]], "A1:A2 B1:E1"),
    ],
    ids=["title", "indented title", "tall headings", "two levels", "one group"],
)
def test_a_merged_title_or_heading_leaves_the_header_as_it_is_shown(save, top, merges):
    assert table_in(save([*top, *BODY], merges)) == [HEADER, *BODY]


def test_a_heading_merged_into_the_row_of_units_is_no_unit(save):
    rows = [HEADER, [None, None, "mmol/L", "umol/L"], *BODY]
    header = ["ID", "Age", "Glucose [mmol/L]", "Creatinine [umol/L]", "Culture"]
    assert table_in(save(rows, "A1:A2 B1:B2 E1:E2")) == [header, *BODY]


def test_the_columns_that_long_names_may_be_merged_but_not_its_values(save):
    rows = [["Who", "What", "Found"], ["a", "Na", 139], [None, "K", 4], ["b", None, 5], ["c", "K"]]
    table = table_in(save(rows, "A2:A3 B3:B4 C4:C5"), long="Who,What,Found")
    assert table[2] == ["a", "K", "4"]
    assert [cell[:7] for cell in table[3]] == ["b", "K", "#MERGED"]


def test_a_folder_of_stays_may_hold_workbooks(save):
    path = save([["time", "HR"], [0, 80], [1.5, 90]])
    [stay] = read_stays(path.parent, FileOptions())
    assert (stay.id, stay.hours) == ("export", [0, 1.5])


def test_cells_that_hold_times_of_day_need_their_dates(save):
    night = [["V1", Shown(datetime.time(hour), "hh:mm"), 80] for hour in (20, 22, 0, 2)]
    with pytest.raises(InputError, match="give each its date"):
        read_stays(save([["id", "time", "HR"], *night]), FileOptions())


@pytest.mark.parametrize(("cell", "merges"), [("#REF!", ""), ("=1+1", ""), ("positive", "B4:B5")])
def test_a_cell_with_no_value_is_no_outcome(save, cell, merges):
    rows = [["ID", "Culture"], ["S1", "positive"], ["S2", "negative"], ["S3", cell], ["S4"]]
    outcomes = [cells[1] for cells in table_in(save(rows, merges))[1:]]
    with pytest.raises(InputError, match="is no outcome"):
        learn_target("Culture", outcomes, ["positive"])


def test_a_stray_cell_far_from_the_table_is_named_before_it_fills_the_memory(tmp_path):
    rows, end = [["ID", "Na"], ["S1", 140]], "</sheetData>"
    far = '<row r="1048576"><c r="Z1048576"{}</row>' + end
    styled = edited_xlsx(tmp_path, rows, "sheet2.xml", end, far.format(' s="0"/>'))
    assert table_in(styled)[1:] == [["S1", "140"]]
    stray = edited_xlsx(tmp_path, rows, "sheet2.xml", end, far.format("><v>1</v></c>"))
    with pytest.raises(InputError, match="row 1048576 and column Z"):
        table_in(stray)
