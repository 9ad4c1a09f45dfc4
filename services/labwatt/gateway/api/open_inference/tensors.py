"""Reads and writes the protocol's tensors, whose contents are either raw bytes or typed."""

import math
import struct
from collections.abc import Iterable, Sequence

import numpy as np

from labwatt.core.errors import InputError
from labwatt_client.stubs import open_inference_pb2 as oip

InputTensor = oip.ModelInferRequest.InferInputTensor

# For each datatype, this gives its raw layout and the field that holds its typed contents.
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
    "FP32": ("<f4", "fp32_contents"),
    "FP64": ("<f8", "fp64_contents"),
}
_LENGTH = struct.Struct("<I")


def float32_bytes(tensor: InputTensor, raw: bytes | None) -> bytes:
    """Returns an FP32 tensor's contents as little-endian bytes, or raises `InputError`."""
    if tensor.datatype != "FP32":
        raise InputError(f"{tensor.name} is {tensor.datatype[:16]}: send it as FP32.")
    data = np.array(tensor.contents.fp32_contents, "<f4").tobytes() if raw is None else raw
    _check_size(tensor, len(data) / 4)
    return data


def elements(tensor: InputTensor, raw: bytes | None) -> Sequence[float | str]:
    """Returns a tensor's numbers or texts as a flat sequence, or raises `InputError`."""
    values: Sequence[float | str]
    if tensor.datatype == "BYTES":
        texts = tensor.contents.bytes_contents if raw is None else _split(tensor, raw)
        try:
            values = [text.decode() for text in texts]
        except UnicodeDecodeError:
            raise InputError(f"{tensor.name} is not text: send it as UTF-8.") from None
    elif tensor.datatype not in _NUMBERS:
        known = ", ".join([*_NUMBERS, "BYTES"])
        raise InputError(f"{tensor.name} is {tensor.datatype[:16]}: send one of {known}.")
    elif raw is None:
        values = [float(x) for x in getattr(tensor.contents, _NUMBERS[tensor.datatype][1])]
    else:
        layout = np.dtype(_NUMBERS[tensor.datatype][0])
        _check_size(tensor, len(raw) / layout.itemsize)
        values = np.frombuffer(raw, layout).astype(float).tolist()
    _check_size(tensor, len(values))
    return values


def raw_texts(texts: Iterable[str]) -> bytes:
    """Encodes texts as a BYTES tensor's raw contents, in which each follows its length."""
    return b"".join([_LENGTH.pack(len(data)) + data for data in map(str.encode, texts)])


def raw_floats(numbers: Sequence[float]) -> bytes:
    """Encodes numbers as an FP32 tensor's raw contents."""
    return struct.pack(f"<{len(numbers)}f", *numbers)


def _split(tensor: InputTensor, raw: bytes) -> list[bytes]:
    texts, end = [], 0
    for _ in range(math.prod(tensor.shape)):
        if end + _LENGTH.size > len(raw):
            break
        start = end + _LENGTH.size
        end = start + _LENGTH.unpack_from(raw, end)[0]
        texts.append(raw[start:end])
    if end != len(raw):
        raise _wrong_size(tensor)
    return texts


def _check_size(tensor: InputTensor, count: float) -> None:
    if count != math.prod(tensor.shape):
        raise _wrong_size(tensor)


def _wrong_size(tensor: InputTensor) -> InputError:
    return InputError(f"The contents of {tensor.name} do not fit its shape: check its datatype.")
