"""Gives each row of a workbook its own cells.

A workbook stores a merged cell's value in its top left corner only. An id, a date or a ward holds
for every row that the cell covers. So does anything else, if those rows are one patient's. A result
that covers several patients or several fields cannot be assigned, and is marked as unreadable.
"""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from labwatt.core.dates import is_date
from labwatt.files.header import header_position
from labwatt.files.identifiers import Identifies, identified_by, measures_something, named_by
from labwatt.files.options import FileOptions
from labwatt.lab.names import fold, split_unit
from labwatt.lab.words import DASHES, NO_RESULT

TextTable = list[list[str]]
# The first and last cell of a merged range, each as a row and a column counted from 0.
Corners = tuple[tuple[int, int], tuple[int, int]]

_A_PATIENT = (Identifies.PATIENT, Identifies.PROBABLY_PATIENT, Identifies.VISIT)
_ONE_PATIENTS_ID = re.compile(
    r"id|accession|stay|(?:specimen|sample|accession|lab) ?(?:id|no\.?|nr|number)"
)
# Headings of what many patients can share, and which is not a result.
_SETTING = re.compile(
    r"date|day|time|ward|site|hospital|clinic|cent(?:er|re)|department|location|batch|run|plate"
    r"|family|household|field|parameter|variable|analyte|units?"
)


@dataclass(frozen=True)
class _Merge:
    """A merged cell that holds some text."""

    text: str
    # These are only the rows that have content of their own.
    rows: list[int]
    columns: range

    def write(self, table: TextTable, text: str, columns: Iterable[int]) -> None:
        """Puts `text` in these columns of each row that the cell covers."""
        for column in columns:
            for row in self.rows:
                table[row][column] = text

    @property
    def unreadable(self) -> str:
        """Like Excel's own errors, this is no value, so a specimen that needs it is refused."""
        return f"#MERGED on line {self.rows[0] + 1} (give each cell its own value)"


def unmerge(table: TextTable, ranges: Iterable[Corners], options: FileOptions) -> None:
    """Writes each merged cell into the rows that it covers. The rows must be equally long."""
    merges = _merges_with_text(table, ranges)
    if not merges:
        return
    for merge in merges:
        merge.write(table, "", merge.columns)
        merge.write(table, merge.text, merge.columns[:1])
    header_row = _settle_header(table, merges)
    header, body = table[header_row], table[header_row + 1 :]
    shared, owners = _columns_of_ids(header, body, options)

    # This is decided before anything is marked, since a mark would pass for an id that rows share.
    unassignable = []
    for merge in merges:
        if merge.rows[0] <= header_row or fold(merge.text) in NO_RESULT | DASHES:
            continue
        first = merge.columns[0]
        fields = [column for column in merge.columns if header[column]]
        is_banner = len(merge.rows) == 1 and sum(map(bool, table[merge.rows[0]])) == 1
        if first in shared or is_date(merge.text) or is_banner:
            continue
        is_one_patient = len(merge.rows) == 1 or any(
            _same_id(table, merge.rows, column) for column in owners
        )
        if len(fields) > 1 or not is_one_patient:
            unassignable.append((merge, fields))
    for merge, fields in unassignable:
        merge.write(table, merge.unreadable, fields)


def _merges_with_text(table: TextTable, ranges: Iterable[Corners]) -> list[_Merge]:
    merges = []
    for (top, left), (bottom, right) in ranges:
        if top < len(table) and left < len(table[top]) and table[top][left]:
            rows = [row for row in range(top, min(bottom + 1, len(table))) if any(table[row])]
            columns = range(left, min(right + 1, len(table[top])))
            merges.append(_Merge(table[top][left], rows, columns))
    return merges


def _settle_header(table: TextTable, merges: list[_Merge]) -> int:
    """Finds the header's row, and leaves each merged heading in that row alone."""
    filled_rows = [row for row, cells in enumerate(table) if any(cells)]
    header_row = filled_rows[header_position([table[row] for row in filled_rows])]

    # In a header of two levels, each heading of the upper either names a group or reaches down.
    upper = [merge for merge in merges if header_row in merge.rows]
    groups = [merge for merge in upper if merge.rows[-1] == header_row and len(merge.columns) > 1]
    tall = [merge for merge in upper if merge.rows[-1] > header_row]
    if groups and tall and len(groups) + len(tall) == sum(map(bool, table[header_row])):
        table[header_row] = [""] * len(table[header_row])
        header_row = min(merge.rows[-1] for merge in tall)

    for merge in merges:
        if header_row in merge.rows:
            merge.write(table, "", merge.columns)
            table[header_row][merge.columns[0]] = merge.text
    return header_row


def _columns_of_ids(
    header: list[str], body: TextTable, options: FileOptions
) -> tuple[set[int], set[int]]:
    """Returns the columns that hold no results, and those of them that tell whose a row is."""
    id_name, *long_names = (fold(name) for name in (options.long or "").split(","))
    code_and_unit = long_names[0::2]
    shared, owners = set(), set()
    for column, heading in enumerate(header):
        if not heading:
            continue
        identifies = _identified_by(heading, [cells[column] for cells in body if cells[column]])
        key = fold(split_unit(heading)[0])
        if (
            identifies in _A_PATIENT
            or key in (id_name, fold(options.id or ""))
            or _ONE_PATIENTS_ID.fullmatch(key)
        ):
            owners.add(column)
        elif identifies or key in code_and_unit or _SETTING.fullmatch(key):
            shared.add(column)
    return shared | owners, owners


def _identified_by(heading: str, texts: list[str]) -> Identifies | None:
    """A day's file may have too few rows for its values to look like ids, so a heading will do."""
    identifies = identified_by(heading, Counter(texts))
    if identifies is None and not measures_something(heading):
        identifies = named_by(heading)
    # "Organism ID" is a result.
    if identifies == Identifies.UNKNOWN and not all(re.search(r"\d", text) for text in texts):
        return None
    return identifies


def _same_id(table: TextTable, rows: list[int], column: int) -> bool:
    ids = {table[row][column] for row in rows}
    return len(ids) == 1 and fold(ids.pop()) not in NO_RESULT | DASHES
