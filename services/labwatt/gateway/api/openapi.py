"""The OpenAPI document of the /v1 paths, made from the descriptors of their messages."""

from collections.abc import Iterator
from functools import cache
from importlib import resources
from importlib.metadata import version
from typing import Any

import orjson
from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor

from labwatt.gateway.api.diagnostics import DiagnosticsApi
from labwatt.gateway.api.diagnostics_json import PATHS
from labwatt.service.http.failures import STATUSES
from labwatt.service.http.json_messages import is_map
from labwatt.service.http.route import JSON, TIMEOUT_HEADER, Exchange, HttpReply, HttpRoute

JsonSchema = dict[str, Any]

_SCALARS: dict[int, JsonSchema] = {
    FieldDescriptor.TYPE_DOUBLE: {"type": "number", "format": "double"},
    FieldDescriptor.TYPE_FLOAT: {"type": "number", "format": "float"},
    FieldDescriptor.TYPE_BOOL: {"type": "boolean"},
    FieldDescriptor.TYPE_STRING: {"type": "string"},
    FieldDescriptor.TYPE_BYTES: {"type": "string", "format": "byte"},
    FieldDescriptor.TYPE_UINT32: {"type": "integer", "format": "int64", "minimum": 0},
    # JavaScript would round a 64-bit number, so protobuf's JSON quotes it.
    FieldDescriptor.TYPE_UINT64: {"type": "string", "format": "uint64"},
}
_ERROR: JsonSchema = {
    "type": "object",
    "description": "Why a whole call failed.",
    "required": ["error", "reason"],
    "properties": {
        "error": {"type": "string", "description": "One sentence that says what to do."},
        "reason": {"type": "string", "description": "The cause, such as NO_MODEL_FITS."},
    },
}
_TIMEOUT = {
    "name": TIMEOUT_HEADER,
    "in": "header",
    "description": "How long the caller will wait for the answer.",
    "schema": {"type": "number", "minimum": 0, "exclusiveMinimum": True},
}
_TRACE = {
    "name": "traceparent",
    "in": "header",
    "description": "The caller's W3C trace context, which a server that traces will continue.",
    "schema": {"type": "string"},
}
_RETRY_AFTER = {
    "description": "The seconds to wait. It comes with the reason OVER_POWER_BUDGET.",
    "schema": {"type": "integer"},
}


def openapi_route() -> HttpRoute:
    """Returns the route that serves the document. Like gRPC's reflection, it needs no token."""

    async def answer(_exchange: Exchange) -> HttpReply:
        return HttpReply(orjson.dumps(openapi_document()))

    return HttpRoute("GET", "/v1/openapi.json", answer, is_public=True)


@cache
def openapi_document() -> dict[str, Any]:
    """Describes the paths in OpenAPI 3.0, which more code generators read than 3.1."""
    service = DiagnosticsApi.SERVICE
    schemas = {"Error": _ERROR}
    for name, message in service.file.message_types_by_name.items():
        schemas[name] = _message_schema(message)
    for name, enum in service.file.enum_types_by_name.items():
        schemas[name] = _enum_schema(enum)
    for rpc in PATHS:
        # A misspelt field fails a request, whereas a later release may add some to a response.
        for message in _messages_in(service.methods_by_name[rpc].input_type):
            schemas[message.name]["additionalProperties"] = False
    return {
        "openapi": "3.0.3",
        "info": {
            "title": "labwatt",
            "version": version("labwatt"),
            "description": _comment(service.full_name).partition("\n\n")[0],
        },
        "paths": {path: {verb.lower(): _operation(rpc)} for rpc, (verb, path) in PATHS.items()},
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        # A caller may need no token, since it may show a certificate or be on loopback.
        "security": [{"token": []}, {}],
    }


def _messages_in(message: Descriptor) -> Iterator[Descriptor]:
    """Yields a message, and all that it can hold. A map's entries have no schema of their own."""
    if not message.GetOptions().map_entry:
        yield message
    for field in message.fields:
        if field.message_type:
            yield from _messages_in(field.message_type)


def _operation(name: str) -> dict[str, Any]:
    rpc = DiagnosticsApi.SERVICE.methods_by_name[name]
    responses = {"200": _body(rpc.output_type.name, _comment(rpc.output_type.full_name))}
    for code, status in STATUSES.items():
        responses[str(status.value)] = _body("Error", f"{status.phrase}, which is gRPC's {code}.")
    responses["429"]["headers"] = {"Retry-After": _RETRY_AFTER}
    responses["default"] = _body("Error", "Any other failure, such as a body that is too large.")
    parameters: list[dict[str, Any]] = [_TIMEOUT, _TRACE]
    operation = {
        "operationId": name,
        "description": _comment(rpc.full_name),
        "parameters": parameters,
        "responses": responses,
    }
    if PATHS[name][0] == "GET":
        for field in rpc.input_type.fields:
            parameters.append({"name": field.name, "in": "query", "schema": _field_schema(field)})
    else:
        request = _body(rpc.input_type.name, _comment(rpc.input_type.full_name))
        operation["requestBody"] = request | {"required": True}
    return operation


def _body(schema_name: str, description: str) -> dict[str, Any]:
    return {"description": description, "content": {JSON: {"schema": _reference(schema_name)}}}


def _message_schema(message: Descriptor) -> JsonSchema:
    remarks = [_comment(message.full_name)]
    for oneof in message.oneofs:
        if len(oneof.fields) > 1:
            names = " and ".join(field.name for field in oneof.fields)
            remarks.append(f"At most one of {names} is present.")
    return {
        "type": "object",
        "description": " ".join(remarks),
        "properties": {field.name: _field_schema(field) for field in message.fields},
    }


def _enum_schema(enum: EnumDescriptor) -> JsonSchema:
    lines = [_comment(enum.full_name), ""]
    for name in enum.values_by_name:
        if comment := _comment(f"{enum.full_name}.{name}"):
            lines.append(f"- {name}: {comment}")
    return {"type": "string", "description": "\n".join(lines), "enum": list(enum.values_by_name)}


def _field_schema(field: FieldDescriptor) -> JsonSchema:
    if field.message_type and is_map(field):
        values = _value_schema(field.message_type.fields_by_name["value"])
        schema = {"type": "object", "additionalProperties": values}
    elif field.is_repeated:
        schema = {"type": "array", "items": _value_schema(field)}
    else:
        schema = _value_schema(field)
    comment = _comment(field.full_name)
    if not comment:
        return schema
    # OpenAPI 3.0 ignores whatever stands beside a reference.
    return ({"allOf": [schema]} if "$ref" in schema else schema) | {"description": comment}


def _value_schema(field: FieldDescriptor) -> JsonSchema:
    named = field.message_type or field.enum_type
    return _reference(named.name) if named else _SCALARS[field.type]


def _reference(schema_name: str) -> JsonSchema:
    return {"$ref": f"#/components/schemas/{schema_name}"}


def _comment(full_name: str) -> str:
    return _comments().get(full_name, "")


@cache
def _comments() -> dict[str, str]:
    """Returns the proto's comments, which descriptors lack. They are written with the stubs."""
    file = resources.files("labwatt_client.stubs") / "diagnostics_comments.json"
    return dict(orjson.loads(file.read_bytes()))
