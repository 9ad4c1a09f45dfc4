"""Takes one request's reports from the Bundle to the gateway's request, a few at a time."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import chain, islice

from labwatt.gateway.api.fhir.bundle import FhirBundle
from labwatt.gateway.api.fhir.codes import match_codes
from labwatt.gateway.api.fhir.decisions import Disposition, ReportDecision, decide_report
from labwatt.gateway.api.fhir.identity import answer_id, audit_id, specimen_keys
from labwatt.gateway.api.fhir.pools import SpecimenPools
from labwatt.gateway.api.fhir.reports import FhirReport, ReportFinder, WorkBudget
from labwatt.lab.mapping.inputs import named
from labwatt.lab.mapping.mapper import Mapper
from labwatt_client import pb, specimen

_REPORTS_AT_A_TIME = 10
# Going through this many of a task's fields costs as much as following one reference.
_FIELDS_PER_STEP = 8


@dataclass
class ReportCase:
    """A report that concerns the task, and all that its answer is made from."""

    report: FhirReport
    decision: ReportDecision
    audit_id: str
    answer_id: str
    # The gateway gives this to a report that it was asked to score.
    result: pb.Result | None = None

    def refuse(self, reason: str) -> None:
        """Overrules the decision, for a reason that only the Bundle's other reports show."""
        self.decision = ReportDecision(Disposition.REFUSE, reason, self.decision.is_revised)


class ReportBatch:
    """The reports of one request. Only one thread at a time may use it."""

    def __init__(
        self,
        task: str,
        bundle: FhirBundle,
        mapper: Mapper,
        body_bytes: int,
        pools_reports: bool = False,
    ) -> None:
        self._task, self._bundle, self._mapper = task, bundle, mapper
        self._budget = WorkBudget(body_bytes, spare_steps=100 + len(mapper.fields))
        self._finder = ReportFinder(bundle, self._budget)
        self._pools, self._pools_reports = SpecimenPools(bundle, mapper), pools_reports
        # The pools come last, by when each has all its reports.
        self._reports = chain(self._finder.reports(), self._pools.reports())
        self.cases: list[ReportCase] = []
        # Each of these is a severity and a sentence about something that gets no answer.
        self.issues: list[tuple[str, str]] = []

    def decide_some(self) -> bool:
        """Decides on the next few reports, and returns whether there may be more."""
        count = 0
        for report in islice(self._reports, _REPORTS_AT_A_TIME):
            count += 1
            if self._pools_reports and self._pools.take(report):
                continue
            if decision := decide_report(self._bundle, report, self._mapper):
                self._budget.spend(len(self._mapper.fields) // _FIELDS_PER_STEP)
                ids = audit_id(self._bundle, report), answer_id(self._task, self._bundle, report)
                self.cases.append(ReportCase(report, decision, *ids))
            else:
                self._pass_over(report)
        if count == _REPORTS_AT_A_TIME:
            return True
        standing = [c for c in self.cases if c.decision.disposition is not Disposition.WITHDRAW]
        self._refuse_split_specimens(standing)
        _refuse_rivals(standing)
        # A report that was entered in error may share its number with the one that replaces it.
        self.cases.sort(key=lambda case: case.decision.disposition is not Disposition.WITHDRAW)
        self._note_what_is_left()
        return False

    @property
    def scored(self) -> list[ReportCase]:
        """The reports that the gateway is to score, in the order of `specimens`."""
        return [case for case in self.cases if case.decision.disposition is Disposition.SCORE]

    def specimens(self) -> list[pb.Specimen]:
        """Returns the values of each report that is to be scored."""
        found = []
        for case in self.scored:
            assert case.decision.inputs
            found.append(specimen(case.audit_id, case.decision.inputs.values))
        return found

    def audit_notes(self) -> list[pb.Note]:
        """Returns a note of each refusal and withdrawal that the gateway's pipeline never sees."""
        notes, scored_ids = [], {case.audit_id for case in self.scored}
        for case in self.cases:
            decision = case.decision
            # A review counts a specimen's last answer, so one that is replaced needs no note.
            if not case.audit_id or case.audit_id in scored_ids:
                continue
            if decision.voids_earlier_answer:
                kind = pb.NOTE_KIND_WITHDRAWN
            elif decision.disposition is Disposition.REFUSE:
                kind = pb.NOTE_KIND_REFUSED
            else:
                continue
            cause = f"FHIR {decision.disposition}"
            notes.append(pb.Note(kind=kind, specimen_id=case.audit_id, cause=cause))
        return notes

    def _pass_over(self, report: FhirReport) -> None:
        if report.gaps:
            self.issues.append(("warning", f"{report.entry} was not read. {report.gaps[0]}"))
            return
        codes = [match_codes(test.measured.code, self._mapper).codes[0] for test in report.tests]
        text = f"{report.entry} has no results."
        if codes:
            text = f"{report.entry} has no field of {self._task} among its tests, {named(codes)}."
        self.issues.append(("information", text))

    def _refuse_split_specimens(self, cases: list[ReportCase]) -> None:
        """Refuses a report that lacks a field which another report of its specimen has."""
        reported: defaultdict[Hashable, set[str]] = defaultdict(set)
        for case in cases:
            for key in self._specimen_keys(case):
                reported[key] |= case.decision.reported
        for case in cases:
            if inputs := case.decision.inputs:
                elsewhere = set[str]().union(*(reported[key] for key in self._specimen_keys(case)))
                if names := [name for name in inputs.absent + inputs.assumed if name in elsewhere]:
                    case.refuse(
                        f"Another report of this specimen has {named(names)}: "
                        "have both name one Specimen, and add pool=specimen to the URL."
                    )

    def _specimen_keys(self, case: ReportCase) -> set[Hashable]:
        return specimen_keys(self._bundle, case.report, case.audit_id)

    def _note_what_is_left(self) -> None:
        self.issues += [("error", error) for error in self._finder.errors + self._pools.errors]
        if unreached := [str(entry) for entry in self._finder.unreached()]:
            text = f"These are in no report, panel or specimen that was read: {named(unreached)}."
            self.issues.append(("information", text))
        if not self.cases:
            self.issues.append(("warning", f"The Bundle has no report for {self._task}."))


def _refuse_rivals(cases: list[ReportCase]) -> None:
    """Refuses reports whose answers would overwrite each other."""
    counts = Counter(case.answer_id for case in cases if case.answer_id)
    for case in cases:
        if counts[case.answer_id] > 1:
            case.refuse("Two reports have this identifier and code: send only the latest.")
