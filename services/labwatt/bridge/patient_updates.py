"""How an ADT message changes the cases of an accession. Nothing here does I/O."""

from dataclasses import replace

from labwatt.bridge.cases import Accession, Case, Kind, Told, rivals_of
from labwatt.bridge.hl7 import sender_of
from labwatt.bridge.oru import Echo
from labwatt.bridge.panels import joined_panel
from labwatt.bridge.patients import BIRTH, SEX, PatientUpdate, patient_key

# What is left at the position of a case that has become part of another.
_VACATED = Case(patient_digest="", collected=None)


def apply_update(accession: Accession, update: PatientUpdate, now: float) -> Accession:
    """The accession with the patient's new identifier, birth date and sex."""
    cases = list(accession)
    for position, case in enumerate(accession):
        if case.patient_key in update.merged_keys and not case.void:
            cases[position] = replace(case, patient_key=update.keys[0])
            _join_rivals(cases, position, update, now)
    for position, case in enumerate(cases):
        if case.patient_key in update.keys:
            cases[position] = _with_details(case, update, now)
    return tuple(cases)


def _join_rivals(cases: list[Case], position: int, update: PatientUpdate, now: float) -> None:
    """Results that came under both identifiers before the merge did are one specimen's."""
    for rival in rivals_of(tuple(cases), cases[position]):
        if cases[rival].patient_key not in update.keys:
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
            told=max(first.told, second.told, key=_weight),
            lost_values=first.lost_values or second.lost_values,
            seen=first.seen + second.seen,
            rivals=first.rivals + second.rivals,
        )
        cases[rival] = _VACATED


def _weight(told: Told | None) -> tuple[bool, bool, bool]:
    """Of two answers, the one to remember is the one that the LIS may hold a prediction from."""
    if told is None:
        return False, False, False
    return told.kind is Kind.PREDICTION, told.ever_predicted, True


def _is_outdated(update: PatientUpdate, case: Case, echo: Echo) -> bool:
    """Whether the case already has newer details of the same patient."""
    laboratory = sender_of(echo.header)
    if patient_key(laboratory, echo.patient) not in update.keys:
        return False  # Its details are those of the record that was merged away.
    stamps = [case.update_stamp]
    # Another system may have news that has not reached the laboratory.
    if update.sender == laboratory:
        stamps += [panel.stamp for panel in case.panels.values()]
    return any(update.stamp.before(stamp) for stamp in stamps)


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
        changed_at=case.changed_at if (birth, sex) == (case.birth, case.sex) else now,
    )
