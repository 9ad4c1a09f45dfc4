"""Keeps notes for the audit log in the queue, until the gateway has recorded them.

A note is stored in the same transaction as what it tells of, so neither exists without the other.
"""

import logging
import secrets
import sqlite3
from collections.abc import Callable
from dataclasses import asdict, dataclass, field

from labwatt.bridge.database import Database
from labwatt.core.note_kinds import MAX_NOTE_CHARACTERS, NoteKind
from labwatt_client import CallError, Client, pb

log = logging.getLogger(__name__)

_NOTES_PER_CALL = 500


@dataclass(frozen=True)
class PendingNote:
    """What the audit log is to be told about an accession. diagnostics.proto names the parts."""

    kind: NoteKind
    specimen_id: str
    time: float
    request_id: str = ""
    answered_before: float | None = None
    cause: str = ""
    operator: str = ""
    comment: str = ""
    id: str = field(default_factory=lambda: secrets.token_hex(12))


def keep_note(sql: sqlite3.Connection, key: str, task: str, note: PendingNote) -> None:
    """Stores a note about the accession that has this key."""
    # The gateway would never take a longer id, and the note would hold up all the others.
    specimen_id = note.specimen_id[:MAX_NOTE_CHARACTERS] or "-"
    fields = asdict(note)
    fields.update(kind=f"NOTE_KIND_{note.kind.name}", specimen_id=specimen_id)
    sql.execute(
        "INSERT INTO notes (key, task, created, note) VALUES (?, ?, ?, ?)",
        [key, task, note.time, pb.Note(**fields).SerializeToString()],
    )


class Auditor:
    """Sends the notes to the gateway. After a crash it may send one twice, which its id shows."""

    def __init__(self, database: Database, gateway: Callable[[], Client]) -> None:
        self._database = database
        self._gateway = gateway
        self.problem: str | None = None

    def send_next(self) -> bool:
        """Sends each task's oldest notes, and returns whether more can be sent at once."""
        with self._database.transaction() as sql:
            tasks = sql.execute("SELECT DISTINCT task FROM notes WHERE NOT audited").fetchall()
        has_more, problem = False, None
        for (task,) in tasks:
            try:
                has_more |= self._send(task) == _NOTES_PER_CALL
            except CallError as error:
                problem = f"Refusals and withdrawals wait to be audited. {error}"
        if problem and problem != self.problem:
            log.error("Notes wait for the gateway", extra={"problem": problem})
        self.problem = problem
        return has_more

    def _send(self, task: str) -> int:
        oldest = "SELECT number, note FROM notes WHERE NOT audited AND task = ? ORDER BY number"
        with self._database.transaction() as sql:
            rows = sql.execute(f"{oldest} LIMIT ?", [task, _NOTES_PER_CALL]).fetchall()
        self._gateway().record_notes(task, [pb.Note.FromString(row["note"]) for row in rows])
        with self._database.transaction() as sql:
            numbers = [[row["number"]] for row in rows]
            sql.executemany("UPDATE notes SET audited = 1 WHERE number = ?", numbers)
        return len(rows)

    def purge(self, before: float) -> None:
        """Deletes the notes that were made before this Unix time, once they are audited."""
        with self._database.transaction() as sql:
            sql.execute("DELETE FROM notes WHERE audited AND created < ?", [before])
