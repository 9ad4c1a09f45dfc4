"""Writes the audit log: JSON Lines, a line per call, a private file per process and day."""

import logging
import os
import secrets
import socket
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Self

import orjson

from labwatt.errors import InputError, UnavailableError
from labwatt.gateway.answer import ROUTE_NAMES, Answer
from labwatt.gateway.audit.digest import DigestKey, create_key
from labwatt.gateway.audit.settings import FILE_PATTERN, FORMAT_VERSION, AuditSettings

log = logging.getLogger(__name__)

_SYNC_SECONDS = 1
_DAY_SECONDS = 86_400


class AuditLog:
    """`record` writes before it returns. A thread syncs, rotates, and recovers from faults."""

    def __init__(self, settings: AuditSettings) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._keeper = threading.Thread(target=self._keep, name="audit", daemon=True)
        self._unsynced = False
        self._opened = 0.0
        self.problem: str | None = None
        try:
            self._file = self._open()
            if not settings.audit_key_file:
                create_key(settings.key_file)
        except OSError as error:
            raise InputError(f"{self._describe(error)}, or choose another --audit-dir.") from None
        self._key = DigestKey(settings.key_file)

    def __enter__(self) -> Self:
        self._keeper.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._keeper.join()
        _close(self._file)

    def record(self, answer: Answer) -> None:
        line = orjson.dumps(self._entry(answer), option=orjson.OPT_APPEND_NEWLINE)
        with self._lock:
            if self.problem is None:
                try:
                    _write(self._file, line)
                    self._unsynced = True
                    return
                except OSError as error:
                    self._fail(error)
            raise UnavailableError(self.problem)

    def _entry(self, answer: Answer) -> dict[str, object]:
        reading, conclusion, bundle = answer.reading, answer.conclusion, answer.version.id
        digests = self._key.digests(answer.request_id, reading.fingerprints)
        specimens = [
            {"id": specimen_id, "label": label, "score": score, "digest": digest}
            for specimen_id, label, score, digest in zip(
                reading.ids, conclusion.labels, conclusion.scores, digests, strict=True
            )
        ]
        for position, refusal in reading.findings.refusals.items():
            specimens[position]["refusal"] = refusal.code
        return {
            "format_version": FORMAT_VERSION,
            "time": datetime.now(UTC),
            "caller": answer.caller,
            "request_id": answer.request_id,
            "task": bundle.task,
            "version": bundle.version,
            "bundle_sha256": bundle.sha256,
            "model": answer.route.candidate.name,
            "route": ROUTE_NAMES[answer.route.reason],
            "cutoff": conclusion.cutoff,
            "joules": answer.charge.joules,
            "energy_source": answer.charge.source,
            "key_id": self._key.id,
            "specimens": specimens,
        }

    def _keep(self) -> None:
        while not self._closed.wait(_SYNC_SECONDS):
            try:
                if self._unsynced:
                    self._unsynced = False
                    os.fsync(self._file)
                deleted = os.fstat(self._file).st_nlink == 0
                if self.problem or deleted or time.monotonic() - self._opened > _DAY_SECONDS:
                    self._rotate()
            except OSError as error:
                self._fail(error)

    def _rotate(self) -> None:
        """A fault may have left half a line, so writing resumes only in a new file."""
        file = self._open()
        with self._lock:
            old, self._file, self.problem = self._file, file, None
        _close(old)

    def _open(self) -> int:
        folder = self._settings.folder
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._delete_expired()
        started = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{socket.gethostname()}"
        path = folder / FILE_PATTERN.replace("*", f"{started}-{secrets.token_hex(4)}")
        file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)
        try:
            # A full disk still creates files. A blank line shows that it takes bytes too.
            _write(file, b"\n")
        except OSError:
            os.close(file)
            path.unlink()
            raise
        self._opened = time.monotonic()
        return file

    def _delete_expired(self) -> None:
        if (days := self._settings.audit_retention_days) is None:
            return
        expiry = time.time() - days * _DAY_SECONDS
        for path in self._settings.folder.glob(FILE_PATTERN):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < expiry:
                    path.unlink()

    def _fail(self, error: OSError) -> None:
        if self.problem is None:
            log.error("The audit log cannot be written", extra={"problem": error.strerror})
        self.problem = f"{self._describe(error)}; no answer leaves until then."

    def _describe(self, error: OSError) -> str:
        return (
            f"The audit log in {self._settings.folder} cannot be written ({error.strerror}): "
            "free space or fix its permissions"
        )


def _write(file: int, data: bytes) -> None:
    while data:
        data = data[os.write(file, data) :]


def _close(file: int) -> None:
    with suppress(OSError):
        os.fsync(file)
    os.close(file)
