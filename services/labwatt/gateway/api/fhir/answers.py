"""Writes what became of each report as FHIR resources."""

import uuid
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

import orjson

from labwatt.gateway.api.fhir.batch import ReportCase
from labwatt.gateway.api.fhir.codes import ANSWER_SYSTEM
from labwatt.gateway.api.fhir.decisions import Disposition
from labwatt.gateway.api.fhir.elements import Json
from labwatt.gateway.api.fhir.links import link_to, patient_link, repeated_link
from labwatt.gateway.api.fhir.outcomes import operation_outcome
from labwatt.gateway.api.fhir.times import read_moment
from labwatt.gateway.api.fhir.values import UCUM
from labwatt.lab.mapping.inputs import gap_notes
from labwatt.lab.refusal import INDETERMINATE_PREFIX
from labwatt_client import pb

_REASON_SYSTEM = "urn:labwatt:refusal"
_TERMINOLOGY = "http://terminology.hl7.org/CodeSystem"
_FLAGS = f"{_TERMINOLOGY}/v3-ObservationInterpretation"
_SUPPORTING_INFO = "http://hl7.org/fhir/StructureDefinition/workflow-supportingInfo"
# For a report with no prediction: the answer's status, FHIR's reason, and the note's first words.
_UNSCORED = {
    Disposition.WAIT: ("registered", "temp-unknown", "Not scored yet: "),
    Disposition.REFUSE: ("cancelled", "not-performed", "Not scored: "),
    Disposition.WITHDRAW: ("entered-in-error", "not-performed", "Withdrawn: "),
}


class AnswerWriter:
    """Gathers the Bundle that answers one request."""

    def __init__(self, task: pb.Task, response: pb.PredictResponse | None, is_final: bool) -> None:
        """`response` is None if nothing was scored. `is_final` releases predictions as final."""
        self._task, self._response, self._is_final = task, response, is_final
        self._now = datetime.now(UTC).isoformat(timespec="milliseconds")
        self._entries: list[orjson.Fragment] = []
        self._device: Json | None = None
        self._model_name = ""
        if response:
            self._model_name = f"labwatt {task.name}, {response.model} version {response.version}"
            device = {
                "resourceType": "Device",
                "deviceName": [{"name": f"labwatt {task.name}", "type": "user-friendly-name"}],
                "modelNumber": response.model,
                "version": [{"value": response.version}],
            }
            self._device = {"reference": self._add(device), "display": self._model_name}

    def add_cases(self, cases: Iterable[ReportCase]) -> None:
        """Adds the resources of each report's answer."""
        for case in cases:
            is_predicted = case.result is not None and case.result.HasField("prediction")
            for resource in self._prediction(case) if is_predicted else self._refusal(case):
                self._add(resource)

    def finish(self, issues: list[tuple[str, str]]) -> bytes:
        """Returns the Bundle, which ends with any issues, each a severity and a sentence."""
        if issues:
            kinds = {"error": "invalid", "warning": "incomplete", "information": "informational"}
            self._add(operation_outcome((level, kinds[level], text) for level, text in issues))
        bundle: Json = {"resourceType": "Bundle", "type": "collection", "timestamp": self._now}
        if self._response:
            request_id = self._response.request_id
            bundle["identifier"] = {"system": "urn:labwatt:request", "value": request_id}
        return orjson.dumps(bundle | {"entry": self._entries})

    def _add(self, resource: Json) -> str:
        """Adds a resource, without the elements that are empty, and returns its address."""
        url = uuid.uuid4().urn
        resource = {name: value for name, value in resource.items() if value}
        self._entries.append(orjson.Fragment(orjson.dumps({"fullUrl": url, "resource": resource})))
        return url

    def _prediction(self, case: ReportCase) -> Iterator[Json]:
        assert case.result
        prediction, classes = case.result.prediction, self._task.classes
        status = "preliminary"
        if self._is_final:
            status = "corrected" if case.decision.is_revised else "final"
        is_binary = len(classes) == 2
        chances = _chances(prediction, classes)
        notes = _prediction_notes(case, prediction, classes[1] if is_binary else prediction.label)
        addresses = dict.fromkeys(test.path[-1] for test in case.decision.used)
        basis = [link for link in map(link_to, addresses) if link]
        label = _concept(f"{ANSWER_SYSTEM}:{self._task.name}", prediction.label, prediction.label)

        predictions: list[Json] = []
        for name, chance in chances.items():
            entry = {"outcome": {"text": name}, "probabilityDecimal": _percent(chance)}
            predictions.append(entry | {"rationale": _in_words(name, chance)})
        predictions[0]["qualitativeRisk"] = label
        risk = self._risk_assessment(case, status, notes)
        risk["basis"] += basis
        yield risk | {"method": {"text": self._model_name}, "prediction": predictions}

        observation = self._observation(case, status, notes) | {"derivedFrom": basis}
        if is_binary:
            observation["valueQuantity"] = _percentage(prediction.probability)
            # A negative prediction is not flagged, since it does not say that all is normal.
            flag = _concept(_FLAGS, "A") if prediction.label == classes[1] else {}
            observation["interpretation"] = [flag | {"text": prediction.label}]
            result = self._code("label", "result")
            observation["component"] = [{"code": result, "valueCodeableConcept": label}]
        else:
            observation["valueCodeableConcept"] = label
            observation["component"] = []
            for name, chance in chances.items():
                code = self._code(f"probability-{name}", f"probability of {name}")
                observation["component"].append(
                    {"code": code, "valueQuantity": _percentage(chance)}
                )
        yield observation

    def _refusal(self, case: ReportCase) -> Iterator[Json]:
        decision, is_indeterminate = case.decision, False
        disposition, code, reason = decision.disposition, str(decision.disposition), decision.reason
        if case.result:
            refusal, disposition = case.result.refusal, Disposition.REFUSE
            code = pb.RefusalCode.Name(refusal.code).removeprefix("REFUSAL_CODE_")
            code, reason = code.lower().replace("_", "-"), refusal.message
            is_indeterminate = refusal.code == pb.REFUSAL_CODE_INDETERMINATE
        status, absence, opening = _UNSCORED[disposition]
        if is_indeterminate:
            absence, opening = "unknown", INDETERMINATE_PREFIX
            # The gateway's own sentence has fractions, which would here be read as percentages.
            chance = _in_words(self._task.classes[1], refusal.probability)
            reason = f"the result can be neither ruled out nor ruled in. {chance}"
        notes = [opening + reason]
        # This takes the place of any earlier prediction that the chart holds.
        if decision.voids_earlier_answer:
            yield self._risk_assessment(case, "entered-in-error", notes)
        why = _concept(f"{_TERMINOLOGY}/data-absent-reason", absence, notes[0])
        why["coding"].append({"system": _REASON_SYSTEM, "code": code})
        observation = self._observation(case, status, notes) | {"dataAbsentReason": why}
        if is_indeterminate:
            observation["interpretation"] = [_concept(_FLAGS, "IND", "Indeterminate")]
        yield observation

    def _risk_assessment(self, case: ReportCase, status: str, notes: list[str]) -> Json:
        reports = [link_to(source.entry) for source in case.report.sources]
        return self._common("RiskAssessment", case, status, notes) | {
            "code": self._code("risk", "risk"),
            "occurrenceDateTime": self._now,
            "performer": case.result and self._device,
            "basis": [link for link in reports if link],
        }

    def _observation(self, case: ReportCase, status: str, notes: list[str]) -> Json:
        classes, report = self._task.classes, case.report
        code = self._code("label", "result")
        if len(classes) == 2:
            code = self._code("probability", f"probability of {classes[1]}")
        collected = case.decision.collected or read_moment(report.head.effective)
        observation = self._common("Observation", case, status, notes) | {
            "category": [_concept(f"{_TERMINOLOGY}/observation-category", "laboratory")],
            "basedOn": [link for link in map(repeated_link, report.head.based_on) if link],
            "code": code,
            "effectiveDateTime": collected and collected.text,
            "issued": self._now,
            "specimen": len(report.specimens) == 1 and repeated_link(report.specimens[0]),
            "device": case.result and self._device,
        }
        # An Observation cannot be derived from a DiagnosticReport, so an extension names that.
        source = link_to(report.entry) or {}
        if case.audit_id:
            source["identifier"] = {"value": case.audit_id}
        if source:
            observation["extension"] = [{"url": _SUPPORTING_INFO, "valueReference": source}]
        return observation

    def _common(self, kind: str, case: ReportCase, status: str, notes: list[str]) -> Json:
        identifier = {"system": "urn:ietf:rfc:3986", "value": case.answer_id}
        return {
            "resourceType": kind,
            "identifier": case.answer_id and [identifier],
            "status": status,
            "subject": patient_link(case.report),
            "encounter": repeated_link(case.report.head.encounter),
            "note": [{"text": note} for note in notes],
        }

    def _code(self, code: str, text: str) -> Json:
        name = self._task.name
        return _concept(ANSWER_SYSTEM, f"{name}-{code}", f"{name} {text}")


def _chances(prediction: pb.Prediction, classes: Sequence[str]) -> dict[str, float]:
    """Returns the probability of the positive class, or with over two classes that of each."""
    if len(classes) == 2:
        return {classes[1]: prediction.probability}
    by_class = prediction.class_probabilities
    # A reader that shows only the first prediction then shows the label.
    order = sorted(classes, key=lambda name: (name != prediction.label, -by_class[name]))
    return {name: by_class[name] for name in order}


def _prediction_notes(case: ReportCase, prediction: pb.Prediction, scored_class: str) -> list[str]:
    assert case.decision.inputs
    notes = [f"The result is {prediction.label}.", _in_words(scored_class, prediction.probability)]
    if prediction.HasField("cutoff"):
        notes.append(f"The cutoff is {prediction.cutoff:.2%}.")
    notes += gap_notes(prediction.missing_fields, prediction.extreme_fields)
    notes += case.decision.inputs.translations
    if not case.audit_id:
        notes.append("The report has no accession number, so this answer cannot be reviewed.")
    return notes


def _concept(system: str, code: str, text: str = "") -> Json:
    coding = [{"system": system, "code": " ".join(code.split())}]
    return {"coding": coding, "text": text} if text else {"coding": coding}


def _percent(probability: float) -> float:
    # R4's probabilityDecimal is a percentage, so 0.78 written unchanged would mean 0.78%.
    return round(100 * probability, 5)


def _percentage(probability: float) -> Json:
    return {"value": _percent(probability), "unit": "%", "system": UCUM, "code": "%"}


def _in_words(name: str, probability: float) -> str:
    return f"The probability of {name} is {probability:.2%}."
