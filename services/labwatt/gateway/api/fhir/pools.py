"""Joins the DiagnosticReports of one Specimen, such as a dipstick and its microscopy."""

from collections.abc import Hashable, Iterator

from labwatt.gateway.api.fhir.bundle import BundleEntry, FhirBundle
from labwatt.gateway.api.fhir.codes import match_codes
from labwatt.gateway.api.fhir.elements import DiagnosticReport
from labwatt.gateway.api.fhir.identity import audit_id, specimen_keys
from labwatt.gateway.api.fhir.reports import FINAL, PENDING, REVISED, VOID, FhirReport
from labwatt.lab.mapping.mapper import Mapper


class SpecimenPools:
    """Gathers the reports that concern a task, by their Specimen."""

    def __init__(self, bundle: FhirBundle, mapper: Mapper) -> None:
        self._bundle, self._mapper = bundle, mapper
        self._parts: dict[BundleEntry, list[FhirReport]] = {}
        # These Specimens have a report that is under way, and has no results yet.
        self._under_way: set[BundleEntry] = set()
        # These reports could not be pooled. Each is kept under all that may tie it to a specimen.
        self._strays: dict[Hashable, FhirReport] = {}
        # These say why a report belongs to no pool, and so gets no answer.
        self.errors: list[str] = []

    def take(self, report: FhirReport) -> bool:
        """Keeps a report for its pool. It returns False for one that is to be handled alone."""
        if report.parts or not isinstance(report.head, DiagnosticReport):
            return False
        specimen = self._specimen_of(report)
        if not self._may_have_fields(report):
            if specimen and report.status in PENDING and not report.tests:
                self._under_way.add(specimen)
            return False
        if specimen:
            self._parts.setdefault(specimen, []).append(report)
            return True
        self.errors.append(
            f"{report.entry} cannot be pooled, so it neither gets an answer nor takes one "
            "back: have it name one Specimen, and send that too."
        )
        if report.status not in VOID:
            self._strays.update(dict.fromkeys(self._keys_of(report), report))
        return True

    def reports(self) -> Iterator[FhirReport]:
        """Yields one report for each Specimen, with the results of all that were kept."""
        for specimen, parts in self._parts.items():
            standing = [part for part in parts if part.status not in VOID] or parts
            # The part that holds the specimen back gives the pool its status.
            head = max(standing, key=_distance_from_final)
            pool = FhirReport(head.entry, head.head, head.specimens, parts=parts)
            for part in standing:
                pool.tests += part.tests
                pool.reached += part.reached
                pool.gaps += part.gaps
            pool.awaits_report = specimen in self._under_way
            pool.gaps += self._stray_gaps([pool, *standing])
            yield pool

    def _specimen_of(self, report: FhirReport) -> BundleEntry | None:
        found = {self._bundle.find(link, report.entry, "Specimen") for link in report.specimens}
        specimen = found.pop() if len(found) == 1 else None
        return specimen if specimen and specimen.type == "Specimen" else None

    def _keys_of(self, report: FhirReport) -> set[Hashable]:
        return specimen_keys(self._bundle, report, audit_id(self._bundle, report))

    def _stray_gaps(self, reports: list[FhirReport]) -> list[str]:
        """Says which reports of their specimen were left out, whose fields would seem missing."""
        if not self._strays:
            return []
        keys = set[Hashable]().union(*map(self._keys_of, reports))
        names = {str(self._strays[key].entry) for key in keys if key in self._strays}
        return [
            f"{name} may be of this specimen too: have it name one Specimen, and send that."
            for name in sorted(names)
        ]

    def _may_have_fields(self, report: FhirReport) -> bool:
        if report.gaps or (not report.tests and report.status in REVISED | VOID):
            return True
        return any(match_codes(test.measured.code, self._mapper).fields for test in report.tests)


def _distance_from_final(report: FhirReport) -> tuple[bool, bool, bool]:
    status = report.status
    return status not in FINAL | PENDING, status in PENDING, status in REVISED
