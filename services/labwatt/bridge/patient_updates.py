"""Applies an ADT update or merge to the cases of an accession. Nothing here does I/O."""

from collections.abc import Sequence
from dataclasses import replace

from labwatt.bridge.adt import BIRTH, SEX, PatientUpdate
from labwatt.bridge.cases import Accession, AnswerKind, Case, SentAnswer, conflicting_cases
from labwatt.bridge.hl7 import ErrorCode, MessageError, sender_of
from labwatt.bridge.identifiers import read_identifiers, same_patient
from labwatt.bridge.oru import EchoedSegments, Report
from labwatt.bridge.panels import joined_panel
from labwatt.bridge.timestamps import timestamps_at

# Positions never change, so this takes the place of a case that has been merged into another.
_VACATED = Case(patient_digest="", collected=None)


def apply_update(accession: Accession, update: PatientUpdate, now: float) -> Accession:
    """Returns the accession with the patient's new identifiers, birth date and sex."""
    cases = list(accession)
    for position, case in enumerate(accession):
        if same_patient(case.identifiers, update.merged) and not case.void:
            cases[position] = replace(case, identifiers=update.identifiers)
            _join_conflicting_cases(cases, position, update, now)
    for position, case in enumerate(cases):
        if same_patient(case.identifiers, update.identifiers):
            cases[position] = _with_details(case, update, now)
    return tuple(cases)


def check_unambiguous(update: PatientUpdate, cases: Sequence[Case]) -> None:
    """Raises `MessageError` if a number with no issuer fits patients of two issuers."""
    known = {identifier for case in cases for identifier in case.identifiers}
    for named in update.identifiers + update.merged:
        fitting = [each for each in known if each.matches(named)]
        if any(one.has_issuer_of(other) is False for one in fitting for other in fitting):
            sentence = "Two issuers use this patient number: name one in PID-3.4 and MRG-1.4."
            raise MessageError(ErrorCode.REQUIRED_FIELD_MISSING, sentence)


def is_earlier_merge_of(update: PatientUpdate, report: Report, accession: Accession) -> bool:
    """Returns whether a merge that was sent before a report applies to the report's accession.

    A merged identifier may be given to someone else, so the identifier alone is not enough.
    """
    for case in accession:
        if not same_patient(case.identifiers, update.merged):
            continue
        rivals = [accession[position] for position in conflicting_cases(accession, case)]
        if any(same_patient(rival.identifiers, update.identifiers) for rival in rivals):
            return True
    return (
        same_patient(report.identifiers, update.merged)
        and timestamps_at(report.echo.order.text(7)).before(update.stamp)
        and report.birth[:8] == update.fields.get(BIRTH, report.birth)[:8]
    )


def _join_conflicting_cases(
    cases: list[Case], position: int, update: PatientUpdate, now: float
) -> None:
    """Joins the cases of one specimen that was reported under both identifiers before the merge."""
    for rival in conflicting_cases(tuple(cases), cases[position]):
        if not same_patient(cases[rival].identifiers, update.identifiers):
            continue
        first, second = cases[min(position, rival)], cases[max(position, rival)]
        if not first.may_be_from(second.collected):
            first = first.without_values()
        panels = dict(first.panels)
        for order, panel in second.panels.items():
            panels[order] = joined_panel(panels.get(order), panel)
        survivor = cases[rival] if cases[rival].echo else cases[position]
        cases[position] = replace(
            survivor,
            patient_digest=cases[position].patient_digest,
            collected=second.collected or first.collected,
            changed_at=now,
            panels=panels,
            told=max(first.told, second.told, key=_answer_priority),
            lost_values=first.lost_values or second.lost_values,
            seen=first.seen + second.seen,
            rivals=first.rivals + second.rivals,
        )
        cases[rival] = _VACATED


def _answer_priority(told: SentAnswer | None) -> tuple[bool, bool, bool]:
    """Ranks two joined cases' answers, so that a prediction that the LIS may hold is kept."""
    if told is None:
        return False, False, False
    return told.kind is AnswerKind.PREDICTION, told.ever_predicted, True


def _is_outdated(update: PatientUpdate, case: Case, echo: EchoedSegments) -> bool:
    """Returns whether the case already has newer details of the same patient."""
    laboratory = sender_of(echo.header)
    if not same_patient(read_identifiers(laboratory, echo.patient), update.identifiers):
        return False  # Its details are those of the record that was merged away.
    if update.stamp.surely_sent_before(case.update_stamp, by_one_system=True):
        return True
    return not case.has_updated_details and any(
        update.stamp.surely_sent_before(panel.stamp, by_one_system=update.sender == laboratory)
        for panel in case.panels.values()
    )


def _with_details(case: Case, update: PatientUpdate, now: float) -> Case:
    if case.echo is None or _is_outdated(update, case, case.echo):
        return case
    fields = update.fields
    patient = case.echo.patient.with_fields(fields)
    birth = patient.text(BIRTH) if BIRTH in fields else case.birth
    sex = patient.text(SEX) if SEX in fields else case.sex
    return replace(
        case,
        birth=birth,
        sex=sex,
        echo=replace(case.echo, patient=patient),
        update_stamp=update.stamp,
        has_updated_details=True,
        changed_at=case.changed_at if (birth, sex) == (case.birth, case.sex) else now,
    )
