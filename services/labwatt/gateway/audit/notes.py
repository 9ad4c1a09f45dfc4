"""A caller's notes in the audit log: its own refusals, and what became of its answers.

A gateway keeps no record of whom it answered, so it cannot check whose answer a note names. It
writes down who sent the note, and readers apply it only to that caller's answers.
"""

import secrets
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson
from pydantic import AwareDatetime

from labwatt.core.errors import InputError
from labwatt.core.note_kinds import MAX_NOTE_CHARACTERS, NoteKind
from labwatt.core.record import Record
from labwatt.gateway.audit.digest import DigestKey
from labwatt.gateway.audit.settings import FORMAT_VERSION
from labwatt_client.stubs import diagnostics_pb2 as pb

MAX_NOTES_PER_CALL = 1000
_KINDS = {pb.NoteKind.Value(f"NOTE_KIND_{kind.name}"): kind for kind in NoteKind}
# A note does not reach further back than this by time alone, as ids are used again in later years.
_REACH = timedelta(days=90)


class AuditedNote(Record):
    """One note, with the names that diagnostics.proto gives its parts."""

    note: NoteKind
    note_id: str
    caller: str
    task: str
    id: str
    request_id: str
    answered_before: AwareDatetime | None
    cause: str
    operator: str
    comment: str
    # The caller acted at this time. The line's own `time` is when the gateway heard of it.
    acted: AwareDatetime

    def is_about(self, caller: str, is_named: bool, epoch_seconds: float) -> bool:
        """Returns whether the note bears on an answer for its specimen.

        `is_named` says whether the answer has the note's request id.
        """
        if caller != self.caller:
            return False
        if is_named or self.answered_before is None:
            return is_named
        return (
            (self.acted - _REACH).timestamp() <= epoch_seconds <= self.answered_before.timestamp()
        )


def checked_notes(request: pb.RecordNotesRequest, caller: str) -> list[AuditedNote]:
    """Returns a call's notes, or raises `InputError` if any of them cannot be recorded."""
    if len(request.notes) > MAX_NOTES_PER_CALL:
        raise InputError(f"Send at most {MAX_NOTES_PER_CALL:,} notes in a call.")
    if not 0 < len(request.task) <= MAX_NOTE_CHARACTERS:
        raise InputError("Name the task that the notes are about.")
    now = datetime.now(UTC)
    return [_checked(note, request.task, caller, now) for note in request.notes]


def note_json(note: AuditedNote, key: DigestKey) -> bytes:
    """Returns the note's entry as a JSON object, to which the file adds its link in the chain."""
    line = {"format_version": FORMAT_VERSION, "time": datetime.now(UTC), "key_id": key.id}
    return orjson.dumps(line | note.model_dump())


def note_in(entry: Mapping[str, Any]) -> AuditedNote | None:
    """Returns the note in a parsed line, or None if the line is a call's."""
    if "note" not in entry:
        return None
    return AuditedNote.model_validate({name: entry[name] for name in AuditedNote.model_fields})


def _checked(note: pb.Note, task: str, caller: str, now: datetime) -> AuditedNote:
    if note.kind not in _KINDS or not note.specimen_id:
        raise InputError("Give each note a kind and a specimen_id.")
    texts = note.id, note.specimen_id, note.request_id, note.cause, note.operator, note.comment
    if max(map(len, texts)) > MAX_NOTE_CHARACTERS:
        raise InputError(f"Keep each text of a note to {MAX_NOTE_CHARACTERS} characters.")
    acted = _moment(note.time) if note.HasField("time") else now
    answered_before = None
    if note.HasField("answered_before"):
        # No note can take back an answer that is yet to be given.
        answered_before = min(_moment(note.answered_before), now)
    elif not note.request_id and note.kind not in (pb.NOTE_KIND_REFUSED, pb.NOTE_KIND_RESENT):
        answered_before = min(acted, now)
    return AuditedNote(
        note=_KINDS[note.kind],
        note_id=note.id or secrets.token_hex(8),
        caller=caller,
        task=task,
        id=note.specimen_id,
        request_id=note.request_id,
        answered_before=answered_before,
        cause=note.cause,
        operator=note.operator,
        comment=note.comment,
        acted=acted,
    )


def _moment(epoch_seconds: float) -> datetime:
    if not 0 <= epoch_seconds < 2**33:
        raise InputError("Give a note's times in seconds since 1970.")
    return datetime.fromtimestamp(epoch_seconds, UTC)
