"""Parses a request's JSON, within limits, and with nothing left to a guess."""

import codecs
from typing import Any

import jiter

from labwatt.core.errors import InputError
from labwatt.service.rpc.parts import MAX_PARTS, too_many_parts

# An object or array takes up to two hundred bytes once it is parsed, though it can be sent in two.
MAX_CONTAINERS = 600_000


def parse_object(body: bytes) -> dict[str, Any]:
    """Returns the JSON object in a body, or raises `LabwattError`.

    A repeated key is refused, because parsers differ on which value counts. Whole numbers keep all
    their digits. NaN and Infinity, which Python's clients write, are read as those numbers.
    """
    if len(body) > MAX_CONTAINERS:
        if body.count(b"{") + body.count(b"[") > MAX_CONTAINERS:
            raise too_many_parts(MAX_CONTAINERS)
        if body.count(b",") > MAX_PARTS:
            raise too_many_parts(MAX_PARTS)
    try:
        document = jiter.from_json(
            body.removeprefix(codecs.BOM_UTF8), catch_duplicate_keys=True, cache_mode="keys"
        )
    except ValueError as error:
        problem = str(error)[:200]
        raise InputError(f"The body is not JSON in UTF-8 ({problem}): correct it.") from None
    if not isinstance(document, dict):
        raise InputError("The body must be one JSON object: put its fields in braces.")
    return document
