"""Reads all the calls of one task from an audit log of any size, a line at a time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from labwatt.core.errors import InputError
from labwatt.gateway.audit.check import FileCheck, check_file, numbered_lines, start_of_chaining
from labwatt.gateway.audit.keys import find_keys
from labwatt.gateway.audit.notes import AuditedNote, note_in
from labwatt.gateway.audit.records import audit_files, purpose_of
from labwatt.gateway.audit.settings import FILE_PATTERN, FORMAT_VERSION


class Answerer(NamedTuple):
    """The model that answered a call, as the log names it."""

    version: str
    bundle_sha256: str
    model: str
    cutoff: float | None


class LoggedAnswer(NamedTuple):
    """What one specimen was told. It has either a label or a refusal's code."""

    id: str
    label: str
    refusal: str
    # This is NaN where there is no score.
    score: float


class LoggedCall(NamedTuple):
    """One sound line of the log."""

    epoch_seconds: float
    format_version: int
    purpose: str
    caller: str
    request_id: str
    answerer: Answerer
    answers: list[LoggedAnswer]


@dataclass
class FileRead:
    """What reading one file showed, apart from its calls."""

    check: FileCheck
    # The times of its first and last sound lines, of any task. Without one, it may be of any time.
    first_epoch_seconds: float = -math.inf
    last_epoch_seconds: float = math.inf
    # The numbers of the lines that were left out, as a crash leaves them or as changed afterwards.
    torn_lines: list[int] = field(default_factory=list)
    changed_lines: list[int] = field(default_factory=list)


class CallHistory:
    """The audit files in a folder and its subfolders, such as one for each replica."""

    def __init__(self, folder: Path, key_files: Sequence[Path] = ()) -> None:
        self._folder = folder
        self._key_files = key_files
        # `calls` adds each file here as it reads it.
        self.files: list[FileRead] = []

    def packed_files(self) -> list[Path]:
        """Returns the files that are not read because of a further suffix, such as `.gz`."""
        return sorted(self._folder.rglob(f"{FILE_PATTERN}.*"))

    def calls(self, task: str) -> Iterator[LoggedCall | AuditedNote]:
        """Yields the task's calls and notes, file by file. Raises `InputError` with no log."""
        folders = {path.parent for path in self._folder.rglob(FILE_PATTERN)}
        for folder in sorted(folders) or [self._folder]:
            paths = audit_files(folder)
            keys, chained_since = find_keys(folder, self._key_files), start_of_chaining(paths)
            for path in paths:
                self.files.append(FileRead(check_file(path, keys, chained_since)))
                yield from _calls_in(self.files[-1], task)


def _calls_in(file: FileRead, task: str) -> Iterator[LoggedCall | AuditedNote]:
    check, is_first = file.check, True
    # A running gateway may have added lines since the check, which nothing vouches for.
    for number, line in islice(numbered_lines(check.path), check.records):
        if number in check.faults:
            # Only a file's last line can lack its end.
            (file.changed_lines if line.endswith(b"\n") else file.torn_lines).append(number)
            continue
        try:
            entry = orjson.loads(line)
            if (found := entry["format_version"]) > FORMAT_VERSION:
                raise InputError(f"{check.path} has format version {found}: upgrade labwatt.")
            epoch_seconds = datetime.fromisoformat(entry["time"]).timestamp()
            call = None
            if entry["task"] == task:
                call = note_in(entry) or _call(entry, epoch_seconds)
        except (ValueError, KeyError, TypeError):
            file.torn_lines.append(number)
            continue
        if is_first:
            file.first_epoch_seconds, is_first = epoch_seconds, False
        file.last_epoch_seconds = epoch_seconds
        if call:
            yield call


def _call(entry: dict[str, Any], epoch_seconds: float) -> LoggedCall:
    answers = []
    for specimen in entry["specimens"]:
        score = specimen["score"]
        answers.append(
            LoggedAnswer(
                str(specimen["id"]),
                specimen["label"] or "",
                specimen.get("refusal") or "",
                math.nan if score is None else float(score),
            )
        )
    answerer = Answerer(entry["version"], entry["bundle_sha256"], entry["model"], entry["cutoff"])
    return LoggedCall(
        epoch_seconds,
        entry["format_version"],
        purpose_of(entry),
        entry["caller"],
        entry["request_id"],
        answerer,
        answers,
    )
