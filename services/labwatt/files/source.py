"""Where a table comes from: a file, or a data frame in memory."""

import hashlib
import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

from labwatt.core.errors import InputError
from labwatt.core.paths import expand_home


class ArrowStream(Protocol):
    """A table that offers the Arrow stream interface, as pandas, polars and pyarrow tables do."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        """Returns the table's rows as a stream that any Arrow library can read."""


@dataclass(frozen=True, eq=False)
class Frame:
    """A data frame. As with a path, `str(frame)` and `frame.name` name it in messages."""

    data: ArrowStream
    name: str = "the data frame"

    def __str__(self) -> str:
        return self.name


TableSource = Path | Frame
# What a caller of the Python API may give as a table.
TableLike = str | PathLike[str] | ArrowStream | Frame


def as_source(table: TableLike, name: str = "the data frame") -> TableSource:
    """Returns a path as a `Path`, and a data frame as a `Frame` that messages call `name`."""
    if isinstance(table, Frame):
        return table
    if isinstance(table, str | PathLike):
        return expand_home(table)
    if type(table).__name__ == "LazyFrame":
        raise InputError("A LazyFrame has no rows yet: give the frame that its collect() returns.")
    if not hasattr(table, "__arrow_c_stream__"):
        raise InputError(
            f"A {type(table).__name__} is not a table: give a path, or a pandas or polars frame."
        )
    if not hasattr(table, "__len__"):
        # A stream may be readable only once, and training reads its table several times.
        import pyarrow

        return Frame(pyarrow.table(table), name)
    return Frame(table, name)


def checksum_of(source: TableSource) -> str:
    """Returns the SHA-256 of a file's bytes, or of a data frame's cells as text."""
    if isinstance(source, Path):
        with source.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    from labwatt.files.formats.typed import frame_cells

    digest = hashlib.sha256()
    for _, cells in frame_cells(source.data, source.name).rows():
        digest.update(json.dumps(cells).encode())
    return digest.hexdigest()
