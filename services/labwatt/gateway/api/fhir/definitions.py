"""The resources by which a FHIR client learns what this server can do."""

from datetime import UTC, datetime
from importlib.metadata import version

from labwatt.gateway.api.fhir.elements import Json

_OPERATION_URL = "urn:labwatt:operation:predict"
# These may be in the URL, or in a Parameters resource.
PARAMETERS = {
    "task": "The task that scores the reports.",
    "model": "The model that answers, if it is not the task's default.",
    "pool": "What joins several reports into one answer: none, which is the default, or specimen.",
    "status": "The status of predictions: preliminary, which is the default, or final.",
    "purpose": "Why the call is made: care, which is the default, verification or load-test.",
}


def capability_statement() -> Json:
    """Returns the CapabilityStatement, which names no task and so may be shown to anyone."""
    return {
        "resourceType": "CapabilityStatement",
        "status": "active",
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "kind": "instance",
        "software": {"name": "labwatt", "version": version("labwatt")},
        "implementation": {"description": "labwatt scores laboratory reports, and stores none."},
        "fhirVersion": "4.0.1",
        "format": ["json"],
        "rest": [
            {
                "mode": "server",
                "resource": [{"type": "OperationDefinition", "interaction": [{"code": "read"}]}],
                "operation": [{"name": "predict", "definition": _OPERATION_URL}],
            }
        ],
    }


def operation_definition() -> Json:
    """Returns the OperationDefinition of $predict."""
    parameters = [_parameter("bundle", "in", "Bundle", "The reports, with all that they refer to.")]
    for name, text in PARAMETERS.items():
        parameters.append(_parameter(name, "in", "string", text) | {"min": int(name == "task")})
    answer = (
        "For each report, a RiskAssessment and an Observation, or an Observation that says why it "
        "was not scored. Every probability is a percentage."
    )
    return {
        "resourceType": "OperationDefinition",
        "id": "predict",
        "url": _OPERATION_URL,
        "name": "Predict",
        "status": "active",
        "kind": "operation",
        "description": "Scores each laboratory report in a Bundle with a task's live model.",
        "affectsState": True,
        "code": "predict",
        "system": True,
        "type": False,
        "instance": False,
        "parameter": [*parameters, _parameter("return", "out", "Bundle", answer)],
    }


def _parameter(name: str, use: str, kind: str, text: str) -> Json:
    return {"name": name, "use": use, "min": 1, "max": "1", "documentation": text, "type": kind}
