"""Decides what the LIS must be told about each case. Nothing here does I/O.

This is the second half of the bridge's state machine. `decide` says what is true of a case now, and
`answer_due` compares that with what the LIS was last told.
"""

from dataclasses import dataclass, field, replace
from enum import StrEnum, auto

from labwatt.bridge.cases import (
    Accession,
    AnswerKind,
    Case,
    SentAnswer,
    conflicting_cases,
    order_code,
)
from labwatt.bridge.causes import Cause
from labwatt.bridge.config import TaskMapping
from labwatt.bridge.digests import digest
from labwatt.bridge.inputs import map_inputs
from labwatt.bridge.observations import ResultStatus
from labwatt.bridge.pooling import pooling_problem
from labwatt.bridge.specimens import UnfitReason
from labwatt.lab.mapping.inputs import MOST_NAMES_LISTED, MappedFields, named
from labwatt.lab.mapping.mapper import Mapper

# An outdated prediction may stand this long while the gateway cannot score its replacement.
OUTDATED_GRACE_SECONDS = 300


class Action(StrEnum):
    """What a case needs next."""

    SCORE = auto()
    REFUSE = auto()
    RETRACT = auto()
    # Wait for the rest of the panel, until `Decision.until`.
    WAIT = auto()
    # Try again when the gateway is back.
    RETRY = auto()
    # The last answer still holds.
    KEEP = auto()


@dataclass(frozen=True)
class Decision:
    """An action, with the reason to give the LIS or the (text, unit) of each field to score."""

    action: Action
    reason: str = ""
    values: dict[str, tuple[str, str]] = field(default_factory=dict)
    until: float | None = None
    # These sentences say how the site's mapping gave some of the values.
    translations: tuple[str, ...] = ()
    # The refusal only ends a wait.
    is_timeout: bool = False
    # Every decision but to score or to keep has a cause.
    cause: Cause | None = None
    # This is the call in which the gateway scored or refused the values, once it has.
    request_id: str = ""


GATEWAY_UNAVAILABLE = Decision(
    Action.RETRY, "The results have changed, and cannot be scored again yet.", cause=Cause.OUTDATED
)


def decide(
    accession: Accession, case: Case, mapping: TaskMapping, mapper: Mapper | None, now: float
) -> Decision:
    """Returns what a case needs now.

    `mapper` is None while the gateway is unavailable, which does not delay a retraction.
    """
    if case.echo is None:
        return Decision(Action.KEEP)
    if case.wrong_patient:
        return Decision(
            Action.RETRACT,
            "The laboratory marked its results as wrong for this patient.",
            cause=Cause.WRONG_PATIENT,
        )
    if case.cancelled:
        return Decision(
            Action.RETRACT, "The laboratory cancelled the order.", cause=Cause.CANCELLED
        )
    if UnfitReason.NOT_A_PATIENTS in case.unfit:
        return Decision(
            Action.RETRACT,
            "The specimen is a control, or otherwise not one patient's.",
            cause=Cause.NOT_A_PATIENTS,
        )
    if case.is_withdrawn_by_hand:
        return Decision(Action.RETRACT, "The laboratory withdrew it.", cause=Cause.OPERATOR)
    if UnfitReason.REJECTED in case.unfit:
        reason = "The laboratory found the specimen unfit (SPM-21, 23 or 24): send a new one."
        return Decision(Action.REFUSE, reason, cause=Cause.UNFIT)
    if UnfitReason.UNKNOWN_ROLE in case.unfit:
        reason = "The specimen's role is not one of HL7's: send P in SPM-11 for a patient's."
        return Decision(Action.REFUSE, reason, cause=Cause.UNFIT)
    if conflicting_cases(accession, case):
        reason = "Two patients have this accession number: mark one's results as wrong (W)."
        return Decision(Action.REFUSE, reason, cause=Cause.TWO_PATIENTS)
    standing = [panel for panel in case.panels.values() if not panel.cancelled]
    if reason := pooling_problem([panel.pooled for panel in standing if panel.pooled]):
        return Decision(Action.REFUSE, reason, cause=Cause.POOLING)
    if mapper is None:
        return GATEWAY_UNAVAILABLE
    return _decide_from_inputs(case, map_inputs(case, mapper), mapping, mapper, now)


def answer_due(case: Case, decision: Decision, now: float) -> SentAnswer | None:
    """Returns the answer that the LIS must now be sent, or None if it is up to date.

    `Action.SCORE` here means that the gateway has given a prediction. The caller turns the
    gateway's refusal into `Action.REFUSE` first.
    """
    told = case.told
    has_prediction = told is not None and told.kind is AnswerKind.PREDICTION
    ever_predicted = told is not None and told.ever_predicted
    is_told_to_wait = told is not None and told.kind is AnswerKind.WITHDRAWAL and not told.digest
    answer = SentAnswer(
        AnswerKind.WITHDRAWAL,
        _digest(case, decision),
        len(decision.values),
        case.changed_at,
        ever_predicted,
        request_id=decision.request_id,
    )
    match decision.action:
        case Action.SCORE:
            return replace(answer, kind=AnswerKind.PREDICTION, ever_predicted=True)
        case Action.REFUSE if decision.is_timeout and is_told_to_wait:
            return None  # The prediction was withdrawn when the wait began.
        case Action.REFUSE if has_prediction or told is None or told.digest != answer.digest:
            # Only a withdrawal erases a prediction, and the LIS may have rejected the last one.
            must_erase = ever_predicted or has_prediction
            return answer if must_erase else replace(answer, kind=AnswerKind.REFUSAL)
        case Action.RETRACT if told and told.kind is not AnswerKind.WITHDRAWAL:
            return answer
        case Action.WAIT if has_prediction:
            return replace(answer, digest="")
        case Action.RETRY if has_prediction and told and told.as_of < case.changed_at:
            return answer if now - case.changed_at >= OUTDATED_GRACE_SECONDS else None
    return None


def _digest(case: Case, decision: Decision) -> str:
    return digest(case.patient_digest, sorted(decision.values.items()) or decision.reason)


def _decide_from_inputs(
    case: Case, inputs: MappedFields, mapping: TaskMapping, mapper: Mapper, now: float
) -> Decision:
    if inputs.deleted:
        return Decision(
            Action.RETRACT,
            f"The laboratory deleted {named(inputs.deleted)}.",
            cause=Cause.DELETED,
        )
    if inputs.problems:
        return Decision(
            Action.REFUSE,
            " ".join(inputs.problems[:MOST_NAMES_LISTED]),
            cause=Cause.UNUSABLE_VALUE,
        )
    score = Decision(Action.SCORE, values=inputs.values, translations=tuple(inputs.translations))
    problem = inputs.unmapped_code_problem()
    if not problem and case.told and case.told.digest == _digest(case, score):
        return Decision(Action.KEEP)
    until = case.changed_at + 60 * mapping.wait_minutes
    if awaited := _awaited_results(case, inputs, mapper):
        if cancelled := [order_code(name) for name, each in case.panels.items() if each.cancelled]:
            awaited = f"The laboratory cancelled {named(cancelled)}. {awaited}"
        if now < until:
            return Decision(
                Action.WAIT, f"{awaited} {problem}".strip(), until=until, cause=Cause.INCOMPLETE
            )
        waited = f"The panel was incomplete after {mapping.wait_minutes:g} minutes."
        return Decision(
            Action.REFUSE,
            f"{waited} {awaited} {problem}".strip(),
            is_timeout=True,
            cause=Cause.INCOMPLETE,
        )
    if problem:
        return Decision(Action.REFUSE, problem, cause=Cause.UNMAPPED_CODE)
    lacking, reflexes = inputs.absent + inputs.assumed, _possible_reflexes(case, mapping)
    if lacking and reflexes and now < until:
        reason = f"{named(reflexes)} may still bring {named(lacking)}."
        return Decision(Action.WAIT, reason, until=until, cause=Cause.INCOMPLETE)
    return score


def _possible_reflexes(case: Case, mapping: TaskMapping) -> list[str]:
    """Returns the orders that may still come before a specimen's first prediction."""
    if case.told and case.told.ever_predicted:
        return []
    by_default = mapping.orders if case.filed_under else ()
    reflexes = by_default if mapping.reflexes is None else mapping.reflexes
    return [order for order in reflexes if order not in case.panels]


def _awaited_results(case: Case, inputs: MappedFields, mapper: Mapper) -> str:
    """Returns a sentence that says what the laboratory has still to send, or an empty string."""
    statuses = {panel.status for panel in case.panels.values() if not panel.cancelled}
    optional_too = ResultStatus.PRELIMINARY in statuses
    expected = {each.field.name for each in mapper.fields if each.field.required or optional_too}
    if awaited := inputs.preliminary + [name for name in inputs.absent if name in expected]:
        return f"There is no final result for {named(awaited)}."
    if (
        case.lost_values
        and case.told
        and inputs.absent
        and len(inputs.values) < case.told.value_count
    ):
        return "The earlier results are no longer held: send the whole panel."
    return ""
