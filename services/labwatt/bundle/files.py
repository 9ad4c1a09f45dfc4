"""Reads and writes the store's files."""

import fcntl
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import orjson
from pydantic import ValidationError

from labwatt.core.errors import BundleError
from labwatt.core.record import Record, first_problem

R = TypeVar("R", bound=Record)


class LaterFormatError(BundleError):
    """A file that a later release wrote. It is not damaged, so it must not be replaced."""


def damaged(path: Path, problem: str) -> BundleError:
    """Returns the error for a file of the store that cannot be used."""
    return BundleError(f"{path} {problem}: copy it again from a good store, or train again.")


def read(path: Path) -> bytes:
    """Returns a file's bytes, or raises `BundleError`."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise damaged(path, f"cannot be read ({error.strerror})") from None


def parse(record_type: type[R], content: bytes, path: Path) -> R:
    """Validates the JSON that was read from `path`, or raises `BundleError`."""
    try:
        return record_type.model_validate_json(content)
    except ValidationError as error:
        if any(problem["loc"] == ("format_version",) for problem in error.errors()):
            found = orjson.loads(content)["format_version"]
            if isinstance(found, int):
                message = f"{path} has format version {found}: upgrade labwatt."
                raise LaterFormatError(message) from None
        raise damaged(path, f"is damaged ({first_problem(error)})") from None


def write(path: Path, content: bytes) -> None:
    """Writes and syncs a file, so that a power cut cannot leave a renamed but empty one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def replace(path: Path, record: Record) -> None:
    """Replaces a file by one rename, so that readers see the old record or the new, whole."""
    staged = staging_path(path.parent)
    write(staged, record.model_dump_json(indent=2).encode())
    staged.replace(path)


@contextmanager
def locked(path: Path, mode: int = 0o666) -> Iterator[None]:
    """Waits for an exclusive lock on the file, which is released even if the process dies."""
    try:
        # NFS grants an exclusive lock only on a file that is open for writing.
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, mode)
    except PermissionError:
        if not path.exists():
            raise
        descriptor = os.open(path, os.O_RDONLY)  # Another user created it.
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def staging_path(folder: Path) -> Path:
    """Returns a path that the store ignores, on the same file system as its destination."""
    return folder / f".staging-{uuid.uuid4().hex}"
