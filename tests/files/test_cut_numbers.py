"""Between commas, an unquoted `5,4` becomes two cells. It must never be read as 5."""

import pytest

from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.files.sheet import open_sheet


def sheet_of(header, usual, odd, rows=3):
    """Returns a table with the odd row on line 3."""
    lines = [header, usual, odd, *[usual] * rows]
    return open_sheet("\n".join(lines).encode(), FileOptions())


def faulty_lines(sheet):
    return [line for grid in sheet.grids() for line in grid.faults]


@pytest.mark.parametrize("rows", [3, 1500])
@pytest.mark.parametrize(
    ("header", "usual", "odd"),
    [
        ("id,Glucose,", "S1,5.1,", "S2,5,4"),
        ("id,Glucose,", "S1,5.1,", "S2,5,4,"),
        ("id,Glucose,,", "S1,5.1,,", "S2,<0,5,"),
        ("id,Glucose,CRP,", "S1,5.1,7", "S2,5,4,haemolysed"),
        ("id,Platelets,CRP,", "S1,250,7,", "S2,1,234.5,7"),
        ("id,Glucose,CRP,", "S1,5.1,7,", "S2,5,4,,"),
        ("id,Glucose,CRP", "S1,5.1,7", "S2,5,4,"),
        ("id,Glucose,CRP", "S1,5.1,7,", "S2,5,4,,"),
    ],
)
def test_a_row_that_a_comma_may_have_shifted_is_refused(header, usual, odd, rows):
    sheet = sheet_of(header, usual, odd, rows)
    assert faulty_lines(sheet) == [3]
    with pytest.raises(InputError, match=r"line 3 has .* put quotation marks"):
        list(sheet.rows())


def test_a_file_in_which_every_number_was_cut_is_refused():
    sheet = sheet_of("id,Sodium,Urea,CRP,Glucose,", "S1,140,6,7,5,1", "S2,140,6,7,5,4", rows=1)
    assert faulty_lines(sheet) == [2, 3, 4]


@pytest.mark.parametrize(
    ("header", "usual", "odd"),
    [
        ("id,Glucose,CRP,", "S1,5,7,", "S2,5,4,"),
        ("id,Glucose,CRP,", "S1,5,7", "S2,5,4,"),
        ("id,Glucose,CRP", "S1,5,7,", "S2,5,4,"),
        ("id,Glucose,CRP", "S1,5,7", "S2,5.4,7,"),
        ("id,Glucose,CRP,", "S1,5,7,", 'S2,"5,4",7,'),
        ("id,Glucose,CRP,", "S1,5,7,", "S2,5.4,7,repeat"),
        ("id;Glucose;CRP;", "S1;5;7;", "S2;5;4;7"),
        (",Glucose,CRP", "0,5,7", "1,5,4"),
    ],
)
def test_other_cells_without_a_heading_are_still_ignored(header, usual, odd):
    assert faulty_lines(sheet_of(header, usual, odd)) == []
