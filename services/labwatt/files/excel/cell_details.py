"""What calamine does not tell of a sheet: number formats, and formulas that were never calculated.

A program that writes a formula seldom calculates it. It stores no result, or a zero in its place,
and leaves the work to Excel.
"""

import io
import posixpath
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from labwatt.core.errors import InputError
from labwatt.files.excel.number_formats import shows_a_unit, unit_shown_by
from labwatt.lab.names import quoted

# A row and a column, counted from 0.
Place = tuple[int, int]

_BUILT_IN_PERCENT_FORMATS = {"9": "0%", "10": "0.00%"}
_FORMULA_TAG = re.compile(rb"<(?:\w+:)?f[ />]")
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\b[^<>]*?\br=["']([A-Z]+)(\d+)["'][^<>]*(?<!/)>(?!</)""")
# A sheet is too sparse if it spans more places than this, and this many for each filled cell.
_MOST_PLACES, _MOST_PLACES_PER_CELL = 2_000_000, 100

# The kinds of record in an xls file that matter here. Only a program that calculates formulas
# writes the record that names its calculation engine.
_SHEET_RECORD, _FORMULA_RECORD, _ENGINE_RECORD, _END_RECORD = 0x85, 0x06, 0x1C1, 0x0A
_ZERO_RESULT, _EMPTY_RESULT = bytes(8), bytes([3, 0, 0, 0, 0, 0, 255, 255])


@dataclass
class CellDetails:
    # Of the numbers whose format shows one. "%" also means that they are shown 100 times as large.
    units: dict[Place, str] = field(default_factory=dict)
    uncalculated: list[Place] = field(default_factory=list)


def details_of_cells(content: bytes, title: str, name: str, *, is_xls: bool) -> CellDetails:
    """Those of the sheet with this title. `name` is the file's, for messages."""
    if is_xls:
        return _xls_details(content, title, name)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return _xlsx_details(archive, title, name)
    except (KeyError, ValueError, ParseError, zipfile.BadZipFile, zlib.error):
        raise _unreadable(name) from None


def _unreadable(name: str) -> InputError:
    return InputError(
        f"The number formats in {name} cannot be read, so 42% could be taken for 0.42: "
        "save it again, as xlsx or CSV."
    )


def _xlsx_details(archive: zipfile.ZipFile, title: str, name: str) -> CellDetails:
    # openpyxl would do this, but it fails on the incomplete styles that some analysers write.
    workbook = _xml(archive, "xl/workbook.xml")
    sheet = _part(archive, _sheet_path(archive, workbook, title))
    _check_extent(sheet, title, name)
    formats = _formats_with_units(archive)
    details = CellDetails()
    if not formats and not _FORMULA_TAG.search(sheet):
        return details

    awaits_calculation = any(
        settings.get("fullCalcOnLoad") in ("1", "true")
        for settings in workbook.iterfind("{*}calcPr")
    )
    zero_results, has_other_results = [], False
    for place, cell in _xlsx_cells(sheet):
        value, kind = cell.findtext("{*}v"), cell.get("t", "n")
        if value and kind == "n" and (number_format := formats.get(cell.get("s", "0"))):
            details.units[place] = unit_shown_by(number_format, float(value))
        if cell.find("{*}f") is None or kind == "inlineStr":
            continue
        # A formula may rightly give empty text, which is stored with the type "str".
        if value is None or (not value and kind != "str"):
            details.uncalculated.append(place)
        elif value == "0":
            zero_results.append(place)
        else:
            has_other_results = True
    if awaits_calculation and not has_other_results:
        details.uncalculated += zero_results
    return details


def _check_extent(sheet: bytes, title: str, name: str) -> None:
    """calamine holds every place up to the farthest cell, so one stray cell can fill the memory."""
    count, last_row, columns = 0, 0, {b"A"}
    for cell in _FILLED_CELL.finditer(sheet):
        count += 1
        last_row = max(last_row, int(cell[2]))
        columns.add(cell[1])
    last_column = max((letters.decode() for letters in columns), key=_column_number)
    places = last_row * _column_number(last_column)
    if places > max(_MOST_PLACES, _MOST_PLACES_PER_CELL * count):
        raise InputError(
            f"The sheet {quoted(title)} of {name} has stray cells as far out as row {last_row} and "
            f"column {last_column}: delete them, or copy the table into a new workbook."
        )


def _part(archive: zipfile.ZipFile, path: str) -> bytes:
    """The names of a workbook's parts ignore letter case and the direction of slashes."""
    names = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
    return archive.read(names[path.lower()])


def _xml(archive: zipfile.ZipFile, path: str) -> Element:
    return ElementTree.fromstring(_part(archive, path))


def _sheet_path(archive: zipfile.ZipFile, workbook: Element, title: str) -> str:
    relations = _xml(archive, "xl/_rels/workbook.xml.rels")
    targets = {relation.get("Id"): relation.get("Target", "") for relation in relations}
    for sheet in workbook.iterfind("{*}sheets/{*}sheet"):
        for attribute, value in sheet.items():
            if sheet.get("name") == title and attribute.endswith("}id"):
                return posixpath.normpath(posixpath.join("/xl", targets[value])).lstrip("/")
    raise KeyError(title)


def _formats_with_units(archive: zipfile.ZipFile) -> dict[str, str]:
    """By a style's number: its format, if that shows a unit."""
    try:
        styles = _xml(archive, "xl/styles.xml")
    except KeyError:
        return {}
    codes = dict(_BUILT_IN_PERCENT_FORMATS)
    for own in styles.iterfind("{*}numFmts/{*}numFmt"):
        codes[own.get("numFmtId", "")] = own.get("formatCode", "")
    formats = {}
    for number, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
        if shows_a_unit(code := codes.get(style.get("numFmtId", "0"), "")):
            formats[str(number)] = code
    return formats


def _xlsx_cells(sheet: bytes) -> Iterator[tuple[Place, Element]]:
    """A row or a cell that does not state its place follows the one before it."""
    row = -1
    for _, element in ElementTree.iterparse(io.BytesIO(sheet)):
        if element.tag.rpartition("}")[2] != "row":
            continue
        row, column = int(element.get("r", row + 2)) - 1, -1
        for cell in element.iterfind("{*}c"):
            row, column = _place_of(cell.get("r", "")) or (row, column + 1)
            yield (row, column), cell
        element.clear()


def _place_of(reference: str) -> Place | None:
    """Returns (2, 1) for `B3`, and None for what is no reference."""
    parts = re.fullmatch(r"([A-Z]+)(\d+)", reference.upper())
    return None if parts is None else (int(parts[2]) - 1, _column_number(parts[1]) - 1)


def _column_number(letters: str) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number


def _xls_details(content: bytes, title: str, name: str) -> CellDetails:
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
        details.uncalculated = _xls_uncalculated(stream, sheet.number)
    except Exception:
        raise _unreadable(name) from None
    return details


def _xls_uncalculated(stream: bytes, sheet_number: int) -> list[Place]:
    """All of a sheet's formulas, if no engine calculated them and each gives zero or nothing."""
    sheet_offsets = []
    for kind, data in _xls_records(stream, 0):
        if kind == _ENGINE_RECORD:
            return []
        if kind == _SHEET_RECORD and data[5] == 0:  # The other types are charts and macros.
            sheet_offsets.append(int.from_bytes(data[:4], "little"))
    places = []
    for kind, data in _xls_records(stream, sheet_offsets[sheet_number]):
        if kind == _FORMULA_RECORD:
            row, column, _style, result = struct.unpack_from("<HHH8s", data)
            if result not in (_ZERO_RESULT, _EMPTY_RESULT):
                return []
            places.append((row, column))
    return places


def _xls_records(stream: bytes, offset: int) -> Iterator[tuple[int, bytes]]:
    """The kind and data of each record, from `offset` to the end of its section."""
    while True:
        kind, length = struct.unpack_from("<HH", stream, offset)
        if kind == _END_RECORD:
            return
        yield kind, stream[offset + 4 : offset + 4 + length]
        offset += 4 + length
