"""Writes results as the CSV that `labwatt predict` prints, a column at a time."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from labwatt.workflows.csv_text import NUMBER_FORMAT, csv_cell
from labwatt.workflows.results import ResultTable

# Most ids have only these characters, and then need no apostrophe, escape or quotation marks.
_PLAIN_IDS = re.compile(r"(?:[0-9A-Za-z][0-9A-Za-z _./:#-]*+,)*+")


def csv_header(names: Iterable[str]) -> str:
    """Returns the line that names the columns."""
    return ",".join(map(_text_cell, names))


def csv_lines(results: ResultTable) -> str:
    """Returns a line for each row, with no line break after the last. None is an empty cell."""
    columns = []
    for name, values in results.columns.items():
        columns.append(_cells(name, results.types[name], values))
    return "\n".join(map(",".join, zip(*columns, strict=True)))


def _cells(name: str, kind: type, values: list[Any]) -> Iterable[str]:
    if name == "id" and _are_plain(values):
        return values
    if kind is float and name != "joules":
        return ["" if value is None else NUMBER_FORMAT % value for value in values]
    # The other columns have few distinct values, and each is written only once.
    writers: dict[type, Callable[[Any], str]] = {
        str: _text_cell,
        bool: _yes_cell,
        float: _joules_cell,
    }
    write = writers[kind]
    if values and values[0] is values[-1] and values.count(values[0]) == len(values):
        return ["" if values[0] is None else write(values[0])] * len(values)
    cell_by_value = {value: "" if value is None else write(value) for value in set(values)}
    return map(cell_by_value.__getitem__, values)


def _are_plain(ids: list[str]) -> bool:
    joined = ",".join(ids) + ","
    return joined.count(",") == len(ids) and bool(_PLAIN_IDS.fullmatch(joined))


@lru_cache(maxsize=4096)
def _text_cell(text: Any) -> str:
    cell = csv_cell(text)
    if "," in cell or '"' in cell:
        return '"' + cell.replace('"', '""') + '"'
    return cell


def _yes_cell(is_so: Any) -> str:
    return "yes" if is_so else ""


def _joules_cell(joules: Any) -> str:
    # Energy is not known to more digits than this.
    return f"{joules:.4g}"
