"""Counts the parts of a request before it is parsed.

Parsing gives each part, such as a specimen or an observation, up to a hundred bytes or so, although
it can be sent in two.
"""

from functools import cache

from google.protobuf import message_factory
from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError, Message

from labwatt.core.errors import OverloadedError

# A request itself has a part for each specimen or tensor, and a history one for each observation.
MAX_OUTER_PARTS, MAX_INNER_PARTS = 50_000, 250_000
# Even a gap takes eight bytes to name among a specimen's other fields, so 32 MiB of named values
# never has this many.
MAX_PARTS = 4_200_000
# The limit on calls in flight bounds the parts of requests that are as short as this.
UNCOUNTED_BYTES = 2**12
# protobuf counts far faster than Python does, but takes memory in proportion to what it counts.
# The longest history fits in this, at sixty bytes for each observation.
_COUNTED_BY_PROTOBUF_BYTES = 12 * 2**20
_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}


def count_parts(message: bytes, descriptor: Descriptor) -> int:
    """Returns the number of parts in a message, or 0 if it is too short for them to matter.

    It raises `OverloadedError` if parsing them would take too much memory, and `DecodeError` if it
    finds that the bytes are not a message.
    """
    if len(message) <= UNCOUNTED_BYTES:
        return 0
    if len(message) > _COUNTED_BY_PROTOBUF_BYTES:
        return _count_parts(memoryview(message), descriptor, MAX_OUTER_PARTS)
    fields = _outline_type(descriptor).FromString(message).ListFields()
    parts = sum(len(values) for _, values in fields)
    if parts > MAX_OUTER_PARTS:
        raise too_many_parts(MAX_OUTER_PARTS)
    for field, values in fields:
        if inner := _containers(descriptor).get(field.number):
            # Messages that are joined read as one that has all of their fields.
            parts += _count_within(memoryview(b"".join(values)), inner)
    if parts > MAX_PARTS:
        raise too_many_parts(MAX_PARTS)
    return parts


def _count_parts(message: memoryview, descriptor: Descriptor, max_own_parts: int) -> int:
    """Steps over a message's fields, and returns their number together with the fields in them."""
    containers = _containers(descriptor)
    position = parts = 0
    for _ in range(max_own_parts):
        tag, position = _varint(message, position)
        number, wire_type = tag >> 3, tag & 7
        if wire_type == _LENGTH_DELIMITED:
            length, position = _varint(message, position)
            if number in containers:
                parts += _count_within(message[position : position + length], containers[number])
            position += length
        elif wire_type == _VARINT:
            _, position = _varint(message, position)
        elif wire_type in _FIXED_BYTES:
            position += _FIXED_BYTES[wire_type]
        else:
            raise DecodeError
        parts += 1
        if parts > MAX_PARTS:
            raise too_many_parts(MAX_PARTS)
        if position >= len(message):
            return parts
    raise too_many_parts(max_own_parts)


def _count_within(part: memoryview, descriptor: Descriptor) -> int:
    if len(part) > _COUNTED_BY_PROTOBUF_BYTES:
        return _count_parts(part, descriptor, MAX_INNER_PARTS)
    outline = _outline_type(descriptor).FromString(bytes(part))
    return sum(len(values) for _, values in outline.ListFields())


@cache
def _outline_type(descriptor: Descriptor) -> type[Message]:
    """Returns a type that reads the same fields as lists of bytes, and leaves those unparsed."""
    file = FileDescriptorProto(name="outline.proto")
    outline = file.message_type.add(name="Outline")
    for field in descriptor.fields:
        outline.field.add(
            name=field.name, number=field.number, label="LABEL_REPEATED", type="TYPE_BYTES"
        )
    return message_factory.GetMessages([file])["Outline"]


@cache
def _containers(descriptor: Descriptor) -> dict[int, Descriptor]:
    """Returns the types of the fields that can hold any number of messages, by number.

    A list of numbers or texts, such as a tensor's contents, takes little more memory when parsed.
    """
    containers = {}
    for field in descriptor.fields:
        inner = field.message_type
        if inner and any(each.is_repeated and each.message_type for each in inner.fields):
            containers[field.number] = inner
    return containers


def too_many_parts(limit: int) -> OverloadedError:
    """Returns the error for a request that has more parts than the limit."""
    return OverloadedError(f"The request has over {limit:,} parts: send less in each call.")


def _varint(message: memoryview, position: int) -> tuple[int, int]:
    """Returns the number that starts at the position, and the position after it."""
    if position < len(message) and message[position] < 0x80:
        return message[position], position + 1
    number = 0
    for index, byte in enumerate(message[position : position + 10]):
        number |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return number, position + index + 1
    raise DecodeError
