"""Reads and writes the protocol's tensors, whose contents are either raw bytes or typed."""

import math
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from labwatt.core.arrays import Floats
from labwatt.core.errors import InputError
from labwatt.gateway.kinds.specimens import check_count
from labwatt_client.stubs import open_inference_pb2 as oip

InputTensor = oip.ModelInferRequest.InferInputTensor
# Each input tensor by its name, with its raw contents if they were sent so.
TensorsByName = dict[str, tuple[InputTensor, bytes | None]]
ParameterValue = bool | int | float | str

# For each datatype, this gives its raw layout and the field that holds its typed contents, if any.
_NUMBERS = {
    "BOOL": ("?", "bool_contents"),
    "INT8": ("i1", "int_contents"),
    "INT16": ("<i2", "int_contents"),
    "INT32": ("<i4", "int_contents"),
    "INT64": ("<i8", "int64_contents"),
    "UINT8": ("u1", "uint_contents"),
    "UINT16": ("<u2", "uint_contents"),
    "UINT32": ("<u4", "uint_contents"),
    "UINT64": ("<u8", "uint64_contents"),
    "FP16": ("<f2", None),
    "FP32": ("<f4", "fp32_contents"),
    "FP64": ("<f8", "fp64_contents"),
}
_PARAMETER_FIELDS = {
    bool: "bool_param",
    int: "int64_param",
    float: "double_param",
    str: "string_param",
}
_LENGTH = struct.Struct("<I")


def float32_bytes(tensor: InputTensor, raw: bytes | None) -> bytes:
    """Returns a tensor's numbers as little-endian float32, or raises `InputError`."""
    if tensor.datatype == "BYTES":
        raise InputError(f"{tensor.name} is BYTES: send it as numbers, or send a tensor per field.")
    if tensor.datatype != "FP32":
        # A number that is too large becomes infinite, and the guard refuses it.
        with np.errstate(over="ignore"):
            return numbers(tensor, raw).astype("<f4").tobytes()
    data = np.array(tensor.contents.fp32_contents[:], "<f4").tobytes() if raw is None else raw
    _check_size(tensor, len(data) / 4)
    return data


def is_column(tensor: InputTensor) -> bool:
    """Says whether a tensor has one value for each specimen."""
    return tensor.shape[1:] in ([], [1])


def column_length(tensor: InputTensor) -> int:
    """Returns how many specimens a tensor is for. Raises unless that is a column within limits."""
    count = math.prod(tensor.shape[:1])
    if not is_column(tensor) or count < 0:
        raise InputError(f"{tensor.name} must have the shape [specimens] or [specimens, 1].")
    check_count(count)
    return count


def elements(tensor: InputTensor, raw: bytes | None) -> Sequence[bytes]:
    """Returns a BYTES tensor's contents, or raises `InputError`."""
    if raw is not None:
        return split_raw(raw, math.prod(tensor.shape), tensor.name)
    _check_size(tensor, len(tensor.contents.bytes_contents))
    return tensor.contents.bytes_contents


def texts(tensor: InputTensor, raw: bytes | None) -> list[str]:
    """Returns a BYTES tensor's contents as text, or raises `InputError`."""
    try:
        return list(map(bytes.decode, elements(tensor, raw)))
    except UnicodeDecodeError:
        raise InputError(f"{tensor.name} is not text: send it as UTF-8.") from None


def require_numeric(tensor: InputTensor) -> None:
    """Raises `InputError` unless a tensor that is not BYTES has a datatype that can be read."""
    if tensor.datatype not in _NUMBERS:
        known = ", ".join([*_NUMBERS, "BYTES"])
        raise InputError(f"{tensor.name[:64]} is {tensor.datatype[:16]!r}: send one of {known}.")


def numbers(tensor: InputTensor, raw: bytes | None) -> Floats:
    """Returns the contents of a tensor of any numeric datatype, or raises `InputError`."""
    require_numeric(tensor)
    layout, typed_field = _NUMBERS[tensor.datatype]
    if raw is None:
        if typed_field is None:
            raise InputError(f"{tensor.name} is {tensor.datatype}: send its contents raw.")
        typed = getattr(tensor.contents, typed_field)
        _check_size(tensor, len(typed))
        return np.array(typed[:], np.float64)
    _check_size(tensor, len(raw) / np.dtype(layout).itemsize)
    return np.frombuffer(raw, layout).astype(np.float64)


def text_parameters(tensor: InputTensor, allowed: Sequence[str]) -> dict[str, str]:
    """Returns a tensor's parameters. One that is not allowed may be a misspelt unit, and raises."""
    values = {}
    for name in tensor.parameters:
        if name.startswith("binary_data"):
            continue
        if name not in allowed:
            fix = f"state a unit as {allowed[0]!r}" if allowed else "leave it out"
            raise InputError(
                f"The tensor {tensor.name[:64]!r} takes no parameter {name[:64]!r}: {fix}."
            )
        if not tensor.parameters[name].HasField("string_param"):
            raise InputError(
                f"The parameter {name!r} of {tensor.name[:64]!r} is text: send a string."
            )
        values[name] = tensor.parameters[name].string_param
    return values


def parameter_value(parameter: oip.InferParameter) -> Any:
    """Returns a parameter's value, whatever its type, or None if it has none."""
    choice = parameter.WhichOneof("parameter_choice")
    return getattr(parameter, choice) if choice else None


def set_parameter(parameter: oip.InferParameter, value: ParameterValue) -> None:
    """Gives a parameter its value, in the field for that type."""
    setattr(parameter, _PARAMETER_FIELDS[type(value)], value)


def raw_element(data: bytes) -> bytes:
    """Encodes one element of a BYTES tensor's raw contents, in which each follows its length."""
    return _LENGTH.pack(len(data)) + data


def raw_text(text: str) -> bytes:
    """Encodes text as such an element."""
    return raw_element(text.encode())


def raw_floats(values: Sequence[float | None]) -> bytes:
    """Encodes numbers, of which none may be None, as an FP32 tensor's raw contents."""
    return struct.pack(f"<{len(values)}f", *values)


def split_raw(raw: bytes, count: int, name: str) -> list[bytes]:
    """Returns the elements of the named BYTES tensor. Raises unless there are just this many."""
    found, end = [], 0
    for _ in range(count):
        if end + _LENGTH.size > len(raw):
            break
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(raw, end)[0]
        found.append(raw[start:end])
    if end != len(raw) or len(found) != count:
        raise _wrong_size(name)
    return found


def _check_size(tensor: InputTensor, count: float) -> None:
    if count != math.prod(tensor.shape):
        raise _wrong_size(tensor.name)


def _wrong_size(name: str) -> InputError:
    return InputError(f"The contents of {name} do not fit its shape: check its datatype.")
