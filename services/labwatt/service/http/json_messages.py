"""Reads and writes protobuf messages in their standard JSON form.

protobuf's own reader is not used, because it takes `true` for the number 1 and "1_0" for 10, and
skips what is not base64 in bytes.
"""

import base64
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import jiter
import orjson
from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.message import Message

from labwatt.core.errors import InputError

_FROM_URL_SAFE = str.maketrans("-_", "+/", "\r\n")


class _MisfitError(Exception):
    """A value does not fit its field. Each level that the error passes adds to its place."""

    def __init__(self, problem: str) -> None:
        self.problem, self.place = problem, ""

    def within(self, step: str) -> "_MisfitError":
        self.place = step + self.place
        return self


def message_json(message: Message) -> bytes:
    """Encodes a message under the proto's own names. A probability of 0 is not left out."""
    document = json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
    return orjson.dumps(document)


def fill_message(message: Message, document: Mapping[str, Any]) -> None:
    """Sets the message's fields from a parsed JSON object, or raises `InputError`."""
    try:
        _fill(message, document)
    except _MisfitError as misfit:
        place = misfit.place.removeprefix(".") or "The request"
        raise InputError(f"{place} {misfit.problem}.") from None


def decode_base64(text: str) -> bytes:
    """Decodes either alphabet of base64, padded or not, or raises `ValueError`."""
    digits = text.translate(_FROM_URL_SAFE)
    return base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)


def is_map(field: FieldDescriptor) -> bool:
    """Says whether a field is a map, which protobuf describes as a list of entries."""
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def _fill(message: Message, document: object) -> None:
    fields = _fields_of(message.DESCRIPTOR)
    if not isinstance(document, dict):
        raise _MisfitError(f"must be an object, with any of {_names(message)}")
    key_by_slot: dict[str, str] = {}
    for key, value in document.items():
        if key not in fields:
            raise _MisfitError(f"has no field {key[:64]!r}: use {_names(message)}")
        if value is None:
            continue
        slot, store = fields[key]
        if key_by_slot.setdefault(slot, key) != key:
            raise _MisfitError(f"has both {key_by_slot[slot]} and {key}: send only one")
        try:
            store(message, value)
        except _MisfitError as misfit:
            raise misfit.within(f".{key}") from None


_Store = Callable[[Message, Any], None]


@cache
def _fields_of(descriptor: Descriptor) -> dict[str, tuple[str, _Store]]:
    """Returns, under both names of each field, the slot that it fills and what stores a value."""
    fields = {}
    for field in descriptor.fields:
        slot = (field.containing_oneof or field).name
        fields[field.name] = fields[field.json_name] = slot, _store_for(field)
    return fields


def _store_for(field: FieldDescriptor) -> _Store:
    name = field.name

    def store_map(message: Message, entries: object) -> None:
        if not isinstance(entries, dict):
            raise _MisfitError("must be an object")
        target = getattr(message, name)
        for key, value in entries.items():
            try:
                if item.message_type:
                    _fill(target[key], {} if value is None else value)
                else:
                    target[key] = _scalar(item, value)
            except _MisfitError as misfit:
                raise misfit.within(f"[{key[:64]!r}]") from None

    def store_list(message: Message, values: object) -> None:
        if not isinstance(values, list):
            raise _MisfitError("must be an array")
        target = getattr(message, name)
        for index, value in enumerate(values):
            try:
                if field.message_type:
                    _fill(target.add(), value)
                else:
                    target.append(_scalar(field, value))
            except _MisfitError as misfit:
                raise misfit.within(f"[{index}]") from None

    def store_message(message: Message, document: object) -> None:
        inner = getattr(message, name)
        inner.SetInParent()
        _fill(inner, document)

    def store_scalar(message: Message, value: object) -> None:
        setattr(message, name, _scalar(field, value))

    if field.message_type and is_map(field):
        item = field.message_type.fields_by_name["value"]
        return store_map
    if field.is_repeated:
        return store_list
    return store_message if field.message_type else store_scalar


def _scalar(field: FieldDescriptor, value: Any) -> object:
    read, expected = _SCALARS[field.type]
    try:
        return read(field, value)
    except (KeyError, OverflowError, TypeError, ValueError):
        names = f" {', '.join(field.enum_type.values_by_name)}" if field.enum_type else ""
        raise _MisfitError(f"must be {expected}{names}") from None


def _exactly(value: Any, *types: type) -> Any:
    if type(value) not in types:
        raise TypeError
    return value


def _double(_field: FieldDescriptor, value: object) -> float:
    # The standard lets a number be quoted, and has no other way to write NaN.
    number = jiter.from_json(value.encode()) if isinstance(value, str) else value
    return float(_exactly(number, float, int))


def _enum(field: FieldDescriptor, value: Any) -> int:
    assert field.enum_type
    if type(value) is int:
        return field.enum_type.values_by_number[value].number
    return field.enum_type.values_by_name[value].number


# These are all the types that requests have.
_SCALARS: dict[int, tuple[Callable[[FieldDescriptor, Any], object], str]] = {
    FieldDescriptor.TYPE_DOUBLE: (_double, "a number"),
    FieldDescriptor.TYPE_STRING: (lambda _, value: _exactly(value, str), "text, in quotes"),
    FieldDescriptor.TYPE_BOOL: (lambda _, value: _exactly(value, bool), "true or false"),
    FieldDescriptor.TYPE_BYTES: (lambda _, value: decode_base64(_exactly(value, str)), "base64"),
    FieldDescriptor.TYPE_ENUM: (_enum, "one of"),
}


def _names(message: Message) -> str:
    return ", ".join(message.DESCRIPTOR.fields_by_name)
