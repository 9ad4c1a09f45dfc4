"""Translates REST bodies, in JSON or with binary tensors, to and from the protocol's messages."""

import math
import struct
from collections.abc import Collection, Mapping, MutableMapping
from contextlib import suppress
from types import NoneType
from typing import Any, NamedTuple

import numpy as np
import orjson

from labwatt.core.errors import InputError
from labwatt.gateway.api.open_inference import tensors
from labwatt.gateway.api.open_inference.names import task_and_model
from labwatt.gateway.api.open_inference.tensors import InputTensor
from labwatt.gateway.api.open_inference.wire import InferResponse
from labwatt.service.http.json_body import parse_object
from labwatt.service.http.route import HttpReply
from labwatt_client.stubs import open_inference_pb2 as oip

# With binary tensors, this header says how many of the body's first bytes are JSON.
JSON_LENGTH_HEADER = "Inference-Header-Content-Length"
_BINARY_SIZE = "binary_data_size"
# KServe's client repeats the model's name in the body.
_REQUEST_KEYS = ("id", "parameters", "inputs", "outputs", "model_name")
_INPUT_KEYS = ("name", "shape", "datatype", "parameters", "data")
_OUTPUT_KEYS = ("name", "parameters")
_TYPE_NAMES = {str: "text", list: "an array", dict: "an object", bool: "true or false"}
_MAX_DIMENSIONS = 8
_INT64 = range(-(2**63), 2**63)


class BinaryOutputs(NamedTuple):
    """Which outputs the caller wants after the JSON, and not in it."""

    by_default: bool
    by_name: Mapping[str, bool]


def read_infer(infer: oip.ModelInferRequest, body: bytes, json_length: int) -> BinaryOutputs:
    """Fills a request that names its model from the body, or raises `InputError`."""
    document = _object(parse_object(body[:json_length]), "The request", _REQUEST_KEYS)
    named = _member(document, "model_name", str, "")
    if named and task_and_model(named)[0] != task_and_model(infer.model_name)[0]:
        raise InputError("model_name is not the task that the URL names: correct one of them.")
    infer.id = _member(document, "id", str, "")
    binary_by_default = False
    if parameters := _member(document, "parameters", dict, {}):
        binary_by_default = _member(parameters, "binary_data_output", bool, False)
        _read_parameters(infer.parameters, parameters)

    position = json_length
    for entry in _member(document, "inputs", list, []):
        position = _read_input(infer, _object(entry, "An input", _INPUT_KEYS), body, position)
    if position != len(body):
        raise _wrong_binary_size()

    binary_by_name = {}
    for entry in _member(document, "outputs", list, []):
        name = _member(_object(entry, "An output", _OUTPUT_KEYS), "name", str, "")
        infer.outputs.add(name=name)
        parameters = _member(entry, "parameters", dict, {})
        binary_by_name[name] = _member(parameters, "binary_data", bool, binary_by_default)
    return BinaryOutputs(binary_by_default, binary_by_name)


def infer_reply(response: InferResponse, binary: BinaryOutputs) -> HttpReply:
    """Encodes a response. In JSON, the NaN of a refused specimen becomes null."""
    shared, outputs, blobs = response.shared, [], []
    for (name, datatype, shape), raw in zip(shared.outputs, response.contents, strict=True):
        output: dict[str, object] = {"name": name, "datatype": datatype, "shape": shape}
        if binary.by_name.get(name, binary.by_default):
            output["parameters"] = {_BINARY_SIZE: len(raw)}
            blobs.append(raw)
        elif datatype == "FP32":
            output["data"] = struct.unpack(f"<{len(raw) // 4}f", raw)
        else:
            output["data"] = list(map(bytes.decode, tensors.split_raw(raw, shape[0], name)))
        outputs.append(output)
    document = {
        "model_name": shared.model_name,
        "model_version": shared.version,
        "id": response.request_id,
        "outputs": outputs,
        "parameters": response.parameters(),
    }
    text = orjson.dumps(document)
    if not blobs:
        return HttpReply(text)
    headers = {JSON_LENGTH_HEADER: str(len(text))}
    return HttpReply(b"".join((text, *blobs)), "application/octet-stream", headers=headers)


def _read_input(
    infer: oip.ModelInferRequest, entry: dict[str, Any], body: bytes, position: int
) -> int:
    """Adds an input, and returns where in the body the next binary contents start."""
    name, shape = _member(entry, "name", str, ""), _member(entry, "shape", list, [])
    are_sizes = all(type(size) is int and 0 <= size < _INT64.stop for size in shape)
    if not (are_sizes and 0 < len(shape) <= _MAX_DIMENSIONS):
        raise InputError(
            f"The input {name[:64]!r} needs a shape of whole numbers, such as [1, 10]."
        )
    tensor = infer.inputs.add(name=name, datatype=_member(entry, "datatype", str, ""), shape=shape)
    parameters = _member(entry, "parameters", dict, {})
    _read_parameters(tensor.parameters, parameters)

    size_bytes, data = parameters.get(_BINARY_SIZE), _member(entry, "data", list, None)
    if (size_bytes is None) == (data is None):
        raise InputError(f"The input {name[:64]!r} needs either data or {_BINARY_SIZE}: give one.")
    if data is not None:
        infer.raw_input_contents.append(_raw_contents(tensor, data))
        return position
    if type(size_bytes) is not int or not 0 <= size_bytes <= len(body) - position:
        raise _wrong_binary_size()
    infer.raw_input_contents.append(body[position : position + size_bytes])
    return position + size_bytes


def _raw_contents(tensor: InputTensor, data: list[Any]) -> bytes:
    """Encodes a tensor's JSON values, of which null is a missing one."""
    if data and type(data[0]) is list:
        data = _flattened(tensor, data)
    if len(data) != math.prod(tensor.shape):
        raise _wrong_shape(tensor)
    types, datatype = set(map(type, data)), tensor.datatype
    if datatype == "FP32" and types <= {float, int}:
        # This is the quickest way for the usual tensor, but it cannot take too large a number.
        with suppress(OverflowError, struct.error):
            return tensors.raw_floats(data)
    if datatype == "BYTES":
        if types <= {str, NoneType}:
            return b"".join(tensors.raw_text(text or "") for text in data)
        raise InputError(f"{tensor.name[:64]} is BYTES: put each of its values in quotes.")

    tensors.require_numeric(tensor)
    if not types <= {float, int, NoneType, bool if datatype == "BOOL" else int}:
        raise InputError(f"{tensor.name[:64]} is {datatype}: send only numbers, or null for none.")
    # A number is taken as it was written, and never wrapped or cut to fit a narrow type.
    if datatype != "FP32":
        tensor.datatype = "FP64"
    try:
        # A number that is too large becomes infinite, and the guard refuses it.
        with np.errstate(over="ignore"):
            return np.array(data, "<f4" if datatype == "FP32" else "<f8").tobytes()
    except OverflowError:
        raise InputError(f"{tensor.name[:64]} has a number of over 300 digits: check it.") from None


def _flattened(tensor: InputTensor, data: list[Any]) -> list[Any]:
    """Returns nested values in a row. They must nest as the shape says, or columns could shift."""
    values = [data]
    for size in tensor.shape:
        rows, values = values, []
        for row in rows:
            if type(row) is not list or len(row) != size:
                raise _wrong_shape(tensor)
            values += row
    return values


def _read_parameters(target: MutableMapping[str, oip.InferParameter], sent: dict[str, Any]) -> None:
    for name, value in sent.items():
        if value is None or name.startswith("binary_data"):
            continue
        if type(value) not in (bool, str, float) and not (type(value) is int and value in _INT64):
            raise InputError(f"The parameter {name[:64]!r} must be text, a number, true or false.")
        tensors.set_parameter(target[name], value)


def _object(value: object, what: str, keys: Collection[str]) -> dict[str, Any]:
    """Returns a JSON object that has no other keys. A misspelt one might hold a floor or a unit."""
    if not isinstance(value, dict):
        raise InputError(f"{what} must be an object, with any of {', '.join(keys)}.")
    for key in value:
        if key not in keys:
            raise InputError(f"{what} has no field {key[:64]!r}: use {', '.join(keys)}.")
    return value


def _member(holder: dict[str, Any], key: str, kind: type, default: Any) -> Any:
    value = holder.get(key)
    if value is None:
        return default
    if type(value) is not kind:
        raise InputError(f"The value of {key!r} must be {_TYPE_NAMES[kind]}.")
    return value


def _wrong_shape(tensor: InputTensor) -> InputError:
    return InputError(f"The data of {tensor.name[:64]} do not fit its shape: check both.")


def _wrong_binary_size() -> InputError:
    return InputError(
        f"The bytes after the JSON are not as many as the inputs' {_BINARY_SIZE} add up to: "
        f"check those, and the header {JSON_LENGTH_HEADER}."
    )
