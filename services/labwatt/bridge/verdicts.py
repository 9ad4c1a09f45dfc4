"""What the LIS is owed for each case. Nothing here does I/O.

The second half of the bridge's state machine: `judge` says what is true of a case now, and `owed`
compares that with what the LIS was last told.
"""

from dataclasses import dataclass, field, replace
from enum import StrEnum, auto

from labwatt.bridge.cases import Accession, Case, Kind, Told, rivals_of
from labwatt.bridge.config import Rule
from labwatt.bridge.digests import digest
from labwatt.bridge.inputs import Inputs, gather
from labwatt.bridge.observations import Status
from labwatt.bridge.specimens import Unfit
from labwatt_client import pb

# How long an outdated prediction may stand while the gateway cannot score its replacement.
OUTDATED_GRACE_SECONDS = 300
_MOST_NAMES_LISTED = 12


class Step(StrEnum):
    SCORE = auto()
    REFUSE = auto()
    RETRACT = auto()
    # Until `Verdict.until`.
    WAIT = auto()
    # For the gateway.
    RETRY = auto()
    KEEP = auto()


@dataclass(frozen=True)
class Verdict:
    step: Step
    reason: str = ""
    values: dict[str, tuple[str, str]] = field(default_factory=dict)
    until: float | None = None


GATEWAY_AWAY = Verdict(Step.RETRY, "The results have changed, and cannot be scored again yet.")


def judge(
    accession: Accession, case: Case, rule: Rule, task: pb.Task | None, now: float
) -> Verdict:
    """`task` is None while the gateway is away, which holds up no retraction."""
    if case.echo is None:
        return Verdict(Step.KEEP)
    if case.wrong_patient:
        return Verdict(Step.RETRACT, "The laboratory marked its results as wrong for this patient.")
    if case.cancelled:
        return Verdict(Step.RETRACT, "The laboratory cancelled the order.")
    if Unfit.NOT_A_PATIENTS in case.unfit:
        return Verdict(Step.RETRACT, "The specimen is a control, or otherwise not one patient's.")
    if Unfit.REJECTED in case.unfit:
        reason = "The laboratory found the specimen unfit (SPM-21, 23 or 24): send a new one."
        return Verdict(Step.REFUSE, reason)
    if Unfit.UNKNOWN_ROLE in case.unfit:
        reason = "The specimen's role is not one of HL7's: send P in SPM-11 for a patient's."
        return Verdict(Step.REFUSE, reason)
    if rivals_of(accession, case):
        reason = "Two patients have this accession number: mark one's results as wrong (W)."
        return Verdict(Step.REFUSE, reason)
    if task is None:
        return GATEWAY_AWAY
    return _judge_inputs(case, gather(case, rule, task), rule, task, now)


def owed(case: Case, verdict: Verdict, now: float) -> Told | None:
    """The answer to send, if any. A scored case comes here with what the gateway made of it."""
    told = case.told
    standing = told is not None and told.kind is Kind.PREDICTION
    before = told is not None and told.ever_predicted
    news = Told(
        Kind.WITHDRAWAL, _digest(case, verdict), len(verdict.values), case.changed_at, before
    )
    match verdict.step:
        case Step.SCORE:
            return replace(news, kind=Kind.PREDICTION, ever_predicted=True)
        case Step.REFUSE if standing or told is None or told.digest != news.digest:
            # Only a withdrawal erases a prediction, and the LIS may have rejected the last one.
            return news if before or standing else replace(news, kind=Kind.REFUSAL)
        case Step.RETRACT if told and told.kind is not Kind.WITHDRAWAL:
            return news
        case Step.WAIT if standing:
            return replace(news, digest="")
        case Step.RETRY if standing and told and told.as_of < case.changed_at:
            return news if now - case.changed_at >= OUTDATED_GRACE_SECONDS else None
    return None


def _digest(case: Case, verdict: Verdict) -> str:
    return digest(case.patient_digest, sorted(verdict.values.items()) or verdict.reason)


def _judge_inputs(case: Case, inputs: Inputs, rule: Rule, task: pb.Task, now: float) -> Verdict:
    if inputs.deleted:
        return Verdict(Step.RETRACT, f"The laboratory deleted {_listed(inputs.deleted)}.")
    if inputs.problems:
        return Verdict(Step.REFUSE, " ".join(inputs.problems[:_MOST_NAMES_LISTED]))
    score = Verdict(Step.SCORE, values=inputs.values)
    doubt = _unmapped_doubt(inputs)
    if not doubt and case.told and case.told.digest == _digest(case, score):
        return Verdict(Step.KEEP)
    if lack := _lack(case, inputs, task):
        until = case.changed_at + 60 * rule.wait_minutes
        if now < until:
            return Verdict(Step.WAIT, f"{lack} {doubt}".strip(), until=until)
        waited = f"The panel was incomplete after {rule.wait_minutes:g} minutes."
        return Verdict(Step.REFUSE, f"{waited} {lack} {doubt}".strip())
    return Verdict(Step.REFUSE, doubt) if doubt else score


def _lack(case: Case, inputs: Inputs, task: pb.Task) -> str:
    """What the laboratory has still to send."""
    statuses = {panel.status for panel in case.panels.values() if not panel.cancelled}
    optional_too = Status.PRELIMINARY in statuses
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


def _unmapped_doubt(inputs: Inputs) -> str:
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
