"""Applies a report of results to what is known of its accession number.

This is the first half of the bridge's state machine, and `decisions` is the second. Nothing here
does I/O.
"""

from dataclasses import replace
from datetime import timedelta

from labwatt.bridge.cases import Accession, AnswerKind, Arrival, Case, assuming_a_prediction
from labwatt.bridge.digests import digest
from labwatt.bridge.filing import doubting_new_order, echo_for, filed
from labwatt.bridge.hl7 import ErrorCode, MessageError
from labwatt.bridge.identifiers import same_patient
from labwatt.bridge.observations import AMENDING, RETRACTED, ResultStatus
from labwatt.bridge.oru import Report
from labwatt.bridge.panels import Panel, updated_panel

MAX_PATIENTS_PER_ACCESSION = 100
MAX_ORDERS_PER_SPECIMEN = 100
_REPORTS_REMEMBERED = 100
# If a purged case was collected further than this from a correction's day, it is taken to be an
# earlier use of the accession number.
_LONGEST_MISDATING = timedelta(days=31)


def apply_report(accession: Accession, order: str, report: Report, arrival: Arrival) -> Accession:
    """Returns the accession after a report, which must hold one result for each code."""
    position = _position_of_case(accession, report)
    if position is None:
        return _with_new_case(accession, order, report, arrival)
    cases = list(accession)
    before = cases[position]
    case = _updated(before, order, report, arrival.now)
    if case != before:
        case = doubting_new_order(before, case, report, arrival, _is_late(before, report))
    if report.amends and case != before:
        case = assuming_a_prediction(case, arrival, released=report.status in AMENDING)
    cases[position] = case
    return tuple(cases)


def is_of_patient(case: Case, report: Report) -> bool:
    """Returns whether a report names the case's patient, as first known or after a merge."""
    is_first_id = bool(report.patient) and case.patient_digest == _patient_digest(report)
    return is_first_id or same_patient(case.identifiers, report.identifiers)


def holds_order_of(case: Case, report: Report) -> bool:
    """Returns whether a report continues one of the case's orders, whatever pool it now names."""
    if case.sender != report.sender or not case.panels_of(report.filler_key):
        return False
    if case.cancelled and report.pooled and report.pooled.specimen_key:
        return False  # The case may be only a cancellation, which did not name its specimen.
    return case.may_be_from(report.collected) or report.amends or case.lacks_original


def is_outdated_resend(case: Case, report: Report) -> bool:
    """Returns whether the report was seen before, and OBR-22 shows that a later one has come."""
    as_reported = replace(report, stamp=replace(report.stamp, sent=None))
    return _is_late(case, as_reported) and _content_digest(report) in case.seen


def with_report_seen(case: Case, report: Report) -> Case:
    """Returns the case with the report's digest added, so that it recognises a resend."""
    content = _content_digest(report)
    if content in case.seen:
        return case
    return replace(case, seen=(*case.seen, content)[-_REPORTS_REMEMBERED:])


def _with_new_case(accession: Accession, order: str, report: Report, arrival: Arrival) -> Accession:
    """Returns the accession with a new case for a report that belongs to none of its cases."""
    if sum(case.echo is not None for case in accession) >= MAX_PATIENTS_PER_ACCESSION:
        sentence = f"Over {MAX_PATIENTS_PER_ACCESSION} patients share this number: check OBR-3."
        raise MessageError(ErrorCode.DATA_TYPE_ERROR, sentence)
    cases = list(accession)
    new = _updated(Case(_patient_digest(report), report.collected), order, report, arrival.now)
    candidates = _same_specimen_candidates(accession, report)
    # A conflict that rests only on the day of collection is not recorded, because a correction of
    # the day may resolve it.
    rivals = []
    for position in candidates:
        case = cases[position]
        is_by_day_alone = case.may_be_from(new.collected) and not case.has_order_of(report)
        if report.status not in RETRACTED and not is_by_day_alone:
            rivals.append(position)
            cases[position] = replace(case, rivals=(*case.rivals, len(cases)), lacks_original=False)
    if report.status is ResultStatus.WRONG_PATIENT:
        # The report names a patient who never had this specimen, so the results of the patient who
        # does have it are in doubt.
        for position in candidates:
            doubted = Panel(report.status, report.stamp, pooled=report.pooled)
            panels = cases[position].panels | {cases[position].panel_name(order, report): doubted}
            cases[position] = replace(cases[position], panels=panels, changed_at=arrival.now)
    amends_the_unknown = report.amends and not candidates
    # After a restore, the LIS may resend an original that was answered and has since been corrected
    # to another patient. A refusal would not erase that answer.
    is_overtaken = any(
        accession[n].lacks_original or _is_late(accession[n], report) for n in candidates
    )
    if amends_the_unknown or is_overtaken or report.status is ResultStatus.WRONG_PATIENT:
        new = assuming_a_prediction(new, arrival, released=report.status in AMENDING)
    if report.status is not ResultStatus.DELETED:
        new = _inheriting_purged_prediction(new, [cases[n] for n in candidates], report)
    lacks_original = amends_the_unknown and report.status not in RETRACTED
    # If the report has a placer number, one amended result is too little reason to doubt another
    # order.
    lacks_original &= report.corrects_order or not report.distinct_placer_key
    new = replace(new, rivals=tuple(rivals), lacks_original=lacks_original, vouched_at=arrival.now)
    return (*cases, new)


def _inheriting_purged_prediction(new: Case, candidates: list[Case], report: Report) -> Case:
    """Returns the new case, made responsible for a purged case's prediction on the same order.

    A purged case no longer names its patient, so its answer can be withdrawn only under the new
    one.
    """
    for case in candidates:
        told = case.told
        if (
            told
            and told.kind is AnswerKind.PREDICTION
            and not case.echo
            and case.has_order_of(report)
        ):
            return replace(new, told=replace(told, digest="", value_count=0))
    return new


def _same_specimen_candidates(accession: Accession, report: Report) -> list[int]:
    """Returns the positions of other patients' cases that may be the report's own specimen.

    A laboratory reuses an accession number only on another day, and then for another order or much
    later. If no case matches in those ways, a correction is taken to correct the number's last use.
    The correction and its original may arrive in either order.
    """
    others = {
        position: case
        for position, case in enumerate(accession)
        if case.panels and not is_of_patient(case, report)
    }
    same_specimen = []
    for position, case in others.items():
        is_same_order = case.has_order_of(report) and case.is_recent_for(report)
        if is_same_order or case.may_be_from(report.collected):
            same_specimen.append(position)
    if same_specimen or report.status in RETRACTED:
        return same_specimen
    corrected = [n for n, case in others.items() if _may_be_corrected(case, report)]
    if corrected:
        return corrected[-1:]
    return [n for n, case in others.items() if case.lacks_original and _is_late(case, report)]


def _may_be_corrected(case: Case, report: Report) -> bool:
    """Returns whether the report may be a correction of this case, under another patient."""
    if not report.amends or case.collected is None or report.collected is None:
        return False
    if case.has_only_other_orders_than(report) and not report.corrects_order:
        return False  # An order's first report may have a result that was amended on the bench.
    return case.echo is not None or abs(case.collected - report.collected) <= _LONGEST_MISDATING


def _patient_digest(report: Report) -> str:
    return digest(report.sender, report.pool_number, report.patient)


def _content_digest(report: Report) -> str:
    """Returns a digest of all that the report says, except when it was sent."""
    results = [(each.codes, each.text, each.unit, each.status.value) for each in report.results]
    header = report.codes, report.status.value, report.collected, report.stamp.reported
    # These count only where present, so that the digests in a version 1 queue still match.
    cautions: list[object] = [report.unfit.value] if report.unfit else []
    for each in report.results:
        if each.invalid_flag or each.comments:
            cautions.append((each.codes, each.invalid_flag, each.comments))
    if pooled := report.pooled:
        cautions.append((pooled.filler_key, pooled.specimen_key, pooled.collected))
    return digest(header, report.patient, report.birth, report.sex, results, *cautions)


def _is_late(case: Case, report: Report) -> bool:
    """Returns whether the case already has a report that the laboratory made after this one."""
    return any(report.stamp.before(panel.stamp) for panel in case.panels.values())


def _is_cancelled_duplicate(case: Case, report: Report) -> bool:
    """Returns whether the case is only another order's cancellation, which arrived early."""
    if report.pooled and not case.panels_of(report.filler_key):
        return False  # It is another of the specimen's orders, and belongs in the pool.
    return case.cancelled and case.has_only_other_orders_than(report) and _is_late(case, report)


def _position_of_case(accession: Accession, report: Report) -> int | None:
    """Returns the position of the report's case, or None if it needs a new one."""
    own = {
        position: case
        for position, case in enumerate(accession)
        if is_of_patient(case, report) and not _is_cancelled_duplicate(case, report)
    }
    content = _content_digest(report)
    seen = [n for n, case in own.items() if content in case.seen]
    same_day = [n for n, case in own.items() if case.may_be_from(report.collected)]
    # A correction may change the day of collection itself.
    corrected = [n for n, case in own.items() if report.amends or _is_late(case, report)]
    return max(seen or same_day or corrected, default=None)


def _updated(case: Case, order: str, report: Report, now: float) -> Case:
    """Returns the case after a report on one of its orders."""
    content = _content_digest(report)
    repeated, late = content in case.seen, _is_late(case, report)
    if repeated and _is_only_a_resend(case, report, content):
        return case
    same_day = case.may_be_from(report.collected)
    if late and not same_day and report.status not in RETRACTED:
        return case  # A later report has corrected the day.
    known = case if same_day else case.without_values()
    name = known.panel_name(order, report)
    panel = updated_panel(known.panels.get(name), report, known.lost_values, repeated)
    known = replace(known, panels=known.panels | {name: panel})
    if report.pooled and len(known.panels) > MAX_ORDERS_PER_SPECIMEN:
        sentence = f"Over {MAX_ORDERS_PER_SPECIMEN} orders share a specimen: check `pooling`."
        raise MessageError(ErrorCode.DATA_TYPE_ERROR, sentence)
    known = _with_details(known, report, is_newest=not (late or repeated))
    return replace(
        with_report_seen(known, report), changed_at=case.changed_at if known == case else now
    )


def _with_details(case: Case, report: Report, is_newest: bool) -> Case:
    """Returns the case with the report's day and patient details, unless it has newer ones."""
    case = filed(case, report)
    case = replace(case, sender=report.sender, identifiers=case.identifiers or report.identifiers)
    echo = echo_for(case, report)
    if case.echo is not None and not is_newest:
        return replace(case, birth=case.birth or report.birth, sex=case.sex or report.sex)
    case = replace(case, collected=report.collected or case.collected)
    if case.echo is not None and not same_patient(case.identifiers, report.identifiers):
        # The report still carries the identifier that was merged away and that record's details, so
        # the surviving patient's PID is kept.
        return replace(case, echo=replace(echo, patient=case.echo.patient))
    birth, sex = report.birth or case.birth, report.sex or case.sex
    return replace(case, birth=birth, sex=sex, echo=echo, has_updated_details=False)


def _is_only_a_resend(case: Case, report: Report, content: str) -> bool:
    """Returns whether a repeated report can be ignored.

    An earlier correction may be repeated on purpose, to undo the one that followed it.
    """
    return is_outdated_resend(case, report) or content == case.seen[-1] or not report.amends
