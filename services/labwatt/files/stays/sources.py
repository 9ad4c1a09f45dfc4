"""Finds the tables of stays in a file, a data frame, a folder or an archive."""

import gzip
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from lzma import LZMAError
from pathlib import Path, PurePath, PurePosixPath
from typing import IO

from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.files.sheet import Sheet, open_sheet
from labwatt.files.source import Frame, TableSource
from labwatt.files.stays.layout import TIME_HEADINGS

MAX_MEMBER_BYTES = 256 << 20
# Files up to this size are read whole, so that those of one form can be joined.
SHORT_FILE_BYTES = 256 << 10
_TABLE_SUFFIXES = {".txt", ".csv", ".tsv", ".psv", ".xlsx", ".xlsm", ".xls", ".parquet"}
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
# Published data sets keep these text files beside their stays.
_COMPANIONS = ("readme", "license", "licence", "sha256sums", "md5sums")
# zipfile raises RuntimeError for a password, or for a compression that it does not know.
_ARCHIVE_ERRORS = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, LZMAError),
    *(gzip.BadGzipFile, EOFError, RuntimeError),
)


@dataclass(frozen=True)
class StayTable:
    """One table of stays, which has not been opened yet."""

    # The file's name less its suffix, which is the id of a stay that gives no other.
    stem: str
    # What messages call the table.
    name: str
    content: TableSource | bytes

    def open(self, options: FileOptions) -> Sheet:
        """Returns the table. Of a workbook's sheets, it is the one with a column of times."""
        return open_sheet(self.content, options, name=self.name, wanted=TIME_HEADINGS)


def find_tables(source: TableSource, options: FileOptions) -> Iterator[StayTable]:
    """Yields each table of a source in turn. Nothing is unpacked to disk."""
    if isinstance(source, Frame):
        yield StayTable(source.name, source.name, source)
    elif source.is_dir():
        outcomes = options.outcomes.resolve() if isinstance(options.outcomes, Path) else None
        for file in sorted(source.rglob("*")):
            is_table = file.is_file() and _is_table(file.relative_to(source))
            if is_table and (outcomes is None or file.resolve() != outcomes):
                yield StayTable(_without_gz(file).stem, str(file), _content_if_short(file))
    elif source.is_file() and source.name.lower().endswith(_ARCHIVE_SUFFIXES):
        for name, content in _members(source):
            yield StayTable(_without_gz(PurePosixPath(name)).stem, f"{name} in {source}", content)
    else:
        yield StayTable(_without_gz(source).stem, str(source), source)


def _content_if_short(file: Path) -> Path | bytes:
    # Opening the path later says what is wrong with a file that cannot be read.
    with suppress(OSError):
        if file.stat().st_size <= SHORT_FILE_BYTES:
            return file.read_bytes()
    return file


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
