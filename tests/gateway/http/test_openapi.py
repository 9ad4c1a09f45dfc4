import pytest
from openapi_schema_validator import OAS30Validator
from openapi_spec_validator import validate

from labwatt_client import pb
from tests.support.bundles import TASK
from tests.support.web import fetch


@pytest.fixture(scope="module")
def document(server):
    return fetch(server, "/v1/openapi.json").json


def test_the_document_is_valid_and_describes_every_message(document):
    validate(document)
    schemas = document["components"]["schemas"]
    for name, message in pb.DESCRIPTOR.message_types_by_name.items():
        assert schemas[name]["description"]
        assert list(schemas[name]["properties"]) == list(message.fields_by_name)
    assert "calibrated" in schemas["Prediction"]["properties"]["probability"]["description"]


def test_real_calls_fit_the_document(server, document):
    def check(part, sent):
        schema = part["content"]["application/json"]["schema"]
        OAS30Validator(schema | {"components": document["components"]}).validate(sent)

    values = {"wbc": {"number": 12}, "nitrite": {"text": "positive"}}
    body = {"task": TASK, "specimens": [{"values": values}, {}], "explain": True}
    body["constraints"] = {"explainable": True, "purpose": "PURPOSE_VERIFICATION"}
    for path, sent, status in (
        ("/v1/predict", body, 200),
        ("/v1/predict", body | {"packed_response": True}, 200),
        ("/v1/detect", {"task": TASK, "image": "AAAA"}, 400),
        ("/v1/tasks", None, 200),
        ("/v1/status", None, 200),
    ):
        (operation,) = document["paths"][path].values()
        answer = fetch(server, path, sent)
        assert answer.status == status
        check(operation["responses"][str(status)], answer.json)
        if sent:
            check(operation["requestBody"], sent)


def test_the_document_refuses_a_misspelt_field_as_the_server_does(server, document):
    body = {"task": TASK, "specimens": [{"values": {"wbc": {"number": 12, "units": "/uL"}}}]}
    schema = {"$ref": "#/components/schemas/PredictRequest", "components": document["components"]}
    assert not OAS30Validator(schema).is_valid(body)
    assert fetch(server, "/v1/predict", body).status == 400
