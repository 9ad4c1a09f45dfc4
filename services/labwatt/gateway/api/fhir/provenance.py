"""Checks that the results which would be scored together are one patient's, from one collection."""

import re
from collections.abc import Hashable, Iterator
from datetime import timedelta
from typing import TypeVar

from labwatt.gateway.api.fhir.bundle import BundleEntry, FhirBundle, ReportError
from labwatt.gateway.api.fhir.codes import CodeMatch
from labwatt.gateway.api.fhir.elements import (
    FhirObservation,
    FhirPatient,
    FhirReference,
    FhirSpecimen,
    Modifiable,
    Resource,
)
from labwatt.gateway.api.fhir.reports import FhirReport, LabTest
from labwatt.gateway.api.fhir.times import Moment, read_moment
from labwatt.lab.analytes import analyte_named
from labwatt.lab.mapping.flags import UNFIT_CONDITIONS
from labwatt.lab.recognition import recognise
from labwatt.lab.schema import Field

_Resource = TypeVar("_Resource", bound=Resource)

# Tubes of one draw get slightly different times, but the next morning's draw is another.
_ONE_COLLECTION = timedelta(hours=12)
_MOST_ALIQUOTS = 4
_UNFIT_STATUSES = ("unsatisfactory", "entered-in-error")
_NOT_A_PATIENT = re.compile(r"(?:^|/)(?:Group|Device|Location)[/?]")
# A specimen's type is known by its words, or by its code in SNOMED CT or HL7 table 0487.
_MATERIAL_WORDS = {
    "urine": re.compile(r"\burine?\b", re.IGNORECASE),
    "blood": re.compile(r"\b(?:blood|serum|plasma)\b", re.IGNORECASE),
}
_MATERIAL_CODES = {
    "urine": {"122575003", "78014005", "258574006", "122880004", "UR", "URC", "URT"},
    "blood": {"119297000", "119364003", "119361006", "122555007", "BLD", "BLDV", "SER", "PLAS"},
}
_MATERIAL_OF_PANEL = {"urine": "urine"} | dict.fromkeys(
    ("chemistry", "haematology", "coagulation", "blood gas"), "blood"
)


class ResultOrigins:
    """Whose results a report holds. Each method raises `ReportError` if that is in doubt."""

    def __init__(self, bundle: FhirBundle, report: FhirReport) -> None:
        self._bundle, self._report = bundle, report
        self._subject = report.head.subject or FhirReference()
        self._patient_key = bundle.key_of(self._subject, report.entry, "Patient")
        self._fit: dict[Hashable, FhirSpecimen] = {}
        self._specimens = [
            key
            for link in report.specimens
            if (key := bundle.key_of(link, report.entry, "Specimen")) is not None
        ]

    def patient(self) -> FhirPatient | None:
        """Returns the report's patient, or None if the Bundle only refers to them."""
        found = self._patient_key
        if found is None:
            raise ReportError("The report has no subject: say whose results these are.")
        is_other = isinstance(found, BundleEntry) and found.type != "Patient"
        if is_other or _NOT_A_PATIENT.search(self._subject.reference):
            raise ReportError("The report's subject is not a Patient, so it is not scored.")
        return _trusted(found, FhirPatient) if isinstance(found, BundleEntry) else None

    def check(self, tests: list[tuple[LabTest, CodeMatch]]) -> Moment | None:
        """Checks the tests that feed fields, and returns when they were collected, if known."""
        for source in self._report.sources:
            self._check_subject(_trusted(source.entry, type(source.head)), source.entry)
        # Any result of another patient's shows a mix-up, even if the task does not use it.
        for entry in self._report.reached:
            if (observation := entry.read(FhirObservation)).status != "entered-in-error":
                self._check_subject(observation, entry)
        specimens, times = {}, []
        for test, match in tests:
            _refuse_modified(test.measured, test.path[-1])
            key = self._specimen_of(test)
            specimens[key] = specimen = self._fit_specimen(key)
            times.append(specimen.collected or test.observations[-1].effective)
            if not match.is_by_loinc:
                _check_material(match.fields[0].field, specimen)
        materials = {_material_of(each) for each in specimens.values()} - {""}
        if len(materials) > 1 and not all(match.is_by_loinc for _, match in tests):
            raise ReportError(
                "The results are from both blood and urine, which local codes do not tell apart: "
                "send their LOINC codes, or a report for each specimen."
            )
        moments = [moment for moment in map(read_moment, dict.fromkeys(times)) if moment]
        # Later tests on one specimen may carry the time at which they were made.
        if moments and (None in specimens or len(specimens) > 1):
            apart = max(each.earliest for each in moments) - min(each.latest for each in moments)
            if apart > _ONE_COLLECTION:
                raise ReportError(
                    "The results were collected over 12 hours apart: send a report for each "
                    "collection, or name the one Specimen that they are from."
                )
        collected = (each.collected for each in specimens.values())
        stated = filter(None, map(read_moment, (*collected, self._report.head.effective)))
        return next(stated, min(moments, default=None))

    def _specimen_of(self, test: LabTest) -> Hashable:
        """Returns the key of the test's specimen, once each panel above it has been checked."""
        allowed = self._specimens
        for entry in test.path:
            observation = _trusted(entry, FhirObservation)
            if observation.focus:
                raise ReportError(f"{entry} has a focus, so it is not about the patient.")
            link = observation.specimen
            if key := link and self._bundle.key_of(link, entry, "Specimen"):
                if allowed and not any(each in allowed for each in self._lineage(key)):
                    raise ReportError(f"{entry} is of another specimen than its report: check it.")
                allowed = [key]
        if len(allowed) > 1:
            # The test may have been made on any of the report's specimens.
            for key in allowed:
                self._fit_specimen(key)
        return allowed[0] if len(allowed) == 1 else None

    def _lineage(self, key: Hashable) -> Iterator[Hashable]:
        """Yields a specimen, and then each from which it is an aliquot. A pool has none."""
        for _ in range(_MOST_ALIQUOTS):
            yield key
            if not isinstance(key, BundleEntry) or len(key.read(FhirSpecimen).parent) != 1:
                return
            key = self._bundle.key_of(key.read(FhirSpecimen).parent[0], key, "Specimen")

    def _fit_specimen(self, key: Hashable) -> FhirSpecimen:
        """Returns the specimen, which says nothing if it is not in the Bundle."""
        if key in self._fit:
            return self._fit[key]
        entries = [each for each in self._lineage(key) if isinstance(each, BundleEntry)]
        for entry in entries:
            specimen = _trusted(entry, FhirSpecimen)
            self._check_subject(specimen, entry)
            _refuse_modified(specimen.collection, entry)
            is_spoilt = any(UNFIT_CONDITIONS.intersection(c.codes) for c in specimen.condition)
            if is_spoilt or specimen.status in _UNFIT_STATUSES:
                raise ReportError(f"The laboratory found {entry} unfit: send a new specimen.")
        self._fit[key] = entries[0].read(FhirSpecimen) if entries else FhirSpecimen()
        return self._fit[key]

    def _check_subject(self, resource: Resource, entry: BundleEntry) -> None:
        if resource.subject is None:
            return
        theirs, ours = resource.subject.identifier, self._subject.identifier
        differs = theirs and ours and theirs.system == ours.system and theirs.value != ours.value
        key = self._bundle.key_of(resource.subject, entry, "Patient")
        if differs or key != self._patient_key:
            raise ReportError(f"{entry} does not name its report's patient: check whose it is.")


def _trusted(entry: BundleEntry, model: type[_Resource]) -> _Resource:
    if entry.has_rival:
        raise ReportError(entry.rivalry)
    resource = entry.read(model)
    _refuse_modified(resource, entry)
    return resource


def _refuse_modified(element: Modifiable, entry: BundleEntry) -> None:
    if element.is_modified or entry.is_modified:
        raise ReportError(
            f"{entry} has a modifierExtension or implicitRules, which may change its meaning: "
            "send it without them, if they do not."
        )


def _material_of(specimen: FhirSpecimen) -> str:
    """Returns "blood" or "urine", or an empty string if the specimen's type says neither."""
    if kind := specimen.type:
        for material, words in _MATERIAL_WORDS.items():
            is_coded = _MATERIAL_CODES[material].intersection(kind.codes)
            if is_coded or any(words.search(text[:200]) for text in kind.wordings):
                return material
    return ""


def _check_material(field: Field, specimen: FhirSpecimen) -> None:
    sent = _material_of(specimen)
    if not sent:
        return
    # A name alone, such as pH, does not show which analyte a field is.
    recognised = recognise(field)
    analyte = recognised.analyte if recognised else analyte_named(field.analyte)
    wanted = _MATERIAL_OF_PANEL.get(analyte.panel) if analyte else None
    if wanted and wanted != sent:
        raise ReportError(
            f"{field.name} is a test on {wanted}, and its specimen is {sent}: "
            "if it is the right test, send its LOINC code."
        )
