"""Writes tables of results as the CSV that `labwatt predict` prints, a column at a time."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from labwatt.workflows.csv_text import NUMBER_FORMAT, csv_cell

# Most ids match this, and such text needs no apostrophe, escape or quotation marks.
_PLAIN_ID = r"^[0-9A-Za-z][0-9A-Za-z _./:#-]*$"
# Energy is not known to more digits than this.
_FORMAT_BY_COLUMN = {"joules": "%.4g"}


def csv_header(names: Iterable[str]) -> str:
    """Returns the line that names the columns."""
    return ",".join(map(_quoted_cell, names))


def csv_lines(results: pa.RecordBatch) -> str:
    """Returns a line for each row. A null is an empty cell."""
    columns = [_cells(name, results[name]).fill_null("") for name in results.column_names]
    lines = pc.binary_join_element_wise(*columns, ",")
    return "\n".join(lines.to_pylist())


def _cells(name: str, column: pa.Array) -> pa.Array:
    if column.type == pa.bool_():
        return pc.if_else(column, "yes", "")
    if name == "id" and pc.all(pc.match_substring_regex(column, _PLAIN_ID), min_count=0).as_py():
        return column
    is_text = column.type == pa.string()
    write = _quoted_cell if is_text else _FORMAT_BY_COLUMN.get(name, NUMBER_FORMAT).__mod__
    # Each distinct value is written once, however many rows have it.
    encoded = column.dictionary_encode()
    cells = list(map(write, encoded.dictionary.to_pylist()))
    return pa.array(cells, pa.string()).take(encoded.indices)


def _quoted_cell(text: str) -> str:
    cell = csv_cell(text)
    if "," in cell or '"' in cell:
        return '"' + cell.replace('"', '""') + '"'
    return cell
