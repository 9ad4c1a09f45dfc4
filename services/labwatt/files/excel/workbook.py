"""Reads the cells of an Excel workbook as the text that the same sheet would have in a CSV file."""

import io
from collections import defaultdict

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum

from labwatt.core.errors import InputError
from labwatt.files.excel.cell_details import CellDetails
from labwatt.files.excel.merged_cells import unmerge
from labwatt.files.excel.xls import xls_details
from labwatt.files.excel.xlsx import xlsx_details
from labwatt.files.grid import NumberedRow
from labwatt.files.options import FileOptions
from labwatt.lab.names import fold, listed, quoted

XLSX_SIGNATURE, XLS_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
# Like Excel's own errors, this is no value, so a specimen that needs the cell is refused.
UNCALCULATED = "#UNCALCULATED (open the file in Excel and save it)"


def workbook_sheets(
    content: bytes, name: str, options: FileOptions
) -> dict[str, list[NumberedRow]]:
    """Returns the rows that are not blank of the sheet that --sheet names, or else of each sheet.

    They are keyed by the sheet's title. An empty sheet is left out.
    """
    read_details = xls_details if content.startswith(XLS_SIGNATURE) else xlsx_details
    sheets = {}
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for title in _titles(workbook, name, options):
            details = read_details(content, title, name)
            sheet = workbook.get_sheet_by_name(title, load_merged_cells=True)
            if sheet.start is not None:
                sheets[title] = _rows(sheet, details, options)
    except CalamineError as error:
        raise InputError(
            f"{name} is not a readable workbook ({error}): save it again, as xlsx."
        ) from None
    return sheets


def _titles(workbook: CalamineWorkbook, name: str, options: FileOptions) -> list[str]:
    titles = [each.name for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    if not options.sheet:
        return titles
    named = [title for title in titles if fold(title) == fold(options.sheet)]
    if not named:
        raise InputError(
            f"{name} has no sheet {quoted(options.sheet)}: choose --sheet from {listed(titles)}."
        )
    return named


def _rows(sheet: CalamineSheet, details: CellDetails, options: FileOptions) -> list[NumberedRow]:
    values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    decimal = options.decimal or "."
    rows = [[_as_text(value, "", decimal) for value in row] for row in values]
    for (row, column), unit in details.units.items():
        rows[row][column] = _as_text(values[row][column], unit, decimal)
    _mark_uncalculated(rows, details.uncalculated)
    unmerge(rows, sheet.merged_cell_ranges, options)
    return [(line, cells) for line, cells in enumerate(rows, 1) if any(cells)]


def _as_text(value: object, unit: str, decimal: str) -> str:
    if isinstance(value, CellError):
        return value.value
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value).strip()
    if unit == "%":
        return f"{100 * value:.15g}%".replace(".", decimal)
    number = f"{value:.15g}".replace(".", decimal)
    return f"{number} {unit}" if unit else number


def _mark_uncalculated(rows: list[list[str]], places: list[tuple[int, int]]) -> None:
    """Marks the formulas that have no result, and grows the table if they lie beyond it.

    A row of nothing but such formulas is left empty if the same columns are formulas in rows that
    have values too: they were filled down past the last specimen.
    """
    if not places:
        return
    height = max(len(rows), *(row + 1 for row, _ in places))
    width = max(len(rows[0]), *(column + 1 for _, column in places))
    rows.extend([] for _ in range(height - len(rows)))
    for cells in rows:
        cells.extend([""] * (width - len(cells)))
    formulas: dict[int, set[int]] = defaultdict(set)
    for row, column in places:
        rows[row][column] = ""
        formulas[row].add(column)
    beside_values = {column for row, column in places if any(rows[row])}
    for row, columns in formulas.items():
        is_filled_down = not any(rows[row]) and columns <= beside_values
        for column in () if is_filled_down else columns:
            rows[row][column] = UNCALCULATED
