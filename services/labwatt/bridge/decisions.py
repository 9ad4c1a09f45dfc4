"""What the LIS is owed for each case. Nothing here does I/O.

The second half of the bridge's state machine: `judge` says what is true of a case now, and `owed`
compares that with what the LIS was last told.
"""

from dataclasses import dataclass, field, replace
from enum import StrEnum, auto

from labwatt.bridge.cases import Accession, AnswerKind, Case, SentAnswer, conflicting_cases
from labwatt.bridge.config import TaskMapping
from labwatt.bridge.digests import digest
from labwatt.bridge.inputs import Inputs, map_inputs
from labwatt.bridge.observations import ResultStatus
from labwatt.bridge.specimens import UnfitReason
from labwatt_client import pb

# How long an outdated prediction may stand while the gateway cannot score its replacement.
OUTDATED_GRACE_SECONDS = 300
_MOST_NAMES_LISTED = 12


class Action(StrEnum):
    SCORE = auto()
    REFUSE = auto()
    RETRACT = auto()
    # Until `Verdict.until`.
    WAIT = auto()
    # For the gateway.
    RETRY = auto()
    KEEP = auto()


@dataclass(frozen=True)
class Decision:
    action: Action
    reason: str = ""
    values: dict[str, tuple[str, str]] = field(default_factory=dict)
    until: float | None = None


GATEWAY_UNAVAILABLE = Decision(
    Action.RETRY, "The results have changed, and cannot be scored again yet."
)


def decide(
    accession: Accession, case: Case, mapping: TaskMapping, task: pb.Task | None, now: float
) -> Decision:
    """`task` is None while the gateway is away, which holds up no retraction."""
    if case.echo is None:
        return Decision(Action.KEEP)
    if case.wrong_patient:
        return Decision(
            Action.RETRACT, "The laboratory marked its results as wrong for this patient."
        )
    if case.cancelled:
        return Decision(Action.RETRACT, "The laboratory cancelled the order.")
    if UnfitReason.NOT_A_PATIENTS in case.unfit:
        return Decision(
            Action.RETRACT, "The specimen is a control, or otherwise not one patient's."
        )
    if UnfitReason.REJECTED in case.unfit:
        reason = "The laboratory found the specimen unfit (SPM-21, 23 or 24): send a new one."
        return Decision(Action.REFUSE, reason)
    if UnfitReason.UNKNOWN_ROLE in case.unfit:
        reason = "The specimen's role is not one of HL7's: send P in SPM-11 for a patient's."
        return Decision(Action.REFUSE, reason)
    if conflicting_cases(accession, case):
        reason = "Two patients have this accession number: mark one's results as wrong (W)."
        return Decision(Action.REFUSE, reason)
    if task is None:
        return GATEWAY_UNAVAILABLE
    return _decide_from_inputs(case, map_inputs(case, mapping, task), mapping, task, now)


def answer_due(case: Case, decision: Decision, now: float) -> SentAnswer | None:
    """The answer to send, if any. A scored case comes here with what the gateway made of it."""
    told = case.told
    standing = told is not None and told.kind is AnswerKind.PREDICTION
    before = told is not None and told.ever_predicted
    answer = SentAnswer(
        AnswerKind.WITHDRAWAL,
        _digest(case, decision),
        len(decision.values),
        case.changed_at,
        before,
    )
    match decision.action:
        case Action.SCORE:
            return replace(answer, kind=AnswerKind.PREDICTION, ever_predicted=True)
        case Action.REFUSE if standing or told is None or told.digest != answer.digest:
            # Only a withdrawal erases a prediction, and the LIS may have rejected the last one.
            return answer if before or standing else replace(answer, kind=AnswerKind.REFUSAL)
        case Action.RETRACT if told and told.kind is not AnswerKind.WITHDRAWAL:
            return answer
        case Action.WAIT if standing:
            return replace(answer, digest="")
        case Action.RETRY if standing and told and told.as_of < case.changed_at:
            return answer if now - case.changed_at >= OUTDATED_GRACE_SECONDS else None
    return None


def _digest(case: Case, decision: Decision) -> str:
    return digest(case.patient_digest, sorted(decision.values.items()) or decision.reason)


def _decide_from_inputs(
    case: Case, inputs: Inputs, mapping: TaskMapping, task: pb.Task, now: float
) -> Decision:
    if inputs.deleted:
        return Decision(Action.RETRACT, f"The laboratory deleted {_listed(inputs.deleted)}.")
    if inputs.problems:
        return Decision(Action.REFUSE, " ".join(inputs.problems[:_MOST_NAMES_LISTED]))
    score = Decision(Action.SCORE, values=inputs.values)
    problem = _unmapped_code_problem(inputs)
    if not problem and case.told and case.told.digest == _digest(case, score):
        return Decision(Action.KEEP)
    if awaited := _awaited_results(case, inputs, task):
        until = case.changed_at + 60 * mapping.wait_minutes
        if now < until:
            return Decision(Action.WAIT, f"{awaited} {problem}".strip(), until=until)
        waited = f"The panel was incomplete after {mapping.wait_minutes:g} minutes."
        return Decision(Action.REFUSE, f"{waited} {awaited} {problem}".strip())
    return Decision(Action.REFUSE, problem) if problem else score


def _awaited_results(case: Case, inputs: Inputs, task: pb.Task) -> str:
    """What the laboratory has still to send."""
    statuses = {panel.status for panel in case.panels.values() if not panel.cancelled}
    optional_too = ResultStatus.PRELIMINARY in statuses
    expected = {each.name for each in task.fields if each.required or optional_too}
    if awaited := inputs.preliminary + [name for name in inputs.absent if name in expected]:
        return f"There is no final result for {_listed(awaited)}."
    if (
        case.lost_values
        and case.told
        and inputs.absent
        and len(inputs.values) < case.told.value_count
    ):
        return "The earlier results are no longer held: send the whole panel."
    return ""


def _unmapped_code_problem(inputs: Inputs) -> str:
    """A field must not be scored as missing when its result came under an unknown code."""
    if not (inputs.absent and inputs.unmapped):
        return ""
    return (
        f"{_listed(inputs.absent)} may have come as {_listed(inputs.unmapped)}: "
        "add each code to the bridge's `fields` or `ignore`."
    )


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMES_LISTED
    return ", ".join(names[:_MOST_NAMES_LISTED]) + (f" and {more} more" if more > 0 else "")
