"""How each report changes what is known of an accession number. Nothing here does I/O.

The first half of the bridge's state machine; `verdicts` is the second.
"""

from dataclasses import replace
from datetime import timedelta

from labwatt.bridge.cases import Accession, Case, Moment, assuming_a_prediction
from labwatt.bridge.digests import digest
from labwatt.bridge.hl7 import Fault, MessageError
from labwatt.bridge.observations import AMENDING, RETRACTED, Status
from labwatt.bridge.oru import Report
from labwatt.bridge.panels import Panel, updated_panel

MAX_PATIENTS_PER_ACCESSION = 100
_REPORTS_REMEMBERED = 100
# A purged case that is further than this from a correction's day is an earlier use of the number.
_LONGEST_MISDATING = timedelta(days=31)


def receive(accession: Accession, order: str, report: Report, moment: Moment) -> Accession:
    """The accession after a report, which holds one result for each code."""
    if (position := _position(accession, report)) is None:
        return _with_new_case(accession, order, report, moment)
    cases = list(accession)
    case = _updated(cases[position], order, report, moment.now)
    if report.amends and case != cases[position]:
        case = assuming_a_prediction(case, moment, released=report.status in AMENDING)
    cases[position] = case
    return tuple(cases)


def cancel(accession: Accession, order: str | None, report: Report, moment: Moment) -> Accession:
    """The accession after a cancellation that lacks the patient, the order code or the day.

    It applies to the last case that has such an order, and by preference to the named patient's.
    """
    candidates = [n for n, case in enumerate(accession) if _orders_named(case, order, report)]
    own = [n for n in candidates if _is_of_patient(accession[n], report)]
    # Placer numbers come from many systems, so one alone does not outweigh the patient's id.
    if own or (report.patient and not report.accession):
        candidates = own
    if not candidates:
        return accession
    cases = list(accession)
    case = cases[candidates[-1]]
    panels = dict(case.panels)
    for name in _orders_named(case, order, report):
        panels[name] = updated_panel(panels[name], report, case.lost_values, repeated=False)
    # A purged case can be answered only if the message gives its patient and number again.
    echo = case.echo or (report.echo if own and report.accession else None)
    case = replace(case, panels=panels, echo=echo, changed_at=moment.now)
    cases[candidates[-1]] = assuming_a_prediction(case, moment, released=True)
    return tuple(cases)


def _orders_named(case: Case, order: str | None, report: Report) -> list[str]:
    """The case's orders that a cancellation may mean. Several orders may share an accession."""
    if order and report.accession:
        return [order] if order in case.panels else []
    return [
        name
        for name, panel in case.panels.items()
        if order in (None, name)
        and (not report.placer_key or panel.placer_key in ("", report.placer_key))
    ]


def _with_new_case(accession: Accession, order: str, report: Report, moment: Moment) -> Accession:
    if sum(case.echo is not None for case in accession) >= MAX_PATIENTS_PER_ACCESSION:
        sentence = f"Over {MAX_PATIENTS_PER_ACCESSION} patients share this number: check OBR-3."
        raise MessageError(Fault.DATA_TYPE_ERROR, sentence)
    cases = list(accession)
    new = Case(_patient_digest(report), report.collected, patient_key=report.patient_key)
    new = _updated(new, order, report, moment.now)
    same_day = [
        n for n, case in enumerate(cases) if case.panels and case.may_be_from(report.collected)
    ]
    rivals = [] if same_day else _rivals_on_other_days(accession, report)
    for position in rivals:
        case = cases[position]
        cases[position] = replace(case, rivals=(*case.rivals, len(cases)), lacks_original=False)
    if report.status in RETRACTED:
        # It names a patient who never had the specimen, so whoever has it is in doubt.
        for position in same_day:
            panels = cases[position].panels | {order: Panel(report.status, report.stamp)}
            cases[position] = replace(cases[position], panels=panels, changed_at=moment.now)
    amends_the_unknown = report.amends and not (same_day or rivals)
    if amends_the_unknown or report.status is Status.WRONG_PATIENT:
        new = assuming_a_prediction(new, moment, released=report.status in AMENDING)
    lacks_original = amends_the_unknown and report.status not in RETRACTED
    new = replace(new, rivals=tuple(rivals), lacks_original=lacks_original, vouched_at=moment.now)
    return (*cases, new)


def _rivals_on_other_days(accession: Accession, report: Report) -> list[int]:
    """The positions of cases that may be this specimen under another patient and another day.

    An original report for a new patient and day only uses the number again. But a correction
    corrects something, which is taken to be the number's last use. Either may arrive first.
    """
    if report.status in RETRACTED:
        return []
    if report.amends:
        return [n for n, case in enumerate(accession) if _may_be_corrected(case, report)][-1:]
    return [n for n, case in enumerate(accession) if case.lacks_original and _is_late(case, report)]


def _may_be_corrected(case: Case, report: Report) -> bool:
    if case.collected is None or report.collected is None:
        return False  # Only a position that a merge has vacated has no day here.
    return case.echo is not None or abs(case.collected - report.collected) <= _LONGEST_MISDATING


def _patient_digest(report: Report) -> str:
    return digest(report.sender, report.accession, report.patient)


def _is_of_patient(case: Case, report: Report) -> bool:
    """Under the identifier that the case began with, or the one that it was merged into."""
    if not report.patient:
        return False
    return case.patient_digest == _patient_digest(report) or case.patient_key == report.patient_key


def _content(report: Report) -> str:
    """A digest of all that the report says, but for when it was sent."""
    results = [(each.codes, each.text, each.unit, each.status.value) for each in report.results]
    header = report.codes, report.status.value, report.collected, report.stamp.reported
    # These count only where present, so that the digests in a version 1 queue still match.
    cautions: list[object] = [report.unfit.value] if report.unfit else []
    for each in report.results:
        if each.invalid_flag or each.comments:
            cautions.append((each.codes, each.invalid_flag, each.comments))
    return digest(header, report.patient, report.birth, report.sex, results, *cautions)


def _is_late(case: Case, report: Report) -> bool:
    return any(report.stamp.before(panel.stamp) for panel in case.panels.values())


def _position(accession: Accession, report: Report) -> int | None:
    own = {n: case for n, case in enumerate(accession) if _is_of_patient(case, report)}
    content = _content(report)
    seen = [n for n, case in own.items() if content in case.seen]
    same_day = [n for n, case in own.items() if case.may_be_from(report.collected)]
    # What a correction corrects may be the day of collection itself.
    corrected = [n for n, case in own.items() if report.amends or _is_late(case, report)]
    return max(seen or same_day or corrected, default=None)


def _updated(case: Case, order: str, report: Report, now: float) -> Case:
    content = _content(report)
    repeated, late = content in case.seen, _is_late(case, report)
    if repeated and _is_only_a_resend(case, report, content):
        return case
    same_day = case.may_be_from(report.collected)
    if late and not same_day and report.status not in RETRACTED:
        return case  # A later report has corrected the day.
    known = case if same_day else case.without_values()
    panel = updated_panel(known.panels.get(order), report, known.lost_values, repeated)
    known = replace(known, panels=known.panels | {order: panel})
    known = _with_details(known, report, is_newest=not (late or repeated))
    seen = case.seen if repeated else (*case.seen, content)[-_REPORTS_REMEMBERED:]
    return replace(known, seen=seen, changed_at=case.changed_at if known == case else now)


def _with_details(case: Case, report: Report, is_newest: bool) -> Case:
    """The case with the report's day and patient details, unless it has newer ones."""
    case = replace(case, patient_key=case.patient_key or report.patient_key)
    if case.echo is not None and not is_newest:
        return replace(case, birth=case.birth or report.birth, sex=case.sex or report.sex)
    case = replace(case, collected=report.collected or case.collected)
    if case.echo is not None and case.patient_key != report.patient_key:
        # The report still has the identifier that was merged away, and that record's details.
        return replace(case, echo=replace(report.echo, patient=case.echo.patient))
    birth, sex = report.birth or case.birth, report.sex or case.sex
    return replace(case, birth=birth, sex=sex, echo=report.echo)


def _is_only_a_resend(case: Case, report: Report, content: str) -> bool:
    """An earlier amendment may also be repeated on purpose, to undo the one that followed it."""
    overtaken = _is_late(case, replace(report, stamp=replace(report.stamp, sent=None)))
    return overtaken or content == case.seen[-1] or not report.amends
