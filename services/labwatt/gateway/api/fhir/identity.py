"""Chooses the id under which a report is audited, and the identifier under which it is answered."""

import json
import uuid
from collections.abc import Hashable
from contextlib import suppress

from labwatt.gateway.api.fhir.bundle import BundleEntry, FhirBundle, ReportError
from labwatt.gateway.api.fhir.elements import FhirIdentifier, FhirPatient, FhirSpecimen
from labwatt.gateway.api.fhir.reports import FhirReport
from labwatt.gateway.kinds.specimens import MAX_ID_CHARACTERS

_ANSWERS = uuid.uuid5(uuid.NAMESPACE_URL, "urn:labwatt:answer")
# A shorter number turns up inside others by chance.
_SHORTEST_SOUGHT = 5


def audit_id(bundle: FhirBundle, report: FhirReport) -> str:
    """Returns the accession number, or the nearest thing to one that does not name the patient.

    The filler's order number comes first, since that is the OBR-3 which the bridge audits.
    """
    own = [] if report.is_whole_specimen else report.head.identifier
    specimen = _only_specimen(bundle, report)
    numbers = [
        *_of_type(own, "FILL"),
        *_of_type(own, "ACSN"),
        *filter(None, [specimen.accession_identifier]),
        *_of_type(own, None),
        *_of_type(specimen.identifier, "FILL", "ACSN", "SID", None),
    ]
    patient_ids = _patient_ids(bundle, report)
    for text in (*(each.value.strip() for each in numbers), _head_entry(bundle, report).id):
        if 0 < len(text) <= MAX_ID_CHARACTERS and not _has_any(text.casefold(), patient_ids):
            return text
    return ""


def answer_id(task: str, bundle: FhirBundle, report: FhirReport) -> str:
    """Returns a URN that is the same whenever this report is sent, or "" if nothing names it."""
    head = report.head
    own = _only_specimen(bundle, report).identifier if report.is_whole_specimen else head.identifier
    # An order number may have several reports, so the report's code is part of the name.
    code = "" if report.is_whole_specimen else min(head.code.codes, default="")
    entry = _head_entry(bundle, report)
    if numbers := _of_type(own, "FILL") + _of_type(own, "ACSN", "SID", None):
        name = [numbers[0].system, numbers[0].value, code]
    elif entry.container is None and (entry.name or entry.full_url):
        name = [entry.base, entry.name or entry.full_url]
    else:
        return ""
    return uuid.uuid5(_ANSWERS, json.dumps([task, *name])).urn


def specimen_keys(bundle: FhirBundle, report: FhirReport, accession: str) -> set[Hashable]:
    """Returns what two reports of one specimen share: a Specimen, or a patient's accession."""
    keys = {bundle.key_of(link, report.entry, "Specimen") for link in report.specimens}
    if not keys:
        for test in report.tests:
            if link := test.observations[-1].specimen:
                keys.add(bundle.key_of(link, test.path[-1], "Specimen"))
    if accession and (subject := report.head.subject):
        keys.add((bundle.key_of(subject, report.entry, "Patient"), accession))
    return keys - {None}


def _head_entry(bundle: FhirBundle, report: FhirReport) -> BundleEntry:
    if report.is_whole_specimen:
        return bundle.find(report.specimens[0], report.entry, "Specimen") or report.entry
    return report.entry


def _only_specimen(bundle: FhirBundle, report: FhirReport) -> FhirSpecimen:
    """Returns the report's specimen, which says nothing unless the Bundle has exactly one."""
    found = {bundle.find(link, report.entry, "Specimen") for link in report.specimens}
    if not found:
        for test in report.tests:
            if link := test.observations[-1].specimen:
                found.add(bundle.find(link, test.path[-1], "Specimen"))
    if len(found) == 1 and (entry := found.pop()) and entry.type == "Specimen":
        with suppress(ReportError):
            return entry.read(FhirSpecimen)
    return FhirSpecimen()


def _of_type(numbers: list[FhirIdentifier], *types: str | None) -> list[FhirIdentifier]:
    """Returns the identifiers of these types of HL7 table 0203. None stands for no type."""
    found = []
    for number in numbers:
        codes = (number.type and number.type.codes) or (None,)
        if number.value and any(code in types for code in codes):
            found.append(number)
    return found


def _patient_ids(bundle: FhirBundle, report: FhirReport) -> set[str]:
    subject = report.head.subject
    if subject is None:
        return set()
    address = subject.reference.partition("/_history/")[0]
    ids = {address.replace(":", "/").replace("|", "/").replace("=", "/").rpartition("/")[2]}
    if subject.identifier:
        ids.add(subject.identifier.value)
    if patient := bundle.find(subject, report.entry, "Patient"):
        ids.add(patient.id)
        with suppress(ReportError):
            ids.update(each.value for each in patient.read(FhirPatient).identifier)
    return {each.strip().casefold() for each in ids}


def _has_any(text: str, ids: set[str]) -> bool:
    return text in ids or any(len(each) >= _SHORTEST_SOUGHT and each in text for each in ids)
