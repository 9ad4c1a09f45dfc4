"""Real servers under a power budget, and the clients that wait for them."""

import asyncio
import json
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.protobuf.json_format import MessageToJson
from google.rpc import error_details_pb2
from grpc_status import rpc_status

from labwatt import promote
from labwatt.core.errors import OverBudgetError
from labwatt.service.rpc.status import status_of
from labwatt_client import AsyncClient, Client, pack, pb, predict_request, specimen
from labwatt_client.stubs import diagnostics_pb2_grpc
from tests.support.bundles import ROW, TASK, VALUES, add_version, probability, request
from tests.support.servers import call_error, eventually, labwatt, outcome, serving
from tests.support.web import fetch

PAIR = predict_request(TASK, [specimen("S1", VALUES), specimen("S2", VALUES)])
EXHAUSTED = grpc.StatusCode.RESOURCE_EXHAUSTED


@pytest.fixture(scope="module")
def overdrawn(tmp_path_factory):
    """A server with a shadow, whose budget is less than it draws while nothing calls it."""
    folder = tmp_path_factory.mktemp("overdrawn")
    add_version(folder)
    add_version(folder, shift=1)
    promote(folder, TASK, 2, shadow=True)
    options = "--power-budget=0.01mW", "--http-port=0", "--meter=none", "--shadow-priority=normal"
    with serving(folder, *options) as server, server.client(retry=False) as client:
        eventually(lambda: outcome(client.predict, PAIR) == EXHAUSTED)
        yield server, client


def test_a_batch_is_shed_with_a_time_to_retry(overdrawn):
    server, client = overdrawn
    for batch in PAIR, predict_request(TASK, pack(client.task(TASK), [ROW] * 2000)):
        error = call_error(client.predict, batch)
        info, retry = error_details_pb2.ErrorInfo(), error_details_pb2.RetryInfo()
        details = rpc_status.from_call(error.__cause__).details
        assert details[0].Unpack(info) and details[1].Unpack(retry)
        assert info.reason == "OVER_POWER_BUDGET"
        assert retry.retry_delay.ToMilliseconds() / 1000 == error.retry_after_seconds > 10
    assert server.metric("labwatt_power_held_calls_total", action="shed") >= 2


def test_http_gives_that_time_as_retry_after(overdrawn):
    server, _ = overdrawn
    with pytest.raises(urllib.error.HTTPError) as caught:
        urllib.request.urlopen(f"{server.http_url}/v1/predict", MessageToJson(PAIR).encode())
    with caught.value as reply:
        assert (reply.status, json.load(reply)["reason"]) == (429, "OVER_POWER_BUDGET")
        assert int(reply.headers["Retry-After"]) > 10


def test_a_single_specimen_is_answered_as_ever_and_its_shadow_waits(overdrawn):
    _, client = overdrawn
    before = client.status().shadows[0].waiting
    packed = predict_request(TASK, pack(client.task(TASK), [ROW]))
    for single in request(), packed:
        assert client.predict(single).results[0].prediction.probability == pytest.approx(
            probability()
        )
    assert client.predict(request(explain=True, model="lr")).results[0].prediction.explanation
    eventually(lambda: client.status().shadows[0].waiting == before + 3)
    assert client.status().shadows[0].scored == 0


def test_a_single_specimen_is_answered_on_a_stream_and_over_rest(overdrawn):
    server, client = overdrawn
    [streamed] = client.predict_stream([request()])
    assert streamed.results[0].prediction.probability == pytest.approx(probability())
    features = {"name": "features", "shape": [1, len(ROW)], "datatype": "FP32", "data": list(ROW)}
    answer = fetch(server, f"/v2/models/{TASK}/infer", {"inputs": [features]})
    assert answer.json["outputs"][0]["data"] == pytest.approx([probability()])


def test_status_says_that_the_power_is_an_estimate(overdrawn):
    server, _ = overdrawn
    printed = labwatt("status", "--server", server.address).stdout
    assert "W (estimate) over the last 60 s, of a budget of 1e-05 W" in printed
    # The processes' clocks are read once a second, and move in ticks of 10 ms.
    eventually(lambda: server.metric("labwatt_power_average_watts", source="estimate") > 0)


def test_batches_all_finish_under_a_tight_budget_of_a_split_server(store):
    options = "--split", "--meter=none", "--power-budget=0.5W", "--power-window-seconds=1"
    with serving(store, *options) as server, server.client() as client:
        batch = predict_request(TASK, pack(client.task(TASK), [ROW] * 5000))
        with ThreadPoolExecutor(4) as pool:
            responses = list(pool.map(client.predict, [batch] * 4))
        responses += client.predict_stream([batch] * 2)
        assert {len(response.results) for response in responses} == {5000}
        assert client.status().power_budget.delayed_calls


class Reluctant(diagnostics_pb2_grpc.DiagnosticsServiceServicer):
    """Sheds two calls in three."""

    calls = 0

    def Predict(self, request, context):
        self.calls += 1
        if self.calls % 3:
            status = status_of(OverBudgetError("Later.", 0.01))
            context.set_trailing_metadata(status.trailers)
            context.abort(EXHAUSTED, status.details)
        return pb.PredictResponse(request_id=str(self.calls))


def test_both_clients_come_back_when_asked_for_as_long_as_their_patience_lasts():
    server = grpc.server(ThreadPoolExecutor(1))
    diagnostics_pb2_grpc.add_DiagnosticsServiceServicer_to_server(Reluctant(), server)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"

    async def from_asyncio():
        async with AsyncClient(address) as client:
            return await client.predict(PAIR)

    server.start()
    try:
        with Client(address) as client:
            assert client.predict(PAIR).request_id == "3"
        assert asyncio.run(from_asyncio()).request_id == "6"
        with Client(address, patience_seconds=0.005) as client:
            assert call_error(client.predict, PAIR).retry_after_seconds == 0.01
    finally:
        server.stop(None)
