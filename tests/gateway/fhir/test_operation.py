"""The answer's resources, bad requests, the audit log, and agreement with the other ways in."""

import json

import numpy as np
import pytest

import labwatt
from labwatt.gateway.api.fhir.answers import AnswerWriter
from labwatt.gateway.api.fhir.batch import ReportBatch
from labwatt.gateway.api.fhir.bundle import FhirBundle
from labwatt.lab.mapping.entries import ValueMapping
from labwatt.lab.mapping.mapper import Mapper
from labwatt.lab.schema import Schema
from labwatt_client import Client, pb
from tests.bridge.desk import Desk
from tests.bridge.lis import oru
from tests.gateway.fhir.reports import (
    FIELDS,
    MAPPING,
    Answers,
    bundle,
    concept,
    link,
    observation,
    predict,
    quantity,
    results,
    urinalysis,
    valid,
)
from tests.support.bundles import VALUES, probability, request
from tests.support.servers import eventually, failure
from tests.support.web import fetch

PREDICT = "/fhir/$predict?task=uti"
PERCENT = pytest.approx(100 * probability(), abs=1e-4)


def notes(resource):
    return [note["text"] for note in resource["note"]]


def problem(answer):
    [issue] = valid(answer.json)["issue"]
    assert issue["severity"] == "error"
    return answer.status, issue["code"], issue["details"]["text"]


def audit_text(server):
    return "".join(path.read_text() for path in (server.folder / "audit").glob("*.jsonl"))


def test_one_specimen_has_one_probability_by_every_way_in(server, tmp_path):
    with server.client() as client:
        by_grpc = client.predict(request()).results[0].prediction.probability
        message = oru("1").replace(b"|12||", b"|12|/HPF|")
        [(_, by_hl7)] = Desk(client, tmp_path).told(message)
    values = {name: {"text": str(value)} for name, value in VALUES.items()}
    as_json = fetch(server, "/v1/predict", {"task": "uti", "specimens": [{"values": values}]}).json
    tensor = {"name": "features", "datatype": "FP32", "shape": [1, 3], "data": [12, 6, 1]}
    outputs = fetch(server, "/v2/models/uti/infer", {"inputs": [tensor]}).json["outputs"]
    [by_rest] = next(each["data"] for each in outputs if each["name"] == "probability")
    by_fhir = predict(server, urinalysis()).percent / 100
    found = [by_grpc, as_json["results"][0]["prediction"]["probability"], by_rest, by_fhir]
    assert np.allclose(found, probability(), rtol=0, atol=1e-6)
    assert by_hl7 == f"{by_fhir:.4f}"


def test_a_prediction_is_a_percentage_with_its_patient_inputs_and_model(server):
    coded = {"valueCodeableConcept": concept("10828004", "http://snomed.info/sct")}
    answers = predict(server, urinalysis(nit=coded, r={"basedOn": [link("ServiceRequest/o")]}))
    risk, result = answers.one("RiskAssessment"), answers.one("Observation")
    assert answers.percent == PERCENT and answers.percent > 1
    assert risk["status"] == result["status"] == "preliminary"
    assert risk["subject"] == result["subject"] == link("Patient/p")
    assert result["basedOn"] == [link("ServiceRequest/o")]
    assert result["effectiveDateTime"] == "2026-01-01T11:00:00+01:00"
    inputs = [link(f"https://lab0.example/Observation/{name}") for name in ("wbc", "ph", "nit")]
    assert result["derivedFrom"] == risk["basis"][1:] == inputs
    assert risk["prediction"][0]["outcome"]["text"] == "positive"
    assert risk["performer"]["reference"] == answers.bundle["entry"][0]["fullUrl"]
    assert answers.one("Device")["modelNumber"] == "lean"
    assert notes(risk) == [
        "The result is positive.",
        "The probability of positive is 69.00%.",
        "The cutoff is 50.00%.",
        "nitrite (10828004) was read as positive.",
    ]


def test_a_negative_result_still_gives_the_positive_classs_probability(server):
    answers = predict(server, urinalysis(nit={"valueCodeableConcept": {"text": "neg"}}))
    assert answers.percent == pytest.approx(100 * probability(row=(12, 6, 0)), abs=1e-4)
    [prediction] = answers.one("RiskAssessment")["prediction"]
    assert prediction["outcome"]["text"] == "positive"
    assert prediction["qualitativeRisk"]["text"] == "negative"
    assert answers.one("Observation")["interpretation"] == [{"text": "negative"}]


@pytest.mark.parametrize(("sent", "status"), [("final", "final"), ("amended", "corrected")])
def test_a_site_may_release_predictions_as_final(server, sent, status):
    answers = predict(server, urinalysis(wbc={"status": sent}), more="&status=final")
    assert answers.one("RiskAssessment")["status"] == answers.one("Observation")["status"] == status


def test_the_grey_zone_gives_no_number_that_could_be_read_as_negative(server):
    answers = predict(server, urinalysis(nit={"valueCodeableConcept": {"text": "neg"}}), "grey")
    assert answers.refusal[1].startswith("Indeterminate")
    assert answers.refusal[1].endswith(f" is {probability(row=(12, 6, 0)):.2%}.")
    result = answers.one("Observation")
    assert result["interpretation"][0]["coding"][0]["code"] == "IND"
    assert result["dataAbsentReason"]["coding"][1]["code"] == "indeterminate"


def test_many_classes_each_have_a_percentage_and_the_label_comes_first():
    mapper = Mapper("germ", ValueMapping(), Schema(fields=FIELDS))
    batch = ReportBatch("germ", FhirBundle(bundle(urinalysis())), mapper, 10_000)
    batch.decide_some()
    chances = {"none": 0.1, "E. coli": 0.6, "yeast": 0.3}
    prediction = pb.Prediction(label="E. coli", probability=0.6, class_probabilities=chances)
    batch.cases[0].result = pb.Result(prediction=prediction)
    response = pb.PredictResponse(model="lr", version="1", request_id="r")
    writer = AnswerWriter(pb.Task(name="germ", classes=chances), response, is_final=False)
    writer.add_cases(batch.cases)
    answers = Answers(valid(json.loads(writer.finish([]))))
    predictions = answers.one("RiskAssessment")["prediction"]
    found = [(each["outcome"]["text"], each["probabilityDecimal"]) for each in predictions]
    assert found == [("E. coli", 60), ("yeast", 30), ("none", 10)]
    result = answers.one("Observation")
    assert result["valueCodeableConcept"]["text"] == "E. coli"
    assert [each["valueQuantity"]["value"] for each in result["component"]] == [60, 30, 10]


def test_a_clients_parameters_resource_is_read(server):
    sent = [
        {"name": "task", "valueString": "uti"},
        {"name": "model", "valueCode": "lr"},
        {"name": "bundle", "resource": bundle(urinalysis())},
    ]
    body = {"resourceType": "Parameters", "parameter": sent}
    answers = Answers(fetch(server, "/fhir/%24predict?_format=json", body).json)
    assert answers.percent == pytest.approx(100 * probability("lr"), abs=1e-4)


@pytest.mark.parametrize(
    ("path", "body", "expected"),
    [
        (PREDICT, b"<Bundle/>", (400, "invalid", "not JSON")),
        (PREDICT, {"resourceType": "Patient"}, (400, "invalid", "no FHIR Bundle")),
        (PREDICT, {"resourceType": "Bundle", "entry": [1]}, (400, "invalid", "Bundle.entry")),
        (f"{PREDICT}&status=done", bundle(), (400, "invalid", "'preliminary', 'final'")),
        (f"{PREDICT}&_format=xml", bundle(), (406, "not-supported", "JSON")),
        ("/fhir/$predict", bundle(), (400, "invalid", "Name the task")),
        ("/fhir/$predict?task=flu", bundle(), (404, "not-found", "flu")),
        (PREDICT, None, (405, "not-supported", "POST")),
        ("/fhir/Patient/1", None, (404, "not-found", "stores no resources")),
    ],
)
def test_a_bad_request_gets_an_operation_outcome(server, path, body, expected):
    status, code, text = problem(fetch(server, path, body))
    assert (status, code) == expected[:2] and expected[2] in text


def test_work_is_bounded_by_size_by_reports_and_by_shared_results(server):
    def reports(count, **more):
        return [{"resourceType": "DiagnosticReport", "id": f"r{n}", **more} for n in range(count)]

    components = [{"code": concept("5778-6")}] * 50
    shared = [observation("big", "24356-8", component=components)]
    for body in (
        json.dumps(bundle()) + " " * 2**22,
        bundle(reports(1001)),
        bundle(shared + reports(50, result=results("big"))),
    ):
        assert problem(fetch(server, PREDICT, body))[:2] == (413, "too-costly")


def test_a_large_bundle_keeps_each_answer_with_its_report(server):
    sent = [urinalysis(f"L{n}", wbc={"valueQuantity": quantity(n)}) for n in range(60)]
    risks = predict(server, bundle(*sent)).all("RiskAssessment")
    found = {r["basis"][0]["reference"]: r["prediction"][0]["probabilityDecimal"] for r in risks}
    for n in range(60):
        expected = pytest.approx(100 * probability(row=(n, 6, 1)), abs=1e-4)
        assert found[f"https://lab{n}.example/DiagnosticReport/r"] == expected


def test_the_server_describes_the_operation(server):
    capabilities = valid(fetch(server, "/fhir/metadata").json)
    definition = valid(fetch(server, "/fhir/OperationDefinition/predict").json)
    assert capabilities["fhirVersion"] == "4.0.1"
    assert capabilities["rest"][0]["operation"][0]["definition"] == definition["url"]


def test_the_audit_log_has_an_accession_number_and_nothing_of_the_patients(server):
    typed = {"identifier": [{"type": concept("MR"), "value": "OTHER-MRN"}]}
    accessioned = {"accessionIdentifier": {"value": "FROM-SPECIMEN"}}
    predict(server, urinalysis(r=typed, s=accessioned))
    predict(server, urinalysis("MRN77777-1", r={"id": "FROM-ID"}))
    unnamed = predict(server, urinalysis("MRN77777", r={"id": "mrn77777-report"}))
    assert "cannot be reviewed" in notes(unnamed.one("Observation"))[-1]
    predict(server, urinalysis("REFUSED-HERE", ph={"subject": link("Patient/q")}))
    logged = audit_text(server)
    assert all(f'"{each}"' in logged for each in ("FROM-SPECIMEN", "FROM-ID", "REFUSED-HERE"))
    for text in (logged, server.log()):
        assert "mrn77777" not in text.lower() and "OTHER-MRN" not in text


def test_a_review_joins_outcomes_and_leaves_out_what_was_withdrawn(server, tmp_path):
    predict(server, bundle(*(urinalysis(f"ACC-{n}") for n in range(4))), "grey")
    withdrawn = urinalysis("ACC-3", r={"status": "entered-in-error"})
    predict(server, withdrawn, "grey")
    trial = urinalysis("ACC-2", r={"status": "entered-in-error"})
    predict(server, trial, "grey", "&purpose=verification")
    outcomes = tmp_path / "outcomes.csv"
    outcomes.write_text("Accession,culture\n" + "".join(f"ACC-{n},positive\n" for n in range(4)))
    places = {"models": server.folder / "models", "audit_dir": server.folder / "audit"}
    assert labwatt.review(outcomes, task="grey", target="culture", **places).matched == 3


def test_the_mapping_is_followed_and_nothing_is_scored_while_it_is_broken(server):
    path, sent = server.folder / "values.toml", bundle(urinalysis(wbc={"code": concept("1-8")}))

    def save(text):
        path.with_suffix(".new").write_text(text)
        path.with_suffix(".new").replace(path)

    def status():
        with Client(server.address) as client:
            return " ".join(client.status().problems)

    assert "may have come as 1-8" in predict(server, sent).refusal[1]
    try:
        save(MAPPING + '[tasks.uti.fields]\n"1-8" = "wbc"')
        eventually(lambda: predict(server, sent).all("RiskAssessment"))
        assert predict(server, sent).percent == PERCENT
        save(MAPPING + '[tasks.uti.fields]\n"1-8" = "pus"')
        eventually(lambda: b"has no field pus" in fetch(server, PREDICT, sent).body)
        assert "FHIR calls to uti fail. uti has no field pus" in status()
        save("not TOML")
        eventually(lambda: b"cannot be read" in fetch(server, PREDICT, sent).body)
        assert problem(fetch(server, PREDICT, sent))[:2] == (503, "transient")
        assert "values.toml" in status()
    finally:
        save(MAPPING)
        eventually(lambda: b"may have come" in fetch(server, PREDICT, sent).body)
    assert "FHIR" not in status()


def test_a_server_does_not_start_without_its_mapping(server):
    options = "--port=0", "--http-port=0", "--mapping=absent.toml"
    assert "absent.toml" in failure("serve", server.folder / "models", *options)


def test_every_published_example_is_read(server, shared_data):
    scored = {}
    for path in sorted((shared_data / "lis" / "fhir").glob("*/*.*")):
        if path.name == "riskassessment-example.json":
            assert fetch(server, PREDICT, path.read_bytes()).status == 400
            continue
        answers = predict(server, path.read_bytes(), "cbc")
        assert "not FHIR R4" not in json.dumps(answers.bundle)
        for risk in answers.all("RiskAssessment"):
            scored.setdefault(path.parent.name, []).append(risk["prediction"][0])
    # HL7's own example gives its haemoglobin as 176 g/L.
    expected = pytest.approx(100 * probability(row=(17.6, 0, 0)), abs=1e-4)
    assert scored["hl7-core"][0]["probabilityDecimal"] == expected
    assert {"microsoft", "smart-synthea"} <= scored.keys()
