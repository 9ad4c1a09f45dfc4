"""Finds the lines of an audit file that were changed, added or removed after they were written."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import orjson

from labwatt.gateway.audit.chain import START, Link
from labwatt.gateway.audit.keys import Keyring
from labwatt.gateway.audit.settings import CHAINED_SUFFIX

# How long a running gateway is given to finish the line that it is writing.
_WRITING_SECONDS = 0.2
# Only format 2 has these. Quotation marks within a caller's text are escaped, and cannot match.
_OF_FORMAT_2 = re.compile(
    rb'"format_version"\s*:\s*(?![\s1])'
    rb'|"(?:purpose|chain|seal|(?:missing|extreme|dropped)_fields)"\s*:'
)


@dataclass
class FileCheck:
    """What checking one file showed."""

    path: Path
    # This is False for a file of format 1, in which no change can be found.
    is_chained: bool
    records: int = 0
    # Kept elsewhere, this later shows whether the file has lost its end.
    last_digest: str | None = None
    # What is wrong with each faulty line, by its number.
    faults: dict[int, str] = field(default_factory=dict)
    # The ids of keys that were not given, without which seals cannot be checked.
    missing_keys: set[str] = field(default_factory=set)


def start_of_chaining(paths: Iterable[Path]) -> datetime | None:
    """Returns the time of the earliest record in those of the files that are chained."""
    chained = (path for path in paths if path.name.endswith(CHAINED_SUFFIX))
    return min(filter(None, map(_first_time, chained)), default=None)


def check_file(path: Path, keys: Keyring, chained_since: datetime | None) -> FileCheck:
    """Follows the file's chain, and checks the seal of each line whose key is in `keys`.

    A file with no chain passes only as one of format 1 that was begun before `chained_since`.
    """
    check = FileCheck(path, is_chained=path.name.endswith(CHAINED_SUFFIX))
    previous: bytes | None = START
    for number, line in numbered_lines(path):
        check.records += 1
        link = Link.of(line)
        if link is None:
            previous = None
            check.is_chained = check.is_chained or bool(_OF_FORMAT_2.search(line))
            check.faults[number] = (
                "was changed or added" if line.endswith(b"\n") else "is cut short or changed"
            )
            continue
        check.is_chained = True
        # After a line with no digest there is nothing to follow, and that line is already a fault.
        if previous is not None and not link.follows(previous):
            check.faults[number] = "was changed, or a line before it was removed"
        elif not _is_sealed(line, link, keys, check.missing_keys):
            check.faults[number] = "was rewritten without the audit key"
        previous, check.last_digest = link.chain, link.chain.decode()
    if not check.is_chained:
        begun = _first_time(path)
        is_late = chained_since and begun and begun > chained_since
        late = (
            "has no chain, though its file was begun after the log became chained: if a gateway "
            "of release 0.1.0 was still running then, move the file to a folder of its own"
        )
        check.faults = dict.fromkeys(check.faults, late) if is_late else {}
    return check


def numbered_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Yields each line that is not blank, with its number."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                time.sleep(_WRITING_SECONDS)
                line += file.readline()
            if line != b"\n":
                yield number, line


def _first_time(path: Path) -> datetime | None:
    for _, line in numbered_lines(path):
        with suppress(ValueError, KeyError, TypeError):
            return datetime.fromisoformat(orjson.loads(line)["time"]).astimezone()
    return None


def _is_sealed(line: bytes, link: Link, keys: Keyring, missing_keys: set[str]) -> bool:
    try:
        key_id = str(orjson.loads(line)["key_id"])
    except (orjson.JSONDecodeError, KeyError):
        return False
    if key_id not in keys:
        missing_keys.add(key_id)
        return True
    return keys[key_id].seal(link.chain) == link.seal
