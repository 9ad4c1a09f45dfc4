"""Concurrent requests are answered together, and each gets what it would have got alone."""

import asyncio
import queue
from dataclasses import replace

import grpc
import numpy as np
import pytest

from labwatt.bundle.store import Store
from labwatt_client import AsyncClient, CallError
from tests.support.bundles import VALUES, draft, logistic_graph, probability, request
from tests.support.servers import serving

PREDICT = "/labwatt.v1.DiagnosticsService/Predict"


@pytest.fixture(scope="module", params=[[], ["--split"]], ids=["embedded", "split"])
def server(request, tmp_path_factory):
    """Its model `weak` overflows, and so gives NaN, when wbc is large."""
    usual, graph = draft(), logistic_graph((1e36, 0, 0), 0)
    weak = replace(
        usual.models[0], graph=graph, check_outputs={"probabilities": np.float32([0, 1])}
    )
    store = tmp_path_factory.mktemp("models")
    Store(store).add(replace(usual, models=[weak, *usual.models[1:]]), "")
    with serving(store, *request.param) as running:
        yield running


def together(server, requests):
    async def call():
        async with AsyncClient(server.address, retry=False) as client:
            return await asyncio.gather(*map(client.predict, requests), return_exceptions=True)

    return asyncio.run(call())


def test_concurrent_calls_and_a_pipelined_stream_keep_their_answers_apart(server):
    asked = [(("lean", "lr", "forest")[n % 3], n / 10) for n in range(300)]
    requests = [request(VALUES | {"wbc": wbc}, model=model) for model, wbc in asked]
    expected = [probability(model, (wbc, 6, 1)) for model, wbc in asked]
    with server.client() as client:
        for answers in together(server, requests), client.predict_stream(requests):
            found = [answer.results[0].prediction.probability for answer in answers]
            assert found == pytest.approx(expected, abs=1e-6)


def test_one_callers_row_does_not_fail_the_others(server):
    requests = [
        request(VALUES | {"wbc": 900 if n % 10 == 5 else 1}, model="weak") for n in range(100)
    ]
    failed = [isinstance(answer, CallError) for answer in together(server, requests)]
    assert failed == [n % 10 == 5 for n in range(100)]


def test_a_call_whose_message_never_comes_holds_up_nobody(server):
    never = queue.Queue()
    with grpc.insecure_channel(server.address) as channel, server.client() as client:
        stalled = channel.stream_unary(PREDICT).future(iter(never.get, None))
        assert all(client.predict(request()).model == "lean" for _ in range(20))
        assert not stalled.done()
        stalled.cancel()
        never.put(None)


def test_bytes_that_are_no_request(server):
    with grpc.insecure_channel(server.address) as channel, pytest.raises(grpc.RpcError) as error:
        channel.unary_unary(PREDICT)(b"\xff\xff", timeout=30)
    assert error.value.code() == grpc.StatusCode.INVALID_ARGUMENT
