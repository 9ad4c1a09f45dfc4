"""The protocol's REST paths. Each is answered by the method that answers its RPC."""

from functools import partial
from http import HTTPStatus
from typing import Any

import orjson
from google.protobuf import message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from labwatt.core.errors import InputError
from labwatt.gateway.api.open_inference import tensors
from labwatt.gateway.api.open_inference.api import OpenInferenceApi
from labwatt.gateway.api.open_inference.names import BY_FIELD
from labwatt.gateway.api.open_inference.rest_tensors import (
    JSON_LENGTH_HEADER,
    BinaryOutputs,
    infer_reply,
    read_infer,
)
from labwatt.service.http.json_body import parse_object
from labwatt.service.http.json_messages import fill_message, is_map
from labwatt.service.http.route import Exchange, HttpReply, HttpRoute
from labwatt_client.stubs import open_inference_pb2 as oip

_MODEL_PATHS = ("/v2/models/{name}", "/v2/models/{name}/versions/{version}")


class OpenInferenceRest:
    """Open Inference over HTTP, with Triton's extensions."""

    def __init__(self, api: OpenInferenceApi) -> None:
        self._methods = api.methods()

    def routes(self) -> list[HttpRoute]:
        """Returns every path under /v2."""
        describe, probe = self._describe, self._probe
        routes = [
            HttpRoute("GET", "/v2", partial(describe, "ServerMetadata")),
            HttpRoute("GET", "/v2/health/live", partial(describe, "ServerLive"), is_public=True),
            HttpRoute("GET", "/v2/health/ready", partial(probe, "ServerReady"), is_public=True),
            HttpRoute("POST", "/v2/repository/index", self._index),
            HttpRoute("GET", "/v2/models/stats", partial(describe, "ModelStatistics")),
        ]
        for model in _MODEL_PATHS:
            routes += [
                HttpRoute("POST", f"{model}/infer", self._infer),
                HttpRoute("GET", model, self._metadata),
                HttpRoute("GET", f"{model}/ready", partial(probe, "ModelReady")),
                HttpRoute("GET", f"{model}/config", self._config),
                HttpRoute("GET", f"{model}/stats", partial(describe, "ModelStatistics")),
            ]
        return routes

    async def _infer(self, exchange: Exchange) -> HttpReply:
        exchange.query()
        named, body = exchange.path_values, exchange.body
        infer = oip.ModelInferRequest()
        infer.model_name, infer.model_version = named["name"], named.get("version", "")
        if json_length := _json_length(exchange):
            binary = await exchange.work(read_infer, infer, body, json_length)
        else:
            whole = infer.model_name.removesuffix(BY_FIELD)
            metadata = await self._ask("ModelMetadata", exchange, name=whole)
            _add_only_input(infer, metadata.inputs[0], body)
            binary = BinaryOutputs(by_default=True, by_name={})
        response = await exchange.call(self._methods["ModelInfer"], "ModelInfer", infer)
        size_bytes = sum(map(len, response.contents))
        return await exchange.work(infer_reply, response, binary, reply_bytes=size_bytes)

    async def _ask(self, rpc: str, exchange: Exchange, **fields: str) -> Any:
        """Returns the response of an RPC whose request has what the path names, and `fields`."""
        request_type = OpenInferenceApi.SERVICE.methods_by_name[rpc].input_type
        request = message_factory.GetMessageClass(request_type)(
            **{**exchange.path_values, **fields}
        )
        return await exchange.call(self._methods[rpc], rpc, request)

    async def _describe(self, rpc: str, exchange: Exchange) -> HttpReply:
        return _reply(await self._ask(rpc, exchange))

    async def _probe(self, rpc: str, exchange: Exchange) -> HttpReply:
        response = await self._ask(rpc, exchange)
        # The specification asks for a status of 4xx when the answer is no.
        return _reply(response, HTTPStatus.OK if response.ready else HTTPStatus.BAD_REQUEST)

    async def _metadata(self, exchange: Exchange) -> HttpReply:
        metadata = await self._ask("ModelMetadata", exchange)
        described = await self._ask("ModelConfig", exchange, version=metadata.versions[0])
        # Only REST has these. MLServer's gRPC client expects another type there, and would fail.
        properties = {}
        for name, parameter in sorted(described.config.parameters.items()):
            properties[name] = parameter.string_value
        return HttpReply(orjson.dumps(_plain(metadata) | {"properties": properties}))

    async def _config(self, exchange: Exchange) -> HttpReply:
        return _reply((await self._ask("ModelConfig", exchange)).config)

    async def _index(self, exchange: Exchange) -> HttpReply:
        request = oip.RepositoryIndexRequest()
        if exchange.body:
            fill_message(request, await exchange.work(parse_object, exchange.body))
        index = await exchange.call(self._methods["RepositoryIndex"], "RepositoryIndex", request)
        return HttpReply(orjson.dumps(_plain(index)["models"]))


def _json_length(exchange: Exchange) -> int:
    """Returns how many of the body's first bytes are JSON. None are, if it is one bare tensor."""
    stated, size_bytes = exchange.headers.get(JSON_LENGTH_HEADER), len(exchange.body)
    if not size_bytes:
        raise InputError("The call has no body: send its inputs as JSON.")
    if stated is None:
        return size_bytes
    if not (stated.isdecimal() and len(stated) < 20 and int(stated) <= size_bytes):
        raise InputError(f"{JSON_LENGTH_HEADER} is not a length within the body: correct it.")
    return int(stated)


def _add_only_input(
    infer: oip.ModelInferRequest, listed: oip.ModelMetadataResponse.TensorMetadata, body: bytes
) -> None:
    """Takes a body that has no JSON as the task's one input: an image's file, or the matrix."""
    if listed.datatype == "BYTES":
        shape, raw = [1], tensors.raw_element(body)
    else:
        width = listed.shape[1]
        shape, raw = [len(body) // (4 * width), width], body
    infer.inputs.add(name=listed.name, datatype=listed.datatype, shape=shape)
    infer.raw_input_contents.append(raw)


def _reply(message: Message, status: int = HTTPStatus.OK) -> HttpReply:
    return HttpReply(orjson.dumps(_plain(message)), status=status)


def _plain(message: Message) -> dict[str, Any]:
    """Returns every field as the protocol's JSON has it. protobuf's own would quote a shape."""
    document: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if is_map(field):  # type: ignore[arg-type]
            document[field.name] = {key: _plain_value(value[key]) for key in sorted(value)}
        elif field.is_repeated:
            document[field.name] = list(map(_plain_value, value))
        elif field.type == FieldDescriptor.TYPE_ENUM:
            document[field.name] = oip.DataType.Name(value)
        else:
            document[field.name] = _plain_value(value)
    return document


def _plain_value(value: object) -> object:
    return _plain(value) if isinstance(value, Message) else value
