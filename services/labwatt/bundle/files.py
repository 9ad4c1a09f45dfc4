"""Reads and writes the store's files."""

import os
import uuid
from pathlib import Path
from typing import TypeVar

import orjson
from pydantic import ValidationError

from labwatt.errors import BundleError
from labwatt.record import Record, first_problem

R = TypeVar("R", bound=Record)


def damaged(path: Path, problem: str) -> BundleError:
    return BundleError(f"{path} {problem}: copy it again from a good store, or train again.")


def read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise damaged(path, f"cannot be read ({error.strerror})") from None


def parse(record_type: type[R], content: bytes, path: Path) -> R:
    try:
        return record_type.model_validate_json(content)
    except ValidationError as error:
        if any(problem["loc"] == ("format_version",) for problem in error.errors()):
            found = orjson.loads(content)["format_version"]
            raise BundleError(f"{path} has format version {found}: upgrade labwatt.") from None
        raise damaged(path, f"is damaged ({first_problem(error)})") from None


def write(path: Path, content: bytes) -> None:
    """Syncs the file, so that a power cut cannot leave a renamed but empty one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def replace(path: Path, record: Record) -> None:
    """Readers see the old record or the new one, never a part."""
    staged = staging_path(path.parent)
    write(staged, record.model_dump_json(indent=2).encode())
    staged.replace(path)


def staging_path(folder: Path) -> Path:
    """A name that the store ignores, on the same file system as its destination."""
    return folder / f".staging-{uuid.uuid4().hex}"
