"""Reads the audit log back."""

from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

import orjson
from pydantic import ValidationError

from labwatt.errors import InputError
from labwatt.gateway.audit.settings import FILE_PATTERN, FORMAT_VERSION
from labwatt.record import Record


class AuditedAnswer(Record):
    """One specimen of one call."""

    time: datetime
    caller: str
    request_id: str
    task: str
    version: str
    bundle_sha256: str
    model: str
    route: str
    cutoff: float | None
    # For the whole call.
    joules: float
    energy_source: str
    key_id: str
    position: int
    id: str
    label: str | None
    score: float | None
    digest: str
    refusal: str | None = None


def find_answers(
    folder: Path, key: str, on_damage: Callable[[Path, int], None]
) -> list[AuditedAnswer]:
    """Oldest first, the answers whose specimen id or request id is `key`."""
    paths = sorted(folder.glob(FILE_PATTERN))
    if not paths:
        raise InputError(f"{folder} holds no audit log: name the gateway's --audit-dir.")
    answers: list[AuditedAnswer] = []
    needle = orjson.dumps(key)
    for path in paths:
        with path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    answers += _answers_in(line, key, path) if needle in line else ()
                except (orjson.JSONDecodeError, ValidationError, KeyError):
                    on_damage(path, number)
    return sorted(answers, key=lambda answer: answer.time)


def _answers_in(line: bytes, key: str, path: Path) -> Iterator[AuditedAnswer]:
    call = orjson.loads(line)
    if (found := call.pop("format_version")) != FORMAT_VERSION:
        raise InputError(f"{path} has format version {found}: upgrade labwatt.")
    for position, specimen in enumerate(call.pop("specimens")):
        if key in (specimen["id"], call["request_id"]):
            yield AuditedAnswer(**call, **specimen, position=position)
