"""What an operator can do to the queue. Each is one transaction, so the bridge may be running."""

import sqlite3
from dataclasses import dataclass, replace

from labwatt.bridge.answer_notes import withdrawal_note
from labwatt.bridge.cases import Accession, AnswerKind, Case
from labwatt.bridge.causes import Cause
from labwatt.bridge.delivery_state import DeliveryState
from labwatt.bridge.notes import PendingNote, keep_note
from labwatt.bridge.outbox import LATER_ANSWER, stop_predictions
from labwatt.bridge.stored_accessions import AccessionChanges, StoredAccession
from labwatt.bridge.troubles import Trouble, read_troubles, set_trouble
from labwatt.core.errors import InputError, NotFoundError
from labwatt.core.note_kinds import MAX_NOTE_CHARACTERS, NoteKind


@dataclass(frozen=True)
class Signature:
    """Who intervenes, why, and at what Unix time."""

    operator: str
    reason: str
    time: float

    def __post_init__(self) -> None:
        texts = self.operator, self.reason
        if max(map(len, texts)) > MAX_NOTE_CHARACTERS or not all(map(str.isprintable, texts)):
            raise InputError("Keep --by and --reason to one plain line of 200 characters each.")


def withdraw(sql: sqlite3.Connection, control_id: str, signature: Signature) -> None:
    """Has the bridge withdraw a prediction, and score its specimen no more."""
    answer = _answer(sql, control_id)
    if answer["kind"] != AnswerKind.PREDICTION:
        raise InputError(f"{control_id} is a {answer['kind']}: only a prediction is withdrawn.")
    stored, case = _case_of(sql, answer)
    if case.is_withdrawn_by_hand:
        raise InputError(f"{control_id} is withdrawn already: see --find.")
    _require_last(answer)
    if case.echo is None:
        raise InputError(f"{control_id}'s patient has been purged: remove the answer in the LIS.")
    stop_predictions(sql, stored.key, answer["position"], signature.time)
    cases = _put(sql, stored, answer, replace(case, is_withdrawn_by_hand=True), signature.time)
    others = tuple(each for each in cases if not each.is_withdrawn_by_hand)
    note = withdrawal_note(case, others, Cause.OPERATOR, signature.time, signature.time)
    note = replace(note, operator=signature.operator, comment=signature.reason)
    keep_note(sql, stored.key, stored.task, note)


def resend(sql: sqlite3.Connection, control_id: str, signature: Signature) -> bool:
    """Queues a case's last answer again, or undoes an operator's withdrawal of a prediction.

    It returns True in the second case, in which the specimen is scored afresh.
    """
    _require_not_held(sql)
    answer = _answer(sql, control_id)
    stored, case = _case_of(sql, answer)
    if case.is_withdrawn_by_hand and answer["kind"] == AnswerKind.PREDICTION:
        if case.echo is None:
            raise InputError(f"{control_id}'s values have been purged: have them sent again.")
        # Without its digest, the last answer is not taken to hold still.
        told = case.told and replace(case.told, digest="")
        case = replace(case, is_withdrawn_by_hand=False, told=told)
        _put(sql, stored, answer, case, signature.time)
        _note_resend(sql, answer, "withdrawal undone", signature)
        return True
    _require_last(answer)
    if answer["state"] not in (DeliveryState.REJECTED, DeliveryState.DELIVERED):
        raise InputError(
            f"{control_id} is {answer['state']}: only a rejected or delivered answer is resent."
        )
    _queue_again(sql, answer, signature)
    return False


def resend_rejected(sql: sqlite3.Connection, signature: Signature) -> int:
    """Queues every rejected answer again, and returns how many there were."""
    _require_not_held(sql)
    answers = sql.execute("SELECT * FROM answers WHERE state = 'rejected'").fetchall()
    for answer in answers:
        _queue_again(sql, answer, signature)
    return len(answers)


def resume(sql: sqlite3.Connection) -> None:
    """Lets a restored queue be scored and sent again."""
    if Trouble.RESTORED not in read_troubles(sql):
        raise InputError("This queue is not held: --resume is for after --restore.")
    set_trouble(sql, Trouble.RESTORED, None)


def _answer(sql: sqlite3.Connection, control_id: str) -> sqlite3.Row:
    query = f"SELECT *, {LATER_ANSWER} AS is_replaced FROM answers WHERE control_id = ?"
    answer: sqlite3.Row | None = sql.execute(query, [control_id]).fetchone()
    if answer is None:
        raise NotFoundError(
            f"No answer has the control id {control_id!r}: see --find ACCESSION, or --list."
        )
    return answer


def _case_of(sql: sqlite3.Connection, answer: sqlite3.Row) -> tuple[StoredAccession, Case]:
    stored = AccessionChanges(sql, 0).find(answer["key"])
    assert stored is not None  # No accession is ever deleted.
    return stored, stored.cases[answer["position"]]


def _put(
    sql: sqlite3.Connection, stored: StoredAccession, answer: sqlite3.Row, case: Case, now: float
) -> Accession:
    """Replaces the answer's case. The new revision makes a busy scorer discard its decision."""
    cases, changes = list(stored.cases), AccessionChanges(sql, now)
    cases[answer["position"]] = replace(case, changed_at=now)
    changes.put(stored, tuple(cases))
    changes.write()
    return tuple(cases)


def _require_last(answer: sqlite3.Row) -> None:
    if answer["is_replaced"]:
        raise NotFoundError(
            f"A later answer has replaced {answer['control_id']}: see --find for the last one."
        )


def _require_not_held(sql: sqlite3.Connection) -> None:
    if sentence := read_troubles(sql).get(Trouble.RESTORED):
        raise InputError(sentence)


def _queue_again(sql: sqlite3.Connection, answer: sqlite3.Row, signature: Signature) -> None:
    sql.execute(
        "UPDATE answers SET was_delivered = was_delivered OR state = 'delivered',"
        " state = 'queued', next_try = 0, changed = ? WHERE number = ?",
        [signature.time, answer["number"]],
    )
    _note_resend(sql, answer, f"{answer['kind']} was {answer['state']}", signature)


def _note_resend(
    sql: sqlite3.Connection, answer: sqlite3.Row, cause: str, signature: Signature
) -> None:
    note = PendingNote(NoteKind.RESENT, answer["accession"], signature.time, answer["request_id"])
    note = replace(note, cause=cause, operator=signature.operator, comment=signature.reason)
    keep_note(sql, answer["key"], answer["task"], note)
