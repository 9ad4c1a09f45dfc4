"""Finds a Bundle's reports, and follows each one's references to its tests."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from http import HTTPStatus

from labwatt.gateway.api.fhir.bundle import BundleEntry, FhirBundle, ReportError
from labwatt.gateway.api.fhir.codes import ANSWER_SYSTEM
from labwatt.gateway.api.fhir.elements import (
    DiagnosticReport,
    FhirObservation,
    FhirReference,
    Measured,
    Timed,
)
from labwatt.lab.names import quoted
from labwatt.service.http.failures import HttpError

MAX_REPORTS = 1000
# An Observation and the reference to it take 200 bytes or more, and cost about three steps.
_BYTES_PER_STEP = 16
_DEEPEST_PANEL = 8

# These are the statuses of reports and Observations.
REVISED = {"amended", "corrected", "appended"}
FINAL = {"final", *REVISED}
PENDING = {"registered", "partial", "preliminary"}
VOID = {"cancelled", "entered-in-error"}


class WorkBudget:
    """Keeps a request's work in proportion to its size, although its reports may share results."""

    def __init__(self, body_bytes: int, spare_steps: int) -> None:
        self._steps = spare_steps + body_bytes // _BYTES_PER_STEP

    def spend(self, steps: int) -> None:
        """Counts references that are followed and codes that are read, or raises `HttpError`."""
        self._steps -= steps
        if self._steps < 0:
            message = "The reports take too much work for a Bundle of this size: send fewer."
            raise HttpError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)


@dataclass(frozen=True)
class LabTest:
    """A test that a report names."""

    measured: Measured
    # The Observation that holds it comes last, after each panel that this is a member of.
    path: tuple[BundleEntry, ...]

    @property
    def observations(self) -> list[FhirObservation]:
        """The resources of `path`, whose statuses and subjects all bear on the test."""
        return [entry.read(FhirObservation) for entry in self.path]


@dataclass
class FhirReport:
    """What gets one answer: a DiagnosticReport, a panel, or all the results of one specimen."""

    # Loose results have no resource of their own, so the first of them stands in for one.
    entry: BundleEntry
    head: Timed
    specimens: list[FhirReference]
    is_loose: bool = False
    tests: list[LabTest] = field(default_factory=list)
    # Every Observation that was reached, including panels.
    reached: list[BundleEntry] = field(default_factory=list)
    # Each of these sentences says why some of its results could not be reached.
    gaps: list[str] = field(default_factory=list)
    # A pool is made from these reports, which include any that were taken back.
    parts: list["FhirReport"] = field(default_factory=list)
    # Another report of the pool's specimen is under way, and has no results yet.
    awaits_report: bool = False

    @property
    def is_whole_specimen(self) -> bool:
        """Whether it is known by its specimen, since no one report or panel has its results."""
        return self.is_loose or bool(self.parts)

    @property
    def sources(self) -> list["FhirReport"]:
        """The reports or the panel whose results it has."""
        standing = [part for part in self.parts if part.status not in VOID]
        return standing or ([] if self.is_loose else [self])

    @property
    def status(self) -> str:
        """The status of the whole. Loose results have only their own."""
        return "final" if self.is_loose else self.head.status


class ReportFinder:
    """Reads the reports of one Bundle."""

    def __init__(self, bundle: FhirBundle, budget: WorkBudget) -> None:
        self._bundle, self._budget = bundle, budget
        self._reached: set[BundleEntry] = set()
        # These say why a report could not be read at all.
        self.errors: list[str] = []

    def reports(self) -> Iterator[FhirReport]:
        """Yields each report with its tests, or raises `HttpError` if there are too many."""
        entries = self._of_type("DiagnosticReport")
        # Beside a report, loose results may be ones that it has dropped or taken back.
        if not entries:
            yield from self._without_diagnostic_reports()
        _check_count(len(entries))
        for entry in entries:
            try:
                head = entry.read(DiagnosticReport)
            except ReportError as error:
                self.errors.append(str(error))
                continue
            report = FhirReport(entry, head, head.specimen)
            self._follow(report, head.result, entry, ())
            yield report

    def unreached(self) -> list[BundleEntry]:
        """Returns the Observations that are in none of the reports."""
        return [each for each in self._of_type("Observation") if each not in self._reached]

    def _of_type(self, name: str) -> list[BundleEntry]:
        return [entry for entry in self._bundle.entries if entry.type == name]

    def _without_diagnostic_reports(self) -> Iterator[FhirReport]:
        """Yields the Observations by specimen, and each panel that names no specimen."""
        loose, members = {}, set()
        for entry in self._of_type("Observation"):
            try:
                loose[entry] = observation = entry.read(FhirObservation)
            except ReportError as error:
                # It cannot be told which specimen would be scored without this result.
                self.errors.append(str(error))
                return
            for member in observation.has_member:
                if (found := self._bundle.find(member, entry, "Observation")) is not entry:
                    members.add(found)
        groups: dict[Hashable, list[BundleEntry]] = {}
        for entry, observation in loose.items():
            if entry in members:
                continue
            link = observation.specimen
            if specimen := link and self._bundle.key_of(link, entry, "Specimen"):
                groups.setdefault(specimen, []).append(entry)
            elif observation.has_member or observation.component:
                groups[entry] = [entry]
        _check_count(len(groups))
        for entries in groups.values():
            head = loose[entries[0]]
            is_panel = len(entries) == 1 and bool(head.has_member or head.component)
            specimens = [head.specimen] if head.specimen else []
            report = FhirReport(entries[0], head, specimens, is_loose=not is_panel)
            for entry in entries:
                self._add(report, entry, ())
            yield report

    def _follow(
        self,
        report: FhirReport,
        links: list[FhirReference],
        source: BundleEntry,
        path: tuple[BundleEntry, ...],
    ) -> None:
        self._budget.spend(len(links))
        for link in links:
            found = self._bundle.find(link, source, "Observation")
            if found is None:
                name = quoted(link.reference) if link.reference else "with no address"
                report.gaps.append(f"The result {name} is not in the Bundle: send it too.")
            elif found.type == "Observation":
                self._add(report, found, path)
            elif not path:
                report.gaps.append(f"The result {found} is no Observation: correct the report.")

    def _add(self, report: FhirReport, entry: BundleEntry, above: tuple[BundleEntry, ...]) -> None:
        self._reached.add(entry)
        if entry in above or len(above) > _DEEPEST_PANEL:
            report.gaps.append(f"{entry} is a member of itself, or too deep: correct hasMember.")
            return
        if entry.has_rival:
            report.gaps.append(entry.rivalry)
        path = (*above, entry)
        # A result that is both in the report and in a panel is taken twice, so that the panel's
        # status counts too.
        report.reached.append(entry)
        try:
            observation = entry.read(FhirObservation)
        except ReportError as error:
            report.gaps.append(str(error))
            return
        tests: list[Measured] = [*observation.component]
        self._budget.spend(sum(1 + len(each.code.coding) for each in (observation, *tests)))
        # A chart may send earlier answers back with the laboratory's results.
        if any(each.system == ANSWER_SYSTEM for each in observation.code.coding):
            return
        if observation.value_names or not (tests or observation.has_member):
            tests.append(observation)
        report.tests += [LabTest(measured, path) for measured in tests]
        self._follow(report, observation.has_member, entry, path)


def _check_count(reports: int) -> None:
    if reports > MAX_REPORTS:
        message = f"A Bundle may hold {MAX_REPORTS:,} reports: send several."
        raise HttpError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
