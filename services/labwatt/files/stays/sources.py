"""Finds the tables of stays in a file, a data frame, a folder or an archive."""

import gzip
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from lzma import LZMAError
from pathlib import Path, PurePath, PurePosixPath
from typing import IO

from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.files.sheet import Sheet, open_sheet
from labwatt.files.source import Frame, TableSource
from labwatt.files.stays.layout import TIME_HEADINGS

MAX_MEMBER_BYTES = 256 << 20
_TABLE_SUFFIXES = {".txt", ".csv", ".tsv", ".psv", ".xlsx", ".xlsm", ".xls", ".parquet"}
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
# Published data sets keep these text files beside their stays.
_COMPANIONS = ("readme", "license", "licence", "sha256sums", "md5sums")
# zipfile raises RuntimeError for a password, or for a compression that it does not know.
_ARCHIVE_ERRORS = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, LZMAError),
    *(gzip.BadGzipFile, EOFError, RuntimeError),
)


def open_sheets(source: TableSource, options: FileOptions) -> Iterator[tuple[str, Sheet]]:
    """Yields each table with its file's name, less the suffix. Nothing is unpacked to disk."""
    # Of a workbook's sheets, the one with a column of times holds the stays.
    open_table = partial(open_sheet, options=options, wanted=TIME_HEADINGS)
    if isinstance(source, Frame):
        yield source.name, open_table(source)
    elif source.is_dir():
        outcomes = options.outcomes.resolve() if isinstance(options.outcomes, Path) else None
        for file in sorted(source.rglob("*")):
            is_table = file.is_file() and _is_table(file.relative_to(source))
            if is_table and file.resolve() != outcomes:
                yield _without_gz(file).stem, open_table(file)
    elif source.is_file() and source.name.lower().endswith(_ARCHIVE_SUFFIXES):
        for name, content in _members(source):
            sheet = open_table(content, name=f"{name} in {source}")
            yield _without_gz(PurePosixPath(name)).stem, sheet
    else:
        yield _without_gz(source).stem, open_table(source)


def _without_gz(name: PurePath) -> PurePath:
    return name.with_suffix("") if name.suffix.lower() == ".gz" else name


def _is_table(name: PurePath) -> bool:
    name = _without_gz(name)
    is_hidden = any(part.startswith((".", "~$")) and part != ".." for part in name.parts)
    is_companion = name.stem.lower() in _COMPANIONS
    return name.suffix.lower() in _TABLE_SUFFIXES and not is_hidden and not is_companion


def _members(path: Path) -> Iterator[tuple[str, bytes]]:
    files = _zip_files(path) if path.suffix.lower() == ".zip" else _tar_files(path)
    try:
        for name, file in files:
            content = file.read(MAX_MEMBER_BYTES + 1)
            if len(content) > MAX_MEMBER_BYTES:
                raise InputError(
                    f"{name} in {path} is over {MAX_MEMBER_BYTES >> 20} MiB: unpack the archive."
                )
            yield name, content
    except _ARCHIVE_ERRORS:
        raise InputError(
            f"{path} is damaged, locked or not an archive: copy it again, or unpack it."
        ) from None


def _zip_files(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if _is_table(PurePosixPath(name)):
                with archive.open(name) as file:
                    yield name, file


def _tar_files(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    with tarfile.open(path) as archive:
        for member in archive:
            is_table = member.isfile() and _is_table(PurePosixPath(member.name))
            if is_table and (file := archive.extractfile(member)):
                yield member.name, file
