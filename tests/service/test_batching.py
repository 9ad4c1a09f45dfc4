"""Concurrent requests are answered together, and each gets what it would have got alone."""

import asyncio
import queue
from contextlib import asynccontextmanager
from dataclasses import replace

import grpc
import numpy as np
import pytest

from labwatt.bundle.store import Store
from labwatt.service.callers import Callers
from labwatt.service.listen import ListenSettings
from labwatt.service.rpc import batching, handlers
from labwatt_client import AsyncClient, CallError, pb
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


class WatchedHandlers(handlers.Handlers):
    """Answers every method at once, and notes when calls are announced, arrive and are answered."""

    def __init__(self):
        super().__init__(Callers(ListenSettings()))
        self.events = asyncio.Queue()
        self.in_progress = self.most_in_progress = 0
        service = pb.DESCRIPTOR.services_by_name["DiagnosticsService"]
        self.add(service, dict.fromkeys(service.methods_by_name, self.answer))

    async def answer(self, *_):
        self.events.put_nowait("answered")
        self.in_progress += 1
        self.most_in_progress = max(self.most_in_progress, self.in_progress)
        await asyncio.sleep(0)
        self.in_progress -= 1
        return pb.PredictResponse()

    def service(self, details):
        handler = super().service(details)
        if handler.request_streaming:
            return handler

        async def note_arrival(message, context):
            self.events.put_nowait("arrived")
            return await handler.unary_unary(message, context)

        self.events.put_nowait("announced")
        return grpc.unary_unary_rpc_method_handler(note_arrival)


@pytest.fixture
def watched_server(monkeypatch):
    """A server in this process whose batches never time out, so that no test races its timer."""
    monkeypatch.setattr(batching, "LONGEST_WAIT_SECONDS", 3600)
    monkeypatch.setattr(handlers, "LONGEST_WAIT_SECONDS", 3600)

    @asynccontextmanager
    async def start():
        watched = WatchedHandlers()
        server = grpc.aio.server(handlers=[watched])
        port = server.add_insecure_port("127.0.0.1:0")
        await server.start()
        try:
            async with (
                asyncio.timeout(60),
                grpc.aio.insecure_channel(f"127.0.0.1:{port}") as channel,
            ):
                yield watched, channel
        finally:
            await server.stop(None)

    return start


def test_calls_that_are_under_way_together_are_answered_together(watched_server):
    async def send_messages_one_by_one():
        async with watched_server() as (watched, channel):
            calls = [channel.stream_unary(PREDICT)() for _ in range(3)]
            events = [await watched.events.get() for _ in calls]
            for call in calls:
                await call.write(b"")
                await call.done_writing()
                events.append(await watched.events.get())
            return events + [await watched.events.get() for _ in calls]

    events = asyncio.run(send_messages_one_by_one())
    assert events == ["announced"] * 3 + ["arrived"] * 3 + ["answered"] * 3


def test_a_caller_that_waits_for_each_answer_is_never_held(watched_server):
    async def call_in_turn():
        async with watched_server() as (_, channel):
            return [await channel.unary_unary(PREDICT)(b"") for _ in range(20)]

    assert asyncio.run(call_in_turn()) == [b""] * 20


def test_messages_that_wait_in_a_stream_are_answered_together(watched_server):
    async def stream_until_batched():
        async with watched_server() as (watched, channel):
            while watched.most_in_progress < 2:
                async for _ in channel.stream_stream(f"{PREDICT}Stream")(iter([b""] * 200)):
                    pass
            return watched.most_in_progress

    assert 2 <= asyncio.run(stream_until_batched()) <= batching.MAX_BATCH_SIZE
