"""Writes an answer's references to the resources that the caller sent."""

from contextlib import suppress

from labwatt.gateway.api.fhir.bundle import BundleEntry, ReportError
from labwatt.gateway.api.fhir.elements import FhirIdentifier, FhirPatient, FhirReference, Json
from labwatt.gateway.api.fhir.reports import FhirReport


def link_to(entry: BundleEntry) -> Json | None:
    """Returns a reference to a resource, or None if nothing outside it could refer to it."""
    return {"reference": entry.address} if entry.address else None


def repeated_link(link: FhirReference | None) -> Json | None:
    """Returns a reference as the caller wrote it, unless it is only to a contained resource."""
    if link is None:
        return None
    repeated: Json = {}
    if link.reference.strip() and not link.reference.startswith("#"):
        repeated["reference"] = link.reference
    if link.identifier and link.identifier.value.strip():
        repeated["identifier"] = _identifier(link.identifier)
    return repeated or None


def patient_link(report: FhirReport) -> Json:
    """Returns the report's own subject, or the identifier of the Patient that it contains."""
    subject = report.head.subject
    if repeated := repeated_link(subject):
        return repeated
    if subject and (patient := report.entry.contained.get(subject.reference[1:])):
        with suppress(ReportError):
            for number in patient.read(FhirPatient).identifier:
                if number.value.strip():
                    return {"type": "Patient", "identifier": _identifier(number)}
    return {"display": f"The subject of {report.entry}"}


def _identifier(number: FhirIdentifier) -> Json:
    return number.model_dump(include={"system", "value"}, exclude_defaults=True)
