"""Rearranges a row per result, as an LIS exports it, into a row per specimen."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from labwatt.core.errors import InputError
from labwatt.files.grid import NumberedRow, grids_of
from labwatt.files.sheet import Sheet
from labwatt.files.unit_cells import with_unit
from labwatt.lab.names import fold, listed, quoted
from labwatt.lab.words import NO_RESULT


@dataclass(slots=True)
class _Specimen:
    line: int
    # What the other columns say, such as the age, by column of the long file.
    details: dict[int, str] = field(default_factory=dict)
    # The text of each result, by its test's code.
    results: dict[str, str] = field(default_factory=dict)


def widen(sheet: Sheet, long_columns: str, names_by_key: Mapping[str, str]) -> Sheet:
    """Returns the sheet with a row for each specimen and a column for each test.

    The id comes first, then each other column that is the same throughout a specimen, then the
    codes. Codes that `names_by_key` gives one name share a column. A number is followed by its
    unit.
    """
    named = [sheet.column(name) for name in long_columns.split(",") if name.strip()]
    id_column, code_column, value_column = named[:3]
    # A column of units counts even if it was not named, or its units would be mixed in silence.
    unit_columns = [*named[3:], *sheet.unit_columns(), sheet.find("unit"), sheet.find("units")]
    unit_column = next((column for column in unit_columns if column is not None), None)
    details = [i for i, name in enumerate(sheet.header) if name and i not in (*named, unit_column)]
    varying: set[int] = set()
    names = dict(names_by_key)
    specimens: dict[str, _Specimen] = {}
    first_lines: dict[tuple[str, str], int] = {}
    for line, cells in sheet.rows():
        specimen_id, code, text = cells[id_column], cells[code_column], cells[value_column]
        if not specimen_id or not code:
            lacking = quoted(sheet.header[code_column if specimen_id else id_column])
            raise InputError(f"{sheet.name}, line {line} has no {lacking}: fill it in.")
        if specimen_id not in specimens:
            specimens[specimen_id] = _Specimen(line)
        specimen = specimens[specimen_id]
        for column in details:
            detail = cells[column]
            if detail and specimen.details.setdefault(column, detail) != detail:
                varying.add(column)
        if unit_column is not None:
            text = with_unit(text, cells[unit_column])
        code = names.setdefault(fold(code), code)
        _record(specimen.results, code, sys.intern(text), f"{sheet.name}, line {line}")
        first_lines.setdefault((code, text), line)

    details = [column for column in details if column not in varying]
    codes = list(dict.fromkeys(code for code, _ in first_lines))
    header = [sheet.header[column] for column in (id_column, *details)] + codes
    columns = {code: column for column, code in enumerate(codes, 1 + len(details))}

    def rows() -> Iterator[NumberedRow]:
        for specimen_id, specimen in specimens.items():
            shared = [specimen.details.get(column, "") for column in details]
            results = [specimen.results.get(code, "") for code in codes]
            yield specimen.line, [specimen_id, *shared, *results]

    lines = {(columns[code], text): line for (code, text), line in first_lines.items()}
    notices = list(sheet.notices)
    if varying:
        left_out = listed(sheet.header[column] for column in sorted(varying))
        notices.append(f"Left out, as differing within a specimen: {left_out}.")
    return Sheet(
        sheet.name, header, sheet.decimal, lambda: grids_of(rows(), len(header)), lines, notices
    )


def _record(results: dict[str, str], code: str, text: str, place: str) -> None:
    """Stores a result. It replaces a reason for having none, but never another result."""
    earlier = results.setdefault(code, text)
    if earlier == text or fold(text) in NO_RESULT:
        return
    if fold(earlier) not in NO_RESULT:
        raise InputError(
            f"{place} gives {quoted(code)} as {quoted(text)}, but the same specimen already has "
            f"{quoted(earlier)}: keep only the final result."
        )
    results[code] = text
