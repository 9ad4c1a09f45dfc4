"""Joins the DiagnosticReports of one Specimen, such as a dipstick and its microscopy."""

from collections.abc import Iterator

from labwatt.gateway.api.fhir.bundle import BundleEntry, FhirBundle
from labwatt.gateway.api.fhir.codes import match_codes
from labwatt.gateway.api.fhir.elements import DiagnosticReport
from labwatt.gateway.api.fhir.reports import FINAL, PENDING, REVISED, VOID, FhirReport
from labwatt.lab.mapping.mapper import Mapper


class SpecimenPools:
    """Gathers the reports that concern a task, by their Specimen."""

    def __init__(self, bundle: FhirBundle, mapper: Mapper) -> None:
        self._bundle, self._mapper = bundle, mapper
        self._parts: dict[BundleEntry, list[FhirReport]] = {}
        # These say why a report belongs to no pool, and so gets no answer.
        self.errors: list[str] = []

    def take(self, report: FhirReport) -> bool:
        """Keeps a report for its pool. It returns False for one that is to be handled alone."""
        is_part = isinstance(report.head, DiagnosticReport) and not report.parts
        if not (is_part and self._may_have_fields(report)):
            return False
        found = {self._bundle.find(link, report.entry, "Specimen") for link in report.specimens}
        specimen = found.pop() if len(found) == 1 else None
        if specimen and specimen.type == "Specimen":
            self._parts.setdefault(specimen, []).append(report)
        else:
            self.errors.append(
                f"{report.entry} cannot be pooled, so it neither gets an answer nor takes one "
                "back: have it name one Specimen, and send that too."
            )
        return True

    def reports(self) -> Iterator[FhirReport]:
        """Yields one report for each Specimen, with the results of all that were kept."""
        for parts in self._parts.values():
            standing = [part for part in parts if part.status not in VOID] or parts
            # The part that holds the specimen back gives the pool its status.
            head = max(standing, key=_distance_from_final)
            pool = FhirReport(head.entry, head.head, head.specimens, parts=parts)
            for part in standing:
                pool.tests += part.tests
                pool.reached += part.reached
                pool.gaps += part.gaps
            yield pool

    def _may_have_fields(self, report: FhirReport) -> bool:
        if report.gaps or (not report.tests and report.status in REVISED | VOID):
            return True
        return any(match_codes(test.measured.code, self._mapper).fields for test in report.tests)


def _distance_from_final(report: FhirReport) -> tuple[bool, bool, bool]:
    status = report.status
    return status not in FINAL | PENDING, status in PENDING, status in REVISED
