"""Opens a file or a data frame of any kind as cells of text."""

import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

from labwatt.core.errors import InputError
from labwatt.files.excel.workbook import XLS_SIGNATURE, XLSX_SIGNATURE, workbook_sheets
from labwatt.files.formats.text import SAMPLE_BYTES, text_cells
from labwatt.files.grid import Cells, HeldCells
from labwatt.files.options import FileOptions
from labwatt.files.source import Frame, TableSource

_GZIP_SIGNATURE = b"\x1f\x8b"
# A heading may begin with PAR1, but not with the control character that follows it in Parquet.
_PARQUET_SIGNATURES = (b"PAR1\x15", b"PAR1\x19")


def open_cells(source: TableSource | bytes, name: str, options: FileOptions) -> dict[str, Cells]:
    """Returns the cells of each of a workbook's sheets by title, or of any other table under "".

    A file's kind is told from its content, since exports are often misnamed. Arrow is imported
    only for the kinds that need it.
    """
    decimal = options.decimal or "."
    if isinstance(source, Frame):
        from labwatt.files.formats.typed import frame_cells

        return {"": frame_cells(source.data, name, decimal)}

    open_file = partial(_open, _readable_again(source), name)
    with open_file() as file:
        sample = file.read(SAMPLE_BYTES)
    if sample.startswith(_PARQUET_SIGNATURES):
        from labwatt.files.formats.typed import parquet_cells

        return {"": parquet_cells(open_file, name, decimal)}
    if sample.startswith((XLSX_SIGNATURE, XLS_SIGNATURE)):
        with open_file() as file:
            sheets = workbook_sheets(file.read(), name, options)
        return {title: HeldCells(rows) for title, rows in sheets.items()}
    return {"": text_cells(open_file, sample, name, options)}


def _readable_again(source: Path | bytes) -> Path | bytes:
    """Returns the content of a pipe, which can be read only once, and any other source as it is."""
    if isinstance(source, bytes) or source.is_file():
        return source
    if not source.exists():
        raise InputError(f"There is no file {source}: check the path.")
    if source.is_dir():
        raise InputError(f"{source} is a folder: name a CSV, Excel or Parquet file.")
    return source.read_bytes()


@contextmanager
def _open(source: Path | bytes, name: str) -> Iterator[BinaryIO]:
    """Opens the content from its start, and decompresses it if it is gzipped."""
    try:
        with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
            is_compressed = file.read(len(_GZIP_SIGNATURE)) == _GZIP_SIGNATURE
            file.seek(0)
            yield cast(BinaryIO, gzip.GzipFile(fileobj=file)) if is_compressed else file
    except (gzip.BadGzipFile, zlib.error, EOFError):
        raise InputError(f"{name} is damaged or cut short: copy it again.") from None
    except PermissionError:
        raise InputError(f"{name} may not be read: check its permissions.") from None
