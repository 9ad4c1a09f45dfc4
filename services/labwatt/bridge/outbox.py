"""Stores answers on their way to the LIS. An answer's bytes and control id never change."""

import sqlite3
import threading
from dataclasses import dataclass
from typing import Any

from labwatt.bridge.cases import AnswerKind
from labwatt.bridge.database import Database
from labwatt.bridge.delivery_state import DeliveryState
from labwatt.bridge.notes import PendingNote, keep_note
from labwatt.bridge.replies import LisAnswer
from labwatt.bridge.stored_accessions import StoredAccession
from labwatt.bridge.troubles import Trouble
from labwatt.core.note_kinds import SILENT_TRIAL, NoteKind

LISTED_COLUMNS = (
    *("control_id", "created", "state", "accession", "task", "kind"),
    *("label", "probability", "model", "version", "reason", "rejection"),
)
# In these queries, `+state` keeps SQLite off the index on the state, so that it uses the key's.
# A withdrawal is replaced only by an answer that is filed under the same order.
LATER_ANSWER = """EXISTS (SELECT 1 FROM answers later WHERE later.key = answers.key
    AND later.position = answers.position AND later.number > answers.number
    AND (answers.kind != 'withdrawal' OR later.accession = answers.accession))"""

_FIRST_PAUSE_SECONDS = 2
_LONGEST_PAUSE_SECONDS = 600
# For about a minute, an answer that will be retried keeps its place in its accession's order.
_RETRIES_THAT_BLOCK = 5
_IS_FIRST_OF_ITS_ACCESSION = f"""NOT EXISTS (SELECT 1 FROM answers earlier
    WHERE earlier.key = answers.key AND earlier.number < answers.number
    AND (+earlier.state = 'queued' OR (+earlier.state = 'rejected'
        AND earlier.setbacks BETWEEN 1 AND {_RETRIES_THAT_BLOCK})))"""


@dataclass(frozen=True)
class OutboundMessage:
    """An answer's HL7 message and its control id (MSH-10)."""

    control_id: str
    # There is no message in a silent trial.
    message: bytes | None


@dataclass(frozen=True)
class Rejection:
    """Why the LIS did not accept an answer."""

    words: str
    # The fault was the LIS's and not the answer's, so the same answer may be accepted later.
    is_transient: bool


class Outbox:
    """The outbound half of the queue.

    It is thread-safe, and sets `changed` when it gains an answer.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self.changed = threading.Event()

    def add(
        self,
        sql: sqlite3.Connection,
        about: StoredAccession,
        position: int,
        answer: LisAnswer,
        outgoing: OutboundMessage,
        now: float,
    ) -> None:
        """Queues an answer, within the transaction that records it in the case."""
        assert answer.case.echo is not None
        response = answer.response
        row = {
            "control_id": outgoing.control_id,
            "key": about.key,
            "position": position,
            "state": DeliveryState.QUEUED if outgoing.message else DeliveryState.RECORDED,
            "changed": now,
            "next_try": 0,
            "message": outgoing.message,
            "rejection": "",
            "created": now,
            "accession": answer.case.echo.order.text(3),
            "task": about.task,
            "kind": answer.kind,
            "reason": answer.reason,
            "request_id": answer.request_id,
        }
        if response:
            prediction = response.results[0].prediction
            row |= {"label": prediction.label, "probability": prediction.probability}
            row |= {"model": response.model, "version": response.version}
        marks = ", ".join("?" * len(row))
        sql.execute(f"INSERT INTO answers ({', '.join(row)}) VALUES ({marks})", [*row.values()])
        if answer.request_id and not outgoing.message:
            _note_fate(sql, row, NoteKind.NOT_GIVEN, SILENT_TRIAL, now)
        # A merge leaves one case with no panels. Its answers move to this case, so that this answer
        # supersedes them too.
        vacated = [
            (position, about.key, n) for n, case in enumerate(about.cases) if not case.panels
        ]
        sql.executemany("UPDATE answers SET position = ? WHERE key = ? AND position = ?", vacated)
        _supersede(sql, about.key)
        if answer.kind is AnswerKind.WITHDRAWAL:
            stop_predictions(sql, about.key, position, now)
        self.changed.set()

    def next(self, now: float) -> OutboundMessage | None:
        """Returns the answer to send next: a retry that is due, or else the oldest queued."""
        query = (
            "SELECT control_id, message FROM answers WHERE {} AND next_try <= ?"
            f" AND {_IS_FIRST_OF_ITS_ACCESSION} ORDER BY {{}} LIMIT 1"
        )
        retried = query.format("setbacks AND +state = 'rejected'", "next_try")
        queued = query.format("state = 'queued'", "number")
        with self._database.transaction() as sql:
            row = sql.execute(retried, [now]).fetchone() or sql.execute(queued, [now]).fetchone()
        return OutboundMessage(*row) if row else None

    def postpone(self, control_id: str, until: float) -> None:
        """Holds an answer back until this Unix time."""
        with self._database.transaction() as sql:
            sql.execute("UPDATE answers SET next_try = ? WHERE control_id = ?", [until, control_id])

    def finish(self, control_id: str, rejection: Rejection | None, now: float) -> None:
        """Records the LIS's reply.

        After each transient rejection, the pause before a retry doubles.
        """
        state = DeliveryState.REJECTED if rejection else DeliveryState.DELIVERED
        with self._database.transaction() as sql:
            row = sql.execute("SELECT * FROM answers WHERE control_id = ?", [control_id]).fetchone()
            key, setbacks = row["key"], row["setbacks"]
            pause_seconds = min(_FIRST_PAUSE_SECONDS * 2**setbacks, _LONGEST_PAUSE_SECONDS)
            setbacks = setbacks + 1 if rejection and rejection.is_transient else 0
            words = rejection.words if rejection else ""
            sql.execute(
                "UPDATE answers SET state = ?, rejection = ?, setbacks = ?, next_try = ?,"
                " changed = CASE state WHEN ? THEN changed ELSE ? END WHERE control_id = ?",
                [state, words, setbacks, now + pause_seconds, state, now, control_id],
            )
            _supersede(sql, key)
            if rejection:
                _note_not_given(sql, "control_id = ?", [control_id], "rejected by the LIS", now)
            elif row["noted_as_not_given"]:
                _note_fate(sql, row, NoteKind.GIVEN, "", now)
                mark = "UPDATE answers SET noted_as_not_given = 0 WHERE control_id = ?"
                sql.execute(mark, [control_id])

    def queue_held(self) -> None:
        """Queues a backup's waiting answers, each once the scorer has found that it still holds."""
        with self._database.transaction() as sql:
            sql.execute(
                "UPDATE answers SET state = 'queued', next_try = 0 WHERE state = 'held'"
                " AND NOT EXISTS (SELECT 1 FROM accessions WHERE accessions.key = answers.key"
                " AND (awaits_gateway OR due IS NOT NULL AND waits_for = ''))"
                " AND NOT EXISTS (SELECT 1 FROM troubles WHERE name = ?)",
                [Trouble.RESTORED],
            )

    def note_overdue(self, before: float, now: float) -> None:
        """Tells the audit log of the answers that have waited for the LIS since before a time."""
        with self._database.transaction() as sql:
            _note_not_given(sql, "state = 'queued' AND created < ?", [before], "LIS away", now)

    def listed(self, state: DeliveryState) -> list[dict[str, Any]]:
        """Returns the `LISTED_COLUMNS` of each answer in this state, oldest first."""
        query = f"SELECT {', '.join(LISTED_COLUMNS)} FROM answers WHERE state = ? ORDER BY number"
        with self._database.transaction() as sql:
            return [dict(row) for row in sql.execute(query, [state])]

    def purge(self, before: float) -> None:
        """Deletes the answers that were delivered or superseded before this Unix time."""
        with self._database.transaction() as sql:
            sql.execute(
                "DELETE FROM answers WHERE state IN (?, ?) AND changed < ?",
                [DeliveryState.DELIVERED, DeliveryState.SUPERSEDED, before],
            )


def stop_predictions(sql: sqlite3.Connection, key: str, position: int, now: float) -> None:
    """Keeps the predictions of a case that is being withdrawn from being sent."""
    unsent = (
        "key = ? AND position = ? AND +state IN ('queued', 'held', 'rejected')"
        " AND kind = 'prediction'"
    )
    _note_not_given(sql, unsent, [key, position], "withdrawn first", now)
    sql.execute(f"UPDATE answers SET state = 'superseded' WHERE {unsent}", [key, position])


def _note_not_given(
    sql: sqlite3.Connection, condition: str, values: list[object], cause: str, now: float
) -> None:
    """Notes the gateway's answers that meet a condition as not given, unless they already are."""
    condition += " AND request_id != '' AND NOT noted_as_not_given"
    # An answer that the LIS took once and is only being sent again has been given.
    condition += " AND NOT was_delivered"
    for row in sql.execute(f"SELECT * FROM answers WHERE {condition}", values).fetchall():
        _note_fate(sql, row, NoteKind.NOT_GIVEN, cause, now)
    sql.execute(f"UPDATE answers SET noted_as_not_given = 1 WHERE {condition}", values)


def _note_fate(
    sql: sqlite3.Connection,
    row: sqlite3.Row | dict[str, Any],
    kind: NoteKind,
    cause: str,
    now: float,
) -> None:
    note = PendingNote(kind, row["accession"], now, row["request_id"], cause=cause)
    keep_note(sql, row["key"], row["task"], note)


def _supersede(sql: sqlite3.Connection, key: str) -> None:
    """Marks an accession's rejected and held answers as superseded by any later one."""
    sql.execute(
        f"UPDATE answers SET state = ? WHERE key = ? AND +state IN (?, ?) AND {LATER_ANSWER}",
        [DeliveryState.SUPERSEDED, key, DeliveryState.REJECTED, DeliveryState.HELD],
    )
