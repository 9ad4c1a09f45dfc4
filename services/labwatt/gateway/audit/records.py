"""Reads the audit log back."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import orjson
from pydantic import AwareDatetime, ValidationError

from labwatt.core.errors import InputError
from labwatt.core.record import Record
from labwatt.gateway.audit.check import check_file, numbered_lines, start_of_chaining
from labwatt.gateway.audit.keys import Keyring
from labwatt.gateway.audit.notes import AuditedNote, note_in
from labwatt.gateway.audit.settings import FILE_PATTERN, FORMAT_VERSION
from labwatt.gateway.purpose import PURPOSE_BY_REQUEST_ID, Purpose

_KEYS_OF_THE_LINE = ("format_version", "specimens", "chain", "seal")


class AuditedAnswer(Record):
    """What the log holds about one specimen of one call."""

    time: AwareDatetime
    caller: str
    request_id: str
    task: str
    version: str
    purpose: Purpose
    bundle_sha256: str
    model: str
    route: str
    cutoff: float | None
    # The energy is that of the whole call.
    joules: float
    energy_source: str
    key_id: str
    position: int
    id: str
    label: str | None
    score: float | None
    digest: str
    refusal: str | None = None
    # Format 1 did not record these.
    missing_fields: tuple[str, ...] = ()
    extreme_fields: tuple[str, ...] = ()
    dropped_fields: tuple[str, ...] = ()
    # Whether the record is in a file with a chain, and if so, how its line breaks that chain.
    chained: bool
    tampering: str | None


class FoundNote(NamedTuple):
    """A caller's note in the log, and how its line breaks the chain, if it does."""

    note: AuditedNote
    key_id: str
    tampering: str | None


def audit_files(folder: Path) -> list[Path]:
    """Lists the files of the audit log, oldest first. Raises `InputError` if there is none."""
    paths = sorted(folder.glob(FILE_PATTERN))
    if not paths:
        raise InputError(f"{folder} holds no audit log: name the gateway's --audit-dir.")
    return paths


def find_answers(
    folder: Path,
    wanted_id: str,
    keys: Keyring,
    on_damage: Callable[[Path, int], None],
    on_note: Callable[[FoundNote], None] = lambda _: None,
) -> list[AuditedAnswer]:
    """Returns the answers that have this specimen id or request id, oldest first.

    Callers' notes that have the id are passed to `on_note`, oldest first.
    """
    notes: dict[object, FoundNote] = {}
    answers: list[AuditedAnswer] = []
    needle = orjson.dumps(wanted_id)
    paths = audit_files(folder)
    chained_since = start_of_chaining(paths)
    for path in paths:
        lines = [(number, line) for number, line in numbered_lines(path) if needle in line]
        if not lines:
            continue
        check = check_file(path, keys, chained_since)
        for number, line in lines:
            fault = check.faults.get(number)
            tampering = f"Line {number} of {path} {fault}." if fault else None
            try:
                entry = _parsed(line, path)
                if (note := note_in(entry)) is None:
                    for fields in _specimens_in(entry, wanted_id):
                        fields |= {"chained": check.is_chained, "tampering": tampering}
                        answers.append(AuditedAnswer.model_validate(fields))
                elif wanted_id in (note.id, note.request_id):
                    # A note that was sent twice is listed once.
                    identity = note.caller, note.note_id, tampering
                    notes.setdefault(identity, FoundNote(note, entry["key_id"], tampering))
            except (orjson.JSONDecodeError, ValidationError, KeyError, TypeError):
                on_damage(path, number)
    for found in sorted(notes.values(), key=lambda found: found.note.acted):
        on_note(found)
    return sorted(answers, key=lambda answer: answer.time)


def purpose_of(call: Mapping[str, Any]) -> str:
    """Returns the purpose of a parsed line of any format, which equals a member of `Purpose`."""
    return call.get("purpose") or PURPOSE_BY_REQUEST_ID.get(call["request_id"], Purpose.CARE)


def _parsed(line: bytes, path: Path) -> dict[str, Any]:
    entry: dict[str, Any] = orjson.loads(line)
    if (found := entry["format_version"]) > FORMAT_VERSION:
        raise InputError(f"{path} has format version {found}: upgrade labwatt.")
    return entry


def _specimens_in(call: dict[str, Any], wanted_id: str) -> Iterator[dict[str, object]]:
    shared = {name: value for name, value in call.items() if name not in _KEYS_OF_THE_LINE}
    shared["purpose"] = purpose_of(call)
    for position, specimen in enumerate(call["specimens"]):
        if wanted_id in (specimen["id"], call["request_id"]):
            yield shared | {"position": position} | specimen
