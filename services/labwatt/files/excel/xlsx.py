"""Reads the details of cells from the XML parts of an xlsx workbook.

openpyxl would do this, but it fails on the incomplete styles that some analysers write.
"""

import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from labwatt.core.errors import InputError
from labwatt.files.excel.cell_details import CellDetails, Place, unreadable_formats
from labwatt.files.excel.number_formats import shows_a_unit, unit_shown_by
from labwatt.lab.names import quoted

_BUILT_IN_PERCENT_FORMATS = {"9": "0%", "10": "0.00%"}
_FORMULA_TAG = re.compile(rb"<(?:\w+:)?f[ />]")
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\b[^<>]*?\br=["']([A-Z]+)(\d+)["'][^<>]*(?<!/)>(?!</)""")
# A sheet is too sparse if it spans more places than this, and this many for each filled cell.
_MOST_PLACES, _MOST_PLACES_PER_CELL = 2_000_000, 100


def xlsx_details(content: bytes, title: str, name: str) -> CellDetails:
    """Returns the details of the sheet with this title. `name` is the file's, for messages."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return _details(archive, title, name)
    except (KeyError, ValueError, ParseError, zipfile.BadZipFile, zlib.error):
        raise unreadable_formats(name) from None


def _details(archive: zipfile.ZipFile, title: str, name: str) -> CellDetails:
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
    for place, cell in _cells(sheet):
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
    """Refuses a far stray cell, since calamine would hold every place up to it in memory."""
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
    """Returns a part of the workbook, whatever the letter case and slashes of its name."""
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
    """Returns the number formats that show a unit, by the number of their style."""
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


def _cells(sheet: bytes) -> Iterator[tuple[Place, Element]]:
    """Yields each cell with its place. One that states no place follows the one before it."""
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
