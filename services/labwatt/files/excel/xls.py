"""Reads the details of cells from a workbook in the old binary xls format."""

import io
import struct
from collections.abc import Iterator

from labwatt.files.excel.cell_details import CellDetails, Place, unreadable_formats
from labwatt.files.excel.number_formats import unit_shown_by

# The kinds of record in an xls file that matter here. Only a program that calculates formulas
# writes the record that names its calculation engine.
_SHEET_RECORD, _FORMULA_RECORD, _ENGINE_RECORD, _END_RECORD = 0x85, 0x06, 0x1C1, 0x0A
_ZERO_RESULT, _EMPTY_RESULT = bytes(8), bytes([3, 0, 0, 0, 0, 0, 255, 255])


def xls_details(content: bytes, title: str, name: str) -> CellDetails:
    """Returns the details of the sheet with this title. `name` is the file's, for messages."""
    import xlrd

    # xlrd would print its warnings among the results, and reports damage by many kinds of error.
    log = io.StringIO()
    try:
        # Some exporters write a container with overlapping parts, which Excel accepts.
        lenient = {"logfile": log, "ignore_workbook_corruption": True}
        workbook = xlrd.open_workbook(file_contents=content, formatting_info=True, **lenient)
        sheet = workbook.sheet_by_name(title)
        formats = {key: each.format_str or "" for key, each in workbook.format_map.items()}
        details = CellDetails()
        for row in range(sheet.nrows):
            for column, cell in enumerate(sheet.row(row)):
                code = formats.get(workbook.xf_list[cell.xf_index].format_key, "")
                if cell.ctype == xlrd.XL_CELL_NUMBER and (unit := unit_shown_by(code, cell.value)):
                    details.units[row, column] = unit
        container = xlrd.compdoc.CompDoc(content, **lenient)
        stream = container.get_named_stream("Workbook") or container.get_named_stream("Book")
        details.uncalculated = _uncalculated(stream, sheet.number)
    except Exception:
        raise unreadable_formats(name) from None
    return details


def _uncalculated(stream: bytes, sheet_number: int) -> list[Place]:
    """Returns all of a sheet's formulas, if nothing calculated them and none has a result."""
    sheet_offsets = []
    for kind, data in _records(stream, 0):
        if kind == _ENGINE_RECORD:
            return []
        if kind == _SHEET_RECORD and data[5] == 0:  # The other types are charts and macros.
            sheet_offsets.append(int.from_bytes(data[:4], "little"))
    places = []
    for kind, data in _records(stream, sheet_offsets[sheet_number]):
        if kind == _FORMULA_RECORD:
            row, column, _style, result = struct.unpack_from("<HHH8s", data)
            if result not in (_ZERO_RESULT, _EMPTY_RESULT):
                return []
            places.append((row, column))
    return places


def _records(stream: bytes, offset: int) -> Iterator[tuple[int, bytes]]:
    """Yields the kind and data of each record, from `offset` to the end of its section."""
    while True:
        kind, length = struct.unpack_from("<HH", stream, offset)
        if kind == _END_RECORD:
            return
        yield kind, stream[offset + 4 : offset + 4 + length]
        offset += 4 + length
