"""The tables in a file, a folder or an archive."""

import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePath, PurePosixPath
from typing import IO

from labwatt.core.errors import InputError
from labwatt.files.options import FileOptions
from labwatt.files.sheet import Sheet, open_sheet

MAX_MEMBER_BYTES = 256 << 20
_TABLE_SUFFIXES = {".txt", ".csv", ".tsv", ".psv", ".xlsx", ".xlsm", ".xls"}
_TAR_SUFFIXES = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
_COMPANIONS = ("readme", "license", "licence", "sha256sums", "md5sums")


def open_sheets(path: Path, options: FileOptions) -> Iterator[tuple[str, Sheet]]:
    """Each table, with its file's name less the suffix. Nothing is unpacked to disk."""
    if path.is_dir():
        outcomes = options.outcomes.resolve() if isinstance(options.outcomes, Path) else None
        for file in sorted(path.rglob("*")):
            if file.is_file() and _is_table(file.relative_to(path)) and file.resolve() != outcomes:
                yield file.stem, open_sheet(file, options)
    elif path.name.lower().endswith((".zip", *_TAR_SUFFIXES)):
        for name, content in _members(path):
            yield PurePosixPath(name).stem, open_sheet(content, options, name=f"{name} in {path}")
    else:
        yield path.stem, open_sheet(path, options)


def _is_table(name: PurePath) -> bool:
    hidden = any(part.startswith((".", "~$")) and part != ".." for part in name.parts)
    companion = name.stem.lower() in _COMPANIONS
    return name.suffix.lower() in _TABLE_SUFFIXES and not hidden and not companion


def _members(path: Path) -> Iterator[tuple[str, bytes]]:
    files = _zip_files(path) if path.suffix.lower() == ".zip" else _tar_files(path)
    try:
        for name, file in files:
            if len(content := file.read(MAX_MEMBER_BYTES + 1)) > MAX_MEMBER_BYTES:
                raise InputError(
                    f"{name} in {path} is over {MAX_MEMBER_BYTES >> 20} MiB: unpack the archive."
                )
            yield name, content
    # zipfile raises RuntimeError for a password, or for a compression that it does not know.
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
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
            wanted = member.isfile() and _is_table(PurePosixPath(member.name))
            if wanted and (file := archive.extractfile(member)):
                yield member.name, file
