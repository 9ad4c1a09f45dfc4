import base64
import json

import numpy as np
import pytest
from google.protobuf import json_format

from labwatt.service.http.json_messages import fill_message
from labwatt_client import pb
from tests.support.bundles import ROW, TASK, probability, request
from tests.support.web import fetch

VALUES = {"wbc": {"number": 12}, "ph": {"number": 6}, "nitrite": {"text": "positive"}}


def predict(server, task=TASK, values=VALUES, **fields):
    body = {"task": task, "specimens": [{"id": "S1", "values": values}]} | fields
    return fetch(server, "/v1/predict", body)


def test_json_gives_grpcs_answer_and_is_audited(server, client):
    answer = predict(server, requestId="by-json", constraints={"min_auroc": 0.8}, explain=True)
    response = json_format.Parse(answer.body, pb.PredictResponse())
    assert response.results == client.predict(request(min_auroc=0.8, explain=True)).results
    assert answer.json["route_reason"] == "ROUTE_REASON_CHEAPEST_ABOVE_FLOOR"
    assert answer.headers["Cache-Control"] == "no-store"
    assert any('"by-json"' in file.read_text() for file in server.audit.glob("*.jsonl"))


def test_a_probability_of_zero_is_written(server):
    answer = predict(server, "never").json
    assert answer["results"][0]["prediction"]["probability"] == 0
    assert answer["trial"] is False


@pytest.mark.parametrize(
    ("task", "wbc", "code"),
    [
        (TASK, None, "MISSING_REQUIRED"),
        (TASK, {"number": None}, "MISSING_REQUIRED"),
        (TASK, {"number": 2**64 + 1}, "UNREADABLE_VALUE"),
        ("grey", {"number": 0}, "INDETERMINATE"),
    ],
)
def test_a_refusal_has_no_prediction(server, task, wbc, code):
    (result,) = predict(server, task, VALUES | {"wbc": wbc}).json["results"]
    assert result.keys() == {"id", "refusal"}
    assert result["refusal"]["code"] == f"REFUSAL_CODE_{code}"


@pytest.mark.parametrize("number", ["NaN", "Infinity", float("nan"), float("-inf")])
def test_what_is_no_number_is_taken_as_grpc_takes_it(server, client, number):
    sent = request()
    sent.specimens[0].values["wbc"].number = float(number)
    answer = predict(server, values=VALUES | {"wbc": {"number": number}})
    results = json_format.ParseDict(answer.json, pb.PredictResponse()).results
    assert results == client.predict(sent).results
    assert results[0].HasField("refusal")


def test_a_large_packed_call(server):
    (task,) = fetch(server, f"/v1/tasks?task={TASK}").json["tasks"]
    features = base64.b64encode(np.float32([ROW] * 5000).tobytes()).decode()
    packed = {"schema_hash": task["schema_hash"], "features": features}
    answer = predict(server, specimens=None, packed=packed, packed_response=True).json
    assert answer["packed"]["probabilities"] == pytest.approx([probability()] * 5000)


def with_wbc(value):
    return {"specimens": [{"values": {"wbc": value}}]}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "not JSON"),
        (b'{"task": "\xb5"}', "not JSON in UTF-8"),
        (b'{"task": "\\ud800"}', "not JSON"),
        (b"[" * 100_000, "not JSON"),
        (b"[]", "one JSON object"),
        (b'{"specimens": [{"values": {"ph": {}, "ph": {}}}]}', 'duplicate key "ph"'),
        ({"request_id": "a", "requestId": "b"}, "both request_id and requestId"),
        ({"constraints": {"min_aurco": 0.9}}, "constraints has no field 'min_aurco'"),
        ({"constraints": {"purpose": "fun"}}, "constraints.purpose must be one of PURPOSE_"),
        ({"constraints": {"allow_trial": "false"}}, "must be true or false"),
        ({"specimens": [{"id": 2**63 + 1}]}, "specimens[0].id must be text"),
        ({"specimens": [None]}, "specimens[0] must be an object"),
        ({"packed": {"features": "AA*AAAA="}}, "packed.features must be base64"),
        (with_wbc(12), "specimens[0].values['wbc'] must be an object, with any of number, text"),
        (with_wbc({"number": True}), "number must be a number"),
        (with_wbc({"number": "1_0"}), "number must be a number"),
        (with_wbc({"number": 10**400}), "number must be a number"),
        (with_wbc({"number": 1, "text": "2"}), "both number and text"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_could_be_misread_is_an_error(server, body, words):
    answer = fetch(server, "/v1/predict", body)
    assert (answer.status, answer.json["reason"]) == (400, "BAD_REQUEST")
    assert words in answer.json["error"]


def test_a_file_from_windows_is_read(server):
    body = json.dumps({"task": TASK, "specimens": [{"values": VALUES}]}, indent=1)
    assert (
        fetch(server, "/v1/predict", body.replace("\n", "\r\n").encode("utf-8-sig")).status == 200
    )


def test_errors_have_their_statuses(server):
    assert predict(server, "none").status == 404
    unmet = predict(server, constraints={"min_auroc": 0.99})
    assert (unmet.status, unmet.json["reason"]) == (409, "NO_MODEL_FITS")
    assert predict(server, constraints={"min_auroc": "NaN"}).status == 400
    assert fetch(server, "/v1/predict").status == 405
    assert fetch(server, "/v1/guess").status == 404
    assert "no parameter 'version'" in fetch(server, "/v1/predict?version=2", {}).json["error"]
    assert fetch(server, "/v1/status").json["live_versions"][TASK] == "1"


def filled(message):
    """The message with something in every field."""
    samples = {1: 0.25, 8: True, 9: "µ", 12: b"\xff\xfe\x00\x01", 14: 1}
    for field in message.DESCRIPTOR.fields:
        target = getattr(message, field.name)
        if hasattr(target, "keys"):
            if field.message_type.fields_by_name["value"].message_type:
                filled(target["key"])
            else:
                target["key"] = "text"
        elif field.message_type:
            filled(target.add() if field.is_repeated else target)
        elif field.is_repeated:
            target.append(samples[field.type])
        else:
            setattr(message, field.name, samples[field.type])
    return message


@pytest.mark.parametrize("kind", [pb.PredictRequest, pb.DetectRequest, pb.ListTasksRequest])
@pytest.mark.parametrize("as_in_proto", [True, False])
def test_every_field_is_read_as_protobuf_writes_it(kind, as_in_proto):
    sent, read = filled(kind()), kind()
    options = {"preserving_proto_field_name": as_in_proto, "use_integers_for_enums": as_in_proto}
    fill_message(read, json_format.MessageToDict(sent, **options))
    assert read == sent
