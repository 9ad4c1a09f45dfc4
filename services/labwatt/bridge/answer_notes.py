"""Says what the audit log must be told of the scorer's decisions. Nothing here does I/O."""

from collections.abc import Iterator, Sequence

from labwatt.bridge.cases import Accession, AnswerKind, Case
from labwatt.bridge.causes import Cause
from labwatt.bridge.decisions import Decision
from labwatt.bridge.notes import PendingNote
from labwatt.bridge.replies import LisAnswer
from labwatt.core.note_kinds import NoteKind


def note_on(
    answer: LisAnswer, cause: Cause | None, others: Accession, started: float, now: float
) -> PendingNote | None:
    """Returns the note on a new answer, or None if the audit log learns of it in another way.

    `others` are the accession's other cases, and `started` is when the bridge was started.
    """
    # The gateway audits its own answers, and an operator's withdrawal is noted as it is ordered.
    if cause in (None, Cause.OPERATOR):
        return None
    if answer.kind is AnswerKind.WITHDRAWAL:
        return withdrawal_note(answer.case, others, cause, started, now)
    if cause is Cause.GATEWAY_REFUSAL:
        return None
    return PendingNote(NoteKind.REFUSED, _specimen_id(answer.case), now, cause=cause)


def withdrawal_note(
    case: Case, others: Accession, cause: Cause, unknown_before: float, now: float
) -> PendingNote:
    """Returns the note that withdraws a case's last answer.

    A crash or a restore may have lost answers that were given up to `unknown_before`, so the note
    covers those too, unless one of them may be another case's prediction that still stands.
    """
    request_id = case.told.request_id if case.told else ""
    has_other = any(each.told and each.told.kind is AnswerKind.PREDICTION for each in others)
    # A note with no request and no time would cover every answer, whereas the time 0 covers none.
    answered_before = (None if request_id else 0.0) if has_other else unknown_before
    specimen_id = _specimen_id(case)
    return PendingNote(NoteKind.WITHDRAWN, specimen_id, now, request_id, answered_before, cause)


def notes_on_discarded(
    cases: Accession, decisions: Sequence[Decision], now: float
) -> Iterator[PendingNote]:
    """Yields a note for each answer of the gateway that a newer message has made useless."""
    for case, decision in zip(cases, decisions, strict=True):
        if decision.request_id:
            yield PendingNote(
                NoteKind.NOT_GIVEN, _specimen_id(case), now, decision.request_id, cause="overtaken"
            )


def _specimen_id(case: Case) -> str:
    assert case.echo is not None
    return case.echo.order.text(3)
