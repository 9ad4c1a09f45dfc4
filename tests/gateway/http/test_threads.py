"""A large reply to a small body is not encoded on the event loop, which all calls share."""

import asyncio
import threading
from types import SimpleNamespace

import pytest
from aiohttp.test_utils import make_mocked_request

from labwatt.gateway.api import diagnostics_json
from labwatt.gateway.api.diagnostics import DiagnosticsApi
from labwatt.gateway.api.open_inference import rest
from labwatt.service.http.calls import AiohttpExchange, Arrivals
from labwatt_client import pb

SIZES = pytest.mark.parametrize(("reply_bytes", "is_on_loop"), [(100, True), (20_000, False)])
INPUTS = b'{"inputs": [{"name": "features", "datatype": "FP32", "shape": [1, 1], "data": [1]}]}'


def api_that_gives(response, *rpcs):
    async def method(*_):
        return response

    return SimpleNamespace(
        SERVICE=DiagnosticsApi.SERVICE, methods=lambda: dict.fromkeys(rpcs, method)
    )


def encodes_on_loop(monkeypatch, module, encoder, routes, path, body):
    threads = []
    monkeypatch.setattr(module, encoder, lambda *_: threads.append(threading.current_thread()))

    async def call():
        arrivals = Arrivals()
        exchange = AiohttpExchange(make_mocked_request("POST", "/"), {"name": "uti"}, arrivals)
        exchange.body, exchange.caller, exchange.deadline = body, None, None
        [route] = [each for each in routes if each.path == path]
        with arrivals.translator:
            await route.answer(exchange)

    asyncio.run(call())
    [thread] = threads
    return thread is threading.current_thread()


@SIZES
def test_our_own_messages(monkeypatch, reply_bytes, is_on_loop):
    api = api_that_gives(pb.PredictResponse(model="x" * reply_bytes), *diagnostics_json.PATHS)
    call = diagnostics_json.diagnostics_routes(api), "/v1/predict", b"{}"
    assert encodes_on_loop(monkeypatch, diagnostics_json, "message_json", *call) == is_on_loop


@SIZES
def test_open_inference(monkeypatch, reply_bytes, is_on_loop):
    api = api_that_gives(SimpleNamespace(contents=[bytes(reply_bytes)]), "ModelInfer")
    call = rest.OpenInferenceRest(api).routes(), "/v2/models/{name}/infer", INPUTS
    assert encodes_on_loop(monkeypatch, rest, "infer_reply", *call) == is_on_loop
