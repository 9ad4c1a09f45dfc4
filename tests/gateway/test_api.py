import asyncio
import json
import math
import subprocess

import grpc
import pytest
from google.rpc import error_details_pb2
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_status import rpc_status

from labwatt.gateway.audit.settings import AuditSettings
from labwatt.gateway.local import LocalClient
from labwatt_client import (
    AsyncClient,
    CallError,
    RefusedError,
    pack,
    pb,
    predict_request,
    prediction_of,
    specimen,
)
from tests.support.bundles import MODELS, ROW, TASK, VALUES, probability, request
from tests.support.servers import call_error, labwatt


def test_an_answer_names_its_model_and_cost(client):
    response = client.predict(request())
    (result,) = response.results
    assert (result.id, result.prediction.label, result.prediction.cutoff) == ("S1", "positive", 0.5)
    assert result.prediction.probability == pytest.approx(probability(), abs=1e-6)
    assert (response.model, response.version) == ("lean", "1")
    assert response.route_reason == pb.ROUTE_REASON_DEFAULT
    assert 0 < response.receipt.model_joules < response.receipt.joules
    assert response.receipt.energy_source == "estimate"


@pytest.mark.parametrize("model", MODELS)
def test_named_packed_streamed_and_local_agree(client, store, model):
    rows = [(n, 5 + n % 3, n % 2) for n in range(700)]
    named = [
        specimen("", {"wbc": wbc, "ph": str(ph), "nitrite": ["negative", "positive"][nitrite]})
        for wbc, ph, nitrite in rows
    ]
    constraints = pb.Constraints(model=model)
    packed = predict_request(TASK, pack(client.task(TASK), rows), constraints)
    with LocalClient(store, AuditSettings(audit=False)) as local:
        ways = [
            [client.predict(predict_request(TASK, named, constraints))],
            [client.predict(packed)],
            client.predict_stream(predict_request(TASK, [one], constraints) for one in named),
            [local.predict(packed)],
        ]
    for responses in ways:
        found = [result.prediction.probability for r in responses for result in r.results]
        assert found == pytest.approx([probability(model, row) for row in rows], abs=1e-6)


def test_concurrent_calls_each_get_their_own_answer(server):
    async def ask_all():
        async with AsyncClient(server.address) as client:
            calls = (client.predict(request(VALUES | {"wbc": n})) for n in range(200))
            return await asyncio.gather(*calls)

    found = [response.results[0].prediction.probability for response in asyncio.run(ask_all())]
    assert found == pytest.approx([probability(row=(n, 6, 1)) for n in range(200)], abs=1e-6)


def test_a_bad_specimen_is_refused_alone(client):
    specimens = [
        specimen("unknown", VALUES | {"wcb": 1}),
        specimen("zero", VALUES | {"wbc": 0}),
        specimen("absent", {"ph": 6, "nitrite": "positive"}),
        specimen("word", VALUES | {"nitrite": "purple"}),
        specimen("partial", VALUES | {"ph": None}),
        specimen("infinite", VALUES | {"ph": math.inf}),
    ]
    results = {r.id: r for r in client.predict(predict_request(TASK, specimens)).results}
    assert list(results) == [one.id for one in specimens]
    refused = {name: r.refusal.field for name, r in results.items() if r.HasField("refusal")}
    assert refused == {"unknown": "wcb", "absent": "wbc", "word": "nitrite", "infinite": "ph"}
    assert results["absent"].refusal.code == pb.REFUSAL_CODE_MISSING_REQUIRED
    assert prediction_of(results["zero"]).probability == pytest.approx(probability(row=(0, 6, 1)))
    assert prediction_of(results["partial"]).missing_fields == ["ph"]
    with pytest.raises(RefusedError, match="wbc"):
        prediction_of(results["absent"])


def test_a_bad_call_gets_the_fitting_status(client):
    task = client.task(TASK)

    def packed(**changes):
        whole = {"schema_hash": task.schema_hash, "features": pack(task, [ROW]).features}
        return predict_request(TASK, pb.PackedSpecimens(**whole | changes))

    for bad, code, words in [
        (request(task="mrsa"), StatusCode.NOT_FOUND, "choose from uti"),
        (request(task="x" * 50_000), StatusCode.NOT_FOUND, "choose from uti"),
        (request(version="../uti/1"), StatusCode.NOT_FOUND, "choose from 1, 2"),
        (request(min_auroc=0.99), StatusCode.FAILED_PRECONDITION, "forest"),
        (request(explain=True), StatusCode.FAILED_PRECONDITION, "name one of lr"),
        (predict_request(TASK, []), StatusCode.INVALID_ARGUMENT, "exactly one"),
        (packed(schema_hash="old"), StatusCode.FAILED_PRECONDITION, "another schema"),
        (packed(features=bytes(13)), StatusCode.INVALID_ARGUMENT, "3 float32"),
        (packed(ids=["a", "b"]), StatusCode.INVALID_ARGUMENT, "2 ids"),
        (packed(features=bytes(12 * 10_001)), StatusCode.RESOURCE_EXHAUSTED, "10,000"),
        (packed(features=bytes(33 * 2**20)), StatusCode.RESOURCE_EXHAUSTED, "larger than max"),
    ]:
        error = call_error(client.predict, bad)
        assert (error.code, words in str(error)) == (code, True), error
    assert "call Predict" in str(call_error(client.detect, pb.DetectRequest(task=TASK)))


def test_a_status_has_details_for_programs(client):
    status = rpc_status.from_call(call_error(client.predict, request(min_auroc=1)).__cause__)
    details = error_details_pb2.ErrorInfo()
    assert status.details[0].Unpack(details)
    assert (details.domain, details.reason) == ("labwatt", "NO_MODEL_FITS")


def test_a_stream_answers_what_came_before_a_bad_request(client):
    responses = client.predict_stream([request(), request(), request(task="none"), request()])
    assert [next(responses).model, next(responses).model] == ["lean", "lean"]
    assert call_error(next, responses).code == StatusCode.NOT_FOUND


def test_a_stream_raises_what_its_requests_raised(server, client):
    def requests():
        yield request()
        raise KeyError("the caller's own")

    async def async_requests():
        for one in requests():
            yield one

    async def stream(answered):
        async with AsyncClient(server.address) as client:
            async for response in client.predict_stream(async_requests()):
                answered.append(response.model)

    with pytest.raises(KeyError):
        list(client.predict_stream(requests()))
    answered = []
    with pytest.raises(KeyError):
        asyncio.run(stream(answered))
    assert answered == ["lean"]


def test_contributions_add_up_to_the_score(client):
    prediction = client.predict(request(explain=True, explainable=True)).results[0].prediction
    contributions = dict(prediction.explanation.contributions)
    assert contributions == pytest.approx({"wbc": 1.2, "ph": 1.2, "nitrite": 1.5})
    score = prediction.explanation.baseline + sum(contributions.values())
    assert 1 / (1 + math.exp(-score)) == pytest.approx(prediction.probability, abs=1e-6)


def test_a_caller_may_try_a_version(client):
    response = client.predict(request(version="2", allow_trial=True))
    assert (response.version, response.trial) == ("2", True)
    assert response.results[0].prediction.probability == pytest.approx(probability(shift=1))


def test_list_tasks_tells_an_integrator_what_to_send(client):
    (task,) = client.tasks()
    assert (task.name, task.version, task.default_model) == (TASK, "1", "lean")
    assert [(f.name, f.kind, f.required) for f in task.fields] == [
        ("wbc", "number", True),
        ("ph", "number", False),
        ("nitrite", "category", True),
    ]
    assert task.fields[2].words == ["negative", "positive"]
    assert {m.name: m.meets_floor for m in task.models} == {m: m != "weak" for m in MODELS}
    assert task.models[1].joules_per_specimen == 1e-6


def test_metrics_count_calls_and_add_up_to_the_receipts(server, client):
    labels = {"task": TASK, "model": "forest"}
    names = ["requests_total", "request_duration_seconds_count", "receipt_joules_total"]
    before = [server.metric(f"labwatt_{name}", **labels) for name in names]
    missing = server.metric("labwatt_missing_values_total", field="ph")
    asked = request(VALUES | {"ph": None}, model="forest")
    joules = sum(client.predict(asked).receipt.joules for _ in range(5))
    with pytest.raises(CallError):
        client.predict(request(task="patient-4711"))

    after = [server.metric(f"labwatt_{name}", **labels) for name in names]
    assert [a - b for a, b in zip(after, before, strict=True)] == pytest.approx([5, 5, joules])
    assert server.metric("labwatt_missing_values_total", field="ph") == missing + 5
    assert server.metric("labwatt_errors_total", task="", code="NOT_FOUND") >= 1
    assert server.metric("labwatt_live_version", task=TASK) == 1
    assert "4711" not in server.log()


def test_health_and_status(server):
    with grpc.insecure_channel(server.address) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health_pb2.HealthCheckResponse.SERVING
    shown = labwatt("status", "--server", server.address).stdout
    assert all(word in shown for word in ("is ready", "uti", "trees", "estimate"))


def test_grpcurl_needs_only_reflection(server, tool):
    values = {"wbc": {"number": 12}, "ph": {"text": "6"}, "nitrite": {"text": "positive"}}
    body = json.dumps({"task": TASK, "specimens": [{"values": values}]})
    grpcurl = [tool("grpcurl"), "-plaintext", "-d", "@", server.address]
    method = "labwatt.v1.DiagnosticsService/Predict"
    answer = json.loads(subprocess.check_output([*grpcurl, method], input=body.encode()))
    assert answer["results"][0]["prediction"]["probability"] == pytest.approx(probability())
    method = "inference.GRPCInferenceService/ServerReady"
    assert json.loads(subprocess.check_output([*grpcurl, method], input=b"{}")) == {"ready": True}
