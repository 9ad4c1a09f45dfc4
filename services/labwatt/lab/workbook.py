"""The cells of an Excel workbook, as text."""

import io
import re
import zipfile

from python_calamine import CalamineError, CalamineWorkbook

from labwatt.errors import InputError
from labwatt.lab.names import fold, listed, quoted
from labwatt.lab.options import FileOptions

XLSX_SIGNATURE, XLS_SIGNATURE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_STYLES = "xl/styles.xml"
_PERCENT_STYLE = re.compile(rb'numFmtId="(?:9|10)"|formatCode="[^"]*%')
# In a number format, these are shown as they stand.
_LITERALS = re.compile(r'"[^"]*"|\\.')


def workbook_rows(content: bytes, name: str, options: FileOptions) -> list[list[str]]:
    """Every row of the chosen sheet, from its first."""
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {
            title: workbook.get_sheet_by_name(title, load_merged_cells=False)
            for title in workbook.sheet_names
        }
    except CalamineError as error:
        raise InputError(f"{name} is not a readable workbook ({error}): save it again.") from None
    filled = [title for title, sheet in sheets.items() if sheet.start is not None]
    chosen = [title for title in filled if not options.sheet or fold(title) == fold(options.sheet)]
    if not filled:
        return []
    if len(chosen) != 1:
        problem = f"no sheet {quoted(options.sheet)}" if options.sheet else "several sheets"
        raise InputError(f"{name} has {problem}: choose --sheet from {listed(filled)}.")
    percentages, decimal = _percentage_cells(content, chosen[0]), options.decimal or "."

    def as_text(cell: object, place: tuple[int, int]) -> str:
        if not isinstance(cell, float):
            return str(cell).strip()
        text = f"{100 * cell:.15g}%" if place in percentages else f"{cell:.15g}"
        return text.replace(".", decimal)

    return [
        [as_text(cell, (row, column)) for column, cell in enumerate(cells, 1)]
        for row, cells in enumerate(sheets[chosen[0]].to_python(skip_empty_area=False), 1)
    ]


def _percentage_cells(content: bytes, title: str) -> set[tuple[int, int]]:
    """Those that show 42% and hold 0.42. Only openpyxl tells, and it is slow."""
    if not content.startswith(XLSX_SIGNATURE):
        return set()
    with zipfile.ZipFile(io.BytesIO(content)) as parts:
        if _STYLES not in parts.namelist() or not _PERCENT_STYLE.search(parts.read(_STYLES)):
            return set()
    import openpyxl

    sheet = openpyxl.load_workbook(io.BytesIO(content), read_only=True)[title]
    sheet.reset_dimensions()  # Some exporters state a wrong size.
    return {
        (cell.row, cell.column)
        for cells in sheet.iter_rows()
        for cell in cells
        if cell.value is not None and "%" in _LITERALS.sub("", cell.number_format)
    }
