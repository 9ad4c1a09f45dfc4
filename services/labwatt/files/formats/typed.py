"""Reads data frames and Parquet files, whose cells have types, as a CSV file would show them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from labwatt.core.errors import InputError
from labwatt.files.grid import Grid, NumberedRow, Opener, TextColumn, codes_of, rows_per_grid


@dataclass(frozen=True)
class TypedCells:
    """A table's headings as line 1, and its rows as the lines below."""

    headings: list[str]
    # Returns the table's columns for one batch of rows after another, from the top.
    batches: Callable[[], Iterable[list[pa.Array]]]
    decimal: str

    def rows(self) -> Iterator[NumberedRow]:
        """Yields the rows that are not blank, from the top."""
        if any(self.headings):
            yield 1, self.headings
        for grid in self.grids(2, len(self.headings)):
            yield from grid.rows()

    def grids(self, first_line: int, width: int) -> Iterator[Grid]:
        """Yields the rows from `first_line` on that are not blank, column by column."""
        line = 2
        for arrays in self.batches():
            columns = [_text_column(array, self.decimal) for array in arrays]
            lines = np.arange(line, line + len(arrays[0]))
            line += len(lines)
            grid = Grid(lines, columns)
            yield grid.take((lines >= first_line) & ~grid.blank_rows())


def frame_cells(frame: Any, name: str, decimal: str = ".") -> TypedCells:
    """Returns the cells of a data frame. A pandas index that has a name is the first column."""
    try:
        table = _from_pandas(frame, decimal) if hasattr(frame, "iloc") else pa.table(frame)
    except (pa.ArrowException, ValueError):
        if hasattr(frame, "columns"):
            raise InputError(
                f"{name} has a column of a type that cannot be read: "
                "convert it to text or to 64-bit numbers."
            ) from None
        raise InputError(f"{name} is not a table: give a data frame with columns.") from None
    size = rows_per_grid(table.num_columns)

    def batches() -> Iterator[list[pa.Array]]:
        for start in range(0, table.num_rows, size):
            yield [column.combine_chunks() for column in table.slice(start, size).columns]

    return TypedCells([heading.strip() for heading in table.column_names], batches, decimal)


def parquet_cells(open_file: Opener, name: str, decimal: str) -> TypedCells:
    """Returns the cells of a Parquet file, which is read a batch of rows at a time."""
    from pyarrow.parquet import ParquetFile

    damaged = InputError(f"{name} is a damaged Parquet file: export it again.")
    try:
        with open_file() as file:
            schema = ParquetFile(file).schema_arrow
    except (pa.ArrowException, OSError):
        raise damaged from None
    # pandas stores its index in extra columns, or only describes it if it is a range of numbers.
    indexes = (schema.pandas_metadata or {}).get("index_columns", [])
    ranges = [each for each in indexes if isinstance(each, dict) and each["name"] is not None]
    ranges = [each for each in ranges if each["name"] not in schema.names]
    kept = [i for i, heading in enumerate(schema.names) if not heading.startswith("__index_level_")]
    kept.sort(key=lambda column: schema.names[column] not in indexes)

    def batches() -> Iterator[list[pa.Array]]:
        rows_read = 0
        try:
            with open_file() as file:
                parquet = ParquetFile(file, pre_buffer=False)
                for batch in parquet.iter_batches(rows_per_grid(len(kept)), use_threads=False):
                    rows = np.arange(rows_read, rows_read + batch.num_rows)
                    rows_read += batch.num_rows
                    numbered = [pa.array(each["start"] + each["step"] * rows) for each in ranges]
                    yield numbered + [batch.column(column) for column in kept]
        except (pa.ArrowException, OSError):
            raise damaged from None

    headings = [str(each["name"]) for each in ranges] + [schema.names[i].strip() for i in kept]
    return TypedCells(headings, batches, decimal)


def _from_pandas(frame: Any, decimal: str) -> pa.Table:
    """Converts each column alone, since Arrow refuses repeated headings and mixed types."""
    if frame.ndim != 2:
        raise ValueError("a single column")
    index = frame.index
    columns = [
        (label, index.get_level_values(level))
        for level, label in enumerate(index.names)
        if label is not None and label not in frame.columns
    ]
    columns += frame.items()
    headings, arrays = [], []
    for label, values in columns:
        levels = label if isinstance(label, tuple) else [label]
        headings.append(" ".join(_as_text(level, ".") for level in levels))
        arrays.append(_pandas_array(values, decimal))
    return pa.Table.from_arrays(arrays, headings)


def _pandas_array(values: Any, decimal: str) -> pa.Array:
    if values.dtype.kind in "biufM":
        return pa.array(
            np.asarray(values) if hasattr(values, "sparse") else values, from_pandas=True
        )
    # Arrow would give objects one type: beside 2.5, it would make True 1.0.
    cells = zip(values.array, values.isna(), strict=True)
    return pa.array([None if absent else _as_text(cell, decimal) for cell, absent in cells])


def _text_column(array: pa.Array, decimal: str) -> TextColumn:
    """Writes each distinct value as text once."""
    if pa.types.is_dictionary(array.type):
        if pa.types.is_string_view(array.type.value_type):
            array = pa.DictionaryArray.from_arrays(array.indices, array.dictionary.cast("string"))
        array = array.dictionary_decode()
    if pa.types.is_timestamp(array.type):
        array = array.cast(pa.timestamp("us", array.type.tz), safe=False)
    try:
        encoded = array.dictionary_encode(null_encoding="encode")
    except pa.ArrowNotImplementedError:
        return TextColumn.of([_as_text(value, decimal) for value in array.to_pylist()])
    values = encoded.dictionary.to_pylist()
    if pa.types.is_floating(array.type):
        # As a Python float, a float32 of 5.4 would be written 5.400000095367432.
        values = np.array(values, f"float{array.type.bit_width}")
    texts = [_as_text(value, decimal) for value in values]
    return TextColumn(texts, codes_of(encoded))


def _as_text(value: object, decimal: str) -> str:
    if isinstance(value, float | np.floating):
        # A whole number loses its ".0", since pandas makes floats of ids when one is missing.
        text = "" if np.isnan(value) else np.format_float_positional(value, trim="-")
        return text.replace(".", decimal)
    if isinstance(value, Decimal):
        return "" if value.is_nan() else f"{value:f}".replace(".", decimal)
    if isinstance(value, bytes):
        return value.decode(errors="replace").strip()
    return "" if value is None else str(value).strip()
