"""The cells of an Excel workbook, as the text that the same sheet would have in a CSV file."""

import io
from collections import defaultdict

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError

from labwatt.core.errors import InputError
from labwatt.files.excel.cell_details import details_of_cells
from labwatt.files.excel.merged_cells import unmerge
from labwatt.files.options import FileOptions
from labwatt.lab.names import fold, listed, quoted

XLSX_SIGNATURE, XLS_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
# Like Excel's own errors, this is no value, so a specimen that needs the cell is refused.
UNCALCULATED = "#UNCALCULATED (open the file in Excel and save it)"


def workbook_rows(content: bytes, name: str, options: FileOptions) -> list[list[str]]:
    """Every row of the chosen sheet, from its first."""
    sheet = _chosen_sheet(content, name, options)
    if sheet is None:
        return []
    details = details_of_cells(content, sheet.name, name, is_xls=content.startswith(XLS_SIGNATURE))
    values = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    decimal = options.decimal or "."
    rows = [[_as_text(value, "", decimal) for value in row] for row in values]

    for (row, column), unit in details.units.items():
        rows[row][column] = _as_text(values[row][column], unit, decimal)
    _mark_uncalculated(rows, details.uncalculated)
    unmerge(rows, sheet.merged_cell_ranges, options)
    return rows


def _chosen_sheet(content: bytes, name: str, options: FileOptions) -> CalamineSheet | None:
    """The only sheet with content, or the one that --sheet names. None if all are empty."""
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {
            title: workbook.get_sheet_by_name(title, load_merged_cells=True)
            for title in workbook.sheet_names
        }
    except CalamineError as error:
        raise InputError(
            f"{name} is not a readable workbook ({error}): save it again, as xlsx."
        ) from None
    filled = [title for title, sheet in sheets.items() if sheet.start is not None]
    if not filled:
        return None
    chosen = [title for title in filled if not options.sheet or fold(title) == fold(options.sheet)]
    if len(chosen) != 1:
        problem = f"no sheet {quoted(options.sheet)}" if options.sheet else "several sheets"
        raise InputError(f"{name} has {problem}: choose --sheet from {listed(filled)}.")
    return sheets[chosen[0]]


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
    """Cells with no value may lie beyond the last that has one, so the table grows to hold them.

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
