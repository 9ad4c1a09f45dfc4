"""Decides whether a report is scored, and on which values. Nothing here does I/O."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

from labwatt.gateway.api.fhir.bundle import FhirBundle, ReportError
from labwatt.gateway.api.fhir.codes import CodeMatch, match_codes
from labwatt.gateway.api.fhir.elements import FhirObservation, FhirPatient
from labwatt.gateway.api.fhir.provenance import ResultOrigins
from labwatt.gateway.api.fhir.reports import FINAL, PENDING, REVISED, VOID, FhirReport, LabTest
from labwatt.gateway.api.fhir.times import Moment, read_moment
from labwatt.gateway.api.fhir.values import reported_values
from labwatt.lab.mapping.field_mapper import ReportedValue
from labwatt.lab.mapping.flags import invalid_flag, with_off_scale_sign
from labwatt.lab.mapping.inputs import (
    MOST_NAMES_LISTED,
    InterfaceWords,
    MappedFields,
    PatientDetails,
    ReportedResult,
    ResultState,
    map_fields,
    named,
)
from labwatt.lab.mapping.mapper import Mapper, ReportedPanel
from labwatt.lab.names import quoted
from labwatt.lab.refusal import Refusal

_WORDS = InterfaceWords(
    interface="the FHIR endpoint",
    mapping="the mapping's",
    result="an Observation",
    flags="its interpretation",
    birth_date="Patient.birthDate",
    collection_time="the report's effectiveDateTime",
)
# These are HL7 v2's letters, so that one mapping serves both interfaces.
_SEXES = {"female": "F", "male": "M", "other": "O", "unknown": "U"}


class Disposition(StrEnum):
    """What becomes of a report. But for the first, each is the code of its reason in the answer."""

    SCORE = "score"
    WAIT = "not-final"
    REFUSE = "unusable-report"
    WITHDRAW = "withdrawn"


@dataclass
class ReportDecision:
    """What becomes of one report, with the reason or with all that it is scored on."""

    disposition: Disposition
    reason: str = ""
    # The laboratory has changed the report, so an earlier answer may be in the chart.
    is_revised: bool = False
    # These are the names of the fields for which the report has a test.
    reported: set[str] = field(default_factory=set)
    inputs: MappedFields | None = None
    used: list[LabTest] = field(default_factory=list)
    collected: Moment | None = None

    @property
    def voids_earlier_answer(self) -> bool:
        """Whether any earlier prediction must be taken back, if this report gets none."""
        return self.is_revised or self.disposition is Disposition.WITHDRAW


def decide_report(bundle: FhirBundle, report: FhirReport, mapper: Mapper) -> ReportDecision | None:
    """Returns what becomes of a report, or None if none of its tests is a field of the task."""
    matches = [(test, match_codes(test.measured.code, mapper)) for test in report.tests]
    feeding = [(test, match) for test, match in matches if match.fields]
    # A report that was changed may come with no results. A needless withdrawal does no harm.
    may_hide_fields = report.gaps or not matches
    if report.status in VOID and (feeding or may_hide_fields):
        return ReportDecision(Disposition.WITHDRAW, f"The report is {report.status}.")
    if not feeding:
        if may_hide_fields and report.status in REVISED:
            reason = report.gaps[0] if report.gaps else "The report has no results: send them all."
            return ReportDecision(Disposition.REFUSE, reason, is_revised=True)
        return None
    try:
        decision = _decide(ResultOrigins(bundle, report), report, matches, mapper)
    except (ReportError, Refusal) as error:
        decision = ReportDecision(Disposition.REFUSE, str(error))
    decision.reported = {match.fields[0].field.name for _, match in feeding}
    statuses = {report.status}.union(*(_statuses(test) for test, _ in feeding))
    decision.is_revised = not statuses.isdisjoint({*REVISED, "entered-in-error"})
    decision.is_revised |= any(part.status in REVISED | VOID for part in report.parts)
    return decision


def _decide(
    provenance: ResultOrigins,
    report: FhirReport,
    matches: list[tuple[LabTest, CodeMatch]],
    mapper: Mapper,
) -> ReportDecision:
    if report.status in PENDING:
        return ReportDecision(Disposition.WAIT, f"The report is {report.status}.")
    if report.status not in FINAL:
        raise ReportError(f"The report's status is {quoted(report.status)}: send it when final.")
    if report.gaps:
        raise ReportError(report.gaps[0])
    patient = provenance.patient()
    matches = _without_replaced(matches)
    feeding = [(test, match) for test, match in matches if match.fields]
    collected = provenance.check([each for each in feeding if not _statuses(each[0]) & VOID])
    results = [result for test, match in matches for result in _results(test, match)]
    observations = [entry.read(FhirObservation) for entry in report.reached]
    is_complete = not report.is_loose and all(each.status in FINAL for each in observations)
    panel = ReportedPanel(is_complete, [(result.codes, result.value) for result in results])
    inputs = map_fields(mapper, results, [panel], _details(patient, collected, mapper), _WORDS)

    if inputs.deleted:
        reason = f"The laboratory entered {named(inputs.deleted)} in error."
        return ReportDecision(Disposition.WITHDRAW, reason)
    if inputs.problems:
        raise ReportError(" ".join(inputs.problems[:MOST_NAMES_LISTED]))
    # A panel that is not final may still bring the fields that are absent.
    may_grow = any(each.status in PENDING and not each.value_names for each in observations)
    expected = inputs.absent if may_grow else []
    if report.awaits_report and not may_grow:
        # That report may be a culture, which takes days, so no optional field waits for it.
        required = {each.field.name for each in mapper.fields if each.field.required}
        expected = [name for name in inputs.absent if name in required]
    if awaited := inputs.preliminary + expected:
        return ReportDecision(Disposition.WAIT, f"There is no final result for {named(awaited)}.")
    if problem := inputs.unmapped_code_problem():
        raise ReportError(problem)
    used = [test for test, match in feeding if match.fields[0].field.name in inputs.values]
    used = [test for test in used if not _statuses(test) & VOID]
    return ReportDecision(Disposition.SCORE, inputs=inputs, used=used, collected=collected)


def _statuses(test: LabTest) -> set[str]:
    return {observation.status for observation in test.observations}


def _without_replaced(matches: list[tuple[LabTest, CodeMatch]]) -> list[tuple[LabTest, CodeMatch]]:
    """Drops a result that was entered in error, if another Observation has taken its place."""
    in_error = {test.path[-1] for test, _ in matches if "entered-in-error" in _statuses(test)}
    replaced = set()
    for test, match in matches:
        if test.path[-1] not in in_error and test.measured.value_names:
            replaced.update(match.fields)
    return [
        (test, match)
        for test, match in matches
        if test.path[-1] not in in_error or replaced.isdisjoint(match.fields)
    ]


def _results(test: LabTest, match: CodeMatch) -> list[ReportedResult]:
    """Returns a test as the value mapping takes it. Only a field's value is read."""
    statuses, measured = _statuses(test), test.measured
    empty = ReportedResult(match.codes, ReportedValue(""))
    if not match.fields:
        return [empty]
    name = match.fields[0].field.name
    if len(match.fields) > 1:
        other = match.fields[1].field.name
        raise ReportError(f"{test.path[-1]} is coded as both {name} and {other}: correct it.")
    if "entered-in-error" in statuses:
        return [replace(empty, state=ResultState.DELETED)]
    if "cancelled" in statuses:
        return [empty]
    reason = measured.data_absent_reason
    if statuses & PENDING or (reason and "temp-unknown" in reason.codes):
        return [replace(empty, state=ResultState.PRELIMINARY)]
    if unknown := statuses - FINAL:
        raise ReportError(f"The status of {name} is {quoted(min(unknown))}: send it when final.")
    flags = {code.upper() for each in measured.interpretation for code in each.codes}
    results = []
    for value in reported_values(measured, match.fields[0]):
        # A code does not say that the value is off scale, so then only the text can be used.
        if (text := with_off_scale_sign(value.text, flags)) != value.text:
            value = ReportedValue(text, value.unit)
        results.append(replace(empty, value=value, invalid_flag=invalid_flag(text, flags)))
    return results


def _details(
    patient: FhirPatient | None, collected: Moment | None, mapper: Mapper
) -> PatientDetails:
    if patient is None and (mapper.age or mapper.sex):
        raise ReportError("The Patient is not in the Bundle: send it, for the age and sex.")
    patient = patient or FhirPatient()
    born = read_moment(patient.birth_date)
    return PatientDetails(
        sex=_SEXES.get(patient.gender.lower(), patient.gender),
        has_birth_date=bool(patient.birth_date),
        born=born.days if born else (),
        collected=collected.days if collected else (),
    )
