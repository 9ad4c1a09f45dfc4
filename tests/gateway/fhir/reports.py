"""Writes small FHIR reports, and reads their answers."""

from dataclasses import dataclass

from fhir.resources.R4B import get_fhir_model_class

from labwatt.lab.schema import Field
from tests.support.web import fetch

FIELDS = (
    Field(name="wbc", kind="number", unit="/HPF", codes=("5821-4",), plausible_min=0),
    Field(name="ph", kind="number", required=False, codes=("5803-2",)),
    Field(name="nitrite", kind="category", words=("negative", "positive"), codes=("5802-4",)),
)
MAPPING = """
format_version = 1
[tasks.uti]
ignore = ["5778-6"]
values.nitrite = { 10828004 = "positive" }
[tasks.aged]
age = "age"
sex = "sex"
"""
LOINC, UCUM = "http://loinc.org", "http://unitsofmeasure.org"
MODIFIER = [{"url": "http://example.org/negated", "valueBoolean": True}]


def concept(code, system=LOINC, **more):
    return {"coding": [{"system": system, "code": code, **more}]}


def link(address):
    return {"reference": address}


def quantity(value, code="/[HPF]", **more):
    return {"value": value, "system": UCUM, "code": code, **more}


def observation(name, code, **more):
    usual = {"resourceType": "Observation", "id": name, "status": "final", "code": concept(code)}
    return usual | {"subject": link("Patient/p"), "specimen": link("Specimen/s")} | more


def urinalysis(accession="A1", **changes):
    """The resources of one report. `changes` has new elements, or a new resource, under each id."""
    filler = {"type": concept("FILL"), "system": "urn:lab", "value": accession}
    resources = {
        "r": {
            "resourceType": "DiagnosticReport",
            "id": "r",
            "identifier": [{"type": concept("PLAC"), "value": "PL1"}, filler],
            "status": "final",
            "code": concept("24356-8"),
            "subject": link("Patient/p"),
            "specimen": [link("Specimen/s")],
            "effectiveDateTime": "2026-01-01T11:00:00+01:00",
            "result": results("wbc", "ph", "nit"),
        },
        "p": {
            "resourceType": "Patient",
            "id": "p",
            "identifier": [{"system": "urn:mrn", "value": "MRN77777"}],
            "birthDate": "1980-06-15",
            "gender": "female",
        },
        "s": {"resourceType": "Specimen", "id": "s", "subject": link("Patient/p")},
        "wbc": observation("wbc", "5821-4", valueQuantity=quantity(12)),
        "ph": observation("ph", "5803-2", valueQuantity=quantity(6, "[pH]")),
        "nit": observation("nit", "5802-4", valueCodeableConcept={"text": "Positive"}),
    }
    for name, change in changes.items():
        resources[name] = change and resources.get(name, {}) | change
    return [{k: v for k, v in each.items() if v is not None} for each in resources.values() if each]


def results(*names):
    return [link(f"Observation/{name}") for name in names]


def bundle(*reports):
    """Each report's resources are on a server of their own, so their ids may repeat."""
    entries = []
    for number, resources in enumerate(reports):
        for each in resources:
            url = f"https://lab{number}.example/{each['resourceType']}/{each['id']}"
            entries.append({"fullUrl": url, "resource": each})
    return {"resourceType": "Bundle", "type": "collection", "entry": entries}


def valid(resource):
    get_fhir_model_class(resource["resourceType"]).model_validate(resource)
    return resource


@dataclass
class Answers:
    bundle: dict

    def all(self, kind):
        resources = (entry["resource"] for entry in self.bundle["entry"])
        return [each for each in resources if each["resourceType"] == kind]

    def one(self, kind):
        [resource] = self.all(kind)
        return resource

    @property
    def percent(self):
        assert self.all("RiskAssessment"), self.bundle
        percent = self.one("RiskAssessment")["prediction"][0]["probabilityDecimal"]
        assert self.one("Observation")["valueQuantity"] == quantity(percent, "%", unit="%")
        return percent

    @property
    def refusal(self):
        """The status and the reason of an answer that has no value of any kind."""
        answer = self.one("Observation")
        assert not [key for key in answer if key.startswith(("value", "component"))]
        assert not any("prediction" in each for each in self.all("RiskAssessment"))
        return answer["status"], answer["dataAbsentReason"]["text"]

    @property
    def issues(self):
        return " ".join(each["details"]["text"] for each in self.one("OperationOutcome")["issue"])


def predict(server, body, task="uti", more=""):
    """`body` is a resource, or a list of them to put in a Bundle."""
    body = bundle(body) if isinstance(body, list) else body
    headers = {"Content-Type": "application/fhir+json"}
    answer = fetch(server, f"/fhir/$predict?task={task}{more}", body, headers)
    assert answer.status == 200, answer.body
    assert answer.headers["Content-Type"] == "application/fhir+json"
    return Answers(valid(answer.json))
